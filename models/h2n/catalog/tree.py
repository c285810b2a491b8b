"""The category tree: each of the user's categories is one leaf, or several clusters if it is large."""

import math
from collections import defaultdict
from collections.abc import Set as AbstractSet

import numpy as np
import torch

from h2n.catalog.clustering import clustering_features, split_evenly
from h2n.catalog.groups import Groups
from h2n.catalog.level import Level
from h2n.catalog.row_set import RowSet
from h2n.catalog.store import ItemStore
from h2n.encoding.block import sketch
from h2n.runtime.arrays import Array
from h2n.runtime.column import Column
from h2n.runtime.device import CPU
from h2n.schema.items import ancestry, in_both_spellings
from h2n.schema.tuning import Tuning

UNCATEGORISED = ""
# Past this share of new items, clustering a category afresh beats placing them one by one.
_RECLUSTER_SHARE = 0.01
# A category of this many clusters gets room in each, or nearly every new item would split one.
_MANY_LEAVES = 16
_FILL = 0.85
_CHUNK = 65_536
# From so many rows for each leaf on, a look at each leaf's first few items costs less than one at every row.
_DENSE = 8
_NO_LEAVES = np.zeros(0, np.int64)


class Tree:
    def __init__(self, store: ItemStore, tuning: Tuning, device: torch.device) -> None:
        self.leaves = Level(device)
        # The leaves that hold each item, one per category.
        self.homes = Column(np.int32, 1, device)
        self._store = store
        self._leaf_size = tuning.leaf_size or math.inf
        self._groups = Groups(self.leaves, tuning, device)
        self._leaves_of: dict[str, Array] = {}
        self._paths_under: defaultdict[str, set[str]] = defaultdict(set)
        self._touched: set[int] = set()
        self._outdated: set[int] = set()
        self._dropped: list[tuple[int, int]] = []

    @property
    def levels(self) -> list[Level]:
        """From the leaves up."""
        return self._groups.levels

    @property
    def prefixes(self) -> AbstractSet[str]:
        """Every category that holds an item, at any level."""
        return self._paths_under.keys()

    def paths_under(self, prefixes: tuple[str, ...]) -> set[str]:
        return set().union(*(self._paths_under.get(prefix, ()) for prefix in in_both_spellings(prefixes)))

    def leaves_of(self, paths: set[str]) -> Array:
        return np.sort(np.concatenate([_NO_LEAVES, *(self._leaves_of[path] for path in paths)]))

    def leaves_holding(self, rows: Array) -> Array:
        """A mask of those that hold any of `rows`."""
        mask = np.zeros(len(self.leaves.names), np.bool_)
        mask[self.homes.host.take(rows, 0).astype(np.intp)] = True
        mask[0] = False
        return mask

    def leaves_with(self, rows: RowSet, within: Array | None) -> Array:
        """The same for a set, which may be most of the catalogue. Leaves that are not `within` may be left out."""
        count, children = len(self.leaves.names), self.leaves.children
        if rows.count < _DENSE * count:
            return self.leaves_holding(rows.rows_in_any_order())
        mask, start, step = np.zeros(count, np.bool_), 0, 1
        unknown = np.arange(count) if within is None else np.flatnonzero(within)
        while start < children.width and len(unknown):
            columns = np.arange(start, min(start + step, children.width))[:, None]
            has_any = rows.holds(children.host.take(unknown * children.width + columns)).any(0)
            mask[unknown], unknown, start, step = has_any, unknown[~has_any], start + step, 3 * step
        return mask

    def outdate(self, rows: Array) -> None:
        """These stay in their leaves, whose summaries the next update works out again."""
        homes = self.homes.host[rows[rows < len(self.homes.host)]]
        self._outdated.update(homes[homes != 0].tolist())

    def update(self, rows: Array, eligible: Array) -> None:
        """Take `rows` out of their leaves, and place those that are `eligible` anew."""
        self.homes.reserve(len(self._store.ids))
        for leaf in self._outdated:
            self._describe(leaf)
        self._outdated = set()
        shrunk = self._take_out(rows)
        arrivals = self._by_category(rows[eligible])
        for path in sorted(shrunk | arrivals.keys()):
            self._put_in(path, arrivals.get(path, rows[:0]))
        self._groups.follow(sorted(self._touched), self._dropped)
        self._touched, self._dropped = set(), []

    def _take_out(self, rows: Array) -> set[str]:
        homes = self.homes.host[rows]
        self.homes.write(rows, 0 * homes)
        paths = set()
        for leaf in np.unique(homes[homes != 0]).tolist():
            members = self.leaves.children_of(leaf)
            self.leaves.set_children(leaf, members[(self.homes.host[members] == leaf).any(axis=1)])
            paths.add(self.leaves.names[leaf])
            if len(self.leaves.children_of(leaf)):
                self._describe(leaf)
            else:
                self._drop(leaf)
        return paths

    def _by_category(self, rows: Array) -> dict[str, Array]:
        sets = self._store.category_set.host[rows]
        order = np.argsort(sets, kind="stable")
        numbers, starts = np.unique(sets[order], return_index=True)
        parts = defaultdict(list)
        for number, members in zip(numbers.tolist(), np.split(rows[order], starts[1:]), strict=False):
            paths = self._store.category_sets[number] or (UNCATEGORISED,)
            self.homes.reserve(0, len(paths))
            for path in paths:
                parts[path].append(members)
        return {path: np.concatenate(members) for path, members in parts.items()}

    def _put_in(self, path: str, rows: Array) -> None:
        if path not in self._leaves_of:
            self._leaves_of[path] = _NO_LEAVES
            for prefix in ancestry(path):
                self._paths_under[prefix].add(path)
        leaves = self._leaves_of[path]
        size = int(self.leaves.size.host[leaves].sum())
        is_fragmented = len(leaves) > 1 + 3 * (size + len(rows)) / self._leaf_size
        if len(rows) > _RECLUSTER_SHARE * size or is_fragmented or (len(leaves) == 1 and len(rows)):
            self._recluster(path, leaves.tolist(), rows)
        else:
            for row in rows.tolist():
                self._place(path, row)
        if not len(self._leaves_of[path]):
            del self._leaves_of[path]
            for prefix in ancestry(path):
                self._paths_under[prefix].discard(path)
                if not self._paths_under[prefix]:
                    del self._paths_under[prefix]

    def _place(self, path: str, row: int) -> None:
        leaves, rows = self._leaves_of[path], np.array([row])
        if len(self.levels) > 1 and len(leaves) > _MANY_LEAVES:
            parents = self.leaves.parent.host[leaves]
            groups = np.flatnonzero(np.bincount(parents))
            leaves = leaves[parents == self.levels[1].nearest(groups, self._features(rows)[0])]
        self._recluster(path, [self.leaves.nearest(leaves, self._features(rows)[0])], rows)

    def _recluster(self, path: str, leaves: list[int], arrivals: Array) -> None:
        """Share out the members of `leaves` and the arrivals among as few leaves as hold them."""
        members = [self.leaves.children_of(leaf) for leaf in leaves]
        for leaf, rows in zip(leaves, members, strict=True):
            homes = self.homes.host[rows]
            self.homes.write(rows, np.where(homes == leaf, 0, homes))
        rows = np.concatenate([*members, arrivals])
        # In the order of their ids' hashes, the clusters do not depend on the order of arrival.
        rows = rows[np.argsort(self._store.tokens.host[rows, 0], kind="stable")]
        parts = [rows]
        if len(rows) > self._leaf_size:
            chunks = np.array_split(rows, math.ceil(len(rows) / _CHUNK))
            points = np.concatenate([clustering_features(self._features(chunk)) for chunk in chunks])
            fill = _FILL if len(rows) > _MANY_LEAVES * self._leaf_size else 1
            parts = [rows[part] for part in split_evenly(points, math.ceil(self._leaf_size * fill))]
        for leaf in leaves[len(parts) :]:
            self._drop(leaf)
        for position, part in enumerate(parts):
            if position < len(leaves):
                leaf = leaves[position]
            else:
                leaf = self.leaves.add(path)
                self._leaves_of[path] = np.append(self._leaves_of[path], leaf)
            self.leaves.set_children(leaf, part)
            homes = self.homes.host[part]
            homes[np.arange(len(part)), (homes == 0).argmax(axis=1)] = leaf
            self.homes.write(part, homes)
            self._describe(leaf)

    def _drop(self, leaf: int) -> None:
        path = self.leaves.names[leaf]
        self._leaves_of[path] = self._leaves_of[path][self._leaves_of[path] != leaf]
        self._dropped.append((leaf, int(self.leaves.parent.host[leaf])))
        self._touched.discard(leaf)
        self.leaves.drop(leaf)

    def _describe(self, leaf: int) -> None:
        features = self._features(self.leaves.children_of(leaf)).astype(np.float64)
        self.leaves.describe(leaf, features.mean(axis=0), features.var(axis=0), len(features))
        self._touched.add(leaf)

    def _features(self, rows: Array) -> Array:
        """Fixed, unlearned features, so that a new model never changes the tree."""
        block = self._store.host_block(rows)
        return np.concatenate([block.vectors, sketch(block.to(CPU)).numpy()], axis=1)
