"""The orders that a row may promise in place of the model's: trending, newest, or a given list."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from h2n.catalog.store import ItemStore
from h2n.history.activity import (
    FIRST_TIME,
    LAST_TIME,
    LISTED,
    LIVES,
    NOW,
    PULSES,
    RATES,
    REAL_NOW,
    WEAK_WORTH,
    Activity,
)
from h2n.history.clock import LONGEST_PAUSE
from h2n.history.view import HistoryView
from h2n.runtime.arrays import Array

# Below what any pulse can fade to, and below any rank.
_NO_PULSE, _NO_REWARD = -1e9, -1e3
_FEWEST_USERS = 1e-3  # less is rounding, as after an erasure
_ROUNDING = 1e-3  # of a pulse's log, in float32
_YOUNGEST = 60.0


class Order(NamedTuple):
    """`strengths` gives each row the log of its strength, or -inf. None but the `leaders` is above `floor`."""

    strengths: Callable[[Array], Array]
    leaders: Array
    floor: float


def listed(ids: Sequence[str], items: ItemStore) -> Order:
    """An item's strength is one over its rank."""
    rows, first = np.unique(np.append(0, items.rows(ids)), return_index=True)
    logs = np.append(-np.inf, -np.log2(first[1:]))

    def strengths(asked: Array) -> Array:
        places = rows.searchsorted(asked).clip(max=len(rows) - 1)
        return np.where(rows[places] == asked, logs[places], -np.inf)

    return Order(strengths, rows, -np.inf)


def trending(view: HistoryView, half_life: float, now: float, best_rewarded: Sequence[str]) -> Order:
    """By the users who took an item, each counting less the longer ago. The others go by rewards, then by date."""
    activity, tables, rate = view.activity, view.activity.tables, 1 / half_life
    moment = tables.state[NOW] + min(max(activity.clock.ticked(now) - tables.state[REAL_NOW], 0), LONGEST_PAUSE)
    # Between two half-lives that are kept, a pulse's log is all but linear in the rate.
    place = float(np.interp(-rate, -RATES, np.arange(LIVES)))
    shorter, longer, rewarded = int(place), int(place) + 1, listed(best_rewarded, view.items)

    def strengths(rows: Array) -> Array:
        own = tables.pulses[activity.numbers(view.items.tokens.host[rows, 0])].astype(np.float64)
        pulses = own[:, :LIVES] + WEAK_WORTH * (own[:, LIVES : 2 * LIVES] + own[:, 2 * LIVES : PULSES])
        logs = np.log2(pulses[:, shorter : longer + 1] + 1e-300) @ [longer - place, place - shorter]
        logs -= (moment - own[:, LAST_TIME]) * rate
        published = view.items.published.host[rows]
        dated = _NO_REWARD + _by_age(published * (published <= now), activity.clock.ticked(now))
        return np.where(pulses[:, -1] > _FEWEST_USERS, logs, _NO_PULSE + np.maximum(rewarded.strengths(rows), dated))

    # No pulse exceeds that of a longer half-life, so the end of such a list bounds every item that it lacks.
    number, life = next((number, life) for number, life in enumerate(LISTED) if life >= place)
    floor = max(_NO_PULSE, tables.list_keys[number, -1] - moment * RATES[life] + _ROUNDING)
    return Order(strengths, view.rows_of_items[tables.lists[number]], floor)


def newest(view: HistoryView, now: float) -> Order:
    """An item's strength is one over its age, so a boost divides that."""
    leaders, bound = view.latest(lambda rows: _times(view.items, view.activity, rows))
    floor = _by_age(np.array(bound), now).item()
    return Order(lambda rows: _by_age(_times(view.items, view.activity, rows), now), leaders, floor)


def with_last(order: Order, last: Array) -> Order:
    """These rows come after all others, also after those that have no strength."""

    def strengths(rows: Array) -> Array:
        return np.where(np.isin(rows, last), 3 * _NO_PULSE, np.maximum(order.strengths(rows), 2 * _NO_PULSE))

    return Order(strengths, order.leaders, max(order.floor, _NO_PULSE))


def _by_age(times: Array, now: float) -> Array:
    ages = (now - times) / _YOUNGEST
    return np.where(times != 0, -np.sign(ages) * np.log2(1 + abs(ages)), -np.inf)


def _times(items: ItemStore, activity: Activity, rows: Array) -> Array:
    """Each one's `published_at`, or else the earlier of its arrival and its first event. 0 if it has none of these."""
    published, numbers = items.published.host[rows], activity.numbers(items.tokens.host[rows, 0])
    came = np.where(published != 0, published, items.added.host[rows])
    has_events = (activity.tables.last_events[numbers] > 0) & (published == items.arrived.host[rows])
    if has_events.any():
        first = activity.clock.real(activity.tables.pulses[numbers, FIRST_TIME])
        came = np.where(has_events & ((first < came) | (came == 0)), first, came)
    return came
