"""Writing and reading the entries of users' histories."""

from __future__ import annotations

import math
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import starmap
from operator import itemgetter
from typing import Any

from sqlalchemy import (
    ClauseElement,
    ColumnElement,
    Connection,
    Executable,
    Row,
    bindparam,
    func,
    null,
    select,
    tuple_,
    union_all,
)

from h2n.history.events import MOST_EVENTS, STRONG_WEIGHT
from h2n_service import clock
from h2n_service.codec import digest
from h2n_service.domain.bandits import BanditState
from h2n_service.domain.feed import Entry, Notice, sender_of
from h2n_service.domain.history import NO_USER, REWARD, EventRow, UserHistory, Weighing
from h2n_service.domain.tasks import Kind
from h2n_service.storage import feed, tasks
from h2n_service.storage.database import Database
from h2n_service.storage.statements import fetch, insert_rows
from h2n_service.storage.tables import erasures, events

OF_BANDIT = events.c.bandit_id == bindparam("bandit")
OF_USER = OF_BANDIT & (events.c.user_id == bindparam("user"))
NEWEST_FIRST = events.c.time.desc(), events.c.serial.desc()
_PLACE = events.c.user_id, events.c.time, events.c.serial
IS_IMPORTED = events.c.import_key.is_not(None)
_READ = events.c.item_id, events.c.type, events.c.reward, IS_IMPORTED, events.c.time, events.c.basket_id, events.c.value
_AS_ENTRY = itemgetter(0, 1, 2, 3, 4, 6)
_FOR_EVERYONE = events.c.muted.is_not(True)
_PAGE = 20_000
# A history is chosen from so many of the user's latest entries, since one id may stand for all of a site's guests.
_SCANNED = 20_000


def add(connection: Connection, rows: Sequence[EventRow]) -> list[bool]:
    """Says which were new. Sorting keeps two writers from deadlocking."""
    first = {_identity(row): row for row in reversed(rows)}
    suffix = "ON CONFLICT DO NOTHING RETURNING bandit_id, user_id, serial"
    added = set(map(tuple, insert_rows(connection, events, [first[key] for key in sorted(first)], suffix)))
    fresh = [_identity(row) in added and first[_identity(row)] is row for row in rows]
    new = (row for row, is_new in zip(rows, fresh, strict=True) if is_new and row.user_id != NO_USER)
    counts, entries = defaultdict[tuple[int, Kind], Counter[str | None]](Counter), defaultdict[int, list[Entry]](list)
    for row in new:
        if not row.muted:
            entries[row.bandit_id].append(Entry.of(row))
        counts[row.bandit_id, Kind.REVISED if row.source == REWARD else Kind.RECORDED][row.type] += 1
    for (bandit_id, kind), types in counts.items():
        tasks.count(connection, bandit_id, kind, types.total(), [pair for pair in types.items() if pair[0]])
    feed.add(connection, starmap(Notice, entries.items()))
    return fresh


def read(connection: Connection, state: BanditState, user_id: str) -> tuple[UserHistory, float]:
    """Also says when the first of its entries expires."""
    query = _latest(tuple(state.excluded))
    rows = fetch(connection, query, values_for(state, user_id) | {"digest": digest(user_id)})
    erased_at = next((row[-1] for row in rows if row[0] is None), None)
    entries = [row for row in rows if row[0] is not None]
    if not (is_whole := len(entries) < MOST_EVENTS):
        weighing = Weighing.of(state)
        query = _latest_of_each_kind(tuple(state.excluded), _silent_import(weighing), tuple(weighing.by_type.items()))
        entries = fetch(connection, query, values_for(state, user_id))
    expires_at = min((row[-1] for row in entries), default=math.inf) + state.settings.history_seconds
    return UserHistory(erased_at, list(map(_AS_ENTRY, entries)), is_whole), expires_at


def read_everyone(database: Database, state: BanditState) -> Iterator[list[tuple[Any, ...]]]:
    """Pages of all entries, by user and then time. The columns are the user, the first id, and those of `_READ`."""
    values, silent = values_for(state), _silent_import(Weighing.of(state))
    query = select(events.c.serial, events.c.user_id, events.c.origin, *_READ).order_by(*_PLACE).limit(_PAGE)
    query = query.where(OF_BANDIT, _FOR_EVERYONE, *counted(tuple(state.excluded)), *_tells(silent))
    page = query.where(events.c.user_id > NO_USER)
    while found := database.read(_all, page, values):
        yield list(zip(*found, strict=True))[1:]
        page = query.where(tuple_(*_PLACE) > tuple_(found[-1].user_id, found[-1].time, found[-1].serial))


def read_stored(connection: Connection, state: BanditState, since: float, until: float, most: int) -> list[Entry]:
    """The `most` that were stored last in that time, but for imported rows."""
    columns = (
        func.coalesce(events.c.origin, events.c.user_id),
        *events.c["item_id", "type", "reward", "time", "stored_at"],
    )
    query = select(*columns).where(OF_BANDIT, events.c.key_hash.is_(None), events.c.stored_at.between(since, until))
    query = query.where(_FOR_EVERYONE).order_by(events.c.stored_at.desc()).limit(most)
    rows = connection.execute(query, {"bandit": state.id})
    return [Entry(sender_of(user_id), *rest) for user_id, *rest in rows][::-1]


