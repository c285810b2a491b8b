"""Sets of rows, and the best of many numbers."""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from h2n.runtime.arrays import Array
from h2n.scoring.kernel.lanes import (
    LANES,
    compiled,
    empty_tile,
    full,
    if_positive,
    inlined,
    load,
    maximum,
    store,
    total,
)
from h2n.scoring.kernel.tables import Catalog


class Pool(NamedTuple):
    """retrieval/pool.py's, with its list as bits. An empty array leaves nothing out."""

    category_sets: Array
    matching: Array
    listed: Array
    is_allowlist: bool


@compiled
def no_rows(count: int) -> Array:
    return np.zeros(count // 64 + 1, np.uint64)


@inlined
def add(bits: Array, row: int, is_added: bool) -> None:
    bits[np.uint64(row) >> np.uint64(6)] |= np.uint64(is_added) << np.uint64(row & 63)


@inlined
def has(bits: Array, row: int) -> bool:
    return bool(bits[np.uint64(row) >> np.uint64(6)] >> np.uint64(row & 63) & np.uint64(1))


@inlined
def holds(pool: Pool, catalog: Catalog, row: int) -> bool:
    if len(pool.matching):
        is_within = has(pool.matching, row)
    else:
        is_within = catalog.is_eligible[row]
        if len(pool.category_sets):
            is_within &= pool.category_sets[catalog.category_set[row]]
    return is_within & (has(pool.listed, row) == pool.is_allowlist)


@compiled
def rows_in(found: Array, pool: Pool, most: int) -> Array:
    """Ascending, less those that the pool's list leaves out."""
    rows, count = np.empty(most, np.int64), 0
    found[0] &= ~np.uint64(1)
    for word in range(len(found)):
        bits = found[word] & (pool.listed[word] if pool.is_allowlist else ~pool.listed[word])
        while bits:
            rows[count], count = 64 * word + np.int64(trailing_zeros(bits)), count + 1
            bits &= bits - np.uint64(1)
    return rows[:count]


@compiled
def bar_of(values: Array, most: int) -> np.float32:
    """A bar that only the `most` largest and their equals reach. Counting is vectorised, so it bisects."""
    whole, ends, lows, highs = len(values) // LANES * LANES, empty_tile(2), full(-np.inf), full(-np.inf)
    for start in range(0, whole, LANES):
        lows, highs = maximum(lows, -load(values, start)), maximum(highs, load(values, start))
    store(ends, 0, -lows)
    store(ends, 1, highs)
    low, high = np.float32(np.inf), np.float32(-np.inf)
    for lane in range(LANES):
        low, high = min(low, ends[0, lane]), max(high, ends[1, lane])
    for place in range(whole, len(values)):
        low, high = min(low, values[place]), max(high, values[place])
    if _count_from(values, high) >= most:
        return high
    above = len(values)
    while above > most:
        middle = np.float32((np.float64(low) + high) / 2)
        if not low < middle < high:
            break
        count = _count_from(values, middle)
        if count >= most:
            low, above = middle, count
        else:
            high = middle
    return low


@compiled
def _count_from(values: Array, bar: np.float32) -> int:
    whole, below = len(values) // LANES * LANES, full(0.0)
    for start in range(0, whole, LANES):
        below += if_positive(bar - load(values, start), 1.0)
    count = whole - int(total(below))
    for place in range(whole, len(values)):
        count += values[place] >= bar
    return count


@compiled
def best_of(values: Array, most: int) -> Array:
    """The places of the `most` largest values above 0, ascending. Of equal ones, the last are taken."""
    bar = max(bar_of(values, most), np.float32(1e-30))
    places, count = np.empty(len(values), np.int64), 0
    for place in range(len(values)):
        places[np.uint64(count)] = place
        count += values[place] >= bar
    spare, kept = count - most, 0
    for place in places[:count]:
        places[kept], is_dropped = place, spare > 0 and values[place] == bar
        spare, kept = spare - is_dropped, kept + (not is_dropped)
    return places[:kept]
