"""Writes of up to thousands of rows. Under traffic they go in pieces, with room for other commits between."""

from __future__ import annotations

import asyncio
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from h2n_service.domain.history import EventCall, Recorded
from h2n_service.domain.imports import Events, Interactions
from h2n_service.errors import Problem
from h2n_service.serving.background import TRAFFIC, in_background
from h2n_service.serving.journal import Journal
from h2n_service.serving.sql import Sql
from h2n_service.storage import bulk_writes, catalog, staged
from h2n_service.storage.bandits import SizeCheck
from h2n_service.storage.bulk_writes import Columns, Progress

_POLLS_AWAITED = 3


class BulkWriter:
    def __init__(self, sql: Sql, journal: Journal, check_size: SizeCheck, poll_seconds: float) -> None:
        self._sql, self._journal, self._check_size, self._poll_seconds = sql, journal, check_size, poll_seconds

    async def write_items(self, bandit_id: int, ids: Sequence[str], revise: catalog.Revise) -> catalog.Draft:
        while True:
            draft = await self._sql.read_at_length(catalog.draft, bandit_id, ids, revise)
            pieces = await _pieces(draft.columns)
            if begun := await self._sql.write(bulk_writes.begin_items, draft, pieces, self._check_size):
                await self._finish(begun[1])
                return begun[0]
            await self.finish_all(bandit_id, staged.ITEMS)

    async def record_events(self, bandit_id: int, call: EventCall) -> Recorded:
        results = await self._write(bandit_id, staged.EVENTS, await in_background(bulk_writes.columns_of, call))
        return Recorded(*map(sum, zip(*results, strict=True)))

    async def import_events(self, bandit_id: int, events: Events) -> int:
        """Returns how many were new."""
        return sum(await self._write(bandit_id, staged.PAST_EVENTS, events))

    async def import_log(self, bandit_id: int, rows: Interactions) -> int:
        """Returns how many were new."""
        begun = await self._sql.write(bulk_writes.begin_log, bandit_id, rows, await _pieces(rows), self._check_size)
        return sum(size for _, size, _ in await self._finish(begun))

    async def merge(self, bandit_id: int, source: str, target: str) -> Counter[str]:
        # Or what an earlier one has yet to move or erase would be left behind, or taken along.
        await self.finish_all(bandit_id, staged.MERGE, staged.ERASURE)
        begun = await self._sql.write(bulk_writes.begin_merge, bandit_id, source, target)
        rest = await self._finish(begun)
        return _total(begun.results + rest if begun.unfinished else rest)

    async def erase(self, bandit_ids: Sequence[int], user_ids: Sequence[str]) -> list[Counter[str]]:
        """The counts of each bandit."""
        for bandit_id in bandit_ids:
            await self.finish_all(bandit_id)  # or the rest of an import that was cut short would come after this
        begun = await self._sql.write(bulk_writes.begin_erasure, bandit_ids, user_ids)
        return [_total(await self._finish(each)) for each in begun]

    async def finish_all(self, bandit_id: int, *kinds: str) -> None:
        """Whoever began them."""
        for write in await self._sql.read(staged.read_unfinished, bandit_id):
            if not kinds or write.kind in kinds:
                await self._finish(Progress([], set(), write))

    async def finish_abandoned(self, idle_seconds: float) -> None:
        """Those whose process has ended, or has lost the database."""
        for write in await self._sql.read(staged.read_abandoned, idle_seconds):
            with suppress(Problem):  # such as a bandit that is gone
                await self._finish(Progress([], set(), write))

    async def _write(self, bandit_id: int, kind: str, columns: Columns) -> list[Any]:
        return await self._finish(
            await self._sql.write(bulk_writes.begin, bandit_id, kind, columns, await _pieces(columns))
        )

    async def _finish(self, progress: Progress) -> list[Any]:
        began, is_cache_told = time.monotonic(), True
        while True:
            if progress.users:
                is_cache_told &= await self._journal.drop_copies(progress.users, progress.erased_rounds)
            if progress.unfinished is None:
                if not is_cache_told:  # each replica voids its copies when it next polls
                    await asyncio.sleep(_POLLS_AWAITED * self._poll_seconds)
                return progress.results
            await self._sql.leave_room(began)
            began = time.monotonic()
            progress = await self._sql.write(bulk_writes.advance, progress.unfinished)


def _total(counts: Sequence[Mapping[str, int]]) -> Counter[str]:
    return sum(map(Counter, counts), Counter[str]())


async def _pieces(columns: Columns) -> list[bytes]:
    """One transaction is quicker where nobody waits for it."""
    is_cut = TRAFFIC.is_recent and len(columns[0]) > bulk_writes.PIECE_ROWS
    return await in_background(bulk_writes.cut, columns) if is_cut else []
