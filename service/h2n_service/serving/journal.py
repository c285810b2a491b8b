"""Group commits: rounds, feedback and events are answered once SQL has them, and many share a commit."""

from __future__ import annotations

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from itertools import compress, islice
from typing import Any

from h2n.errors import H2NError, InvalidInput
from h2n_service import clock, metrics
from h2n_service.codec import loads
from h2n_service.config import Config
from h2n_service.domain.bandits import BanditState
from h2n_service.domain.feedback import RECORDED, Impression, Receipt, Reward, slot_of, unknown_round
from h2n_service.domain.history import EventCall, Recorded, UserKey
from h2n_service.domain.rounds import RoundRow, Served, generated_at, is_marked_as_backlog
from h2n_service.errors import ConstraintViolated, DatabaseUnavailable, Problem
from h2n_service.serving.batcher import Batcher
from h2n_service.serving.sql import Sql
from h2n_service.storage import feedback
from h2n_service.storage import log as round_log
from h2n_service.storage.cache import Cache, RoundKey
from h2n_service.storage.history_cache import HistoryCache

log = logging.getLogger(__name__)

_BATCH = 256
_ROW_OVERHEAD = 600
_RECOVERY_SECONDS = 30  # how long after an outage other replicas may still be writing their backlogs
_AWAITED_SECONDS = 3600  # for the rounds of a replica that alone has lost the database


