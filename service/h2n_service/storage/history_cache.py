"""Users' histories, read through the cache.

After its commit and before it answers, a writer appends to the user's copy if that is still the one from before the
commit, and otherwise drops it. A reader that misses leaves a lease, and its copy is only kept if the lease is still
there, so a slow reader cannot put back what a writer has dropped. If the cache cannot be told, the epoch in SQL is
changed, which voids every entry as each replica next polls.
"""

from __future__ import annotations

import random
import secrets
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import TypeVar

from sqlalchemy import Connection, update

from h2n_service import clock, metrics
from h2n_service.domain.bandits import BanditState
from h2n_service.domain.history import EventCall, Recorded, UserHistory, UserKey, cache_stamp
from h2n_service.domain.known_user import FORMAT, KnownUser, pack, pack_more
from h2n_service.errors import DatabaseUnavailable
from h2n_service.storage import events, history
from h2n_service.storage.cache import Cache, CachedHistory
from h2n_service.storage.database import Database
from h2n_service.storage.tables import cache_epoch

T = TypeVar("T")
Asked = tuple[BanditState, str]


class HistoryCache:
    def __init__(self, database: Database, cache: Cache) -> None:
        self._database, self._cache = database, cache
        self._hits, self._misses = (metrics.CACHE_LOOKUPS.labels("history", result) for result in ("hit", "miss"))
        self._last_stamp: tuple[BanditState | None, bytes] = None, b""

    def at_hand(self, state: BanditState, user_id: str) -> KnownUser | None:
        """A copy in this process's memory, if it has one. This never waits."""
        packed = self._cache.history_at_hand((state.id, user_id), self._stamp(state))
        if packed is None:
            return None
        self._hits.inc()
        return KnownUser.unpack(user_id, packed)

    def read(self, asked: Sequence[Asked], *, may_use_sql: bool) -> list[KnownUser | None]:
        """None for one that is not cached while SQL does not answer."""
        states = {(state.id, user_id): state for state, user_id in asked}
        stamps, lease = {key: self._stamp(state) for key, state in states.items()}, random.randbytes(8)
        found = self._cache.get_histories(stamps, lease)
        self._hits.inc(len(found))
        if missing := {key: state for key, state in states.items() if key not in found}:
            self._misses.inc(len(missing))
            with suppress(DatabaseUnavailable):
                loaded, now = self._database.read(_read_all, missing) if may_use_sql else {}, clock.now()
                found |= {key: pack(own, states[key]) for key, (own, _) in loaded.items()}
                copies = (CachedHistory(key, stamps[key], found[key], end - now) for key, (_, end) in loaded.items())
                self._cache.put_histories(copies, lease)
        known = {key: KnownUser.unpack(key[1], packed) for key, packed in found.items()}
        return [known.get((state.id, user_id)) for state, user_id in asked]

    def drop(self, users: Collection[UserKey]) -> bool:
        """Says whether the cache could be told."""
        if not (is_told := not users or self._cache.drop_histories(users)):
            self._database.write(void_all)
        return is_told

    def record(
        self, calls: Sequence[tuple[BanditState, EventCall]], beside: Callable[[Connection], T]
    ) -> tuple[T, list[Recorded]]:
        """Stores the events in one transaction with other work, and brings their users' copies up to date."""
        if not calls:
            return self._database.write(beside), []
        users = {row[:2] for _, call in calls for row in call.rows}
        heads = self._cache.history_heads(users)
        try:
            other, recorded = self._database.write(lambda to: (beside(to), events.record(to, [c for _, c in calls])))
        except DatabaseUnavailable:
            self._cache.drop_histories(users)  # the commit may have happened
            raise
        added = dict.fromkeys(users, b"")
        for (state, call), counts in zip(calls, recorded, strict=True):
            # A duplicate's first try may have ended between the commit and this. A credit changes its event.
            is_plain = not (counts.duplicates or counts.credited or state.excluded)
            for row in call.rows:
                if is_plain and heads.get(key := row[:2], b"").startswith(self._stamp(state)):
                    added[key] += pack_more([(row.item_id, row.type, None, False, row.time, row.value)], state)
                else:
                    heads.pop(row[:2], None)
        if users and not self._cache.extend_histories({key: (heads.get(key, b""), added[key]) for key in users}):
            self._database.write(void_all)
        return other, recorded

    def _stamp(self, state: BanditState) -> bytes:
        """Worked out once for each poll, while requests for one bandit follow each other."""
        stamped, stamp = self._last_stamp
        if stamped is not state:
            self._last_stamp = _, stamp = state, (FORMAT + cache_stamp(state)).encode()
        return stamp


def void_all(connection: Connection) -> None:
    """The value is random, so a failover to a standby that was behind cannot lead to one being used twice."""
    connection.execute(update(cache_epoch).where(cache_epoch.c.id == 0).values(epoch=secrets.randbits(62)))


def _read_all(connection: Connection, asked: dict[UserKey, BanditState]) -> dict[UserKey, tuple[UserHistory, float]]:
    return {key: history.read(connection, state, key[1]) for key, state in asked.items()}
