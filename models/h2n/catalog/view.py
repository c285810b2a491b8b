"""One state of a catalogue, as its readers see it. No later write changes it."""

import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from h2n.catalog.attributes import Attributes
from h2n.catalog.matching import Matcher
from h2n.catalog.row_set import RowSet
from h2n.catalog.store import ItemStore
from h2n.catalog.tree import Tree
from h2n.runtime.arrays import Array

_CACHED_SCOPES, _LONGEST_CACHED_SCOPE = 256, 65_536


@dataclass(frozen=True, eq=False)
class Scope:
    """The part of a catalogue that a `categories` filter matches."""

    categories: tuple[str, ...]
    leaves: Array
    cumulative_sizes: Array
    has_leaf: Array
    has_category_set: Array
    count: int


@dataclass(frozen=True, eq=False)
class CatalogView:
    """The tree holds the `count` eligible items: those that are active, not blocked and not expired."""

    items: ItemStore
    tree: Tree
    is_eligible: Array
    count: int
    # The eligible rows that came after learning had begun, ascending.
    arrivals: Array
    # Readers take attributes from here, as those of `items` follow later writes.
    attributes: Attributes
    # Shared by the views that differ only in attributes, so that what a model has cached outlives a new price.
    origin: "CatalogView | None" = None
    _scopes: dict[tuple[str, ...], Scope] = field(default_factory=dict)

    @cached_property
    def eligible_rows(self) -> Array:
        return np.flatnonzero(self.is_eligible)

    @cached_property
    def matcher(self) -> Matcher:
        return Matcher(self.items, self.attributes, self.is_eligible)

    def has_key(self, key: str) -> bool:
        """Whether any item, eligible or not, has it among its attributes or the top-level keys of its features."""
        return self.attributes.has_key(key)

    def leaves_with(self, rows: RowSet, scope: Scope | None) -> Array:
        """A mask of the leaves in scope that hold any of them. It is kept for as long as both of those are."""
        if (masks := self._leaves_with.get(rows)) is None:
            masks = self._leaves_with[rows] = weakref.WeakKeyDictionary()
        key = scope or self.tree
        if (mask := masks.get(key)) is None:
            mask = self.tree.leaves_with(rows, scope.has_leaf if scope else None)
            mask = masks[key] = mask & scope.has_leaf if scope else mask
        return mask

    @cached_property
    def _leaves_with(self) -> weakref.WeakKeyDictionary[RowSet, weakref.WeakKeyDictionary[Scope | Tree, Array]]:
        return weakref.WeakKeyDictionary()

    def scope(self, categories: Sequence[str]) -> Scope:
        """Shops ask for the same few category pages again and again, so their scopes are cached."""
        key = tuple(categories)
        if (scope := self._scopes.get(key)) is None:
            if len(self._scopes) >= _CACHED_SCOPES:
                self._scopes.clear()
            scope = self._find_scope(key)
            if sum(map(len, key)) <= _LONGEST_CACHED_SCOPE:
                self._scopes[key] = scope
        return scope

    @cached_property
    def _category_set_sizes(self) -> Array:
        return np.bincount(self.items.category_set.host[self.eligible_rows], minlength=len(self.items.category_sets))

    def _find_scope(self, categories: tuple[str, ...]) -> Scope:
        paths = self.tree.paths_under(categories)
        leaves = self.tree.leaves_of(paths)
        has_leaf = np.zeros(len(self.tree.leaves.names), np.bool_)
        has_leaf[leaves] = True
        has_set = np.zeros(len(self.items.category_sets), np.bool_)
        for path in paths:
            has_set[self.items.category_sets_with[path]] = True
        count = int(self._category_set_sizes[has_set].sum())
        return Scope(categories, leaves, np.cumsum(self.tree.leaves.size.host[leaves]), has_leaf, has_set, count)
