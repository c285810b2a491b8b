"""Stored keys. They belong to the database, and not to a bandit."""

from __future__ import annotations

import secrets

from sqlalchemy import Connection, func, select

from h2n.errors import InvalidInput
from h2n_service.codec import dumps, loads
from h2n_service.domain.keys import MOST_KEYS, Key
from h2n_service.storage.statements import insert_rows
from h2n_service.storage.tables import api_keys

_REPLACE = "ON CONFLICT (id) DO UPDATE SET revision = excluded.revision, body = excluded.body"
_FINGERPRINT = select(func.coalesce(func.sum(api_keys.c.revision), 0))


def read_all(connection: Connection) -> list[Key]:
    """Oldest first."""
    return read_changed(connection, -1)[1] or []


def read_changed(connection: Connection, known: int) -> tuple[int, list[Key] | None]:
    """Their fingerprint, and all of them unless it is the known one. A counter could repeat after a failover."""
    if connection.scalar(_FINGERPRINT) == known:
        return known, None
    rows = connection.execute(select(api_keys)).all()
    found = sorted((Key(**loads(row.body)) for row in rows), key=lambda key: key.created_at)
    return sum(row.revision for row in rows), found


def add(connection: Connection, key: Key) -> None:
    if (connection.scalar(select(func.count()).select_from(api_keys)) or 0) >= MOST_KEYS:
        raise InvalidInput("name", f"would be one too many: a database holds at most {MOST_KEYS:,} keys")
    write(connection, key)


def write(connection: Connection, key: Key) -> None:
    insert_rows(connection, api_keys, [(int(key.id, 16), 1 + secrets.randbits(30), dumps(key._asdict()))], _REPLACE)


def delete(connection: Connection, key: Key) -> None:
    connection.execute(api_keys.delete().where(api_keys.c.id == int(key.id, 16)))
