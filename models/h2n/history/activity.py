"""What is going on now: each item's *pulses*, and the latest events, linked to each other. Each event updates both.

A pulse counts the users who took an item, each one less the longer ago they last did. It is kept for several half-lives
and kinds of event, and the affinity network learns which of them matter.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from h2n.history.clock import LONGEST_PAUSE, Clock
from h2n.history.events import STRONG_WEIGHT, VISIT_PAUSE_SECONDS
from h2n.history.log import Log
from h2n.runtime.arrays import Array, aligned
from h2n.runtime.compiled.entry import EntryPoint
from h2n.runtime.compiled.lanes import f32, i32, i64, inlined
from h2n.runtime.compiled.records import (
    Doubles,
    DoubleTable,
    Floats,
    Held,
    Integers,
    Matrix,
    Places,
    PlaceTable,
    hold,
    record_in,
)

DAY = 86_400
HALF_LIVES = {"10m": 600, "1h": 3600, "6h": 21_600, "1d": DAY, "7d": 7 * DAY, "30d": 30 * DAY, "1y": 365 * DAY}
SPANS = (*HALF_LIVES, "ever")
RATES = np.array([*(1 / seconds for seconds in HALF_LIVES.values()), 0], np.float32)
# A weak event is counted apart if it is its user's first, as nearly all of a crawler's are.
KINDS = "strong", "weak", "first"
STRONG, WEAK, FIRST = range(len(KINDS))
LIVES = len(SPANS)
# An item's row has a pulse for each kind and span, as of its last event. Then come the times of its first and last.
PULSES = len(KINDS) * LIVES
FIRST_TIME, LAST_TIME, _ROW = PULSES, PULSES + 1, 32
# The spans by which the best items are listed.
LISTED = tuple(map(SPANS.index, ("1h", "1d", "30d", "ever")))
LIST_LENGTH = 256
WEAK_WORTH = 0.25  # of a strong event, in those lists
VIEWS_PER_PURCHASE = 10

# An event's row fills one line of the processor's cache. Links are positions in the log, which count from 1. The row
# ends with copies of the user's next few and last few entries, so that a walk need not go and fetch them.
ENTRY, USER, USERS_PREVIOUS, ITEMS_PREVIOUS, SECOND, AFTER = range(6)
STEPS_AFTER, STEPS_BEFORE = 6, 5
BEFORE = AFTER + STEPS_AFTER
# An entry is an item's number, then whether it is of the row's own visit, and then its weight in sixty-thirds.
WEIGHT_BITS, IN_VISIT, ITEM_SHIFT = 63, 64, 7
MOST_ITEMS = 2 ** (31 - ITEM_SHIFT)
FEWEST_KEPT, MOST_KEPT, SLOTS_PER_EVENT = 2**10, 2**20, 4
# The policy chose to show a rewarded item. Counted as strong, its own choices would look like what everyone takes.
_MOST_FOR_A_REWARD = 0.3
# An item's chain has a user only once among this many events, so no account can fill it or raise a pulse alone.
_LOOKED_BACK = 32
# An event is recognised if it comes again within so many of its user's, so it may be delivered more than once.
_RECOGNISED_WITHIN = 1024
# A user may be in any of so many slots of `last_of_users`.
_WAYS = 8
# A user's name is the 32 bits of their token from here on. 0 is nobody's.
NAME_SHIFT = 29
# In place of the link to the item's previous event, where a later event of the same user has taken this one's place.
SUPERSEDED = -1
# The places of `state`. The log's own time is at 0 with its first event.
# The last is how much of the day's pulses is from before a pause of a day or more.
NOW, REAL_NOW, EVENTS, STRONGEST, STALE = range(5)
DAILY = SPANS.index("1d")


class ActivityTables(NamedTuple):
    """Items are numbered from 0. The last number stands for all that have no events."""

    slots: Places  # a hash table of the items' numbers, by token; -1 is empty
    tokens: Integers
    pulses: Matrix
    totals: Doubles  # of each pulse over all items, as of now
    last_events: Places
    # For each listed span, the best items in order, and the log of what each one's pulse would have been at time 0.
    lists: PlaceTable
    list_keys: DoubleTable
    events: PlaceTable  # a ring
    last_of_users: Places  # a hash table by name, in which the user who was away longest gives way
    state: Doubles


class Stamped(NamedTuple):
    """Events as `count` takes them. `times` has the event's own, what the clock showed, and that in the log's time."""

    items: Array
    users: Array
    weights: Array
    times: Array


class Activity:
    """One thread writes it. `tables` is replaced when the items outgrow it."""

    def __init__(self, ids: list[str], tables: ActivityTables, clock: Clock) -> None:
        self.ids, self.tables, self.clock = ids, tables, clock
        self.held = hold_activity(tables)

    @classmethod
    def of_items(cls, ids: Sequence[str], tokens: Array, events: int) -> Self:
        """With these items as its first, and room for a quarter more than so many events, within `MOST_KEPT`."""
        kept = min(MOST_KEPT, max(FEWEST_KEPT, 1 << (events + events // 4).bit_length()))
        tables = ActivityTables(
            *_item_tables(tokens, len(tokens)),
            np.zeros(PULSES),
            np.zeros(0, np.int32),
            np.zeros((len(LISTED), LIST_LENGTH), np.int32),
            np.full((len(LISTED), LIST_LENGTH), -1e300),
            aligned(np.zeros((0, BEFORE + STEPS_BEFORE), np.int32), kept),
            np.zeros(SLOTS_PER_EVENT * kept, np.int32),
            np.zeros(STALE + 1),
        )
        return cls(list(ids), tables._replace(last_events=np.zeros(len(tables.tokens), np.int32)), Clock())

    def numbers(self, tokens: Array) -> Array:
        return find_items(self.held, np.ascontiguousarray(tokens))

    def takers(self, tokens: Array) -> Array:
        """About how many users have ever taken each item."""
        counts: Array = self.tables.pulses[self.numbers(tokens), LIVES - 1 : PULSES : LIVES].sum(axis=1)
        return counts

    def keen_takers(self, tokens: Array) -> Array:
        """Only those with a strong event, unless the log has none."""
        if self.tables.state[STRONGEST] < STRONG_WEIGHT:
            return self.takers(tokens)
        counts: Array = self.tables.pulses[self.numbers(tokens), LIVES - 1]
        return counts

    def add(self, log: Log, now: float) -> None:
        self.count(self.stamp(log.take(log.times.argsort(kind="stable")) if len(log.times) > 1 else log, now))

    def stamp(self, log: Log, now: float) -> Stamped:
        """For events in order of time. It numbers their items and moves the clock. None can be later than `now`."""
        items = self.numbers(log.tokens)
        if len(unknown := (items == len(self.tables.tokens) - 1).nonzero()[0]):
            self._number(log.take(np.sort(unknown[np.unique(log.tokens[unknown], return_index=True)[1]])))
            items = self.numbers(log.tokens)
        times = np.minimum(log.times, now)
        shown = self.clock.advance(times, log.users) if len(times) else (times, times)
        weights = np.where(log.are_rewards, np.minimum(log.weights, _MOST_FOR_A_REWARD), log.weights)
        return Stamped(items, log.users, weights, np.array([times, *shown]).T.copy())

    def count(self, events: Stamped, start: int = 0, end: int | None = None) -> None:
        count_events(self.held, *(column[start:end] for column in events))

    def start_from(self, users: Array, recent_users: Array) -> None:
        """For a log of which only these counts are left, one for each item."""
        tables = self.tables
        for span, counts in (("ever", users), ("30d", recent_users)):
            life, best = SPANS.index(span), np.argsort(-counts, kind="stable")[:LIST_LENGTH]
            tables.pulses[: len(counts), life], tables.totals[life] = counts, counts.sum()
            tables.lists[LISTED.index(life), : len(best)] = best
            tables.list_keys[LISTED.index(life), : len(best)] = np.log2(counts[best] + 1e-30)

    def _number(self, new: Log) -> None:
        tables, start = self.tables, len(self.ids)
        self.ids += new.ids.tolist()
        if len(self.ids) < len(tables.tokens):
            tables.tokens[start : len(self.ids)] = new.tokens
            seat_items(tables.slots, tables.tokens, start, len(self.ids))
            return
        slots, tokens, pulses = _item_tables(np.append(tables.tokens[:start], new.tokens), len(self.ids))
        last_events = np.zeros(len(tokens), np.int32)
        pulses[:start], last_events[:start] = tables.pulses[:start], tables.last_events[:start]
        self.tables = tables._replace(slots=slots, tokens=tokens, pulses=pulses, last_events=last_events)
        self.held = hold_activity(self.tables)


def _item_tables(known: Array, count: int) -> tuple[Array, Array, Array]:
    room = count + count // 4 + 64
    slots, tokens = np.full(1 << (3 * room).bit_length(), -1, np.int32), np.pad(known, (0, room - count))
    seat_items(slots, tokens, 0, count)
    return slots, tokens, aligned(np.zeros((0, _ROW), np.float32), room)


@inlined
def find_item(activity: ActivityTables, token: int) -> int:
    slots, tokens = activity.slots, activity.tokens
    slot = token & (len(slots) - 1)
    while slots[slot] >= 0 and tokens[slots[slot]] != token:
        slot = (slot + 1) & (len(slots) - 1)
    return int(slots[slot]) if slots[slot] >= 0 else len(tokens) - 1


@inlined
def slot_of_user(activity: ActivityTables, name: int) -> int:
    """Theirs, or else the one that they should take."""
    slots = activity.last_of_users
    oldest = start = name & (len(slots) - _WAYS)
    for slot in range(start, start + _WAYS):
        if slots[slot] and activity.events[slots[slot] & (len(activity.events) - 1), USER] == name:
            return slot
        oldest = slot if slots[slot] < slots[oldest] else oldest
    return oldest


@inlined
def daily_total(activity: ActivityTables) -> float:
    """Strong events count for more, or views alone would make the purchases from before a pause seem today's."""
    totals = activity.totals
    return float(VIEWS_PER_PURCHASE * totals[DAILY] + totals[LIVES + DAILY] + totals[2 * LIVES + DAILY])


