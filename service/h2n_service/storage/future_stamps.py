"""Moves to the present what a process stamped while its clock was ahead, so that nothing waits for that time."""

from __future__ import annotations

from sqlalchemy import Connection, bindparam, case, select, update

from h2n_service import clock
from h2n_service.domain.bandits import BanditState
from h2n_service.domain.imports import TICK
from h2n_service.domain.rounds import NOT_STARTED
from h2n_service.storage import history_cache
from h2n_service.storage.database import Database
from h2n_service.storage.tables import events, rounds, tasks

_PAGE = 2000


def correct(database: Database, state: BanditState) -> int:
    """Takes a page of each table, and returns the number of rows moved."""
    now = clock.now()
    future = now + clock.TOLERANCE_SECONDS
    # Found by a read, as this passes over all the windows that are rightly open, and writers must not wait for that.
    early = select(tasks.c.id).where(tasks.c.bandit_id == state.id, tasks.c.due_at > future, tasks.c.added_at > future)
    ids = database.read(lambda connection: connection.scalars(early.limit(_PAGE)).all())

    def move(connection: Connection) -> int:
        earlier = update(tasks).values(due_at=tasks.c.due_at - tasks.c.added_at + now, added_at=now)
        moved = connection.execute(earlier.where(tasks.c.id.in_(ids))).rowcount if ids else 0
        if now < state.pruned_at - clock.TOLERANCE_SECONDS:  # it may be this clock that is wrong
            return moved
        # A task knows its round by `logged_at`, so rounds wait until no task can be left.
        if not (moved or state.training_lag):
            moved += _move_rounds(connection, state.id, now, future)
        return moved + _move_entries(connection, state.id, now, future)

    return database.write_in_turn(move)


def _move_rounds(connection: Connection, bandit_id: int, now: float, future: float) -> int:
    has_no_task = rounds.c.closed | (rounds.c.default_reward.is_(None) & (rounds.c.aggregation == "first"))
    page = select(rounds.c.id).where(rounds.c.bandit_id == bandit_id, rounds.c.logged_at > future, has_no_task)
    if not (ids := connection.scalars(page.limit(_PAGE)).all()):
        return 0
    closes_at = case((rounds.c.closes_at == NOT_STARTED, NOT_STARTED), else_=now + rounds.c.window_seconds)
    moving = update(rounds).where(rounds.c.bandit_id == bandit_id, rounds.c.id.in_(ids))
    return connection.execute(moving.values(logged_at=now, created_at=now, closes_at=closes_at)).rowcount


def _move_entries(connection: Connection, bandit_id: int, now: float, future: float) -> int:
    own, place = events.c.bandit_id == bandit_id, events.c["user_id", "time", "serial"]
    page = select(*place).where(own, events.c.stored_at > future, events.c.key_hash.is_(None))
    if not (found := connection.execute(page.limit(_PAGE)).all()):
        return 0
    history_cache.void_all(connection)
    # Each gets a time of its own, which keeps their order and their keys apart.
    changes = [
        {"user": user_id, "old": time, "own": serial, "new": now - back * TICK if time > future else time}
        for back, (user_id, time, serial) in enumerate(sorted(found, key=lambda row: -row.time))
    ]
    same = (column == bindparam(name) for column, name in zip(place, ("user", "old", "own"), strict=True))
    connection.execute(update(events).where(own, *same).values(stored_at=now, time=bindparam("new")), changes)
    return len(changes)
