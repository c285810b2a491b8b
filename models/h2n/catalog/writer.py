"""The one writer of a catalogue: which items exist, which are eligible, and the tree over those."""

import heapq
import math
import time
import weakref
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy, deepcopy
from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch

from h2n.catalog.attributes import Fields
from h2n.catalog.changed_rows import distinct_rows
from h2n.catalog.store import ItemStore
from h2n.catalog.tree import Tree
from h2n.catalog.view import CatalogView
from h2n.runtime.arrays import Array
from h2n.runtime.column import Column
from h2n.schema.items import Item
from h2n.schema.settings import Settings

_PAGE = 16_384
# Earlier arrivals are ordinary items. That bounds what new ones add to a request and to each change of the model.
MOST_ARRIVALS = 20_000
_MOST_PENDING_CHANGES = 1024
_KEPT_IF_NONE = ("active", "attributes", "blocked", "aliases")


class Catalog:
    """Takes checked items. One thread owns it. `len` counts the eligible ones: active, not blocked and not expired."""

    def __init__(self, settings: Settings, device: torch.device) -> None:
        self.store = ItemStore(settings.feature_types, device)
        # While this is set, an item that becomes eligible is marked as an arrival.
        self.marks_arrivals = False
        # The ids and rows of arrivals, oldest first.
        self.newcomers: OrderedDict[str, int] = OrderedDict()
        self._tuning, self._device = settings.tuning, device
        self._is_eligible = Column(np.bool_)
        self._count = 0
        self._expiries: list[tuple[float, int]] = []
        self._latest_expired = -math.inf
        self._tree: Tree | None = None
        # Rows that have changed since the tree was brought up to date.
        self._pending: list[Array] = []
        self._view: CatalogView | None = None
        self._origin: CatalogView | None = None

    def __len__(self) -> int:
        return self._count

    def __getstate__(self) -> dict[str, Any]:
        """A copy makes its own views."""
        return vars(self) | {"_view": None, "_origin": None}

    def twin(self) -> Self:
        """One that another thread can change. That thread may also make it, while this one is only read."""
        twin = copy(self)
        twin.newcomers, twin._expiries, twin._pending = self.newcomers.copy(), [*self._expiries], [*self._pending]
        twin.store, twin._tree, twin._is_eligible = deepcopy((self.store, self._tree, self._is_eligible))
        return twin

    def reserve(self, count: int) -> None:
        """Room for so many items."""
        self.store.reserve(count + 1)
        self._is_eligible.reserve(count + 1)

    def upsert(self, items: Sequence[Item]) -> None:
        """Add or replace items, all or nothing. Of two with one id, the later wins."""
        self.store.check_lengths(items)
        for start in range(0, len(items), _PAGE):
            page = _last_of_each(items[start : start + _PAGE])
            if self.store.holds_already(page):
                self._write_attributes({i.id: i.attributes for i in page if i.attributes is not None}, merge=False)
            else:
                self._begin_write()
                self._upsert_page(page)

    def update_attributes(self, changes: Mapping[str, Fields]) -> None:
        """Merge checked attributes into the stored ones, by item id. A null deletes a key. Unknown ids are ignored."""
        self._write_attributes(changes, merge=True)

    def mark_arrivals(self, times: Mapping[str, float]) -> None:
        """Say when these items, oldest first, came after learning had begun. Unknown ids are ignored."""
        if known := {identifier: time for identifier, time in times.items() if identifier in self.store.row_of}:
            self._begin_write()
            self._add_arrivals(known)

    def note_added(self, times: Mapping[str, float]) -> None:
        """For a copy: when these items, which it has just been given, were first stored."""
        self.store.added.write(self.store.rows(times), list(times.values()))

    def remove(self, ids: Iterable[str]) -> None:
        if rows := sorted(set(self.store.rows(ids).tolist()) - {0}):
            self._begin_write()
            self._set_eligible(np.array(rows), False)
            for row in rows:
                self.newcomers.pop(self.store.ids[row], None)
            self.store.delete(rows)

    def expire(self, now: float) -> None:
        if now < self._latest_expired:
            self._revive(now)
        due = set()
        while self._expiries and self._expiries[0][0] <= now:
            expires_at, row = heapq.heappop(self._expiries)
            if self.store.expiry.get(row) == expires_at:
                due.add(row)
                self._latest_expired = max(self._latest_expired, expires_at)
        if due:
            self._begin_write()
            self._set_eligible(np.array(sorted(due)), False)

    def view(self, now: float | None = None) -> CatalogView:
        """The catalogue as it is now. The tree catches up only here, which lets a bulk load be clustered as a whole."""
        self.expire(time.time() if now is None else now)
        if self._origin is None:
            is_eligible = self._is_eligible.host
            if self._tree is None:
                self._tree = Tree(self.store, self._tuning, self._device)
                self._pending = [np.flatnonzero(is_eligible)]
            rows, self._pending = distinct_rows(self._pending), []
            self._tree.update(rows, is_eligible[rows])
            self._origin = self._new_view(self._tree)
        if self._view is None:
            self._view = replace(self._origin, attributes=self.store.attributes, origin=self._origin)
        return self._view

    def get(self, identifier: str) -> Item | None:
        row = self.store.row_of.get(identifier)
        return None if row is None else self.store.item(row)

    def get_learned(self, identifier: str) -> Item | None:
        """Without its attributes. An alias finds it too."""
        row = self.store.row_of.get(self.store.owner(identifier) or "")
        return None if row is None else self.store.learned_item(row)

    def items(self) -> Iterator[Item]:
        """Every item, the ineligible too."""
        return map(self.store.item, self.store.row_of.values())

    def _revive(self, now: float) -> None:
        """The clock has gone back, so some items were taken out too early."""
        self._begin_write()
        store = self.store
        self._expiries = sorted((expires_at, row) for row, expires_at in store.expiry.items() if expires_at > now)
        rows = {row for _, row in self._expiries} - store.inactive - store.blocked
        self._set_eligible(np.array(sorted(rows), np.int64), True)
        self._latest_expired = now

    def _new_view(self, tree: Tree) -> CatalogView:
        is_eligible, arrivals = self._is_eligible.host, np.sort(np.fromiter(self.newcomers.values(), np.int64))
        return CatalogView(
            self.store, tree, is_eligible, self._count, arrivals[is_eligible[arrivals]], self.store.attributes
        )

    def _add_arrivals(self, times: Mapping[str, float]) -> None:
        rows = list(map(self.store.row_of.__getitem__, times))
        self.store.note_arrivals(rows, list(times.values()))
        self.newcomers.update(zip(times, rows, strict=True))
        while len(self.newcomers) > MOST_ARRIVALS:
            self.newcomers.popitem(last=False)

    def _begin_write(self) -> None:
        """Copy on write: a reader that still holds the last view keeps its arrays. Otherwise nothing is copied."""
        if self._origin is not None:
            last, self._origin, self._view = weakref.ref(self._origin), None, None
            if last() is not None:
                self.store, self._tree, self._is_eligible = deepcopy((self.store, self._tree, self._is_eligible))

    def _write_attributes(self, changes: Mapping[str, Fields], *, merge: bool) -> None:
        """The features and the tree stay as they are, and so does the views' origin unless a title changes."""
        if not (known := [identifier for identifier in changes if identifier in self.store.row_of]):
            return
        if self._view is not None:
            last, self._view = weakref.ref(self._view), None
            if last() is not None:
                self.store.attributes = deepcopy(self.store.attributes)
        for start in range(0, len(known), _PAGE):
            page = known[start : start + _PAGE]
            if self.store.write_attributes(self.store.rows(page).tolist(), [changes[i] for i in page], merge=merge):
                self._begin_write()

    def _upsert_page(self, items: Sequence[Item]) -> None:
        store, old_length = self.store, self.store.vectors.width
        old_rows = store.rows(item.id for item in items).tolist() if store.expiry else [0] * len(items)
        old_expiries = list(map(store.expiry.get, old_rows))
        rows, changed, moved = store.write(items)
        if store.vectors.width != old_length:
            self._tree = None
        self._is_eligible.reserve(len(store.ids))

        now = time.time()
        wanted = np.ones(len(items), np.bool_)
        if store.inactive or store.blocked or store.expiry:
            for index, (row, old_expiry) in enumerate(zip(rows.tolist(), old_expiries, strict=True)):
                expires_at = store.expiry.get(row)
                is_out = row in store.inactive or row in store.blocked
                wanted[index] = not is_out and (expires_at is None or expires_at > now)
                if expires_at is not None and expires_at <= now:
                    self._latest_expired = max(self._latest_expired, expires_at)
                elif expires_at is not None and expires_at != old_expiry:
                    heapq.heappush(self._expiries, (expires_at, row))
        if self.marks_arrivals:
            arrivals = rows[wanted & ~self._is_eligible.host[rows]].tolist()
            self._add_arrivals({store.ids[row]: store.arrived.host[row] or now for row in arrivals})
        self._set_eligible(rows[moved | ~wanted], False)
        if self._tree is not None:
            # A new price is no reason to change clusters, and a sync of prices would have them all made afresh.
            self._tree.outdate(rows[changed & ~moved])
        self._set_eligible(rows[wanted], True)
        if len(self._expiries) > 2 * len(store.expiry) + _PAGE:
            self._expiries = sorted((expires_at, row) for row, expires_at in store.expiry.items())

    def _set_eligible(self, rows: Array, is_eligible: bool) -> None:
        rows = rows[self._is_eligible.host[rows] != is_eligible]
        self._is_eligible.host[rows] = is_eligible
        self._count += len(rows) if is_eligible else -len(rows)
        if self._tree is not None and len(rows):
            self._pending.append(rows)
            if len(self._pending) > _MOST_PENDING_CHANGES:
                self._pending = [distinct_rows(self._pending)]


def _last_of_each(items: Sequence[Item]) -> list[Item]:
    latest: dict[str, Item] = {}
    for item in items:
        if earlier := latest.get(item.id):
            kept = {name: getattr(earlier, name) for name in _KEPT_IF_NONE if getattr(item, name) is None}
            item = replace(item, **kept)
        latest[item.id] = item
    return list(latest.values())