def read_imported_mean(connection: Connection, state: BanditState) -> float | None:
    """A log of positives only says nothing of how rewards are meant."""
    query = select(func.avg(events.c.reward)).where(OF_BANDIT, IS_IMPORTED, ~events.c.implicit)
    mean: float | None = connection.scalar(query.where(*counted(tuple(state.excluded))), values_for(state))
    return mean


def read_user_page(
    connection: Connection, state: BanditState, user_id: str, before: Sequence[Any] | None, limit: int
) -> list[EventRow]:
    query = select(events).where(OF_USER, *counted(tuple(state.excluded))).order_by(*NEWEST_FIRST).limit(limit)
    if before:
        query = query.where(tuple_(*_PLACE[1:]) < tuple_(*before))
    return [EventRow(*row) for row in connection.execute(query, values_for(state, user_id)).all()]


def read_page(connection: Connection, state: BanditState, after: Sequence[Any] | None, limit: int) -> list[EventRow]:
    """By user and then time. Times that a retrain left out are here too, as they are in the log."""
    later = tuple_(*_PLACE) > tuple_(*after) if after else events.c.user_id > NO_USER
    query = select(events).where(OF_BANDIT, later, *counted(())).order_by(*_PLACE).limit(limit)
    return [EventRow(*row) for row in connection.execute(query, values_for(state)).all()]


def read_users(
    connection: Connection, state: BanditState, prefix: str, after: str, limit: int
) -> list[tuple[str, int, float]]:
    """Each one's id, number of entries and latest time."""
    user = events.c.user_id
    query = select(user, func.count(), func.max(events.c.time))
    query = query.where(OF_BANDIT, user >= prefix if prefix > after else user > after)
    query = query.where(user < prefix + chr(sys.maxunicode)) if prefix else query
    query = query.where(*counted(tuple(state.excluded))).group_by(events.c.user_id).order_by(events.c.user_id)
    return [(row[0], row[1], row[2]) for row in connection.execute(query.limit(limit), values_for(state)).all()]


def values_for(state: BanditState, user_id: str = NO_USER) -> dict[str, Any]:
    return {"bandit": state.id, "user": user_id, "oldest": clock.now() - state.settings.history_seconds}


def counted(excluded: Sequence[tuple[float, float]]) -> list[ColumnElement[bool]]:
    """Entries that have not expired, and neither happened nor came in a time that a retrain left out."""
    # Adding 0 keeps the planner on the primary key.
    moments = events.c.time + 0, events.c.stored_at + 0
    outside = ((moment < since) | (moment >= until) for since, until in excluded for moment in moments)
    return [moments[1] >= bindparam("oldest"), *outside]


def _identity(row: EventRow) -> tuple[int, str, int]:
    return row.bandit_id, row.user_id, row.serial


def _silent_import(weighing: Weighing) -> float | None:
    """The reward of an imported showing that came to nothing, if there is such a reward."""
    candidates = weighing.default_reward, 0.0
    return next((each for each in candidates if each is not None and not weighing.weight(None, each, True)), None)


def _tells(silent: float | None) -> list[ColumnElement[bool]]:
    """A log of impressions is mostly silence, which must not crowd out what a user did."""
    return [] if silent is None else [~IS_IMPORTED | (events.c.reward != silent)]


@lru_cache(maxsize=256)
def _latest(excluded: Sequence[tuple[float, float]]) -> ClauseElement:
    """One statement: the user's entries, and a row without an item if they were ever erased."""
    entries = select(*_READ, events.c.stored_at).where(OF_USER, *counted(excluded))
    erased = select(*(null() for _ in _READ), erasures.c.erased_at)
    return union_all(
        select(entries.order_by(*NEWEST_FIRST).limit(MOST_EVENTS).subquery()),
        erased.where(erasures.c.bandit_id == bindparam("bandit"), erasures.c.digest == bindparam("digest")),
    )


@lru_cache(maxsize=256)
def _latest_of_each_kind(
    excluded: Sequence[tuple[float, float]], silent: float | None, weights: Sequence[tuple[str, float]]
) -> ClauseElement:
    """For a long history, in which views must not push out a purchase. The library's `latest` chooses among these."""
    columns = *(column.label(f"read_{place}") for place, column in enumerate(_READ)), events.c.stored_at
    scanned = (
        select(*columns)
        .where(OF_USER, *counted(excluded), *_tells(silent))
        .order_by(*NEWEST_FIRST)
        .limit(_SCANNED)
        .cte()
    )
    kind, time = scanned.c[1], scanned.c[4]
    weak = kind.in_([name for name, weight in weights if 0 < abs(weight) < STRONG_WEIGHT])
    others = kind.is_(None) | kind.in_([name for name, weight in weights if abs(weight) >= STRONG_WEIGHT])
    parts = (select(scanned).where(each).order_by(time.desc()).limit(MOST_EVENTS).subquery() for each in (weak, others))
    return union_all(*map(select, parts))


def _all(connection: Connection, query: Executable, values: dict[str, Any]) -> Sequence[Row[*tuple[Any, ...]]]:
    return connection.execute(query, values).all()
