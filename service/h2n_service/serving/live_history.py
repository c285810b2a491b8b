"""The pulses and recent links of a bandit's neighbours, kept up with the events that were stored after their build."""

from __future__ import annotations

import asyncio
import math
from collections import deque
from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import chain, groupby

import numpy as np

from h2n.encoding.tokens import id_token
from h2n.history.log import Log
from h2n.history.names import erase_users, restore_names
from h2n.model.history import HistoryModel
from h2n_service import clock
from h2n_service.domain.bandits import BanditState
from h2n_service.domain.feed import Entry, Notice
from h2n_service.domain.history import Weighing
from h2n_service.serving.served_catalog import ServedCatalog
from h2n_service.serving.sql import Sql
from h2n_service.serving.worker import ModelWorker
from h2n_service.storage import erasures, event_senders, history
from h2n_service.storage.statements import chunks

# A build is due long before this many wait for it.
MOST_CAUGHT_UP = 250_000
# An entry's time of storing is taken before its commit, and by another machine's clock. Counting one twice is harmless.
_OVERLAP_SECONDS = clock.TOLERANCE_SECONDS
_BETWEEN_BATCHES = 500


class LiveHistory:
    """Once it has caught up, only the model worker touches `model`."""

    def __init__(self, model: HistoryModel, state: BanditState, catalog: ServedCatalog, worker: ModelWorker) -> None:
        self.catalog = catalog
        self.model, self.bandit_id, self._state, self._worker = model, state.id, state, worker
        self._weigh = lru_cache(maxsize=4096)(Weighing.of(state).weight)
        self._until = state.pinned_at or math.inf
        self._own: deque[Entry] = deque(maxlen=_BETWEEN_BATCHES)
        self._held: list[Notice] | None = []

    async def catch_up(self, sql: Sql, version: int) -> None:
        """From the stored events. The feed must be followed from before this, and its notices wait for `start`."""
        if (built_at := self.model.built_at) is None:
            return
        names = await sql.read_at_length(event_senders.read, self.bandit_id, version)
        since = min(built_at, clock.now()) - (_OVERLAP_SECONDS if names else 0)
        erased = await sql.read_at_length(erasures.read_senders, self.bandit_id, since)
        until = min(self._until, clock.now() + _OVERLAP_SECONDS)
        entries = await sql.read_at_length(history.read_stored, self._state, since, until, MOST_CAUGHT_UP)

        def count() -> None:
            restore_names(self.model.activity, np.frombuffer(names or b"", "<i4"))
            self._erase(erased)
            for some in chunks(sorted(entries, key=lambda entry: entry.time), _BETWEEN_BATCHES):
                self._add(some)

        await asyncio.to_thread(count)

    async def start(self) -> None:
        while self._held:
            notices, self._held = self._held, []
            await self._apply(notices)
        self._held = None

    async def take(self, notices: Sequence[Notice]) -> None:
        if self._held is None:
            await self._apply(notices)
        else:
            self._held += notices

    def hear(self, entries: Sequence[Entry]) -> None:
        """What this process has just stored counts from its next decision on, ahead of the feed."""
        self._own += entries

    def count_own(self) -> None:
        """For the model worker."""
        if self._own:
            self._add([self._own.popleft() for _ in range(len(self._own))])

    async def _apply(self, notices: Sequence[Notice]) -> None:
        for is_erasure, alike in groupby(notices, lambda notice: bool(notice.erased)):
            if is_erasure:
                await self._worker.call(partial(self._erase, list(chain.from_iterable(each.erased for each in alike))))
            else:
                for some in chunks(list(chain.from_iterable(each.entries for each in alike)), _BETWEEN_BATCHES):
                    await self._worker.call(partial(self._add, some))

    def _erase(self, senders: Sequence[int]) -> None:
        if senders:
            self.count_own()
            erase_users(self.model.activity, np.array(senders))

    def _add(self, entries: Sequence[Entry]) -> None:
        if counted := [(*each, weight) for each in entries if (weight := self._weight(each)) > 0]:
            senders, ids, kinds, _, times, _, weights = zip(*counted, strict=True)
            tokens = np.fromiter(map(id_token, ids), np.int64)
            columns = (
                np.array(senders),
                np.array(ids, object),
                tokens,
                np.array(weights, np.float32),
                np.array(times, float),
            )
            aliases = self.catalog.copy.catalog.store.aliases
            self.model.activity.add(
                Log(*columns, 0 * tokens, 0 * columns[3], np.array([kind is None for kind in kinds])).resolved(aliases),
                clock.now(),
            )

    def _weight(self, entry: Entry) -> float:
        moments = entry.time, entry.stored_at
        is_excluded = any(since <= moment < until for since, until in self._state.excluded for moment in moments)
        return 0.0 if is_excluded or entry.stored_at > self._until else self._weigh(entry.type, entry.reward)
