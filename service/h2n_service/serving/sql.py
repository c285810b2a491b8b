"""The database as the event loop sees it: calls run on threads, have deadlines, and fail at once in an outage."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import ParamSpec, TypeVar

from h2n_service import clock, metrics
from h2n_service.domain.bandits import BanditState
from h2n_service.errors import DatabaseUnavailable
from h2n_service.storage import bandits
from h2n_service.storage.database import Database, Work

log = logging.getLogger(__name__)
P = ParamSpec("P")
T = TypeVar("T")

_BULK_FACTOR = 12  # a write of 10,000 items may take this many times longer than a read


class Sql:
    def __init__(self, database: Database, timeout: float) -> None:
        self.database = database
        self.up = True
        self.failed_at = 0.0
        self.cache_stamp = ""  # changes when what is cached may be ahead of SQL or behind it
        self._timeout = timeout
        self.server_start: int | None = None
        # Apart, so that neither bulk writes nor reads can delay the poll that tells whether the database is up.
        self._readers, self._writers = ThreadPoolExecutor(4, "read"), ThreadPoolExecutor(2, "write")
        self._poller = ThreadPoolExecutor(1, "poll")

    async def read(self, work: Work[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        self.require_up()
        return await self._run(self._readers, partial(self.database.read, work, *args, **kwargs), 2 * self._timeout)

    async def read_promptly(self, work: Work[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """For a small query that must not queue behind those of requests."""
        self.require_up()
        return await self._run(self._poller, partial(self.database.read, work, *args, **kwargs), self._timeout)

    async def read_at_length(self, work: Work[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """With the deadline of `write`, and on no thread that requests need."""
        return await self.bulk(partial(self.database.read, work, *args, **kwargs))

    async def write(self, work: Work[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        return await self.bulk(partial(self.database.write, work, *args, **kwargs))

    async def bulk(self, call: Callable[[], T]) -> T:
        """Runs a call that writes, on the threads and with the deadline of `write`."""
        self.require_up()
        return await self._run(self._writers, call, _BULK_FACTOR * self._timeout)

    async def poll(self) -> list[BanditState]:
        try:
            states = await self._run(self._poller, partial(self.database.read, bandits.read_all), self._timeout)
        except DatabaseUnavailable:
            if self.up:
                log.error("The database is unavailable", extra={"cause": self.database.cause or "no answer"})
            self.up, self.failed_at = False, clock.now()
            raise
        else:
            if not self.up:
                log.info("The database is back")
            self.up = True
            if states:
                self._note_server(states[0])
            return states
        finally:
            metrics.DATABASE_UP.set(self.up and not self.database.refuses_writes)

    def require_up(self) -> None:
        if not self.up:
            raise DatabaseUnavailable

    def _note_server(self, state: BanditState) -> None:
        # No poll may have failed here, and yet other replicas have kept rounds back.
        if self.server_start not in (None, state.server_start) or self.database.refuses_writes:
            self.failed_at = clock.now()
        self.server_start, self.cache_stamp = state.server_start, f"{state.server_start:x} {state.cache_epoch:x} "

    async def _run(self, threads: ThreadPoolExecutor, call: Callable[[], T], timeout: float) -> T:
        try:
            async with asyncio.timeout(timeout):
                return await asyncio.get_running_loop().run_in_executor(threads, call)
        except TimeoutError:
            raise DatabaseUnavailable from None
