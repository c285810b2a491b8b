"""A network's layers, on a tile of candidates at a time."""

import numpy as np

from h2n.runtime.arrays import Array
from h2n.runtime.compiled.lanes import Lanes, compiled, full, inlined, load, maximum, store, u64
from h2n.scoring.kernel.tables import Layout

# Their sums fill ten registers: enough to keep both multipliers busy, and few enough for a CPU that has sixteen.
UNITS_AT_ONCE = 5


@inlined
def padded(units: int) -> int:
    return -(-units // UNITS_AT_ONCE) * UNITS_AT_ONCE


@compiled
def fold(weights: Array, layout: Layout, own: Array, query: Array, is_on_squares: bool) -> Array:
    """A first layer for one request, by row of a tile. Its context is a bias, and its query scales weights."""
    folded, size = np.zeros((layout.size, padded(weights.shape[1])), np.float32), len(query)
    for source in range(len(weights)):
        target, factor = size + source - layout.rest, layout.gains[source]
        if layout.context <= source < layout.context + len(own):
            target, factor = layout.constant, factor * own[source - layout.context]
        elif layout.item <= source < layout.item + size:
            target = source - layout.item
        elif layout.product <= source < layout.product + size:
            target = source - layout.product
            factor *= query[target]
        _add_row(folded, u64(target), weights, u64(source), factor * factor if is_on_squares else factor)
    return folded


@inlined
def _add_row(sums: Array, target: int, weights: Array, source: int, factor: float) -> None:
    for unit in range(weights.shape[1]):
        sums[target, unit] += factor * weights[source, unit]


@compiled
def multiply(weights: Array, x: Array, products: Array) -> None:
    """[inputs, padded units] with a tile of inputs, into a tile of units. This is most of a decision's arithmetic."""
    for block in range(weights.shape[1] // UNITS_AT_ONCE):
        unit = block * UNITS_AT_ONCE
        a = b = c = d = e = full(0.0)
        for row in range(len(weights)):
            inputs = load(x, row)
            a += inputs * weights[row, unit]
            b += inputs * weights[row, unit + 1]
            c += inputs * weights[row, unit + 2]
            d += inputs * weights[row, unit + 3]
            e += inputs * weights[row, unit + 4]
        store(products, unit, a)
        store(products, unit + 1, b)
        store(products, unit + 2, c)
        store(products, unit + 3, d)
        store(products, unit + 4, e)


@inlined
def output(last: Array, products: Array) -> Lanes:
    total = full(0.0)
    for unit in range(len(last)):
        total += maximum(load(products, unit), 0.0) * last[unit]
    return total


@inlined
def weighted_sum(weights: Array, x: Array) -> Lanes:
    total = full(0.0)
    for row in range(len(weights)):
        total += load(x, row) * weights[row]
    return total
