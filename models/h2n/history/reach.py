"""From a user's items along links to others. The sums over those links are most of what is known of a candidate.

*Neighbours* are built from the whole log now and then, and carry lasting taste. *Recent links* need no build: they are
what the latest users of an item took just before and after it.
"""

import numpy as np

from h2n.history import activity
from h2n.history.activity import AFTER, BEFORE, IN_VISIT, ITEM_SHIFT, ITEMS_PREVIOUS, SECOND, WEIGHT_BITS, oldest_lost
from h2n.history.neighbours import MOST_LINKS
from h2n.history.tables import PERSONAL, TOGETHER, LinkTables, Sums, Tables, Tastes
from h2n.history.tastes import WEIGHT
from h2n.runtime.arrays import Array
from h2n.runtime.compiled.lanes import (
    CACHE_LINE,
    LANES,
    add_scaled,
    compiled,
    empty_tile,
    f32,
    full,
    i32,
    i64,
    inlined,
    load,
    maximum,
    new_tile,
    power_of_two,
    prefetch,
    store,
    u32,
    u64,
)
from h2n.runtime.compiled.selection import best_of

# The sums over neighbours: of the whole history, and with these half-lives, in items.
SPANS = "all", "recent", "latest"
RECENT_DECAY, LATEST_DECAY = 0.5 ** (1 / 25), 0.5 ** (1 / 4)
# Their columns.
SIMILAR, DISLIKED, FOLLOWS, TOGETHER_SUM, SUMS = 0, 3, 4, 7, 8
# Only a user's sums take a second step, and only those of seeds have baskets, so one column holds either.
SECOND_STEP = TOGETHER_SUM
_FEW_LINKS, _STEPPING_STONES = 2000, 16
# What follows an item says little once so many others have.
_FOLLOWED_ITEMS = 48
# The sums over recent links. The first two are from the user's last item alone.
RECENT_SUMS = "next", "near_last", "after", "before", "same_visit", "newest_walks", "this_hour", "of_all_items"
# From each of the user's items, the latest first, so many of its latest events are visited.
_WALKS = np.array([200, 100, 100, 50, 50, 30, 30, 30, 30, 30])
_ITEM_DECAY = 0.7
_FEW_WALKS = 5
_BY_DISTANCE = 1 / np.array([*range(1, activity.STEPS_AFTER + 1), *range(1, activity.STEPS_BEFORE + 1)], np.float32)
_STEPS = len(_BY_DISTANCE)


@compiled
def neighbour_sums(tables: Tables, tastes: Tastes, relation: int) -> tuple[Sums, Array]:
    """Also the largest of each sum."""
    neighbours, links = tables.neighbours, 0
    for item in tastes.items[1:]:
        if item < len(neighbours.figures) - 1:
            links += _length(neighbours.similar, item) + _length(neighbours.follows, item)
            links += _length(neighbours.together, item) * (relation == TOGETHER)
    # Where most items are reached, each has a row of its own, which is three times as fast as handing them out.
    known = len(neighbours.figures) - 1
    # Among few items, the first step has reached all that matter, and a second adds only noise.
    goes_on = 0 < links < _FEW_LINKS < known and relation == PERSONAL
    sums, is_dense = _room(known, min(links + goes_on * _STEPPING_STONES * MOST_LINKS, known)), links > known
    for item in range(known if is_dense else 0):
        sums.places[item], sums.items[item + 1] = item + 1, item
    size = max(_spread(tables, tastes, relation, sums, is_dense), known * is_dense)
    end = (_step_on(neighbours.follows, tastes, sums, size) if goes_on else size) + 1
    return Sums(sums.places, sums.items[:end], sums.values[:end]), _best(sums.values, end)


@compiled
def recent_sums(tables: Tables, tastes: Tastes, relation: int) -> Sums:
    walks, items = 0, len(tables.activity.tokens)
    for taste in range(1, min(len(tastes.items), len(_WALKS) + 1)):
        walks += _WALKS[taste - 1]
    sums, size = _room(items, min(walks * _STEPS, items)), i64(0)
    for taste in range(1, min(len(tastes.items), len(_WALKS) + 1)):
        weight = tastes.figures[taste, WEIGHT]
        if weight > 0:
            order = (taste - 1) * (relation == PERSONAL)  # seeds have none
            size = _walk(tables, tastes.items[taste], weight, order, _WALKS[taste - 1], sums, size)
    return Sums(sums.places, sums.items[: size + 1], sums.values[: size + 1])


@inlined
def place_in(sums: Sums, item: int) -> int:
    return u64(sums.places[item] if item < u64(len(sums.places)) else 0)