class Journal:
    def __init__(self, sql: Sql, cache: Cache, histories: HistoryCache, config: Config) -> None:
        self._sql, self._database, self._cache, self._histories = sql, sql.database, cache, histories
        timeout = config.database_timeout_seconds

        def queue(name: str, commit: Callable[[list[Any]], Sequence[Any]]) -> Batcher[Any, Any]:
            return Batcher(name, commit, _BATCH, timeout, DatabaseUnavailable, give_up=True)

        self._rounds: Batcher[Served, bool] = queue("commit_rounds", self._commit)
        self._feedback: Batcher[Reward | Impression, Receipt] = queue("commit_feedback", self._commit_feedback)
        # SQLite's writers take turns anyway. On Postgres, no round should wait for the locks that a credit takes.
        self._events: Batcher[Any, Any] = (
            self._rounds if sql.database.embedded else queue("commit_events", self._commit)
        )
        self._backlog: deque[Served] = deque()
        self._room = config.max_backlog_bytes
        self._hits, self._misses = (metrics.CACHE_LOOKUPS.labels("round", result) for result in ("hit", "miss"))
        self._flushing = asyncio.Lock()
        metrics.BACKLOG_ROUNDS.set_function(lambda: len(self._backlog))

    async def add_round(self, served: Served) -> bool:
        """Says whether the round is new. While Postgres is down, one with a generated id waits in the backlog."""
        commit, row = None, served.row
        try:
            self._sql.require_up()
            commit = self._rounds.submit(served)
            return await commit
        except DatabaseUnavailable as error:
            if commit is None:
                error.applied = False
            if self._database.embedded or row.fingerprint is not None:
                raise
        self._sql.failed_at = clock.now()
        if self._room < _size(row):
            metrics.ROUNDS_DROPPED.inc()
        else:
            self._room -= _size(row)
            self._backlog.append(served)
        return True

    async def add_feedback(self, event: Reward | Impression) -> Receipt:
        self._sql.require_up()
        try:
            return await self._feedback.submit(event)
        except Problem as problem:
            if problem.code == "unknown_round" and self._may_be_in_a_backlog(event.round_id or ""):
                raise DatabaseUnavailable from None
            raise

    async def read_chain(self, bandit_id: int, round_id: str, owner: str | None) -> list[str]:
        """The items that a request leaves out which comes after this round."""
        try:
            if (ids := await self._sql.read(round_log.read_chain, bandit_id, round_id, owner)) is None:
                raise DatabaseUnavailable if self._may_be_in_a_backlog(round_id) else unknown_round(round_id, "after")
        except DatabaseUnavailable as error:
            error.applied = False
            raise
        return ids

    async def add_events(self, state: BanditState, call: EventCall) -> Recorded:
        self._sql.require_up()
        recorded: Recorded = await self._events.submit((state, call))
        return recorded

    async def drop_copies(self, users: Collection[UserKey], rounds: Sequence[RoundKey]) -> bool:
        """For whoever has just changed them in SQL. Says whether that holds at once, and not from the next poll."""
        if rounds:
            await asyncio.to_thread(self._cache.drop_rounds, rounds)
        return await self._sql.bulk(partial(self._histories.drop, users))

    async def flush_backlog(self) -> None:
        async with self._flushing:
            with suppress(DatabaseUnavailable):
                while self._backlog:
                    batch = list(islice(self._backlog, _BATCH))
                    await self._sql.write(round_log.add_served, batch)
                    self._room += sum(_size(self._backlog.popleft().row) for _ in batch)
                    self._sql.failed_at = clock.now()

    async def close(self) -> None:
        await self.flush_backlog()
        if self._backlog:
            log.error("Rounds are lost, as the database is still down", extra={"rounds": len(self._backlog)})

    def _may_be_in_a_backlog(self, round_id: str) -> bool:
        """Then its feedback gets a 503, to be retried, and not the 404 that would make a client drop the reward.

        A round from after the outage may be too, since each replica finds a new primary in its own time.
        """
        if (served_at := generated_at(round_id)) is None:
            return False
        is_awaited = is_marked_as_backlog(round_id) and clock.now() < served_at + _AWAITED_SECONDS
        return is_awaited or clock.now() < self._sql.failed_at + _RECOVERY_SECONDS

    def _commit(self, batch: list[Served | tuple[BanditState, EventCall]]) -> list[object]:
        stamp, served = self._sql.cache_stamp, [each for each in batch if isinstance(each, Served)]
        calls = [each for each in batch if not isinstance(each, Served)]
        try:
            fresh, recorded = self._histories.record(calls, partial(round_log.add_served, served=served))
        except Problem as problem:  # of one entry, such as a bandit that is gone, which must not fail the others
            return [problem] if len(batch) == 1 else [self._commit([each])[0] for each in batch]
        rows = (each.row for each in compress(served, fresh))
        # Feedback for any other round has to lock it in SQL, so a cached copy would spare nothing.
        self._cache.put_rounds({row[:2]: stamp + row.item_ids for row in rows if row.seen is None and not row.windowed})
        of_rounds, of_calls = iter(fresh), iter(recorded)
        return [next(of_rounds if isinstance(each, Served) else of_calls) for each in batch]

    def _commit_feedback(self, batch: list[Reward | Impression]) -> list[Receipt | H2NError]:
        results: dict[int, Receipt | H2NError] = {}
        if cached := self._cached_slots(batch):
            with suppress(ConstraintViolated):  # a cached round was erased: the long path finds out which
                fresh, users = self._database.write(feedback.add_first_rewards, list(cached.values()))
                self._histories.drop(users)
                for (index, (reward, _)), is_new in zip(cached.items(), fresh, strict=True):
                    if is_new:
                        results[index] = Receipt(RECORDED, reward.round_id)
        if rest := [index for index in range(len(batch)) if index not in results]:
            judged, users = self._database.write(feedback.apply, [batch[index] for index in rest])
            self._histories.drop(users)
            results.update(zip(rest, judged, strict=True))
        return [results[index] for index in range(len(batch))]

    def _cached_slots(self, batch: list[Reward | Impression]) -> dict[int, tuple[Reward, int]]:
        plain = [(i, e) for i, e in enumerate(batch) if isinstance(e, Reward) and e.round_id and e.user_id is None]
        found = self._cache.get_rounds([(reward.bandit_id, reward.round_id or "") for _, reward in plain])
        slots, stamp = {}, self._sql.cache_stamp.encode()
        for (index, reward), copy in zip(plain, found, strict=True):
            if copy is not None and copy.startswith(stamp):
                try:
                    slots[index] = reward, slot_of(loads(copy[len(stamp) :]), reward.item_id)
                except (InvalidInput, ValueError, TypeError):
                    continue
        self._hits.inc(len(slots))
        self._misses.inc(len(plain) - len(slots))
        return slots


def _size(row: RoundRow) -> int:
    return _ROW_OVERHEAD + len(row.item_ids) + len(row.record) + len(row.trace) + len(row.pool or b"")
