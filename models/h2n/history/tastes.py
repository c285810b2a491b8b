"""What a user did with each of their items, and when."""

import math

import numpy as np

from h2n.history.activity import DAY, find_item
from h2n.history.events import VISIT_PAUSE_SECONDS
from h2n.history.log import compiled_taste_after
from h2n.history.tables import Tables, Tastes
from h2n.runtime.arrays import Array
from h2n.runtime.compiled.lanes import compiled, f32, inlined, power_of_two

OWN_HALF_LIVES = {"30m": 1800, "7d": 7 * DAY, "60d": 60 * DAY}
_RATES = np.array([1 / seconds for seconds in OWN_HALF_LIVES.values()], np.float32)
# An item's share of the user's visits is also taken with more weight on those that are like the next one.
LIKE_VISITS = "recent", "small", "same_hour", "same_weekday"
_HALF_LIFE_VISITS = 16
# The columns of `Tastes.figures`. The counts with a half-life follow, and then those shares.
WEIGHT, COUNT, EVENTS_SINCE, VISITS_SINCE, AGE, FIRST_AGE, VISITS, _OLDEST_VISIT, DECAYED = range(9)
SHARES = DECAYED + len(OWN_HALF_LIVES)
# The places of `Tastes.of_user`.
USER_EVENTS, USER_ITEMS, USER_VISITS, VISIT_EVENTS, IDLE = range(5)
NEVER = 1e12
_COLUMNS = SHARES + len(LIKE_VISITS)


@inlined
def slot_of(slots: Array, tokens: Array, token: int) -> int:
    slot = token & (len(slots) - 1)
    while slots[slot] and tokens[slots[slot]] != token:
        slot = (slot + 1) & (len(slots) - 1)
    return slot


@inlined
def _weigh_visit(weights: Array, ages: Array, last: int, visits_since: int, like: Array) -> None:
    """For the visit that ends with the event `last`. A big shop says less of each of its items than a small one."""
    first, size, turn = last, 0, 2 * math.pi * ages[last] / DAY
    for event in range(last, -1, -1):
        if ages[event] - ages[first] > VISIT_PAUSE_SECONDS:
            break
        if weights[event]:
            first, size = event, size + 1
    like[0] = power_of_two(-visits_since / _HALF_LIFE_VISITS)
    like[1] = like[0] * size**-0.7
    like[2], like[3] = like[0] * ((1 + math.cos(turn)) / 2) ** 4, like[0] * ((1 + math.cos(turn / 7)) / 2) ** 4


@compiled
def read_tastes(tables: Tables, tokens: Array, weights: Array, ages: Array) -> Tastes:
    """The last three are the columns of a history, oldest first."""
    room = 1
    while room < 16 * len(tokens):  # so empty that a search seldom takes a second step
        room *= 2
    slots, figures = np.zeros(room, np.int32), np.zeros((len(tokens) + 1, _COLUMNS), np.float32)
    own, of_user = np.zeros((4, len(tokens) + 1), np.int64), np.zeros(IDLE + 1, np.float32)
    own_tokens, items, last_events, owners = own[0], own[1], own[2], own[3]
    count, visit, later = 0, 0, f32(0)  # visit 0 is the one that is going on, and may be empty
    like, totals = np.zeros((2, len(LIKE_VISITS)), np.float32)
    figures[0, EVENTS_SINCE] = figures[0, VISITS_SINCE] = figures[0, AGE] = of_user[IDLE] = NEVER
    for event in range(len(tokens) - 1, -1, -1):
        if not weights[event]:
            continue
        is_new_visit, later = ages[event] - later > VISIT_PAUSE_SECONDS, ages[event]
        visit += is_new_visit
        if is_new_visit or not count:
            _weigh_visit(weights, ages, event, visit, like)
            totals += like
        slot = slot_of(slots, own_tokens, tokens[event])
        taste = slots[slot]
        if not taste:
            slots[slot] = taste = count = count + 1
            own_tokens[taste], last_events[taste] = tokens[event], event
            items[taste], figures[taste, _OLDEST_VISIT] = find_item(tables.activity, tokens[event]), -1
            figures[taste, EVENTS_SINCE], figures[taste, VISITS_SINCE] = of_user[USER_EVENTS], visit
            figures[taste, AGE] = ages[event]
        owners[event], figures[taste, FIRST_AGE] = taste, ages[event]
        figures[taste, COUNT] += 1
        if figures[taste, _OLDEST_VISIT] != visit:
            figures[taste, VISITS], figures[taste, _OLDEST_VISIT] = figures[taste, VISITS] + 1, visit
            for kind in range(len(like)):
                figures[taste, SHARES + kind] += like[kind]
        for life in range(len(_RATES)):
            figures[taste, DECAYED + life] += power_of_two(-ages[event] * _RATES[life])
        of_user[USER_EVENTS] += 1
        of_user[VISIT_EVENTS] += not visit
        of_user[IDLE] = min(of_user[IDLE], ages[event])
    for event in range(len(tokens)):
        figures[owners[event], WEIGHT] = compiled_taste_after(figures[owners[event], WEIGHT], weights[event])
    for kind in range(len(like)):
        for taste in range(1, count + 1):
            figures[taste, SHARES + kind] /= totals[kind] + f32(0.5)
    of_user[USER_ITEMS], of_user[USER_VISITS] = count, visit + (of_user[VISIT_EVENTS] > 0)
    return Tastes(slots, own_tokens, items[: count + 1], last_events, figures, of_user)