@inlined
def oldest_lost(activity: ActivityTables) -> int:
    """Only positions after this one are in the ring."""
    return max(0, int(activity.state[EVENTS]) - len(activity.events))


@EntryPoint
def hold_activity(tables: ActivityTables) -> Held[ActivityTables]:
    return hold(tables)


@EntryPoint
def seat_items(slots: Places, tokens: Integers, start: int, end: int) -> None:
    for item in range(start, end):
        slot = tokens[item] & (len(slots) - 1)
        while slots[slot] >= 0:
            slot = (slot + 1) & (len(slots) - 1)
        slots[slot] = item


@EntryPoint
def find_items(held: Held[ActivityTables], tokens: Integers) -> Array:
    activity, items = record_in(held), np.empty(len(tokens), np.int64)
    for at in range(len(tokens)):
        items[at] = find_item(activity, tokens[at])
    return items


@EntryPoint
def count_events(
    held: Held[ActivityTables], items: Integers, users: Integers, weights: Floats, times: DoubleTable
) -> None:
    activity = record_in(held)
    state, totals = activity.state, activity.totals
    for at in range(len(items)):
        passed, state[NOW], state[REAL_NOW] = times[at, 2] - state[NOW], times[at, 2], times[at, 1]
        for life in range(LIVES if passed else 0):
            kept = math.exp2(-passed * RATES[life])
            for kind in range(len(KINDS)):
                totals[kind * LIVES + life] *= kept
        state[STALE] = daily_total(activity) if passed > LONGEST_PAUSE - 1 else state[STALE] * math.exp2(-passed / DAY)
        if weights[at] > 0 and not _is_known(activity, items[at], users[at], weights[at], times[at, 0]):
            state[STRONGEST] = max(state[STRONGEST], weights[at])
            kind, gap = _link(activity, items[at], users[at], weights[at], times[at, 0])
            _beat(activity, items[at], kind, gap, max(0.0, times[at, 1] - times[at, 0]))


