"""Whose the events of an activity are. A name links a user's next event to their last, and lets them be erased."""

import numpy as np

from h2n.history.activity import (
    ENTRY,
    EVENTS,
    FIRST,
    ITEM_SHIFT,
    ITEMS_PREVIOUS,
    LAST_TIME,
    LIVES,
    NAME_SHIFT,
    NOW,
    RATES,
    SECOND,
    STRONG,
    SUPERSEDED,
    USER,
    USERS_PREVIOUS,
    WEAK,
    WEIGHT_BITS,
    Activity,
    ActivityTables,
    oldest_lost,
    slot_of_user,
)
from h2n.history.events import STRONG_WEIGHT
from h2n.runtime.arrays import Array
from h2n.runtime.compiled.entry import EntryPoint
from h2n.runtime.compiled.records import Held, Mask, record_in


def take_names(activity: Activity) -> Array:
    """Leaves the events linked, but anonymous."""
    events = activity.tables.events[: int(activity.tables.state[EVENTS]) + 1]
    names = events[:, USER].copy()
    events[:, USER] = activity.tables.last_of_users[:] = 0
    activity.clock.last_user = min(activity.clock.last_user, 1)
    return names


def restore_names(activity: Activity, names: Array) -> None:
    activity.tables.events[: len(names), USER] = names
    seat_users(activity.held)


def erase_users(activity: Activity, tokens: Array) -> None:
    """Takes their events out of the links and the pulses. Those that have left the ring wait for the next build."""
    events = activity.tables.events
    is_erased = np.isin(events[:, USER], (tokens >> NAME_SHIFT).astype(np.int32)) & (events[:, ENTRY] != 0)
    if is_erased.any():
        _subtract(activity, events[is_erased])
        has_erased = np.zeros(len(activity.tables.tokens), np.bool_)
        has_erased[events[is_erased, ENTRY] >> ITEM_SHIFT] = True
        unlink(activity.held, is_erased, has_erased)
        events[is_erased] = 0


def _subtract(activity: Activity, rows: Array) -> None:
    """A user's events with an item add up to what the last of them would alone, though a first one is counted apart."""
    tables, items = activity.tables, rows[:, ENTRY] >> ITEM_SHIFT
    is_strong, is_last = (
        rows[:, ENTRY] & WEIGHT_BITS >= STRONG_WEIGHT * WEIGHT_BITS,
        rows[:, ITEMS_PREVIOUS] != SUPERSEDED,
    )
    is_first = ~is_strong & (rows[:, USERS_PREVIOUS] == 0)
    counted = np.zeros((len(rows), 3))
    counted[:, STRONG], counted[:, WEAK], counted[:, FIRST] = (
        is_strong & is_last,
        1.0 * (~is_strong & is_last) - is_first,
        is_first,
    )
    ages = activity.clock.ages(rows[:, SECOND].astype(np.uint32).astype(np.float64), activity.clock.shown)
    idle = tables.state[NOW] - tables.pulses[items, LAST_TIME]

    def amounts(seconds: Array) -> Array:
        kept: Array = counted[:, :, None] * np.exp2(-seconds.clip(0)[:, None, None] * RATES)
        return kept.reshape(len(rows), -1)

    tables.totals[:] = (tables.totals - amounts(ages).sum(axis=0)).clip(0)
    pulses = tables.pulses[:, : 3 * LIVES]
    np.subtract.at(pulses, items, amounts(ages - idle).astype(np.float32))
    pulses[items] = pulses[items].clip(0)


@EntryPoint
def seat_users(held: Held[ActivityTables]) -> None:
    activity = record_in(held)
    for position in range(oldest_lost(activity) + 1, int(activity.state[EVENTS]) + 1):
        if activity.events[position & (len(activity.events) - 1), USER]:
            name = activity.events[position & (len(activity.events) - 1), USER]
            activity.last_of_users[slot_of_user(activity, name)] = position


@EntryPoint
def unlink(held: Held[ActivityTables], is_erased: Mask, has_erased: Mask) -> None:
    """`is_erased` is by row of the ring, and `has_erased` by item."""
    activity = record_in(held)
    events, mask, lost = activity.events, len(activity.events) - 1, oldest_lost(activity)
    for item in range(len(has_erased)):
        later, position = 0, activity.last_events[item] * has_erased[item]
        while position > lost:
            previous = events[position & mask, ITEMS_PREVIOUS]
            if not is_erased[position & mask]:
                later = position
            elif later:
                events[later & mask, ITEMS_PREVIOUS] = previous
            else:
                activity.last_events[item] = previous
            position = previous
