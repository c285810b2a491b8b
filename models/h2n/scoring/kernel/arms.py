"""Lines 9 and 10 of Algorithm 1, compiled: each arm's expected reward and bonus, and which arms can win."""

import numpy as np

from h2n.model.fading import faded
from h2n.runtime.arrays import Array
from h2n.runtime.compiled.lanes import (
    LANES,
    compiled,
    empty_tile,
    full,
    i64,
    if_positive,
    inlined,
    load,
    maximum,
    new_tile,
    prefetch,
    sqrt,
    store,
    u64,
)
from h2n.runtime.compiled.selection import bar_of
from h2n.scoring.kernel.inputs import embed
from h2n.scoring.kernel.layers import fold, multiply, weighted_sum
from h2n.scoring.kernel.tables import Tables

_faded = inlined(faded)
# The rows of a table of scores.
EXPECTED, BONUS, LEAST_BONUS = range(3)
# Well above both a tie and the rounding error of a bound.
_MARGIN = 1e-4


@compiled
def score(tables: Tables, own: Array, query: Array, rows: Array, matrix: Array, is_exact: bool) -> Array:
    """A table of scores with a column for each of the `rows`, and a few more.

    The first layer's share of the variance costs as much as the network. It is at least nothing, and at most what it
    would be with every unit active. Unless `is_exact`, those two bounds stand in for the bonus.
    """
    model, catalog = tables.model, tables.catalog
    arm, layout, size = model.arm, model.arm.layout, len(query)
    first = fold(arm.first, layout, own, query, False)
    inverse = fold(arm.first_inverse if is_exact else arm.all_active, layout, own, query, True)
    x, squares, variance = new_tile(layout.size), empty_tile(layout.size), new_tile(1)
    products, shares = empty_tile(first.shape[1]), empty_tile(inverse.shape[1])
    scores, signals = np.zeros((LEAST_BONUS + 1, len(rows) + LANES), np.float32), layout.size - layout.own
    described, known, first_signal = catalog.described, catalog.known, matrix.shape[1] - 2 - signals
    store(x, layout.constant, 1.0)
    for start in range(0, len(rows), LANES):
        for lane in range(u64(min(LANES, len(rows) - start))):
            at = u64(start) + lane
            _prefetch(tables, rows[min(i64(at) + LANES // 2, len(rows) - 1)])
            row = rows[at]
            slot = u64(row & (len(known) - 1))
            if known[slot] != row:
                known[slot] = row
                embed(model.items, catalog.vectors[row], catalog.tokens[row], catalog.values[row], described[slot])
            for axis in range(size):
                x[axis, lane] = described[slot, axis]
            for signal in range(signals):
                x[u64(layout.own + signal), lane] = matrix[at, u64(first_signal + signal)]
            variance[0, lane] = matrix[at, -2]
        store(x, layout.dot, weighted_sum(query, x))
        multiply(first, x, products)
        expected, least, more = weighted_sum(arm.prior, x), load(variance, 0), full(0.0)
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
        else:
            for at in range(layout.size):
                more += load(x, at) * load(x, at) * inverse[at, 0]
        store(scores[EXPECTED], start, expected)
        store(scores[LEAST_BONUS], start, sqrt(least) * tables.alpha)
        store(scores[BONUS], start, sqrt(least + more) * tables.alpha)
    return scores


@compiled
def contenders(scores: Array, rows: Array, matrix: Array, top: int, homes: Array, leaves: Array) -> Array:
    """The places of the rows whose bounds allow them a place among the `top`, or the lead in one of the `leaves`."""
    lowest = np.zeros(len(rows), np.float32)
    for at in range(len(rows)):
        lowest[at] = _faded(scores[EXPECTED, at] + scores[LEAST_BONUS, at], matrix[at, -1])
    bar, bars = bar_of(lowest, top) - _MARGIN, leaders(scores, LEAST_BONUS, rows, homes, leaves)
    kept, count = np.empty(len(rows), np.int64), 0
    for at in range(len(rows)):
        highest = scores[EXPECTED, at] + scores[BONUS, at]
        can_win = _faded(highest, matrix[at, -1]) >= bar
        for rank in range(len(leaves)):
            can_win |= highest >= bars[rank] - _MARGIN and _is_in(homes, rows[at], leaves[rank])
        kept[count] = at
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
def _prefetch(tables: Tables, row: int) -> None:
    catalog = tables.catalog
    prefetch(catalog.known, row & (len(catalog.known) - 1))
    prefetch(catalog.described, row & (len(catalog.known) - 1))
    if len(catalog.known) < len(catalog.tokens):
        prefetch(catalog.vectors, row)
        prefetch(catalog.tokens, row)
        prefetch(catalog.values, row)