@inlined
def _entry(item: int, weight: float) -> int:
    return int(item % MOST_ITEMS << ITEM_SHIFT | math.ceil(weight * WEIGHT_BITS))


@inlined
def _is_known(activity: ActivityTables, item: int, user: int, weight: float, time: float) -> bool:
    name, lost = i32(user >> NAME_SHIFT), oldest_lost(activity)
    position = activity.last_of_users[slot_of_user(activity, name)]
    for _ in range(_RECOGNISED_WITHIN):
        row = activity.events[position & (len(activity.events) - 1)]
        later = i32(row[SECOND] - i32(i64(time)))
        if position <= lost or row[USER] != name or later < 0:
            break
        if not later and row[ENTRY] == _entry(item, weight):
            return True
        position = row[USERS_PREVIOUS]
    return False


@inlined
def _link(activity: ActivityTables, item: int, user: int, weight: float, time: float) -> tuple[int, float]:
    """Appends the event. Returns its kind, and the seconds since the same user's last of that kind with the item."""
    events, mask, name = activity.events, len(activity.events) - 1, i32(user >> NAME_SHIFT)
    activity.state[EVENTS] += 1
    position, lost, slot = int(activity.state[EVENTS]), oldest_lost(activity), slot_of_user(activity, name)
    previous, activity.last_of_users[slot] = activity.last_of_users[slot], position
    previous *= previous > lost and events[previous & mask, USER] == name
    own, entry = events[position & mask], _entry(item, weight)
    for column in range(len(own)):
        own[column] = 0
    own[ENTRY], own[USER], own[USERS_PREVIOUS], own[SECOND] = entry, name, previous, i64(time)
    own[ITEMS_PREVIOUS], activity.last_events[item], earlier = activity.last_events[item], position, previous
    for step in range(STEPS_AFTER):
        if earlier > lost:
            other = events[earlier & mask]
            in_visit = IN_VISIT * (abs(i32(own[SECOND] - other[SECOND])) <= VISIT_PAUSE_SECONDS)
            other[AFTER + step], earlier = entry | in_visit, other[USERS_PREVIOUS]
            if step < STEPS_BEFORE:
                own[BEFORE + step] = other[ENTRY] | in_visit
    kind, later = STRONG if weight >= STRONG_WEIGHT else WEAK if previous else FIRST, own
    for _ in range(_LOOKED_BACK if previous else 0):
        if later[ITEMS_PREVIOUS] <= lost:
            break
        other = events[later[ITEMS_PREVIOUS] & mask]
        if other[USER] == name and (other[ENTRY] & WEIGHT_BITS >= STRONG_WEIGHT * WEIGHT_BITS) == (kind == STRONG):
            later[ITEMS_PREVIOUS], other[ITEMS_PREVIOUS] = other[ITEMS_PREVIOUS], SUPERSEDED
            return kind, float(abs(i32(own[SECOND] - other[SECOND])))
        later = other
    return kind, -1.0