@compiled
def _room(items: int, most: int) -> Sums:
    values = new_tile((most + 1) * SUMS // LANES + 1).reshape(-1, SUMS)
    return Sums(np.zeros(items * (most > 0), np.int32), np.zeros(most + 1, np.int32), values)


@inlined
def _length(links: LinkTables, item: int) -> int:
    return int(links.starts[item + 1] - links.starts[item])


@inlined
def _place(sums: Sums, item: int, size: int) -> tuple[int, int]:
    """Without a branch, which would be mispredicted half of the time."""
    known = u32(sums.places[item])
    size += known == 0
    place = u32(known + u32(size) * u32(known == 0))
    sums.places[item], sums.items[place] = place, item
    return place, size


@inlined
def _spread(tables: Tables, tastes: Tastes, relation: int, sums: Sums, is_dense: bool) -> int:
    neighbours, count, size, zero = tables.neighbours, len(tastes.items), 0, f32(0)
    known, lately, latest = len(neighbours.figures) - 1, f32(1), f32(1)
    for taste in range(1, count):
        item, weight, ahead = (
            tastes.items[taste],
            tastes.figures[taste, WEIGHT],
            tastes.items[min(taste + 1, count - 1)],
        )
        liked = max(weight, zero)
        for kind in range(1 if not liked or taste > _FOLLOWED_ITEMS else 3 if relation == TOGETHER else 2):
            links = neighbours.together if kind == 2 else neighbours.follows if kind else neighbours.similar
            shares = liked, liked * lately, liked * latest, liked - weight
            shares, column = (zero, zero, zero, liked) if kind == 2 else shares, FOLLOWS if kind else SIMILAR
            for link in range(links.starts[min(ahead, known)], links.starts[min(ahead + 1, known)], CACHE_LINE // 4):
                prefetch(links.targets, link)
                prefetch(links.weights, link)
            start, end = u64(links.starts[min(item, known)]), u64(links.starts[min(item + 1, known)])
            if is_dense:
                for link in range(start, end):
                    add_scaled(sums.values[u32(links.targets[link] + 1)], column, links.weights[link], shares)
            else:
                for link in range(start, end):
                    place, size = _place(sums, u32(links.targets[link]), size)
                    add_scaled(sums.values[place], column, links.weights[link], shares)
        if relation == PERSONAL:
            # Past this the smallest floats would be reached, whose arithmetic is a hundred times slower.
            lately, latest = f32(lately * RECENT_DECAY), f32(latest * LATEST_DECAY * (latest > 1e-20))
    return size


@compiled
def _step_on(follows: LinkTables, tastes: Tastes, sums: Sums, size: int) -> int:
    """From the items that were reached most strongly. A short history in a sparse log reaches too few by itself."""
    strengths = np.zeros(size + 1, np.float32)
    for place in range(1, size + 1):
        strengths[place] = sums.values[place, FOLLOWS + 2] + f32(3) * sums.values[place, SIMILAR + 2]
    for item in tastes.items[1:]:
        strengths[place_in(sums, u64(item))] = 0
    for stone in best_of(strengths, _STEPPING_STONES):
        item = sums.items[stone]
        for link in range(follows.starts[item], follows.starts[item + 1]):
            place, size = _place(sums, u32(follows.targets[link]), size)
            sums.values[place, SECOND_STEP] += strengths[stone] * follows.weights[link]
    return size


@inlined
def _walk(tables: Tables, item: int, weight: float, order: int, most: int, sums: Sums, size: int) -> int:
    """Each sum is about the share of the item's users who took the other, and counts weak events for much less."""
    log, zero, takers = tables.activity, f32(0), 0.0
    events, mask, lost = log.events, u32(len(log.events) - 1), oldest_lost(log)
    for column in range(activity.LIVES - 1, activity.PULSES, activity.LIVES):
        takers += log.pulses[item, column]
    unit = f32(1 / (WEIGHT_BITS * log.state[activity.STRONGEST] + 1e-9))
    flat = f32(min(1.0, WEIGHT_BITS * weight * unit) / (min(takers, most) + _FEW_WALKS))
    near, last = f32(flat * _ITEM_DECAY**order), flat * f32(order == 0)
    now, origin = i32(i64(log.state[activity.REAL_NOW])), i64(log.last_events[item])
    for rank in range(most):
        if origin <= lost:
            break
        row = events[u32(origin) & mask]
        origin, own = i64(row[ITEMS_PREVIOUS]), f32(row[activity.ENTRY] & WEIGHT_BITS) * unit * unit
        prefetch(events, u32(origin) & mask)
        newer = near * f32(_FEW_WALKS) / f32(_FEW_WALKS + rank)
        this_hour = near * power_of_two(f32(min(0, i32(row[SECOND] - now))) / f32(3600))
        for step in range(_STEPS):
            entry = row[AFTER + step]
            if entry:
                place, size = _place(sums, u32(entry >> ITEM_SHIFT), size)
                both, visit = own * f32(entry & WEIGHT_BITS), near if entry & IN_VISIT else zero
                after, before = (near, zero) if AFTER + step < BEFORE else (zero, near)
                shares = zero if step else last, last, after, before, visit, newer, this_hour, flat
                add_scaled(sums.values, place, both * both * _BY_DISTANCE[step], shares)
    return size


@compiled
def _best(sums: Array, count: int) -> Array:
    most, best = full(1e-6), empty_tile(1)
    for place in range(0, count, LANES // SUMS):
        most = maximum(most, load(sums, place))
    store(best, 0, most)
    for lane in range(SUMS, LANES):
        best[0, lane % SUMS] = max(best[0, lane % SUMS], best[0, lane])
    return best.reshape(-1)
