"""Which items are still new, and what they borrow. Both follow from a catalogue and a model, so replicas agree."""

import numpy as np

from h2n.catalog import CatalogView
from h2n.encoding.ids import find_rows
from h2n.encoding.tokens import ID_FLAG
from h2n.model.signals import guess_weight
from h2n.model.snapshot import Snapshot
from h2n.runtime.arrays import Array
from h2n.schema.settings import Settings


def find_new_rows(settings: Settings, snapshot: Snapshot, catalog: CatalogView) -> Array:
    """The eligible arrivals with too few showings and events, ascending. One that users find unaided needs no trial."""
    rows = catalog.arrivals
    if not (len(rows) and settings.new_items["share"] and snapshot.settings.tuning.inputs == "interactions"):
        return rows[:0]
    ids, arrays = catalog.items.tokens.host[:, 0][rows], snapshot.arrays
    known = find_rows(arrays["item.keys"], arrays["item.slots"], ids)
    met, is_found = arrays["item.shown"].take(known), np.zeros(len(rows), np.bool_)
    if (history := snapshot.history) is not None:
        met += history.activity.takers(ids)
        # A fitted network has learned what a young item's first takers are worth.
        is_found = history.is_fitted & (
            history.activity.keen_takers(ids) > np.ceil(arrays["item.recent_reward"].take(known))
        )
    new: Array = rows[(met < settings.new_items["showings"]) & ~is_found]
    return new


def borrowed_rewards(snapshot: Snapshot, tokens: Array) -> Array:
    """What each item's labels and categories add to its mean reward, until it has rewards of its own.

    The network cannot supply this: an item's own counts explain its rewards, so its features are hardly learned.
    """
    arrays, totals = snapshot.arrays, snapshot.totals
    rows = find_rows(arrays["item.keys"], arrays["item.slots"], tokens)
    labels, rewards = (arrays[f"item.{name}"].take(rows) for name in ("recently_labelled", "recent_reward"))
    weight = guess_weight(totals, snapshot.settings.tuning)
    is_shared = (tokens < ID_FLAG) & (labels > 0)
    deviations = (rewards - snapshot.typical_item_reward * labels) / (labels + weight) * is_shared
    # An item's labels overlap in what they tell, so their plain sum would overstate it.
    guesses = deviations.sum(1) / np.sqrt(np.maximum(is_shared.sum(1), 1))
    borrowed: Array = guesses * weight / (labels[:, 0] + weight) * snapshot.settings.tuning.item_history
    return borrowed
