"""Large writes that are stored in pieces, since requests would wait for one long transaction.

One commit stores all the pieces as they are, which is quick and makes the write certain. Each is then applied in a
transaction of its own, by the process that staged it or by any other.
"""

from __future__ import annotations

import secrets
from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, select, update

from h2n_service import clock
from h2n_service.codec import dumps, loads
from h2n_service.errors import DatabaseUnavailable
from h2n_service.storage.statements import insert_rows
from h2n_service.storage.tables import staged_pieces, staged_writes

ITEMS, EVENTS, PAST_EVENTS, LOG = "items", "events", "past events", "log"
MERGE, ERASURE = "merge", "erasure"


class StagedWrite(NamedTuple):
    """The columns of the `staged_writes` table, in its order."""

    bandit_id: int
    id: int
    kind: str
    pieces: int
    left: int
    touched_at: float
    results: bytes


def add(connection: Connection, bandit_id: int, kind: str, pieces: Sequence[bytes]) -> StagedWrite:
    write = StagedWrite(bandit_id, secrets.randbits(62), kind, len(pieces), len(pieces), clock.now(), b"[]")
    insert_rows(connection, staged_writes, [write])
    insert_rows(connection, staged_pieces, [(bandit_id, write.id, place, body) for place, body in enumerate(pieces)])
    return write


def lock(connection: Connection, write: StagedWrite) -> StagedWrite:
    """As it is now."""
    row = connection.execute(select(staged_writes).where(*_this(write)).with_for_update()).first()
    if row is None:  # a failover has lost it, or its bandit is gone
        raise DatabaseUnavailable
    return StagedWrite(*row)


def read_piece(connection: Connection, write: StagedWrite) -> Any:
    return loads(connection.execute(select(staged_pieces.c.body).where(*_next_piece(write))).scalar_one())


def note_result(connection: Connection, write: StagedWrite, result: object, is_done: bool) -> StagedWrite:
    """A piece that is not done stays the next."""
    if is_done:
        connection.execute(staged_pieces.delete().where(*_next_piece(write)))
    values: dict[str, Any] = {"left": write.left - is_done, "touched_at": clock.now()}
    values["results"] = dumps([*loads(write.results), result])
    connection.execute(update(staged_writes).where(*_this(write)).values(values))
    return write._replace(**values)


def has_unfinished(connection: Connection, bandit_id: int, kind: str) -> bool:
    return any(write.kind == kind for write in read_unfinished(connection, bandit_id))


def read_unfinished(connection: Connection, bandit_id: int) -> list[StagedWrite]:
    query = select(staged_writes).where(staged_writes.c.bandit_id == bandit_id, staged_writes.c.left > 0)
    return [StagedWrite(*row) for row in connection.execute(query).all()]


def read_abandoned(connection: Connection, idle_seconds: float) -> list[StagedWrite]:
    now = clock.now()
    is_idle = ~staged_writes.c.touched_at.between(now - idle_seconds, now + clock.TOLERANCE_SECONDS)
    query = select(staged_writes).where(staged_writes.c.left > 0, is_idle)
    return [StagedWrite(*row) for row in connection.execute(query).all()]


def forget_finished(connection: Connection, bandit_id: int, before: float) -> None:
    """Until then, whoever staged a write that another has finished can still find its results."""
    finished = staged_writes.c.left == 0, staged_writes.c.touched_at < before
    connection.execute(staged_writes.delete().where(staged_writes.c.bandit_id == bandit_id, *finished))


def _next_piece(write: StagedWrite) -> list[ColumnElement[bool]]:
    own = staged_pieces.c.bandit_id == write.bandit_id, staged_pieces.c.write_id == write.id
    return [*own, staged_pieces.c.place == write.pieces - write.left]


def _this(write: StagedWrite) -> list[ColumnElement[bool]]:
    return [staged_writes.c.bandit_id == write.bandit_id, staged_writes.c.id == write.id]
