"""Sets of rows, and the best of many numbers."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from h2n.runtime.arrays import Array
from h2n.runtime.compiled.lanes import (
    LANES,
    compiled,
    empty_tile,
    f32,
    full,
    i64,
    if_positive,
    inlined,
    load,
    maximum,
    store,
    total,
    u64,
)

_SAMPLE = 1024


@compiled
def no_rows(count: int) -> Array:
    return np.zeros(count // 64 + 1, np.uint64)


@inlined
def add(bits: Array, row: int, is_added: bool) -> None:
    bits[u64(row) >> u64(6)] |= u64(is_added) << u64(row & 63)


@inlined
def has(bits: Array, row: int) -> bool:
    return bool(bits[u64(row) >> u64(6)] >> u64(row & 63) & u64(1))


@compiled
def rows_in(bits: Array) -> Array:
    """Ascending, and without row 0."""
    count = 0
    bits[0] &= ~u64(1)
    for word in bits:
        while word:
            word, count = word & (word - u64(1)), count + 1
    rows, count = np.empty(count, np.int64), 0
    for at in range(len(bits)):
        word = bits[at]
        while word:
            rows[count], count = 64 * at + i64(trailing_zeros(word)), count + 1
            word &= word - u64(1)
    return rows


@inlined
def place_of(ascending: Array, value: int) -> int:
    """As `searchsorted`, which takes far longer to compile."""
    low, high = 0, len(ascending)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if ascending[middle] < value else (low, middle)
    return low


@compiled
def bar_of(values: Array, most: int) -> float:
    """A bar that only the `most` largest and their equals reach. Counting is vectorised, so it bisects."""
    whole, ends, lows, highs = len(values) // LANES * LANES, empty_tile(2), full(-np.inf), full(-np.inf)
    for start in range(0, whole, LANES):
        lows, highs = maximum(lows, -load(values, start)), maximum(highs, load(values, start))
    store(ends, 0, -lows)
    store(ends, 1, highs)
    low, high = f32(np.inf), f32(-np.inf)
    for lane in range(LANES):
        low, high = min(low, ends[0, lane]), max(high, ends[1, lane])
    for place in range(whole, len(values)):
        low, high = min(low, values[place]), max(high, values[place])
    if _count_from(values, high) >= most:
        return high
    above = len(values)
    while above > most:
        middle = f32((np.float64(low) + high) / 2)
        if not low < middle < high:
            break
        count = _count_from(values, middle)
        if count >= most:
            low, above = middle, count
        else:
            high = middle
    return low


@compiled
def _count_from(values: Array, bar: float) -> int:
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
    bar = max(bar_of(values, most), f32(1e-30))
    places, count = np.empty(len(values), np.int64), 0
    for place in range(len(values)):
        places[u64(count)] = place
        count += values[place] >= bar
    spare, kept = count - most, 0
    for place in places[:count]:
        places[kept], is_dropped = place, spare > 0 and values[place] == bar
        spare, kept = spare - is_dropped, kept + (not is_dropped)
    return places[:kept]


@compiled
def about_best_of(values: Array, most: int) -> Array:
    """The places of about the `most` largest values above 0. A sample sets the bar, which is far quicker."""
    step = len(values) // _SAMPLE + 1
    sample = np.empty(len(values) // step, np.float32)
    for at in range(len(sample)):
        sample[at] = values[at * step]
    bar, places, count = max(bar_of(sample, most // step + 1), f32(1e-30)), np.empty(len(values), np.int64), 0
    for place in range(u64(len(values))):
        places[u64(count)] = place
        count += values[place] >= bar
    return places[:count]
