"""Lines 9 and 10 of Algorithm 1, compiled: each arm's expected reward and bonus, and which arms can win."""

from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from h2n.model.bonus import TERMS, VARIANCE
from h2n.model.fading import FREE_SHOWINGS, KEPT_PER_SHOWING, MOST_SHOWINGS, faded
from h2n.model.keyed import SCRAMBLED_BITS, SCRAMBLER
from h2n.runtime.arrays import Array
from h2n.scoring.kernel.features import embed, find_row
from h2n.scoring.kernel.history import Profile, find_item, gather_facts, new_tiles, prefetch_facts, write_signals
from h2n.scoring.kernel.lanes import (
    LANES,
    compiled,
    empty_tile,
    full,
    if_positive,
    inlined,
    load,
    maximum,
    new_tile,
    prefetch,
    sqrt,
    store,
)
from h2n.scoring.kernel.layers import fold, multiply, weighted_sum
from h2n.scoring.kernel.selection import bar_of
from h2n.scoring.kernel.tables import Keyed, Tables

register_jitable(faded)

# The rows of a table of scores. The history's signals follow, where the bonus is exact.
EXPECTED, BONUS, FADE, LEAST_BONUS, SIGNALS = range(5)
_ROW, _TOKEN, _ITEM, _CATEGORY_SET, _KNOWN = range(5)
# Well above both a tie and the rounding error of a bound.
_MARGIN = 1e-4


class User(NamedTuple):
    """Items fade only if `may_fade`. `uncounted` is [2, n]: ascending rows, and their showings."""

    own: Array
    query: Array
    profile: Profile
    visitor: int
    count_weight: float
    may_fade: bool
    uncounted: Array


