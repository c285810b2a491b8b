"""Follows the feed for all the bandits of a process, with one query."""

from __future__ import annotations

import asyncio
import time
from collections import defaultdict
from weakref import WeakSet

from h2n_service import metrics
from h2n_service.domain.feed import KEPT_SECONDS, Notice
from h2n_service.serving.live_history import LiveHistory
from h2n_service.serving.sql import Sql
from h2n_service.storage import feed


class Follower:
    def __init__(self, sql: Sql) -> None:
        # Rises when notices may have been missed. Every history must then start again from the stored events.
        self.breaks = 0
        self._sql, self._lock = sql, asyncio.Lock()
        self._histories = WeakSet[LiveHistory]()
        self._place: feed.Place | None = None
        self._server_start: int | None = None
        self._read_at = time.monotonic()
        metrics.EVENTS_LAG.set_function(lambda: time.monotonic() - self._read_at if self._histories else 0.0)

    async def follow(self, history: LiveHistory, version: int) -> None:
        """For as long as anything else holds it. `version` is that of its neighbours."""
        self._histories.add(history)
        await self.poll()
        await history.catch_up(self._sql, version)
        await history.start()

    async def poll(self) -> None:
        """Callers that wait together share one query, begun after each of them asked."""
        asked_at = time.monotonic()
        async with self._lock:
            if not self._histories:
                self._place, self._read_at = None, asked_at
            if not self._histories or self._read_at > asked_at:
                return
            began, server_start = time.monotonic(), self._sql.server_start
            if self._place and (began > self._read_at + KEPT_SECONDS / 2 or server_start != self._server_start):
                self._place, self.breaks = None, self.breaks + 1
            notices, place = await self._sql.read(feed.read, self._place)
            by_bandit = defaultdict[int, list[Notice]](list)
            for notice in notices:
                by_bandit[notice.bandit_id].append(notice)
            for history in [each for each in self._histories if each.bandit_id in by_bandit] if notices else ():
                await history.take(by_bandit[history.bandit_id])
            self._place, self._server_start, self._read_at = place, server_start, began
