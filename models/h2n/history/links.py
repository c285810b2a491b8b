"""Sparse item-by-item matrices: building them block by block in bounded memory, and reading their rows."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from h2n.runtime.arrays import Array

_ENTRIES_PER_BLOCK = 4_000_000


class Votes(NamedTuple):
    """Links that lead from a few seeds: each one's seed by its number, its target and its weight."""

    seeds: Array
    targets: Array
    weights: Array

    @classmethod
    def join(cls, parts: Sequence["Votes"]) -> Self:
        nothing = np.zeros(0, np.int64), np.zeros(0, np.int32), np.zeros(0)
        return cls._make(map(np.concatenate, zip(nothing, *parts, strict=True)))

    def totals(self) -> tuple[Array, Array]:
        """The distinct targets, and the sum for each."""
        targets, owners = np.unique(self.targets, return_inverse=True)
        return targets, np.bincount(owners, self.weights, len(targets))

    def table(self, seeds: int, asked: Array) -> Array:
        """[seeds, asked]: the sum from each seed for each of these targets."""
        if not len(self.seeds) or not len(asked):
            return np.zeros((seeds, len(asked)))
        distinct, owners = np.unique(asked, return_inverse=True)
        places = distinct[:-1].searchsorted(self.targets)
        weights = self.weights * (distinct.take(places) == self.targets)
        sums = np.bincount(self.seeds * len(distinct) + places, weights, seeds * len(distinct))
        return sums.reshape(seeds, -1).take(owners, 1)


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

    def votes(self, seeds: Array, items: Array, shares: Array) -> Votes:
        """Each seed casts the links of its item, times its share."""
        lengths, targets, weights = self.of(items)
        return Votes(seeds.repeat(lengths), targets, weights * shares.repeat(lengths))


def blocks(entries: Array) -> list[slice]:
    """Runs of items that have about as many entries each as fit in memory."""
    ends = np.flatnonzero(np.diff(np.cumsum(entries) // _ENTRIES_PER_BLOCK)) + 1
    return [slice(start, end) for start, end in zip([0, *ends], [*ends, len(entries)], strict=True)]


def rows_of(matrix: Any, first: int) -> Iterator[tuple[int, Array, Array]]:
    """Each row of a scipy matrix: its number counted from `first`, its columns and its values."""
    for row, (start, end) in enumerate(zip(matrix.indptr[:-1].tolist(), matrix.indptr[1:].tolist(), strict=True)):
        yield first + row, matrix.indices[start:end], matrix.data[start:end]


def largest(values: Array, count: int) -> Array:
    """The places of at most `count` of the largest values above 0, in no order."""
    places = np.argpartition(-values, count)[:count] if len(values) > count else np.arange(len(values))
    return places[values[places] > 0]


def strongest(rows: Iterable[tuple[int, Array, Array]], count: int) -> Links:
    targets, weights = [], []
    for _, others, values in rows:
        kept = largest(np.abs(values), count)
        targets.append(others[kept])
        weights.append(values[kept])
    starts = np.cumsum([0, *map(len, targets)])
    return Links(starts, np.concatenate(targets, dtype=np.int32), np.concatenate(weights, dtype=np.float32))
