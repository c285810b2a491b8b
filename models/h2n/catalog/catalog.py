"""The catalogue: which items exist, which are eligible, and the tree over those."""

import heapq
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch

from h2n.catalog.store import ItemStore
from h2n.catalog.tree import Tree
from h2n.column import Column
from h2n.device import Array
from h2n.items import Item
from h2n.settings import Settings

_PAGE = 16_384
_MOST_NEWCOMERS = 32
_MOST_UNFILED_CHANGES = 1024


class Catalog:
    """Takes checked items. One thread owns it. `len` counts the eligible ones: active and not expired."""

    def __init__(self, settings: Settings, device: torch.device) -> None:
        self.device = device
        self.store = ItemStore(settings.feature_types, device)
        # Goes up with every change, so that what is derived from the catalogue can be cached.
        self.version = 0
        # Items that become eligible once the catalogue is serving are newcomers, which the filter may not hide.
        self.is_serving = False
        self.newcomers: deque[str] = deque(maxlen=min(_MOST_NEWCOMERS, settings.tuning.shortlist))
        self.is_newcomer = Column(np.float32, None, device)
        self.is_eligible = Column(np.bool_)
        # Scratch space by row, all zero between uses: set operations then cost only the rows they touch.
        self.marks = Column(np.int32)
        self._tuning = settings.tuning
        self._count = 0
        self._eligible_rows = Column(np.int64)
        self._position = Column(np.int64)
        self._filing_counts = Column(np.int64)
        self._expiries: list[tuple[float, int]] = []
        self._unfiled: list[Array] = []
        self._tree: Tree | None = None

    def __len__(self) -> int:
        return self._count

    def upsert(self, items: Sequence[Item]) -> None:
        """Add or replace items, all or nothing. Of two with one id, the later wins."""
        self.store.check_lengths(items)
        for start in range(0, len(items), _PAGE):
            self._upsert_page(_last_of_each(items[start : start + _PAGE]))

    def remove(self, ids: Iterable[str]) -> None:
        rows = np.unique(self.store.rows(ids))
        rows = rows[rows != 0]
        self._withdraw(rows, self.store.filing.host[rows])
        self.is_newcomer.write(rows, 0)
        for row in rows.tolist():
            self.store.delete(row)

    def welcome(self, ids: Sequence[str]) -> None:
        """Make these the latest newcomers."""
        if ids:
            self.is_newcomer.write(self.store.rows(self.newcomers), 0)
            self.newcomers.extend(ids)
            self.is_newcomer.write(self.store.rows(self.newcomers), 1)
            self.version += 1

    def expire(self, now: float) -> None:
        due = set()
        while self._expiries and self._expiries[0][0] <= now:
            expires_at, row = heapq.heappop(self._expiries)
            if self.store.expiry.get(row) == expires_at:
                due.add(row)
        if due:
            rows = np.array(sorted(due))
            self._withdraw(rows, self.store.filing.host[rows])

    def refresh(self) -> Tree:
        """File what has changed since the last call. Waiting until now lets a bulk load be clustered as a whole."""
        if self._tree is None:
            self._tree = Tree(self.store, self._tuning, self.device)
            self._unfiled = [self.eligible_rows]
        if self._unfiled:
            rows = np.unique(np.concatenate(self._unfiled))
            self._tree.update(rows, self.is_eligible.host[rows])
            self._unfiled = []
        return self._tree

    @property
    def eligible_rows(self) -> Array:
        return self._eligible_rows.host[: self._count]

    @property
    def filing_counts(self) -> Array:
        """The number of eligible items with each of `store.filings`."""
        return self._filing_counts.host[: len(self.store.filings)]

    def get(self, identifier: str) -> Item | None:
        row = self.store.row_of.get(identifier)
        return None if row is None else self.store.item(row)

    def items(self) -> Iterator[Item]:
        """Every item, the ineligible too."""
        return map(self.store.item, self.store.row_of.values())

    def _upsert_page(self, items: Sequence[Item]) -> None:
        store = self.store
        old_rows = store.rows(item.id for item in items)
        old_filings, old_length = store.filing.host[old_rows], store.vectors.width
        old_expiries = [store.expiry.get(row) for row in old_rows.tolist()] if store.expiry else [None] * len(items)
        rows, changed = store.write(items)
        if store.vectors.width != old_length:
            self._tree = None
            self.version += 1
        for column in (self.is_eligible, self.is_newcomer, self.marks, self._position, self._eligible_rows):
            column.reserve(len(store.ids))
        self._filing_counts.reserve(len(store.filings))

        now = time.time()
        wanted = np.ones(len(items), np.bool_)
        if store.inactive or store.expiry:
            for index, (row, old_expiry) in enumerate(zip(rows.tolist(), old_expiries, strict=True)):
                expires_at = store.expiry.get(row)
                wanted[index] = row not in store.inactive and (expires_at is None or expires_at > now)
                if expires_at is not None and expires_at != old_expiry:
                    heapq.heappush(self._expiries, (expires_at, row))
        leaving, was_eligible = changed | ~wanted, self.is_eligible.host[rows]
        self._withdraw(rows[leaving], old_filings[leaving])
        self._admit(rows[wanted])
        if self.is_serving:
            self.welcome([store.ids[row] for row in rows[wanted & ~was_eligible].tolist()])
        if len(self._expiries) > 2 * len(store.expiry) + _PAGE:
            self._expiries = sorted((expires_at, row) for row, expires_at in store.expiry.items())

    def _admit(self, rows: Array) -> None:
        rows = rows[~self.is_eligible.host[rows]]
        positions = np.arange(self._count, self._count + len(rows))
        self._eligible_rows.host[positions] = rows
        self._position.host[rows] = positions
        self._count += len(rows)
        self._record(rows, self.store.filing.host[rows], eligible=True)

    def _withdraw(self, rows: Array, filings: Array) -> None:
        present = self.is_eligible.host[rows]
        rows = rows[present]
        self._record(rows, filings[present], eligible=False)
        # Rows from the end of the list fill the holes, which keeps it dense for uniform draws.
        tail = self.eligible_rows[self._count - len(rows) :]
        self._count -= len(rows)
        holes = self._position.host[rows]
        holes, survivors = holes[holes < self._count], tail[self.is_eligible.host[tail]]
        self._eligible_rows.host[holes] = survivors
        self._position.host[survivors] = holes

    def _record(self, rows: Array, filings: Array, *, eligible: bool) -> None:
        if len(rows):
            self.is_eligible.host[rows] = eligible
            np.add.at(self._filing_counts.host, filings, 1 if eligible else -1)
            self.version += 1
            if self._tree is not None:
                self._unfiled.append(rows)
                if len(self._unfiled) > _MOST_UNFILED_CHANGES:
                    self._unfiled = [np.unique(np.concatenate(self._unfiled))]


def _last_of_each(items: Sequence[Item]) -> list[Item]:
    latest: dict[str, Item] = {}
    for item in items:
        earlier = latest.get(item.id)
        latest[item.id] = replace(item, active=earlier.active) if earlier and item.active is None else item
    return list(latest.values())
