"""Events, and one user's history of them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from h2n.device import Array

# Older events are forgotten, which bounds what one account can cost.
MOST_EVENTS = 1000
# `key` and `basket` are hashes of the event's id and its basket's, or 0. `tie` orders the events of one moment.
EVENT = np.dtype(
    [("id", "O"), ("token", "i8"), ("weight", "f4"), ("time", "f8"), ("key", "i8"), ("basket", "i8"), ("tie", "i8")]
)
NO_EVENTS = np.zeros(0, EVENT)
_RATINGS_ABOVE = 0.55
_LEAST_WEIGHT = 0.3


class Event(NamedTuple):
    """Something a user did, already checked. A negative `weight` says that they did not like the item."""

    user_id: str
    item_id: str
    weight: float
    time: float
    event_id: str | None = None
    basket_id: str | None = None


class Tastes(NamedTuple):
    """A user's distinct items, in the order of their last events."""

    ids: Array
    tokens: Array
    weights: Array
    counts: Array
    # Of each item's last event: how many came after it, and its time.
    events_since: Array
    times: Array


def reward_weight(reward: float, reward_range: tuple[float, float], mean: float) -> float:
    """What a reward says about taste. `mean` is that of the rewards, mapped to [0, 1]."""
    low, high = reward_range
    if low < 0 < high:
        return reward / (high if reward > 0 else -low)
    share = (reward - low) / (high - low)
    if low or mean > _RATINGS_ABOVE:  # ratings, of which a low one is a dislike
        return 2 * share - 1
    return max(share, _LEAST_WEIGHT) if share else 0.0


def in_order(parts: Sequence[Array]) -> Array:
    """One history of all these events, oldest first. It does not depend on the order in which they came."""
    events = np.concatenate(parts, dtype=EVENT)
    ordered: Array = events[np.lexsort((events["weight"] < 0, events["tie"], events["time"]))]
    return ordered


def tastes_of(history: Array) -> Tastes:
    """An item weighs as much as its strongest event, unless its last is negative: a return undoes the purchase."""
    newest_first = history[::-1]
    _, ages, owners, counts = np.unique(
        newest_first["token"], return_index=True, return_inverse=True, return_counts=True
    )
    strongest = np.zeros(len(ages), np.float32)
    np.maximum.at(strongest, owners, newest_first["weight"])
    order = np.argsort(-ages)
    last = newest_first[ages[order]]
    weights = np.where(last["weight"] < 0, last["weight"], strongest[order])
    return Tastes(last["id"], last["token"], weights, counts[order], ages[order], last["time"])
