"""Sparse item-by-item matrices: building them block by block in bounded memory, and reading their rows."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from h2n.runtime.arrays import Array, largest

_ENTRIES_PER_BLOCK = 4_000_000


class Links(NamedTuple):
    """Row i is `targets` and `weights` from `starts[i]` to `starts[i + 1]`."""

    starts: Array
    targets: Array
    weights: Array

    @classmethod
    def empty(cls, items: int) -> Self:
        return cls(np.zeros(items + 1, np.int64), np.zeros(0, np.int32), np.zeros(0, np.float32))

    def of(self, items: Array) -> tuple[Array, Array, Array]:
        """How many links each of these items has, and all their targets and weights."""
        starts = self.starts[items]
        lengths = self.starts[items + 1] - starts
        places = np.arange(lengths.sum()) + (starts + lengths - lengths.cumsum()).repeat(lengths)
        return lengths, self.targets.take(places), self.weights.take(places)

    def table(self, items: Array, places: Array, count: int, asked: Array) -> Array:
        """[count, asked]: the links from each of `items`, in the row at its place, to each of the `asked`."""
        lengths, targets, weights = self.of(items)
        table, (links, columns) = np.zeros((count, len(asked))), np.nonzero(targets[:, None] == asked)
        table[places.repeat(lengths)[links], columns] = weights[links]
        return table


def blocks(entries: Array) -> list[slice]:
    """Runs of items that have about as many entries each as fit in memory."""
    ends = np.flatnonzero(np.diff(np.cumsum(entries) // _ENTRIES_PER_BLOCK)) + 1
    return [slice(start, end) for start, end in zip([0, *ends], [*ends, len(entries)], strict=True)]


def rows_of(matrix: Any, first: int) -> Iterator[tuple[int, Array, Array]]:
    """Each row of a scipy matrix: its number counted from `first`, its columns and its values."""
    for row, (start, end) in enumerate(zip(matrix.indptr[:-1].tolist(), matrix.indptr[1:].tolist(), strict=True)):
        yield first + row, matrix.indices[start:end], matrix.data[start:end]


def strongest(rows: Iterable[tuple[int, Array, Array]], count: int) -> Links:
    targets, weights = [], []
    for _, others, values in rows:
        kept = largest(np.abs(values), count)
        targets.append(others[kept])
        weights.append(values[kept])
    starts = np.cumsum([0, *map(len, targets)])
    return Links(starts, np.concatenate(targets, dtype=np.int32), np.concatenate(weights, dtype=np.float32))
