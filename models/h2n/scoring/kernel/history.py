"""history/evidence.py's `Profile`, compiled. The formulas are not restated: they run here on lanes."""

from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from h2n.history import affinity, evidence
from h2n.history.evidence import EVIDENCE, HALF_LIVES, NEIGHBOURS_PROPOSED, OWN_PROPOSED, POPULAR_PROPOSED, Facts
from h2n.model import signals
from h2n.runtime.arrays import Array
from h2n.scoring.kernel import lanes
from h2n.scoring.kernel.lanes import (
    CACHE_LINE,
    LANES,
    add_scaled,
    compiled,
    empty_tile,
    full,
    inlined,
    load,
    new_tile,
    prefetch,
    store,
)
from h2n.scoring.kernel.layers import multiply, output
from h2n.scoring.kernel.selection import Pool, add, best_of, holds
from h2n.scoring.kernel.tables import Catalog, Links, Neighbours

for _formula in (evidence.evidence_of, affinity.affinity_of, signals.history_signals):
    register_jitable(_formula)

_STEPS = tuple(0.5 ** (1 / HALF_LIVES))
_EVIDENCE = len(EVIDENCE)
# The columns of `Profile.sums`, and then further rows of a tile of facts.
_SIMILAR, _DISLIKED, _FOLLOWS, _SUMS = 0, 3, 4, 8
_SHARES, _FIGURES, _OWN, _LIFT, _FACTS = 8, 10, 13, 16, 17
# The columns of `Profile.tastes`. The first three are facts.
_WEIGHT, _COUNT, _SINCE, _HABIT = range(4)


class Profile(NamedTuple):
    """Tastes are numbered from 1, the latest first. Number 0 stands for every other item."""

    slots: Array  # a hash table of the tastes, by token
    tokens: Array
    rows: Array
    items: Array
    tastes: Array
    shares: Array  # by category
    places: Array  # by item, its row of `sums`; empty if that is its own number, or if nothing is reached
    reached: Array
    sums: Array  # rows of `_SUMS`, flat
    best: Array


class Tiles(NamedTuple):
    facts: Array
    evidence: Array
    hidden: Array


@inlined
def find_item(neighbours: Neighbours, token: int) -> int:
    bucket = (token >> neighbours.shift) & (len(neighbours.directory) - 2)
    for place in range(neighbours.directory[bucket], neighbours.directory[bucket + 1]):
        if neighbours.tokens[place] == token:
            return int(neighbours.items[place])
    return len(neighbours.figures) - 1


@inlined
def _slot_of(slots: Array, tokens: Array, token: int) -> int:
    slot = token & (len(slots) - 1)
    while slots[slot] and tokens[slots[slot]] != token:
        slot = (slot + 1) & (len(slots) - 1)
    return slot


