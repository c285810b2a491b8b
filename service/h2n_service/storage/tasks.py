"""The trainer's inbox. A task is added in the transaction that makes it true."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, select

from h2n_service.codec import dumps, loads
from h2n_service.domain.tasks import Kind, Task
from h2n_service.storage.database import chunks, insert_rows
from h2n_service.storage.tables import tasks


def add(
    connection: Connection, bandit_id: int, kind: Kind, entries: Sequence[Sequence[Any]], due_at: float | None = None
) -> None:
    if entries:
        row = (bandit_id, time.time() if due_at is None else due_at, kind.value, len(entries), dumps(entries))
        insert_rows(connection, tasks, [row])


def count(connection: Connection, bandit_id: int, kind: Kind, size: int) -> None:
    if size:
        insert_rows(connection, tasks, [(bandit_id, time.time(), kind.value, size, b"[]")])


def read_due(connection: Connection, bandit_id: int, imports: bool, entries: int) -> list[Task]:
    """The oldest tasks, up to about that many entries. Imports queue apart, so they do not hold up live traffic."""
    is_import = tasks.c.kind == Kind.IMPORTED.value
    query = (
        select(tasks.c.id, tasks.c.kind, tasks.c.due_at, tasks.c.size, tasks.c.entries)
        .where(tasks.c.bandit_id == bandit_id, tasks.c.due_at <= time.time(), is_import if imports else ~is_import)
        .order_by(tasks.c.due_at)
        .limit(20 if imports else 2000)
    )
    taken: list[Task] = []
    for task_id, kind, due_at, size, stored in connection.execute(query).all():
        taken.append(Task(task_id, kind, due_at, size, loads(stored)))
        entries -= len(taken[-1].entries)
        if entries <= 0:
            break
    return taken


def remove(connection: Connection, done: Sequence[Task]) -> None:
    for chunk in chunks(done):
        connection.execute(tasks.delete().where(tasks.c.id.in_([task.id for task in chunk])))
