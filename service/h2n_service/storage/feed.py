"""The feed: a notice is added in the transaction that makes it true, and each follower reads every one once.

On Postgres, ids are not in the order of commits. So a follower's place is a snapshot of which transactions had ended,
and it reads the rows of those that have ended since. An open transaction then holds up nothing but its own rows.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, Text, cast, func, select, union_all

from h2n_service import clock
from h2n_service.codec import dumps, loads
from h2n_service.domain.feed import KEPT_SECONDS, Entry, Notice
from h2n_service.storage.statements import insert_rows
from h2n_service.storage.tables import feed

_PAGE = 2000
_SNAPSHOT = select(cast(func.txid_current_snapshot(), Text))
_READ = select(feed.c.id, feed.c.written_by, feed.c.bandit_id, feed.c.body)


class Place(NamedTuple):
    """All before `following` have been read, except the `open` ones. They are transactions, or on SQLite ids."""

    following: int
    open: frozenset[int] = frozenset()


def add(connection: Connection, notices: Iterable[Notice]) -> None:
    now = clock.now()
    rows = [(each.bandit_id, now, dumps([list(map(tuple, each.entries)), each.erased])) for each in notices]
    insert_rows(connection, feed, rows)


def read(connection: Connection, since: Place | None) -> tuple[list[Notice], Place]:
    """Without a place, only the present one."""
    if connection.dialect.name == "sqlite":
        place = Place((connection.scalar(select(func.max(feed.c.id))) or 0) + 1)
        if since is None or place.following <= since.following:
            return [], since or place
        rows = connection.execute(_READ.where(feed.c.id >= since.following, feed.c.id < place.following)).all()
    else:
        _, following, still_open = connection.execute(_SNAPSHOT).scalar_one().split(":")
        place = Place(int(following), frozenset(map(int, filter(None, still_open.split(",")))))
        if since is None or since == place:
            return [], place
        later: ColumnElement[bool] = feed.c.written_by.between(since.following, place.following - 1)
        query = union_all(_READ.where(later), _READ.where(feed.c.written_by.in_(since.open - place.open)))
        rows = [row for row in connection.execute(query).all() if row.written_by not in place.open]
    bodies = ((row.bandit_id, *loads(row.body)) for row in sorted(rows, key=lambda row: row.id))
    return [Notice(bandit_id, list(map(Entry._make, entries)), erased) for bandit_id, entries, erased in bodies], place


def prune(connection: Connection) -> bool:
    """Says whether more may be left."""
    now, oldest = clock.now(), select(feed.c.id, feed.c.added_at).order_by(feed.c.id).limit(_PAGE)
    if due := [row.id for row in connection.execute(oldest).all() if abs(now - row.added_at) > KEPT_SECONDS]:
        connection.execute(feed.delete().where(feed.c.id.in_(due)))
    return len(due) == _PAGE
