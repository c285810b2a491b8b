"""Users' histories, read through the cache.

A writer drops the user's entry after its commit and before it answers. A reader that misses leaves a lease, and its
copy is only kept if the lease is still there, so a slow reader cannot put back what a writer has dropped. If the
cache cannot be told, the epoch in SQL is changed, which voids every entry as each replica next polls.
"""

from __future__ import annotations

import random
import secrets
from collections.abc import Collection, Sequence
from contextlib import suppress

from sqlalchemy import Connection, update

from h2n_service import clock, metrics
from h2n_service.domain.bandits import BanditState
from h2n_service.domain.history import UserHistory, UserKey, cache_stamp
from h2n_service.domain.known_user import FORMAT, KnownUser, pack
from h2n_service.errors import DatabaseUnavailable
from h2n_service.storage import history
from h2n_service.storage.cache import Cache, CachedHistory
from h2n_service.storage.database import Database
from h2n_service.storage.tables import cache_epoch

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
                found |= {key: pack(key[1], own) for key, (own, _) in loaded.items()}
                copies = (CachedHistory(key, stamps[key], found[key], end - now) for key, (_, end) in loaded.items())
                self._cache.put_histories(copies, lease)
        known = {key: KnownUser.unpack(key[1], packed) for key, packed in found.items()}
        return [known.get((state.id, user_id)) for state, user_id in asked]

    def drop(self, users: Collection[UserKey]) -> bool:
        """Says whether the cache could be told."""
        if not (is_told := not users or self._cache.drop_histories(users)):
            self._database.write(void_all)
        return is_told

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
