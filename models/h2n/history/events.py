"""Events, and one user's history of them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from h2n.encoding.tokens import id_token
from h2n.errors import InvalidInput
from h2n.runtime.arrays import Array
from h2n.schema.checks import check_number

# Older events are forgotten, which bounds what one account can cost.
MOST_EVENTS = 1000
# By default a view is weak, and a cart is strong.
STRONG_WEIGHT = 0.5
# A visit ends at a pause this long, as in web analytics.
VISIT_PAUSE_SECONDS = 1800
# `key` and `basket` are hashes of the event's id and its basket's, or 0. `tie` orders the events of one moment.
# `type` is a `type_code`. `value` is what a purchase was worth, or 0.
EVENT = np.dtype(
    [
        ("id", "O"),
        ("token", "i8"),
        ("weight", "f4"),
        ("time", "f8"),
        ("key", "i8"),
        ("basket", "i8"),
        ("tie", "i8"),
        ("type", "i4"),
        ("value", "f4"),
        ("is_reward", "?"),
    ]
)
NO_EVENTS = np.zeros(0, EVENT)
PURCHASE, RETURN = "purchase", "return"
LARGEST_VALUE = 1e15
_RATINGS_ABOVE = 0.55
_LEAST_WEIGHT = 0.3
_MOST_SECONDS_AHEAD = 86_400


class Event(NamedTuple):
    """Something a user did, already checked. A negative `weight` says that they did not like the item."""

    user_id: str
    item_id: str
    weight: float
    time: float
    event_id: str | None = None
    basket_id: str | None = None
    # None for a reward or an imported row.
    type: str | None = None
    value: float | None = None
    is_reward: bool = False  # of a round


def check_type(kind: str, field: str, weights: Mapping[str, float]) -> str:
    if kind not in weights:
        problem = f"{kind!r} is not among {', '.join(weights)}; give it a weight in the setting event_weights"
        raise InvalidInput(field, problem)
    return kind


def check_event_value(value: object, kind: str, field: str) -> float | None:
    """A return's may have either sign, as accounts write it both ways."""
    if value is None:
        return None
    number = check_number(value, field)
    if number < 0 and kind != RETURN:
        raise InvalidInput(field, f"is negative, which only that of a {RETURN} may be")
    if abs(number) > LARGEST_VALUE:
        raise InvalidInput(field, f"is {number:g}; the limit is {LARGEST_VALUE:g}")
    return abs(number)


def paid(kind: str | None, value: float | None) -> float:
    """For a history. A cart's value is no money yet."""
    return value if value and kind == PURCHASE else 0.0


def type_code(kind: str | None) -> int:
    """0 for an entry without a type: a reward or an imported row."""
    return 0 if kind is None else id_token(kind) % (2**31 - 1) + 1


def check_not_ahead(time: float, field: str, now: float) -> float:
    if time > now + _MOST_SECONDS_AHEAD:
        raise InvalidInput(field, "is more than a day ahead; give Unix seconds, not milliseconds")
    return time


def are_ratings(reward_range: tuple[float, float], mean: float) -> bool:
    """Whether a low reward is a dislike, and not a showing that came to nothing. `mean` is mapped to [0, 1]."""
    low, high = reward_range
    return not low < 0 < high and (low != 0 or mean > _RATINGS_ABOVE)


def reward_weight(reward: float, reward_range: tuple[float, float], mean: float) -> float:
    """What a reward says about taste. `mean` is that of the rewards, mapped to [0, 1]."""
    low, high = reward_range
    if low < 0 < high:
        return reward / (high if reward > 0 else -low)
    share = (reward - low) / (high - low)
    if are_ratings(reward_range, mean):
        return 2 * share - 1
    return max(share, _LEAST_WEIGHT) if share else 0.0


def new_events(
    user_id: str,
    item_ids: Sequence[str],
    weights: Sequence[float],
    times: Sequence[float],
    basket_ids: Sequence[str | None],
    values: Sequence[float] | float = 0.0,
) -> Array:
    """One user's events as they are given, without their keys."""
    events = np.zeros(len(item_ids), EVENT)
    events["id"], events["weight"], events["time"], events["value"] = item_ids, weights, times, values
    events["token"] = list(map(id_token, item_ids))
    if any(basket_ids):
        events["basket"] = [0 if name is None else id_token(name) for name in basket_ids]
    events["tie"] = tie_breakers(events["token"], id_token(user_id))
    return events


def tie_breakers(items: Array, users: Array | int) -> Array:
    """Of tokens. The items of one moment are shuffled differently for each user, or some would always seem last."""
    ties: Array = items * (users | 1) & (2**63 - 1)
    return ties


def history_order(weights: Array, ties: Array, times: Array, *users: Array) -> Array:
    """Oldest first, however they came. What is done with one item in one moment goes from a view to a return."""
    return np.lexsort((abs(weights), weights < 0, ties, times, *users))


def in_order(parts: Sequence[Array]) -> Array:
    """One history of all these events, oldest first."""
    events = np.concatenate(parts, dtype=EVENT)
    ordered: Array = events[history_order(events["weight"], events["tie"], events["time"])]
    return ordered


def latest(history: Array) -> Array:
    return history if len(history) <= MOST_EVENTS else history[is_kept_of(history["weight"])]


def is_kept_of(weights: Array) -> Array:
    """What a long history keeps. The commonest kind of event gives way first, so views cannot push out a purchase."""
    sizes, ranks = np.abs(weights), np.zeros(len(weights), np.int64)
    for is_of_kind in (sizes == 0, (sizes > 0) & (sizes < STRONG_WEIGHT), sizes >= STRONG_WEIGHT):
        ranks[is_of_kind] = np.arange(np.count_nonzero(is_of_kind))[::-1]
    # Events of no weight are kept only for `exclude_history`, and take no room from the others.
    counted = np.flatnonzero(sizes)
    is_kept: Array = (sizes == 0) & (ranks < MOST_EVENTS)
    is_kept[counted[np.argsort(ranks[counted], kind="stable")[:MOST_EVENTS]]] = True
    return is_kept


def taste_after(taste: float, weight: float) -> float:
    """An item weighs as much as its strongest event. A dislike or a return stands until an event that is as strong."""
    return weight if weight < 0 or weight >= abs(taste) else taste


def tastes_of(history: Array) -> dict[str, float]:
    """By item id, in the order of their last events."""
    tastes: dict[str, float] = {}
    for item_id, weight in zip(history["id"].tolist(), history["weight"].tolist(), strict=True):
        if weight:
            tastes[item_id] = taste_after(tastes.pop(item_id, 0.0), weight)
    return tastes
