"""The trainer's inbox. A task is added in the transaction that makes it true."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, Select, select

from h2n_service import clock
from h2n_service.codec import dumps, loads
from h2n_service.domain.tasks import Kind, Sale, Task
from h2n_service.storage.statements import chunks, insert_rows
from h2n_service.storage.tables import tasks

IS_LIVE = tasks.c.kind != Kind.IMPORTED.value


def add(
    connection: Connection, bandit_id: int, kind: Kind, entries: Sequence[Sequence[Any]], due_at: float | None = None
) -> None:
    if entries:
        _insert(connection, bandit_id, kind, [(len(entries), entries)], due_at)


def add_imports(connection: Connection, bandit_id: int, sizes: Mapping[float, int]) -> None:
    """`sizes` are by each import's `stored_at`."""
    _insert(connection, bandit_id, Kind.IMPORTED, [(size, [[stored_at]]) for stored_at, size in sizes.items()])


def count(connection: Connection, bandit_id: int, kind: Kind, size: int, types: Sequence[Any] = ()) -> None:
    if size or types:
        _insert(connection, bandit_id, kind, [(size, types)])


def read_live(connection: Connection, bandit_id: int, entries: int) -> list[Task]:
    """The oldest that are due, up to about that many entries."""
    taken: list[Task] = []
    for row in connection.execute(_due(bandit_id, IS_LIVE).limit(2000)).all():
        taken.append(_task(row))
        entries -= len(taken[-1].entries) + len(taken[-1].sales)
        if entries <= 0:
            break
    return taken


def has_live_work(connection: Connection, bandit_id: int) -> bool:
    return connection.execute(_due(bandit_id, IS_LIVE).limit(1)).first() is not None


def read_imports(connection: Connection, bandit_id: int, limit: int) -> list[Task]:
    """They queue apart, so that they do not hold up live traffic."""
    oldest = _due(bandit_id, ~IS_LIVE).order_by(tasks.c.id).limit(limit)
    return list(map(_task, connection.execute(oldest).all()))


def remove(connection: Connection, done: Sequence[Task]) -> None:
    for chunk in chunks(done):
        connection.execute(tasks.delete().where(tasks.c.id.in_([task.id for task in chunk])))


def _insert(
    connection: Connection, bandit_id: int, kind: Kind, parts: Sequence[tuple[int, object]], due_at: float | None = None
) -> None:
    now = clock.now()
    rows = [(bandit_id, due_at or now, kind.value, size, dumps(entries), now) for size, entries in parts]
    insert_rows(connection, tasks, rows)


def _due(bandit_id: int, kinds: ColumnElement[bool]) -> Select[*tuple[Any, ...]]:
    query = select(*tasks.c["id", "kind", "due_at", "size", "entries"])
    return query.where(tasks.c.bandit_id == bandit_id, tasks.c.due_at <= clock.now(), kinds).order_by(tasks.c.due_at)


def _task(row: Row[*tuple[Any, ...]]) -> Task:
    head, entries = (row.id, row.kind, row.due_at, row.size), loads(row.entries)
    if row.kind == Kind.SOLD:
        return Task(*head, [], (), list(map(Sale._make, entries)))
    return Task(*head, [], entries) if row.kind == Kind.RECORDED else Task(*head, entries)
