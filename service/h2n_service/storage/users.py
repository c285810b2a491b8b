"""Merging and erasing users. A step does a bounded amount, so that no other writer waits long behind it.

Both are staged writes, and so are finished by any replica if the one that began them ends.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sqlalchemy import (
    ColumnElement,
    Connection,
    Delete,
    Row,
    Table,
    Update,
    bindparam,
    exists,
    func,
    select,
    tuple_,
    update,
)

from h2n_service.domain.returns import Line
from h2n_service.domain.tasks import Kind
from h2n_service.storage import erasures, history_cache, imported_rows, log, merges, sales, tasks, trials
from h2n_service.storage.bulk import is_among
from h2n_service.storage.statements import chunks
from h2n_service.storage.tables import bandits, events, import_details, past_rounds, rounds

Changed = Sequence[Row[*tuple[Any, ...]]]

_PAGE = 500
_USERS_AT_ONCE = 10


class Holder(NamedTuple):
    """An id whose rows are to be erased: all of them, or those that it has from one of `origins`."""

    user_id: str
    origins: Sequence[str] | None = None


@dataclass(slots=True)
class Step:
    """What it moved or erased. One that is not done is repeated."""

    user_ids: list[str]
    is_done: bool = False
    counts: Counter[str] = field(default_factory=Counter)
    round_ids: list[str] = field(default_factory=list)


def merge_some(connection: Connection, bandit_id: int, source: str, target: str) -> Step:
    """Rounds move too, so that what was shown before the sign-in takes its rewards after it."""

    def moved(table: Table) -> Update:
        return update(table).values(user_id=target, origin=func.coalesce(table.c.origin, source))

    holder = Holder(source)
    ids = _some_rounds(connection, bandit_id, holder)
    connection.execute(moved(rounds).where(*_these_rounds(bandit_id, ids)))
    page, more_events = _oldest(connection, events, bandit_id, holder)
    # An event that was sent under both ids is now one.
    twin = events.alias()
    same = twin.c.bandit_id == bandit_id, twin.c.user_id == target, twin.c.time == events.c.time
    copies = events.delete().where(*page, exists().where(*same, twin.c.serial == events.c.serial))
    sales.take_out_of_total(
        connection, bandit_id, map(Line._make, connection.execute(copies.returning(*events.c[Line._fields])).all())
    )
    entries = _changed(connection, moved(events).where(*page))
    page, more_past = _oldest(connection, past_rounds, bandit_id, holder)
    connection.execute(moved(past_rounds).where(*page))
    tasks.count(connection, bandit_id, Kind.REVISED, len(entries))
    counts = Counter(events=len(entries), rounds=len(ids) + _count_in_log(connection, bandit_id, entries))
    return Step([source, target], not (more_events or more_past or len(ids) == _PAGE), counts)


def plan_erasure(
    connection: Connection, bandit_ids: Sequence[int], user_ids: Sequence[str]
) -> dict[int, list[Sequence[Holder]]]:
    """The work of each bandit, in pieces. It forgets the merges, so it must be staged in the same transaction.

    The users go with all that was merged into them. One that was merged itself goes from whoever has its rows.
    """
    erased, plans = sorted(merges.with_former_ids(connection, bandit_ids, user_ids)), {}
    for bandit_id in bandit_ids:
        heirs = merges.later_ids(connection, bandit_id, user_ids).difference(erased)
        inheriting = (Holder(heir, erased) for heir in sorted(heirs) if _has_rows(connection, bandit_id, heir))
        plans[bandit_id] = [*chunks(list(map(Holder, erased)), _USERS_AT_ONCE), *([each] for each in inheriting)]
        merges.forget(connection, bandit_id, erased, heirs)
    return plans


def erase_some(connection: Connection, bandit_id: int, holders: Sequence[Holder]) -> Step:
    step, rows = Step([each.user_id for each in holders]), 0
    erasures.lock(connection, step.user_ids, shared=False)
    # A Redis that restarts from a dump then brings nothing back.
    history_cache.void_all(connection)
    trials.erase(connection, bandit_id, [name for each in holders for name in each.origins or [each.user_id]])
    for holder in holders:
        if rows >= _PAGE:
            break
        # Rounds go first: a reward that is being stored holds its round, and its entry is then found below.
        ids = _some_rounds(connection, bandit_id, holder)
        rewards = sum(map(len, log.read_rewards(connection, bandit_id, ids).values()))
        connection.execute(rounds.delete().where(*_these_rounds(bandit_id, ids)))
        entries, past = (
            _changed(connection, table.delete().where(*_oldest(connection, table, bandit_id, holder)[0]))
            for table in (events, past_rounds)
        )
        if numbers := [{"erased": -entry.serial} for entry in entries if entry.key_hash is not None]:
            own = import_details.c.bandit_id == bandit_id, import_details.c.number == bindparam("erased")
            connection.execute(import_details.delete().where(*own), numbers)
        imported = _count_in_log(connection, bandit_id, entries)
        step.round_ids += ids
        step.counts.update(rounds=len(ids) + imported, rewards=rewards + imported, events=len(entries))
        rows += len(ids) + len(entries) + len(past)
    step.is_done = rows < _PAGE and not (rows and any(_has_rows(connection, bandit_id, *each) for each in holders))
    if step.is_done:
        erasures.add(connection, bandit_id, [each.user_id for each in holders if each.origins is None])
    tasks.count(connection, bandit_id, Kind.REVISED, erased := step.counts["events"])
    if erased:
        connection.execute(update(bandits).where(bandits.c.id == bandit_id).values(erased=bandits.c.erased + erased))
    return step


def _held(connection: Connection, table: Table, bandit_id: int, holder: Holder) -> list[ColumnElement[bool]]:
    own = [table.c.bandit_id == bandit_id, table.c.user_id == holder.user_id]
    return own if holder.origins is None else [*own, is_among(connection, table.c.origin, holder.origins)]


def _has_rows(connection: Connection, bandit_id: int, user_id: str, origins: Sequence[str] | None = None) -> bool:
    held = (_held(connection, table, bandit_id, Holder(user_id, origins)) for table in (rounds, events, past_rounds))
    return any(connection.execute(select(*(exists().where(*each) for each in held))).one())


def _some_rounds(connection: Connection, bandit_id: int, holder: Holder) -> list[str]:
    return list(
        connection.scalars(select(rounds.c.id).where(*_held(connection, rounds, bandit_id, holder)).limit(_PAGE))
    )


def _these_rounds(bandit_id: int, ids: Sequence[str]) -> list[ColumnElement[bool]]:
    return [rounds.c.bandit_id == bandit_id, rounds.c.id.in_(ids)]


def _count_in_log(connection: Connection, bandit_id: int, entries: Changed) -> int:
    """How many of those entries the log shows as rounds."""
    listed = [entry for entry in entries if entry.key_hash is not None]
    oldest = imported_rows.oldest_in_log(connection, bandit_id) if listed else None
    return sum(entry.stored_at >= oldest for entry in listed) if oldest else 0


def _oldest(
    connection: Connection, table: Table, bandit_id: int, holder: Holder
) -> tuple[list[ColumnElement[bool]], bool]:
    """The conditions for a page of the holder's rows, and whether more may follow."""
    own, place = _held(connection, table, bandit_id, holder), (table.c.time, table.c.serial)
    last = connection.execute(select(*place).where(*own).order_by(*place).offset(_PAGE - 1).limit(1)).first()
    return (own, False) if last is None else ([*own, tuple_(*place) <= tuple_(*last)], True)


def _changed(connection: Connection, change: Update | Delete) -> Changed:
    return connection.execute(change.returning(*change.table.c)).all()
