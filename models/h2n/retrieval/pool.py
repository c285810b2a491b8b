"""What one request may be shown, at a cost that follows its filters and not the size of the catalogue."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Self

import numpy as np

from h2n.catalog.row_set import RowSet
from h2n.catalog.view import CatalogView, Scope
from h2n.runtime.arrays import Array
from h2n.schema.records import Request

_NO_ROWS, _PADDING = np.zeros(0, np.int64), np.zeros(1, np.int64)


@dataclass(frozen=True)
class Pool:
    """The eligible items in `scope`: the `listed` ones, or all but those. `count` is exact, as probabilities need."""

    catalog: CatalogView
    scope: Scope | None
    listed: Array  # ascending
    is_allowlist: bool
    count: int
    # Under a `where`: the eligible items in scope that match. An allowlist has been narrowed by it, and has none.
    matching: RowSet | None = None

    @cached_property
    def rows(self) -> Array:
        """All of them, ascending. Only for a pool that will be scored whole."""
        if self.is_allowlist:
            return self.listed
        if self.matching is not None:
            rows = self.matching.rows()
        elif self.scope is not None:
            rows = _distinct(self.catalog.tree.leaves.children.host[self.scope.leaves].ravel())
        else:
            rows = self.catalog.eligible_rows
        return rows[~_among(rows, self.listed)] if len(self.listed) else rows

    @cached_property
    def as_set(self) -> RowSet:
        matcher = self.catalog.matcher
        if self.is_allowlist:
            return RowSet.of_rows(self.listed, matcher.eligible.room)
        rows = self.matching or (matcher.eligible if self.scope is None else matcher.under(self.scope.categories))
        return rows - RowSet.of_rows(self.listed, rows.room) if len(self.listed) else rows

    def narrowed(self, part: RowSet) -> Self:
        """To a part of `as_set`."""
        return replace(self, listed=_NO_ROWS, is_allowlist=False, count=part.count, matching=part)

    def without(self, rows: Array) -> Self:
        """Less some distinct rows that it holds."""
        listed = np.setdiff1d(self.listed, rows) if self.is_allowlist else _distinct(self.listed, rows)
        return replace(self, listed=listed, count=self.count - len(rows))

    def holds(self, rows: Array) -> Array:
        mask = _in_scope(self.catalog, self.scope, self.matching, rows)
        mask &= _among(rows, self.listed) == self.is_allowlist
        return mask

    def keep(self, rows: Array) -> Array:
        """Those of some eligible rows that it holds."""
        return rows if self.count == self.catalog.count else rows[self.holds(rows)]

    def draw(self, random: Callable[[], float]) -> int:
        """One row, uniformly."""
        if self.is_allowlist or len(self.listed) > self.count:
            return int(self.rows[int(random() * self.count)])
        while True:
            row = self._propose(random)
            if row and row not in self.listed:
                return row

    def open_leaves(self, *, exact: bool) -> Array | None:
        """A mask of the leaves worth scoring, or None for all. Unless `exact`, a few exclusions close no leaf."""
        if not self.is_allowlist and len(self.listed) <= (0 if exact else self.count):
            if self.matching is None:
                return None if self.scope is None else self.scope.has_leaf
            return self.catalog.leaves_with(self.matching, self.scope)
        return self.leaves_of(self.rows)

    def leaves_of(self, rows: Array) -> Array:
        """A mask of the leaves in scope that hold any of `rows`."""
        mask = self.catalog.tree.leaves_holding(rows)
        return mask if self.scope is None else mask & self.scope.has_leaf

    def _propose(self, random: Callable[[], float]) -> int:
        if self.matching is not None:
            return self.matching.nth(int(random() * self.matching.count))
        if self.scope is None:
            return int(self.catalog.eligible_rows[int(random() * self.catalog.count)])
        tree, sizes = self.catalog.tree, self.scope.cumulative_sizes
        members = tree.leaves.children_of(self.scope.leaves[np.searchsorted(sizes, random() * sizes[-1], "right")])
        row = int(members[int(random() * len(members))])
        # An item in two of these leaves is proposed twice as often, so it is accepted half as often.
        return row if random() * self.scope.has_leaf[tree.homes.host[row]].sum() < 1 else 0


def find_pool(catalog: CatalogView, request: Request) -> Pool:
    """Inline candidates were narrowed to the request's categories when they became a catalogue."""
    scope = None if request.categories is None or request.candidates is not None else catalog.scope(request.categories)
    excluded, allowed, matching = _NO_ROWS, request.only, None
    if request.rules is not None and request.rules.where is not None:
        matching = catalog.matcher.matching(
            request.rules.where, request.now, None if scope is None else scope.categories
        )
    if request.base_scores is not None:
        allowed = list(request.base_scores if allowed is None else request.base_scores.keys() & allowed)
    if request.exclude or request.seed_items or request.earlier:
        excluded = catalog.items.rows(chain(request.exclude or (), request.seed_items or (), request.earlier))
        excluded = _distinct(excluded[_in_scope(catalog, scope, matching, excluded)])
    if allowed is None:
        return Pool(catalog, scope, excluded, False, (matching or scope or catalog).count - len(excluded), matching)
    only = catalog.items.rows(allowed)
    only = _distinct(only[_in_scope(catalog, scope, matching, only)])
    only = only[~_among(only, excluded)] if len(excluded) else only
    return Pool(catalog, scope, only, True, len(only))


def _in_scope(catalog: CatalogView, scope: Scope | None, matching: RowSet | None, rows: Array) -> Array:
    if matching is not None:
        return matching.holds(rows)
    mask: Array = catalog.is_eligible.take(rows)
    return mask if scope is None else mask & scope.has_category_set.take(catalog.items.category_set.host.take(rows))


def _among(rows: Array, ascending: Array) -> Array:
    if not len(ascending):
        return np.zeros(len(rows), np.bool_)
    found: Array = ascending.take(ascending.searchsorted(rows), mode="clip") == rows
    return found


def _distinct(*parts: Array) -> Array:
    """Ascending, without the padding. It is several times faster than `np.unique` at this size."""
    rows = np.concatenate([_PADDING, *parts])
    rows.sort()
    distinct: Array = rows[1:][rows[1:] != rows[:-1]]
    return distinct
