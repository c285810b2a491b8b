"""A column of numbers in bins, so that a comparison with a new bound reads only the numbers near it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from h2n.catalog.row_set import RowSet
from h2n.runtime.arrays import Array
from h2n.runtime.column import Column

_EDGES = 127
_SAMPLE = 20_000


class _Cut(NamedTuple):
    """For any bound in one bin: the rows that surely pass, and the bin's own rows with their places in a set."""

    sure: RowSet
    numbers: Array
    octets: Array
    bits: Array


class Bins:
    """They start equally full. Numbers that drift away from that make a comparison slower, but never wrong."""

    def __init__(self, numbers: Array) -> None:
        """NaN is no number. Its bin is 0, as is that of a row which was never written."""
        known = numbers[~np.isnan(numbers)]
        sample = np.sort(known[:: len(known) // _SAMPLE + 1])
        self._edges = sample[:: len(sample) // _EDGES + 1]
        self._bins = Column(np.uint8)
        self.write(np.arange(len(numbers)), numbers)

    def __getstate__(self) -> dict[str, Any]:
        """A reader may be adding to the cuts while a copy is made."""
        return vars(self) | {"_cuts": {}}

    def write(self, rows: Array, numbers: Array) -> None:
        self._bins.write(rows, (self._edges.searchsorted(numbers) + 1) * ~np.isnan(numbers))
        self._cuts: dict[tuple[int, bool, int], _Cut] = {}

    def compared(self, numbers: Array, compare: Callable[[Any, Any], Any], bound: float, room: int) -> RowSet:
        key = own, is_below, _ = int(self._edges.searchsorted(bound)) + 1, compare(0, 1), room
        if (cut := self._cuts.get(key)) is None:
            bins = self._bins.host[:room]
            # Less 1, bin 0 wraps around to the top.
            sure, rows = bins - np.uint8(1) < own - 1 if is_below else bins > own, np.flatnonzero(bins == own)
            cut = _Cut(RowSet.of_mask(sure, room), numbers.take(rows), rows >> 3, (1 << (rows & 7)).astype(np.uint8))
            self._cuts[key] = cut
        found = RowSet(cut.sure.words.copy())
        np.add.at(found.octets, cut.octets, cut.bits * compare(cut.numbers, bound))  # far faster than `bitwise_or.at`
        return found
