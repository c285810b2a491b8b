"""Users' histories, read through the cache.

A writer drops the user's entry after its commit and before it answers. A reader that misses leaves a lease, and its
copy is only kept if the lease is still there, so a slow reader cannot put back what a writer has dropped. If the
cache cannot be told, the epoch in SQL is changed, which voids every entry as each replica next polls.
"""

from __future__ import annotations

import secrets
import time
from collections.abc import Collection, Sequence

from sqlalchemy import Connection, update

from h2n_service import metrics
from h2n_service.codec import dumps, loads
from h2n_service.domain.bandits import BanditState
from h2n_service.domain.history import UserHistory, UserKey, cache_stamp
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

    def read(self, asked: Sequence[Asked], *, may_use_sql: bool) -> list[UserHistory | None]:
        """None for one that is not cached while SQL does not answer."""
        states = {(state.id, user_id): state for state, user_id in asked}
        stamps = {bandit_id: cache_stamp(state) for bandit_id, state in {s.id: s for s in states.values()}.items()}
        lease = secrets.token_hex(8)
        cached = self._cache.get_histories({key: stamps[key[0]] for key in states}, lease)
        found = {key: UserHistory(*loads(data)) for key, data in cached.items()}
        missing = {key: state for key, state in states.items() if key not in found}
        self._hits.inc(len(found))
        self._misses.inc(len(missing))
        try:
            loaded = self._database.read(_read_all, missing) if missing and may_use_sql else {}
        except DatabaseUnavailable:
            loaded = {}
        now = time.time()
        copies = (CachedHistory(key, stamps[key[0]], dumps([*own]), end - now) for key, (own, end) in loaded.items())
        self._cache.put_histories(copies, lease)
        found |= {key: own for key, (own, _) in loaded.items()}
        return [found.get((state.id, user_id)) for state, user_id in asked]

    def drop(self, users: Collection[UserKey]) -> None:
        if users and not self._cache.drop_histories(users):
            self._database.write(void_all)


def void_all(connection: Connection) -> None:
    """The value is random, so a failover to a standby that was behind cannot lead to one being used twice."""
    connection.execute(update(cache_epoch).where(cache_epoch.c.id == 0).values(epoch=secrets.randbits(62)))


def _read_all(connection: Connection, asked: dict[UserKey, BanditState]) -> dict[UserKey, tuple[UserHistory, float]]:
    return {key: history.read(connection, state, key[1]) for key, state in asked.items()}
