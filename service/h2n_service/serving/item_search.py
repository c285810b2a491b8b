"""Searching a bandit's items. The index is built at its first use, and catches up with SQL before each search."""

from __future__ import annotations

import asyncio

from h2n_service.domain.bandits import BanditState
from h2n_service.domain.title_index import BLOCK, TitleIndex
from h2n_service.serving.sql import Sql
from h2n_service.storage import bandits, titles

_MOST_CHANGES = 100_000  # more are quicker read afresh


class ItemSearch:
    def __init__(self, sql: Sql, bandit_id: int) -> None:
        self._sql, self._bandit_id = sql, bandit_id
        self._lock = asyncio.Lock()
        self._index = TitleIndex()
        self._followed: BanditState | None = None

    async def find(self, query: str, after: str, limit: int) -> list[str]:
        await self.catch_up()
        async with self._lock:
            return await asyncio.to_thread(self._index.find, query, after, limit)

    async def closest(self, query: str, limit: int) -> list[str]:
        await self.catch_up()
        async with self._lock:
            return await asyncio.to_thread(self._index.closest, query, limit)

    async def catch_up(self) -> None:
        async with self._lock:
            state, old = await self._sql.read(bandits.read, self._bandit_id), self._followed
            if old is None or _has_gap(old, state):
                self._index = await self._build()
            elif state.catalog_version > old.catalog_version:
                changed = await self._sql.read_at_length(titles.read_changed, state.id, old.catalog_version)
                await asyncio.to_thread(self._index.update, changed)
            # What was written meanwhile may be in the index or not, and is read again next time.
            self._followed = state

    async def _build(self) -> TitleIndex:
        index, after = TitleIndex(), ""
        while page := await self._sql.read(titles.read_page, self._bandit_id, after, BLOCK):
            await asyncio.to_thread(index.append, page)
            after = next(reversed(page))
        return index


def _has_gap(old: BanditState, new: BanditState) -> bool:
    """After a failover, or once deletions that the index has not seen are forgotten."""
    is_far_behind = old.catalog_version < max(new.catalog_floor, new.catalog_version - _MOST_CHANGES)
    return is_far_behind or old.server_start != new.server_start
