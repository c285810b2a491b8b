"""An item that a user keeps seeing and ignoring loses part of its score for that user.

An ignored item yields its label late or never, so this is counted from showings, and not learned.
"""

from collections.abc import Mapping

import numpy as np

from h2n.catalog.store import ItemStore
from h2n.model.keyed import look_up, scrambled
from h2n.model.signals import Signals
from h2n.runtime.arrays import Array, Numbers

# One showing says little: most items that are taken in the end were passed over first.
FREE_SHOWINGS = 1
KEPT_PER_SHOWING = 0.7
# Counts stop here, at a twelfth of the score. Among items that have all faded, the model's order returns.
MOST_SHOWINGS = 8


def faded(score: Numbers, kept: Numbers) -> Numbers:
    """A score below zero falls too."""
    return score - (1 - kept) * abs(score)


def fading_keys(pairs: Array, history: Array | None, signals: Signals) -> Array:
    """The user's number of events with the item is part of the key, so that a new event starts a fresh count."""
    if history is None or not history.shape[1]:
        return pairs
    keys: Array = pairs ^ scrambled(signals.own_counts(history))
    return keys


def find_fades(
    table: Mapping[str, Array],
    signals: Signals,
    items: ItemStore,
    visitor: int,
    uncounted: Mapping[str, int] | None,
    rows: Array,
    history: Array | None,
) -> Array | None:
    """The share of its score that each of these ascending rows keeps, or None if all keep all.

    `uncounted` are the user's showings by item id that the model has yet to count.
    """
    showings = look_up(table, fading_keys(items.tokens.host[:, 0][rows] ^ visitor, history, signals))[:, 0]
    if uncounted:
        lately = items.rows(uncounted)
        places = rows[:-1].searchsorted(lately)
        np.add.at(showings, places, (rows.take(places) == lately) * np.fromiter(uncounted.values(), np.float32))
    if showings[showings.argmax()] <= FREE_SHOWINGS:
        return None
    fades: Array = KEPT_PER_SHOWING ** (showings.clip(FREE_SHOWINGS, MOST_SHOWINGS) - FREE_SHOWINGS)
    return fades
