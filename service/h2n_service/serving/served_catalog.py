"""The copy of a catalogue that decisions read, kept in step with SQL without holding them up.

| The change | Is applied |
|---|---|
| Meets no decisions | In the background. The tree waits for the next decision, so that a load is clustered as a whole |
| Is small | By the model worker, a few items between two batches |
| Is large | In the background to a second copy, which takes over when its tree is ready |
"""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import TypeVar

from h2n.catalog import CatalogView
from h2n.schema.items import embedding_of
from h2n_service.errors import DatabaseUnavailable
from h2n_service.serving.sql import Sql
from h2n_service.serving.traffic import QUIET_SECONDS
from h2n_service.serving.worker import ModelWorker
from h2n_service.storage import catalog, staged
from h2n_service.storage.bulk_writes import WHOLE_ROWS
from h2n_service.storage.catalog_copy import CatalogCopy

T = TypeVar("T")
# Lays out what a first decision on that view would have to.
Warm = Callable[[CatalogView], object]

_BETWEEN_BATCHES = 4  # an item takes up to a millisecond to place
_PAGE = 2000
_SETTLING_SECONDS = 3.0
_POLL_SECONDS = 0.2


class ServedCatalog:
    """The model worker owns `copy` while `is_ready`, and otherwise no decision may be sent to it."""

    def __init__(self, copy: CatalogCopy, sql: Sql, worker: ModelWorker) -> None:
        self.copy = copy
        self.is_ready = False
        self.deciding, self.decided_at = 0, -math.inf
        self._sql, self._worker = sql, worker
        self._lock = asyncio.Lock()
        self._held: CatalogView | None = None
        self._changed_at = 0.0

    @property
    def has_settled(self) -> bool:
        """Whether a load that met no decisions seems to be over."""
        return not self.is_ready and time.monotonic() > self._changed_at + _SETTLING_SECONDS

    def view(self) -> CatalogView:
        """For the model worker."""
        return self._held or self.copy.catalog.view()

    async def catch_up(self, warm: Warm) -> None:
        """Reads at least once, so the caller's own write is seen even if the last poll did not see it."""
        async with self._lock:
            changes = await self._read(self.copy.version, WHOLE_ROWS + 1)
            if changes.version == self.copy.version:
                return
            if not self.is_ready or not (self.deciding or time.monotonic() < self.decided_at + QUIET_SECONDS):
                self.is_ready = False
                await self._apply_all(self.copy, changes)
            elif self._is_small(changes) and not await self._more_follows():
                await self._apply_between_batches(changes)
            else:
                await self._apply_aside(changes, warm)
            self._changed_at = time.monotonic()

    async def make_ready(self, warm: Warm) -> None:
        async with self._lock:
            if not self.is_ready:
                await asyncio.to_thread(_prepare, self.copy, warm)
                self.is_ready = True

    async def warm_up(self, warm: Warm) -> None:
        """For a model that is about to take over, or a rule that is about to be used."""
        async with self._lock:
            if self.is_ready:
                async with self._holding():
                    await asyncio.to_thread(lambda: warm(self.view()))

    async def inspect(self, look: Callable[[], T], *, waits: bool = False) -> T | None:
        """On the model worker. None if the copy is not ready, as a look must not have a half-loaded one clustered.

        Unless it `waits`, also None while a change or another look is under way.
        """
        if not waits and (self._lock.locked() or not self.is_ready):
            return None
        async with self._lock:
            return await self._worker.call(look) if self.is_ready else None

    @asynccontextmanager
    async def _holding(self) -> AsyncIterator[None]:
        """Lets another thread read the copy. No item expires meanwhile, since that would be a write."""

        def hold() -> None:
            self._held = self.view()

        await self._worker.call(hold)
        try:
            yield
        finally:
            self._held = None

    def _is_small(self, changes: catalog.Changes) -> bool:
        """The first item with a vector has the whole catalogue clustered again."""
        had_vectors = self.copy.catalog.store.vectors.width > 0
        return changes.complete and (had_vectors or all(embedding_of(item) is None for item in changes.stored))

    async def _apply_between_batches(self, changes: catalog.Changes) -> None:
        for part in changes.parts(_BETWEEN_BATCHES):
            await self._worker.call(partial(self._apply_and_place, part))

    async def _apply_aside(self, changes: catalog.Changes, warm: Warm) -> None:
        async with self._holding():
            twin = await asyncio.to_thread(self.copy.twin)
        await self._apply_all(twin, changes)
        preparing = asyncio.create_task(asyncio.to_thread(_prepare, twin, warm))
        # Clustering takes seconds, and an item that is withdrawn meanwhile must not be shown for that long.
        version, meanwhile = twin.version, list[catalog.Changes]()
        while not (await asyncio.wait([preparing], timeout=_POLL_SECONDS))[0]:
            with suppress(DatabaseUnavailable):
                later = await self._read(version, WHOLE_ROWS + 1)
                if self._is_small(later) and later.version != version:
                    own = self.copy.version  # which stays, as this copy lacks what came before
                    await self._apply_between_batches(replace(later, after=own, version=own))
                    version, meanwhile = later.version, [*meanwhile, later]
        await preparing
        for later in meanwhile:
            await asyncio.to_thread(twin.apply, later)
        if meanwhile:
            await asyncio.to_thread(_prepare, twin, warm)
        self.copy = twin

    async def _apply_all(self, copy: CatalogCopy, changes: catalog.Changes) -> None:
        """These and all that follow. A write that goes in pieces is waited for as long as it makes progress."""
        while True:
            has_news = changes.version != copy.version
            await asyncio.to_thread(copy.apply, changes)
            if changes.complete:
                if not (has_news and await self._more_follows()):
                    return
                await asyncio.sleep(_POLL_SECONDS)
            changes = await self._read(copy.version, _PAGE)

    def _apply_and_place(self, changes: catalog.Changes) -> None:
        self.copy.apply(changes)
        self.view()

    async def _more_follows(self) -> bool:
        return await self._sql.read(staged.has_unfinished, self.copy.bandit_id, staged.ITEMS)

    async def _read(self, after: int, limit: int) -> catalog.Changes:
        return await self._sql.read(catalog.read_changes, self.copy.bandit_id, after, limit)


def _prepare(copy: CatalogCopy, warm: Warm) -> None:
    view = copy.catalog.view()
    view.items.refresh_terms()
    warm(view)
