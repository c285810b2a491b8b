"""Imported rows leave the log after `retention_days`, once they are learned. They teach until `history_days` too."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import takewhile

from sqlalchemy import Connection, func, select, update

from h2n_service.domain.bandits import BanditState
from h2n_service.domain.imports import ImportRow
from h2n_service.domain.tasks import Kind
from h2n_service.storage import bandits, imported_rows, tasks
from h2n_service.storage.imported_items import SLACK_SECONDS
from h2n_service.storage.retention import note_forgotten
from h2n_service.storage.tables import events, import_details, imported_items, imports

_ROWS, _IMPORTS = 2000, 100


def prune(connection: Connection, state: BanditState) -> bool:
    """Takes the oldest few imports, and says whether more may be left."""
    return _leave_log(connection, state) or _delete_expired(connection, state)


def _leave_log(connection: Connection, state: BanditState) -> bool:
    old = _oldest(connection, state.id, "logged_at", state.pruned_at - state.settings.retention_seconds)
    if learned := list(takewhile(lambda each: each.position is not None, old)):
        past = imports.c.bandit_id == state.id, imports.c.logged_at <= learned[-1].stored_at
        connection.execute(update(imports).where(*past).values(logged_at=None))
    return bool(learned)


def _delete_expired(connection: Connection, state: BanditState) -> bool:
    old = _oldest(connection, state.id, "stored_at", state.pruned_at - state.settings.history_seconds)
    if not (expired := list(takewhile(lambda each: each.logged_at is None, old))):
        return False
    hashes = [row.key_hash for each in expired for row in each.listed()]
    entries = *imported_rows.with_hashes(connection, state.id, hashes), events.c.stored_at + 0 <= expired[-1].stored_at
    # A page at a time, as one import's rows lie all over the table.
    page = connection.scalars(select(events.c.key_hash).where(*entries).limit(_ROWS)).all()
    deleting = events.delete().where(*imported_rows.with_hashes(connection, state.id, page), entries[-1])
    tasks.count(connection, state.id, Kind.REVISED, connection.execute(deleting).rowcount)
    if len(page) < _ROWS:
        _delete_imports(connection, state.id, expired[-1])
        note_forgotten(connection, state.id, sum(each.size for each in expired if each.position))
    return True


def _delete_imports(connection: Connection, bandit_id: int, last: ImportRow) -> None:
    own = imports.c.bandit_id == bandit_id
    bandits.read(connection, bandit_id, lock=True)  # an import that is under way may rely on an item being kept
    connection.execute(imports.delete().where(own, imports.c.stored_at <= last.stored_at))
    details = import_details.c.bandit_id == bandit_id, import_details.c.number < last.first + last.size
    connection.execute(import_details.delete().where(*details))
    oldest = connection.scalar(select(func.min(imports.c.stored_at)).where(own))
    if oldest is None or oldest // SLACK_SECONDS > last.stored_at // SLACK_SECONDS:  # seldom, as it reads every item
        unused = [] if oldest is None else [imported_items.c.used_at < oldest - SLACK_SECONDS]
        connection.execute(imported_items.delete().where(imported_items.c.bandit_id == bandit_id, *unused))


def _oldest(connection: Connection, bandit_id: int, moment: str, cutoff: float) -> Iterator[ImportRow]:
    query = select(imports).where(imports.c.bandit_id == bandit_id, imports.c[moment] < cutoff)
    left = _ROWS
    for row in connection.execute(query.order_by(imports.c[moment]).limit(_IMPORTS)).all():
        yield ImportRow(*row)
        if (left := left - row.size) <= 0:
            return
