"""Writes of up to thousands of rows. Under traffic they go in pieces, with room for other commits between.

A large one is parsed, checked and stored by a helper process, so that it takes no time from the requests in this one.
"""

from __future__ import annotations

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from functools import partial
from operator import methodcaller
from typing import Any, TypeVar

from h2n_service.errors import Problem
from h2n_service.serving.journal import Journal
from h2n_service.serving.sql import Sql
from h2n_service.serving.traffic import TRAFFIC
from h2n_service.storage import bulk_call, bulk_writes, staged
from h2n_service.storage.bulk_call import ItemsUnfinished, Job
from h2n_service.storage.bulk_writes import Progress
from h2n_service.storage.database import Database
from h2n_service.storage.helper import Helper

T = TypeVar("T")

_POLLS_AWAITED = 3
_LONGEST_REST_SECONDS = 0.05


class BulkWriter:
    def __init__(self, sql: Sql, journal: Journal) -> None:
        self._sql, self._journal = sql, journal
        self.helper, self._large_writes = Helper(sql.database), asyncio.Lock()

    async def write(self, bandit_id: int, job: Job[T], *, is_large: bool) -> tuple[T, list[Any]]:
        """Returns the job's own answer, and the result of each piece. Large ones take turns."""
        async with self._large_writes if is_large else nullcontext():
            while True:
                try:
                    begin = partial(bulk_call.run, job, bandit_id, TRAFFIC.is_recent)
                    answer, progress = await self._step(begin, is_large)
                except ItemsUnfinished:
                    await self.finish_all(bandit_id, staged.ITEMS, is_large=is_large)
                else:
                    return answer, await self._finish(progress, is_large)

    async def wait_for_large_writes(self) -> None:
        """For those that have arrived by now."""
        async with self._large_writes:
            pass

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

    async def finish_all(self, bandit_id: int, *kinds: str, is_large: bool = False) -> None:
        """Whoever began them."""
        for write in await self._sql.read(staged.read_unfinished, bandit_id):
            if not kinds or write.kind in kinds:
                await self._finish(Progress([], set(), write), is_large)

    async def finish_abandoned(self, idle_seconds: float) -> None:
        """Those whose process has ended, or has lost the database."""
        for write in await self._sql.read(staged.read_abandoned, idle_seconds):
            with suppress(Problem):  # such as a bandit that is gone
                await self._finish(Progress([], set(), write))

    async def _step(self, step: Callable[[Database], T], is_large: bool) -> T:
        if not is_large:
            return await self._sql.bulk(partial(step, self._sql.database))
        try:
            return await self._sql.bulk(partial(self.helper.call, step))
        finally:
            self.helper.abort()  # past its deadline, it might store something after its caller has been told 503

    async def _finish(self, progress: Progress, is_large: bool = False) -> list[Any]:
        began, is_cache_told = time.monotonic(), True
        while True:
            if progress.users:
                is_cache_told &= await self._journal.drop_copies(progress.users, progress.erased_rounds)
            if progress.unfinished is None:
                if not is_cache_told:  # each replica voids its copies when it next polls
                    await asyncio.sleep(_POLLS_AWAITED * self._sql.database.config.poll_seconds)
                return progress.results
            if TRAFFIC.is_recent:  # others get the database for as long as the last piece took
                await self._sql.bulk(self._sql.database.checkpoint)
                await asyncio.sleep(min(time.monotonic() - began, _LONGEST_REST_SECONDS))
            began = time.monotonic()
            progress = await self._step(methodcaller("write", bulk_writes.advance, progress.unfinished), is_large)


def _total(counts: Sequence[Mapping[str, int]]) -> Counter[str]:
    return sum(map(Counter, counts), Counter[str]())