@compiled
def score(tables: Tables, user: User, rows: Array, is_exact: bool) -> Array:
    """A table of scores with a column for each of the ascending `rows`, and a few more.

    The first layer's share of the variance costs as much as the network. It is at least nothing, and at most what it
    would be with every unit active. Unless `is_exact`, those two bounds stand in for the bonus.
    """
    model, neighbours, catalog = tables.model, tables.neighbours, tables.catalog
    arm, layout, taken, size = model.arm, model.arm.layout, model.history_signals, len(user.query)
    first = fold(arm.first, layout, user.own, user.query, False)
    inverse = fold(arm.first_inverse if is_exact else arm.all_active, layout, user.own, user.query, True)
    x, squares, variance = new_tile(layout.size), empty_tile(layout.size), new_tile(1)
    products, shares, tiles = empty_tile(first.shape[1]), empty_tile(inverse.shape[1]), new_tiles(neighbours)
    scores = np.zeros((SIGNALS + len(taken) * is_exact, len(rows) + LANES), np.float32)
    item_signals, history = model.item_terms.shape[1] - TERMS, layout.size - len(taken)
    described, known, pairs, ignored = catalog.described, catalog.known, model.pairs, model.ignored
    met, uncounted = np.empty((LANES, _KNOWN), np.int64), 0
    store(x, layout.constant, 1.0)

    for start in range(0, len(rows), LANES):
        # In two sweeps, so that what the second looks up is on its way from memory during the first.
        for lane in range(min(LANES, len(rows) - start)):
            _prefetch(tables, rows[min(start + lane + LANES // 2, len(rows) - 1)])
            row = rows[start + lane]
            slot = np.uint64(row & (len(known) - 1))
            if known[slot, _ROW] != row:
                _describe(tables, row, slot)
            for column in range(_KNOWN):
                met[lane, column] = known[slot, column]
            prefetch(pairs.keys, (known[slot, _TOKEN] ^ user.visitor) & (len(pairs.keys) - 1))
            prefetch(ignored.keys, (known[slot, _TOKEN] ^ user.visitor) & (len(ignored.keys) - 1) * user.may_fade)
            prefetch_facts(user.profile, neighbours, known[slot, _ITEM])
            for axis in range(size):
                x[axis, lane] = described[slot, axis]
            for signal in range(item_signals):
                x[np.uint64(layout.own + signal), lane] = described[slot, np.uint64(size + signal)]
            variance[0, lane] = described[slot, VARIANCE]
        for lane in range(min(LANES, len(rows) - start)):
            row, token, events, showings = met[lane, _ROW], met[lane, _TOKEN], 0.0, 0.0
            pair = _find(pairs, token ^ user.visitor)
            for signal in range(pairs.values.shape[1]):
                x[np.uint64(layout.own + item_signals + signal), lane] = pairs.values[pair, signal]
            if len(taken):
                item, category_set = met[lane, _ITEM], met[lane, _CATEGORY_SET]
                events = gather_facts(user.profile, neighbours, catalog, token, item, category_set, tiles.facts, lane)
            if user.may_fade:
                key = token ^ user.visitor ^ (np.int64(events) * SCRAMBLER & SCRAMBLED_BITS)
                showings = ignored.values[_find(ignored, key), 0]
                while uncounted < user.uncounted.shape[1] and user.uncounted[0, uncounted] <= row:
                    showings += user.uncounted[1, uncounted] * (user.uncounted[0, uncounted] == row)
                    uncounted += 1
            scores[FADE, start + lane] = 1.0 if showings <= FREE_SHOWINGS else _fade(showings)

        if len(taken):
            write_signals(user.profile, neighbours, tiles, taken, x, history)
        store(x, layout.dot, weighted_sum(user.query, x))
        multiply(first, x, products)
        expected, least, more = weighted_sum(arm.prior, x), load(variance, 0) * user.count_weight, full(0.0)
        for unit in range(len(arm.last)):
            hidden = maximum(load(products, unit), 0.0)
            expected += hidden * arm.last[unit]
            least += hidden * hidden * arm.last_inverse[unit]
        if is_exact:
            for at in range(layout.size):
                store(squares, at, load(x, at) * load(x, at))
            multiply(inverse, squares, shares)
            for unit in range(len(arm.last)):
                more += if_positive(load(products, unit), load(shares, unit))
            for signal in range(len(taken)):
                store(scores[SIGNALS + signal], start, load(x, history + signal))
        else:
            for at in range(layout.size):
                more += load(x, at) * load(x, at) * inverse[at, 0]
        store(scores[EXPECTED], start, expected)
        store(scores[LEAST_BONUS], start, sqrt(least) * tables.alpha)
        store(scores[BONUS], start, sqrt(least + more) * tables.alpha)
    return scores


@compiled
def contenders(scores: Array, rows: Array, top: int, homes: Array, leaves: Array) -> Array:
    """The rows whose bounds allow them a place among the `top`, or the lead in one of the `leaves`."""
    lowest = np.zeros(len(rows), np.float32)
    for at in range(len(rows)):
        lowest[at] = faded(scores[EXPECTED, at] + scores[LEAST_BONUS, at], scores[FADE, at])
    bar, bars = bar_of(lowest, top) - _MARGIN, leaders(scores, LEAST_BONUS, rows, homes, leaves)
    kept, count = np.empty(len(rows), np.int64), 0
    for at in range(len(rows)):
        highest = scores[EXPECTED, at] + scores[BONUS, at]
        can_win = faded(highest, scores[FADE, at]) >= bar
        for rank in range(len(leaves)):
            can_win |= highest >= bars[rank] - _MARGIN and _is_in(homes, rows[at], leaves[rank])
        kept[count] = rows[at]
        count += can_win
    return kept[:count]


@compiled
def leaders(scores: Array, bonus: int, rows: Array, homes: Array, leaves: Array) -> Array:
    """Each leaf's best upper bound among `rows`, or minus infinity."""
    best = np.zeros(len(leaves), np.float32)
    for rank in range(len(leaves)):
        best[rank] = -np.inf
        for at in range(len(rows)):
            bound = scores[EXPECTED, at] + scores[bonus, at]
            if bound > best[rank] and _is_in(homes, rows[at], leaves[rank]):
                best[rank] = bound
    return best


@inlined
def _is_in(homes: Array, row: int, leaf: int) -> bool:
    is_in = False
    for column in range(homes.shape[1]):
        is_in |= homes[row, column] == leaf
    return is_in


@inlined
def _fade(showings: float) -> float:
    return float(KEPT_PER_SHOWING ** (min(showings, MOST_SHOWINGS) - FREE_SHOWINGS))


@inlined
def _find(table: Keyed, key: int) -> np.uint64:
    slot = np.uint64(key & (len(table.keys) - 1))
    return slot if table.keys[slot] == key else np.uint64(0)


@inlined
def _prefetch(tables: Tables, row: int) -> None:
    catalog = tables.catalog
    prefetch(catalog.known, row & (len(catalog.known) - 1))
    prefetch(catalog.described, row & (len(catalog.known) - 1))
    if len(catalog.known) < len(catalog.tokens):
        prefetch(catalog.vectors, row)
        prefetch(catalog.tokens, row)
        prefetch(catalog.values, row)
        prefetch(catalog.category_set, row)


@inlined
def _describe(tables: Tables, row: int, slot: np.uint64) -> None:
    """The item's numbers, its signals and the bonus's terms."""
    model, catalog = tables.model, tables.catalog
    out, token = catalog.described[slot], catalog.tokens[row, 0]
    embed(model.items, catalog.vectors[row], catalog.tokens[row], catalog.values[row], out)
    terms, low, high = model.item_terms[find_row(model.items, token)], 0, len(catalog.new_rows)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if catalog.new_rows[middle] < row else (low, middle)
    if low < len(catalog.new_rows) and catalog.new_rows[low] == row:
        terms = catalog.new_terms[low]
    for term in range(len(terms)):
        out[len(out) - len(terms) + term] = terms[term]
    known = catalog.known[slot]
    known[_ROW], known[_TOKEN], known[_CATEGORY_SET] = row, token, catalog.category_set[row]
    known[_ITEM] = find_item(tables.neighbours, token)
