"""The record that a user was erased, which keeps a request that was under way from leaving its round."""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Sequence

from sqlalchemy import Connection, bindparam, select

from h2n_service import clock
from h2n_service.codec import digest
from h2n_service.domain.feed import Notice, sender_in, sender_of
from h2n_service.domain.history import UserKey
from h2n_service.storage import feed
from h2n_service.storage.statements import execute, fetch, insert_rows
from h2n_service.storage.tables import erasures

_ERASED_AGAIN = "ON CONFLICT (bandit_id, digest) DO UPDATE SET erased_at = excluded.erased_at"
_LOCK_CLASS = 0x68326E
_TIMES = select(erasures).where(
    erasures.c.bandit_id.in_(bindparam("bandits", expanding=True)),
    erasures.c.digest.in_(bindparam("digests", expanding=True)),
)


def lock(connection: Connection, user_ids: Iterable[str], *, shared: bool) -> None:
    """Until the commit. An erasure and a round of its user then never overlap. SQLite has one writer anyway."""
    if connection.dialect.name != "sqlite":
        take = "pg_advisory_xact_lock_shared" if shared else "pg_advisory_xact_lock"
        keys = sorted({zlib.crc32(user_id.encode()) >> 1 for user_id in user_ids})
        execute(connection, f"SELECT {take}({_LOCK_CLASS}, key) FROM unnest(CAST($1 AS int[])) key", [keys])


def add(connection: Connection, bandit_id: int, user_ids: Sequence[str]) -> None:
    insert_rows(
        connection, erasures, sorted((bandit_id, digest(each), clock.now()) for each in user_ids), _ERASED_AGAIN
    )
    feed.add(connection, [Notice(bandit_id, erased=list(map(sender_of, user_ids)))] if user_ids else ())


def read_senders(connection: Connection, bandit_id: int, since: float) -> list[int]:
    query = select(erasures.c.digest).where(erasures.c.bandit_id == bandit_id, erasures.c.erased_at >= since)
    return list(map(sender_in, connection.scalars(query)))


def read_locking(connection: Connection, users: Iterable[UserKey]) -> dict[UserKey, float]:
    """When those who were ever erased last were."""
    if not (named := {(bandit_id, digest(user_id)): (bandit_id, user_id) for bandit_id, user_id in users}):
        return {}
    lock(connection, (user_id for _, user_id in named.values()), shared=True)
    values = {"bandits": list({key[0] for key in named}), "digests": [key[1] for key in named]}
    return {named[row[:2]]: row[2] for row in fetch(connection, _TIMES, values) if row[:2] in named}