@compiled
def read_profile(neighbours: Neighbours, catalog: Catalog, tokens: Array, weights: Array, rows: Array) -> Profile:
    """The last three are the columns of a history, oldest first."""
    room, known, count = 1, len(neighbours.figures) - 1, 0
    while room < 16 * len(tokens):  # so empty that a search seldom takes a second step
        room *= 2
    slots, tastes = np.zeros(room, np.int32), np.zeros((len(tokens) + 1, 4), np.float32)
    own = np.zeros((3, len(tokens) + 1), np.int64)
    own_tokens, own_rows, items, links = own[0], own[1], own[2], 0
    tastes[0, _SINCE] = np.inf
    for since in range(len(tokens)):
        event = len(tokens) - 1 - since
        slot = _slot_of(slots, own_tokens, tokens[event])
        taste = slots[slot]
        if not taste:
            slots[slot] = taste = count = count + 1
            item = items[taste] = find_item(neighbours, tokens[event])
            own_tokens[taste], own_rows[taste] = tokens[event], rows[event]
            tastes[taste, _WEIGHT], tastes[taste, _SINCE] = weights[event], since
            if item < known:
                links += _length(neighbours.similar, item) + _length(neighbours.follows, item)
        elif tastes[taste, _WEIGHT] >= 0:
            tastes[taste, _WEIGHT] = max(tastes[taste, _WEIGHT], weights[event])
        tastes[taste, _COUNT] += 1

    # Where few items can be reached, they are numbered. Otherwise each has its own row, which is three times as fast.
    places, reached = np.zeros(0 if links > known or not links else known + 1, np.int32), np.zeros(1, np.int32)
    if len(places):
        reached = _number(neighbours, items[1 : count + 1], tastes[1:], links, places)
    size = known + 1 if links > known else len(reached)
    sums, shares = new_tile(size * _SUMS // LANES + 1), np.zeros((catalog.category_count, 2), np.float32)
    flat, zero, recent, latest, total, recent_total = sums.reshape(-1), np.float32(0), 1.0, 1.0, 1.0, 1.0
    for taste in range(1, count + 1):
        weight, item, ahead = tastes[taste, _WEIGHT], items[taste], items[min(taste + 1, count)]
        if ahead < known:
            _prefetch(neighbours.similar, ahead)
            _prefetch(neighbours.follows, ahead)
        if item < known and weight < 0:
            _spread(neighbours.similar, item, (zero, zero, zero, -weight), places, flat, _SIMILAR)
        elif item < known:
            added = weight, np.float32(weight * recent), np.float32(weight * latest), zero
            _spread(neighbours.similar, item, added, places, flat, _SIMILAR)
            _spread(neighbours.follows, item, added, places, flat, _FOLLOWS)
        if weight > 0:
            tastes[taste, _HABIT] = tastes[taste, _COUNT] * (1 + np.float32(recent))
            total, recent_total = total + 1, recent_total + recent
            for category in catalog.categories_of_sets[catalog.category_set[own_rows[taste]]]:
                shares[category, 0] += 1
                shares[category, 1] += recent
        # Past this the smallest floats would be reached, whose arithmetic is a hundred times slower.
        recent, latest = recent * _STEPS[1], latest * _STEPS[2] * (latest > 1e-20)
    for category in range(len(shares)):
        shares[category, 0] *= (category > 0) / total
        shares[category, 1] *= (category > 0) / recent_total
    end = count + 1
    return Profile(
        slots, own_tokens, own_rows[:end], items, tastes, shares, places, reached, flat[: size * _SUMS], _best(sums)
    )


@inlined
def _length(links: Links, item: int) -> int:
    return int(links.starts[item + 1] - links.starts[item])


@inlined
def _prefetch(links: Links, item: int) -> None:
    for link in range(links.starts[item], links.starts[item + 1], CACHE_LINE // 4):
        prefetch(links.targets, link)
        prefetch(links.weights, link)


@compiled
def _number(neighbours: Neighbours, items: Array, tastes: Array, links: int, places: Array) -> Array:
    """Gives each item that is reached a place from 1 on, and returns the items by place."""
    reached, size = np.zeros(links + 1, np.int32), 0
    for taste in range(len(items)):
        for kind in range(0 if items[taste] == len(places) - 1 else 1 if tastes[taste, _WEIGHT] < 0 else 2):
            own = neighbours.follows if kind else neighbours.similar
            for target in own.targets[own.starts[items[taste]] : own.starts[items[taste] + 1]]:
                if not places[np.uint32(target)]:
                    size += 1
                    places[np.uint32(target)], reached[size] = size, target
    return reached[: size + 1]


@inlined
def _spread(links: Links, item: int, added: tuple[np.float32, ...], places: Array, sums: Array, column: int) -> None:
    for link in range(np.uint64(links.starts[item]), np.uint64(links.starts[item + 1])):
        target = np.uint32(links.targets[link])
        add_scaled(sums, (places[target] if len(places) else target) * _SUMS + column, links.weights[link], added)


@compiled
def _best(sums: Array) -> Array:
    most, best = full(1e-6), new_tile(1)
    for row in range(len(sums)):
        most = lanes.maximum(most, load(sums, row))
    store(best, 0, most)
    for lane in range(_SUMS, LANES):
        best[0, lane % _SUMS] = max(best[0, lane % _SUMS], best[0, lane])
    return best.reshape(-1)


@compiled
def propose(
    profile: Profile, neighbours: Neighbours, catalog: Catalog, rows_of_items: Array, pool: Pool, found: Array
) -> None:
    """Adds the history's best neighbours, the user's own items, and bestsellers."""
    sums, strengths, scales = (
        profile.sums,
        np.empty(len(profile.sums) // _SUMS, np.float32),
        np.zeros(_SUMS, np.float32),
    )
    for life in range(len(_STEPS)):
        scales[_SIMILAR + life], scales[_FOLLOWS + life] = 1 / profile.best[life], 1 / profile.best[_FOLLOWS + life]
    for place in range(len(strengths)):
        strength = np.float32(0)
        for column in range(_SUMS):
            strength += sums[np.uint64(place * _SUMS + column)] * scales[column]
        strengths[place] = strength
    habits = np.zeros(len(profile.rows), np.float32)
    for taste in range(1, len(habits)):
        strengths[_place(profile, profile.items[taste])] = 0
        habits[taste] = max(profile.tastes[taste, _HABIT], 1e-6) * holds(pool, catalog, profile.rows[taste])
    for taste in best_of(habits, OWN_PROPOSED):
        add(found, profile.rows[taste], True)

    near = best_of(strengths, 2 * NEIGHBOURS_PROPOSED)
    allowed = np.zeros(len(near), np.float32)
    for at in range(len(near)):
        row = rows_of_items[profile.reached[near[at]] if len(profile.places) else near[at]]
        allowed[at], near[at] = strengths[near[at]] * holds(pool, catalog, row), row
    for at in best_of(allowed, NEIGHBOURS_PROPOSED):
        add(found, near[at], True)

    wanted = POPULAR_PROPOSED
    for item in neighbours.popular:
        if wanted and holds(pool, catalog, rows_of_items[item]):
            add(found, rows_of_items[item], True)
            wanted -= 1


@inlined
def _place(profile: Profile, item: int) -> int:
    return int(profile.places[item]) if len(profile.places) else item * (len(profile.sums) > _SUMS)


@compiled
def new_tiles(neighbours: Neighbours) -> Tiles:
    tiles = Tiles(new_tile(_FACTS), new_tile(_EVIDENCE + 1), empty_tile(neighbours.first.shape[1]))
    store(tiles.evidence, _EVIDENCE, 1.0)
    return tiles


@inlined
def prefetch_facts(profile: Profile, neighbours: Neighbours, item: int) -> None:
    prefetch(profile.sums, _place(profile, item) * _SUMS)
    prefetch(neighbours.figures, item)


@inlined
def gather_facts(
    profile: Profile,
    neighbours: Neighbours,
    catalog: Catalog,
    token: int,
    item: int,
    category_set: int,
    facts: Array,
    lane: int,
) -> float:
    """Of one candidate. Returns the number of the user's events with it."""
    place, taste = (
        _place(profile, item),
        np.uint64(profile.slots[_slot_of(profile.slots, profile.tokens, token)]),
    )
    for column in range(_SUMS - 1):
        facts[column, lane] = profile.sums[np.uint64(place * _SUMS + column)]
    for column in range(3):
        facts[_FIGURES + column, lane] = neighbours.figures[np.uint64(item), column]
        facts[_OWN + column, lane] = profile.tastes[taste, column]
    share, recent_share, count = np.float32(0), np.float32(0), 0
    for column in range(catalog.categories_of_sets.shape[1]):
        category = np.uint32(catalog.categories_of_sets[np.uint64(category_set), column])
        share, recent_share = share + profile.shares[category, 0], recent_share + profile.shares[category, 1]
        count += int(category > 0)
    each = np.float32(1) / np.float32(max(count, 1))
    facts[_SHARES, lane], facts[_SHARES + 1, lane] = share * each, recent_share * each
    facts[_LIFT, lane] = catalog.lifts_of_sets[np.uint64(category_set)]
    return float(profile.tastes[taste, _COUNT])


@compiled
def write_signals(profile: Profile, neighbours: Neighbours, tiles: Tiles, taken: Array, x: Array, start: int) -> None:
    """From a tile of facts to the signals that the model has `taken`, in the rows of `x` from `start` on."""
    f, best = tiles.facts, profile.best
    facts = Facts(
        (load(f, _SIMILAR), load(f, _SIMILAR + 1), load(f, _SIMILAR + 2)),
        (load(f, _FOLLOWS), load(f, _FOLLOWS + 1), load(f, _FOLLOWS + 2)),
        (best[_SIMILAR], best[_SIMILAR + 1], best[_SIMILAR + 2]),
        (best[_FOLLOWS], best[_FOLLOWS + 1], best[_FOLLOWS + 2]),
        lanes.maximum(load(f, _DISLIKED), 0.0),
        (load(f, _SHARES), load(f, _SHARES + 1)),
        load(f, _FIGURES),
        load(f, _FIGURES + 1),
        load(f, _FIGURES + 2),
        load(f, _OWN + _WEIGHT),
        load(f, _OWN + _COUNT),
        load(f, _OWN + _SINCE),
        full(len(profile.rows) - 1),
    )
    found = evidence.evidence_of(facts, lanes)
    for row in range(_EVIDENCE):
        store(tiles.evidence, row, found[row])
    multiply(neighbours.first, tiles.evidence, tiles.hidden)
    chance = affinity.affinity_of(output(neighbours.last, tiles.hidden) + neighbours.last_bias, found, lanes)
    derived = signals.history_signals(chance, load(f, _LIFT), lanes)
    for row in range(len(taken)):
        if taken[row] < len(derived):
            store(x, start + row, derived[taken[row]])
        else:
            store(x, start + row, load(tiles.evidence, taken[row] - len(derived)) * signals.SOFT_GAIN)