@inlined
def _beat(activity: ActivityTables, item: int, kind: int, gap: float, lateness: float) -> None:
    """A user who was counted `gap` seconds ago adds only what has faded since."""
    own, now = activity.pulses[item], activity.state[NOW]
    if not own[LIVES - 1] + own[2 * LIVES - 1] + own[3 * LIVES - 1]:
        own[FIRST_TIME] = own[LAST_TIME] = now
    passed, own[LAST_TIME] = f32(now) - own[LAST_TIME], now
    for life in range(LIVES):
        rate = RATES[life]
        kept, added = math.exp2(-passed * rate), math.exp2(-lateness * rate) * (1 - (gap >= 0) * math.exp2(-gap * rate))
        for column in range(life, PULSES, LIVES):
            own[column] *= kept * (own[column] * kept > 1e-12)  # smaller numbers make arithmetic slow
        own[kind * LIVES + life] += added
        activity.totals[kind * LIVES + life] += added
    for number in range(len(LISTED)):
        life = LISTED[number]
        pulse = own[life] + (own[LIVES + life] + own[2 * LIVES + life]) * WEAK_WORTH
        _relist(activity.lists[number], activity.list_keys[number], item, math.log2(pulse + 1e-30) + now * RATES[life])


@inlined
def _relist(items: Array, keys: Array, item: int, key: float) -> None:
    """All pulses fade alike, so an item moves in a list only with its own events, and only up."""
    if key > keys[-1]:
        at = 0
        while at < len(items) - 1 and items[at] != item and keys[at] > -1e299:
            at += 1
        while at and keys[at - 1] < key:
            items[at], keys[at], at = items[at - 1], keys[at - 1], at - 1
        items[at], keys[at] = item, key
