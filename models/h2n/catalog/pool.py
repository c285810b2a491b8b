"""What one request may be shown, at a cost that follows its filters and not the size of the catalogue."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from h2n.catalog.catalog import Catalog
from h2n.device import Array

_CACHED_SCOPES = 256


@dataclass(frozen=True)
class Scope:
    """The part of a catalogue that a `categories` filter matches."""

    leaves: Array
    cumulative_sizes: Array
    has_leaf: Array
    has_filing: Array
    count: int


class Scopes:
    """Shops ask for the same few category pages again and again, so their scopes are cached."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._version = -1
        self._cache: dict[tuple[str, ...], Scope] = {}
        self._filings_of: dict[str, list[int]] = {}
        self._filings_seen = 0

    def get(self, categories: Sequence[str]) -> Scope:
        if self._version != self._catalog.version or len(self._cache) >= _CACHED_SCOPES:
            self._version, self._cache = self._catalog.version, {}
        key = tuple(categories)
        if key not in self._cache:
            self._cache[key] = self._find(key)
        return self._cache[key]

    def _find(self, categories: tuple[str, ...]) -> Scope:
        filings = self._catalog.store.filings
        for number in range(self._filings_seen, len(filings)):
            for path in filings[number]:
                self._filings_of.setdefault(path, []).append(number)
        self._filings_seen = len(filings)
        tree = self._catalog.refresh()
        paths = tree.paths_under(categories)
        leaves = tree.leaves_of(paths)
        has_leaf, has_filing = np.zeros(len(tree.leaves.names), np.bool_), np.zeros(len(filings), np.bool_)
        has_leaf[leaves] = True
        for path in paths:
            has_filing[self._filings_of[path]] = True
        count = int(self._catalog.filing_counts[has_filing].sum())
        return Scope(leaves, np.cumsum(tree.leaves.size.host[leaves]), has_leaf, has_filing, count)


class Pool:
    """The eligible items of one request. `count` is exact, as the probability of a uniform draw needs."""

    def __init__(
        self, catalog: Catalog, only: Sequence[str] | None, exclude: Sequence[str] | None, scope: Scope | None
    ) -> None:
        self.catalog = catalog
        self._scope = scope
        self._excluded = self._distinct(self._in_scope(catalog.store.rows(exclude))) if exclude else None
        self._only: Array | None = None
        if only is None:
            self.count = len(catalog) if scope is None else scope.count
            self.count -= 0 if self._excluded is None else len(self._excluded)
        else:
            self._only = self.sift(catalog.store.rows(only))
            self.count = len(self._only)

    @cached_property
    def rows(self) -> Array:
        """All of them. Only for a pool that will be scored whole."""
        if self._only is not None:
            return self._only
        if self._scope is not None:
            return self.sift(self.catalog.refresh().leaves.children.host[self._scope.leaves].ravel())
        return self.catalog.eligible_rows if self._excluded is None else self.sift(self.catalog.eligible_rows)

    def sift(self, rows: Array) -> Array:
        """The eligible among `rows`, each once."""
        rows = self._in_scope(rows)
        if self._excluded is not None:
            rows = rows[~self._contains(self._excluded, rows)]
        if self._only is not None:
            rows = rows[self._contains(self._only, rows)]
        return self._distinct(rows)

    def draw(self, random: Callable[[], float]) -> int:
        """One row, uniformly."""
        if self._only is not None or (self._excluded is not None and len(self._excluded) > self.count):
            return int(self.rows[int(random() * self.count)])
        while True:
            row = self._propose(random)
            if row and (self._excluded is None or row not in self._excluded):
                return row

    def open_leaves(self, *, exact: bool) -> Array | None:
        """A mask of the leaves worth scoring, or None for all. Unless `exact`, a few exclusions close no leaf."""
        if self._only is None and (self._excluded is None or (len(self._excluded) <= self.count and not exact)):
            return None if self._scope is None else self._scope.has_leaf
        tree = self.catalog.refresh()
        mask = np.zeros(len(tree.leaves.names), np.bool_)
        mask[tree.homes.host[self.rows]] = True
        mask[0] = False
        return mask if self._scope is None else mask & self._scope.has_leaf

    def _propose(self, random: Callable[[], float]) -> int:
        if self._scope is None:
            return int(self.catalog.eligible_rows[int(random() * len(self.catalog))])
        tree, sizes = self.catalog.refresh(), self._scope.cumulative_sizes
        members = tree.leaves.children_of(self._scope.leaves[np.searchsorted(sizes, random() * sizes[-1], "right")])
        row = int(members[int(random() * len(members))])
        # An item in two of these leaves is proposed twice as often, so it is accepted half as often.
        return row if random() * self._scope.has_leaf[tree.homes.host[row]].sum() < 1 else 0

    def _in_scope(self, rows: Array) -> Array:
        rows = rows[self.catalog.is_eligible.host.take(rows)]
        return rows if self._scope is None else rows[self._scope.has_filing[self.catalog.store.filing.host[rows]]]

    def _contains(self, members: Array, rows: Array) -> Array:
        marks = self.catalog.marks.host
        marks[members] = 1
        found: Array = marks[rows] != 0
        marks[members] = 0
        return found

    def _distinct(self, rows: Array) -> Array:
        marks, positions = self.catalog.marks.host, np.arange(len(rows), dtype=np.int32)
        # Of repeated writes the last stands, so writing in reverse keeps each row's first position.
        marks[rows[::-1]] = positions[::-1]
        distinct: Array = rows[marks.take(rows) == positions]
        marks[rows] = 0
        return distinct
