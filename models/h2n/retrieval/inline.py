"""Inline candidates, as the arrays that a scorer reads. They last for one request, so nothing can be written."""

from dataclasses import replace
from typing import Any

import numpy as np

from h2n.catalog import CatalogView
from h2n.catalog.attributes import with_features
from h2n.catalog.store import ItemStore
from h2n.catalog.tree import Tree
from h2n.encoding.block import encode_table
from h2n.encoding.item_table import ItemTable, check_lengths
from h2n.model.snapshot import Snapshot
from h2n.schema.items import Item, ancestry, in_both_spellings
from h2n.schema.pages import NEWEST
from h2n.schema.records import Request


class InlineCatalog:
    """`len` counts the eligible candidates."""

    def __init__(self, table: ItemTable, snapshot: Snapshot, now: float, *, has_rules: bool) -> None:
        self._items, self._snapshot = _InlineItems(table, snapshot, has_rules=has_rules), snapshot
        self._is_eligible = np.append(False, table.eligible_at(now))

    def __len__(self) -> int:
        return int(np.count_nonzero(self._is_eligible))

    def flat_view(self) -> CatalogView:
        """With an empty tree, for candidates that are scored whole."""
        tree = Tree(self._items, self._snapshot.settings.tuning, self._snapshot.device)
        return CatalogView(
            self._items, tree, self._is_eligible, len(self), np.zeros(0, np.int64), self._items.attributes
        )

    def view(self) -> CatalogView:
        view = self.flat_view()
        view.tree.update(view.eligible_rows, self._is_eligible[view.eligible_rows])
        return view


class _InlineItems(ItemStore):
    """Row n is the table's item n - 1."""

    def __init__(self, table: ItemTable, snapshot: Snapshot, *, has_rules: bool) -> None:
        super().__init__(snapshot.settings.feature_types, snapshot.device)
        self._table, rows = table, range(1, len(table) + 1)
        self.ids.extend(table.ids)
        self.row_of = dict(zip(table.ids, rows, strict=True))
        distinct, numbers = table.numbered_categories()
        sets = np.array(list(map(self._category_set_number, distinct)), np.int32)[numbers]
        block = encode_table(table, distinct, numbers, self._feature_types)
        for column, part in zip(
            (self.vectors, self.tokens, self.values, self.category_set), (*block, sets), strict=True
        ):
            column.host = np.concatenate([np.zeros((1, *part.shape[1:]), part.dtype), part])
        for times in (self.published, self.arrived, self.added):
            times.reserve(len(self.ids))
        if snapshot.history is not None or has_rules:
            self._date(rows, map(with_features, table.attributes, table.features))
        if has_rules:
            own = [given and self.attributes.put(row, given) for row, given in enumerate(table.attributes, 1)]
            self.attributes.follow(rows, [], list(map(with_features, own, table.features)))

    def raw_features(self, row: int) -> dict[str, Any] | None:
        features = self._table.features[row - 1] if row else None
        return features if isinstance(features, dict) else None

    def learned_item(self, row: int, in_place_of_vector: object = None) -> Item:
        item: Item = self._table[row - 1]
        return item if item.attributes is None else replace(item, attributes=None)


def inline_catalog(snapshot: Snapshot, stored: CatalogView, request: Request) -> InlineCatalog:
    """The seeds come along out of service, as others are weighed by their likeness to them."""
    table, seeds = ItemTable.of(request.candidates or []), set(request.seed_items or ())
    if request.categories is not None:
        wanted = set(in_both_spellings(request.categories))
        kept = {paths for paths in set(table.categories) if any(not wanted.isdisjoint(ancestry(p)) for p in paths)}
        table = table.take([at for at, paths in enumerate(table.categories) if paths in kept or table.ids[at] in seeds])
    absent = np.sort(stored.items.rows(seeds.difference(table.ids))).tolist() if seeds else []
    whole = map(stored.items.learned_item, filter(None, absent))
    others = [Item(i.id, i.categories, i.features, False, None, i.vector) for i in whole]
    if others:
        if table.vector_length:
            check_lengths(others, table.vector_length)
        table += ItemTable.of(others)
    return InlineCatalog(
        table,
        snapshot,
        request.now,
        has_rules=any((request.rules, request.return_attributes, request.objective, request.strategy == NEWEST)),
    )
