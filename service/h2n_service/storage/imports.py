"""Storing an import. A row is stored once, as its entry of history, and one row of `imports` lists those of a call."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from operator import itemgetter
from typing import Any

from sqlalchemy import Connection, select

from h2n.schema.checks import check_context_length, check_item_length
from h2n_service import clock
from h2n_service.codec import dumps, loads
from h2n_service.domain.history import EVENT, NO_USER, identity_of, serial_of
from h2n_service.domain.imports import (
    TICK,
    Events,
    Former,
    ImportRow,
    Interactions,
    hash_keys,
    pack_directory,
    times_of_logging,
)
from h2n_service.domain.returns import Line
from h2n_service.domain.tasks import Kind
from h2n_service.storage import bandits, bulk, imported_items, imported_rows, log, sales, tasks
from h2n_service.storage.statements import insert_rows
from h2n_service.storage.tables import events, import_details, imports

Stored = tuple[float, int, int]  # an import's `stored_at`, its rows, and those of them that have a user


def add(connection: Connection, bandit_id: int, rows: Interactions) -> Stored:
    """The bandit's lock makes imports take turns, so a key that is not found is new. `announce` must follow."""
    bandits.read(connection, bandit_id, lock=True)
    with bulk.room_for_pages(connection):
        hashes = hash_keys(bandit_id, rows.keys)
        held = imported_rows.read_keys(connection, bandit_id, hashes) | _held_as_rounds(
            connection, bandit_id, rows.keys
        )
        if held or len(set(rows.keys)) < len(rows.keys):
            places = [place for place in _first_places(rows.keys) if rows.keys[place] not in held]
            rows, hashes = Interactions._make(_taken(rows, places)), [hashes[place] for place in places]
        return _store(connection, bandit_id, rows, hashes) if hashes else (0.0, 0, 0)


def announce(connection: Connection, bandit_id: int, parts: Sequence[Stored]) -> None:
    """Tells the trainer of a call's rows. It hears of them all at once, and so knows a bulk when it sees one."""
    entries = sum(with_users for _, _, with_users in parts)
    tasks.count(connection, bandit_id, Kind.RECORDED, entries, [("imported row", entries)] if entries else [])
    tasks.add_imports(connection, bandit_id, {stored_at: size for stored_at, size, _ in parts if size})


def announce_events(connection: Connection, bandit_id: int, counts: Sequence[int]) -> None:
    tasks.count(connection, bandit_id, Kind.RECORDED, sum(counts))


def _store(connection: Connection, bandit_id: int, rows: Interactions, hashes: Sequence[int]) -> Stored:
    size, (first, now) = len(hashes), _next_place(connection, bandit_id)
    moments = zip(rows.times, times_of_logging(now, size), strict=True)
    entries: bulk.Columns = {
        "user_id": [user_id or NO_USER for user_id in rows.user_ids],
        "time": [logged_at if moment is None or moment > logged_at else moment for moment, logged_at in moments],
        "serial": range(-first, -first - size, -1),
        "item_id": rows.item_ids,
        "reward": rows.rewards,
        "implicit": rows.implicit,
        "import_key": rows.keys,
        "key_hash": hashes,
    }
    bulk.insert(connection, events, _by_user(entries, bandit_id, now))
    _add_details(connection, bandit_id, range(first, first + size), rows)
    item_numbers = imported_items.keep(connection, bandit_id, rows.item_ids, rows.items, now)
    listing = ImportRow(
        bandit_id=bandit_id,
        stored_at=now,
        first=first,
        size=size,
        logged_at=now,
        position=None,
        latest=max(entries["time"]),
        bare=all(rows.user_ids) and not any(rows.contexts),
        implicit=all(rows.implicit),
        directory=pack_directory(hashes, item_numbers, rows.rewards),
    )
    insert_rows(connection, imports, [listing])
    return now, size, size - rows.user_ids.count(None)


def without_stored(connection: Connection, bandit_id: int, given: Events, former: Sequence[Former | None]) -> Events:
    """Leaves out those that are stored under their former id, user and type.

    A former id may hold no time. An event cannot be the one that was stored before it happened.
    """
    named = bulk.is_among(connection, events.c.event_id, {each[0] for each in former if each})
    query = select(*events.c["event_id", "identity", "time", "stored_at"]).where(events.c.bandit_id == bandit_id, named)
    until = {
        row[:2]: max(row[2] + 1, row[3]) for row in connection.execute(query.where(events.c.event_id.is_not(None)))
    }

    def is_stored(then: Former, item_id: str) -> bool:
        latest = until.get((then[0], identity_of(then[1], item_id, then[2])))
        return latest is not None and (then[3] or 0) <= latest

    rows = enumerate(zip(former, given.item_ids, strict=True))
    return Events(*_taken(given, [place for place, (then, item) in rows if not (then and is_stored(then, item))]))


def add_events(connection: Connection, bandit_id: int, given: Events) -> int:
    """Events of the past, which are credited to no round. Returns how many were new, for `announce_events`."""
    lines = list(zip(given.event_ids, given.item_ids, given.types, strict=True))
    entries: bulk.Columns = {
        "user_id": given.user_ids,
        "time": given.times,
        "serial": [serial_of(EVENT, *line) for line in lines],
        "item_id": given.item_ids,
        "type": given.types,
        "implicit": [False] * len(given.types),
        "event_id": given.event_ids,
        "basket_id": given.basket_ids,
        "identity": list(map(identity_of, given.user_ids, given.item_ids, given.types)),
        "value": given.values or [None] * len(lines),
    }
    now = clock.now()
    with bulk.room_for_pages(connection):
        added = bulk.insert_new(connection, events, _by_user(entries, bandit_id, now)) if lines else 0
    names, no_origins = Line._fields, [None] * len(lines)
    new: Iterable[Sequence[Any]] = zip(*(entries.get(name, no_origins) for name in names), strict=True)
    if added < len(given.types):
        own = events.c.bandit_id == bandit_id, events.c.stored_at == now, events.c.key_hash.is_(None)
        new = connection.execute(select(*events.c[names]).where(*own)).all()
    rows = list(map(Line._make, new))
    tasks.count(connection, bandit_id, Kind.RECORDED, 0, list(Counter(row.type for row in rows).items()))
    sales.add(connection, bandit_id, rows)
    return added


def _first_places(keys: Sequence[str]) -> list[int]:
    return sorted({key: place for place, key in reversed(list(enumerate(keys)))}.values())


def _taken(columns: Iterable[Sequence[Any]], places: Sequence[int]) -> list[list[Any]]:
    return [[column[place] for place in places] for column in columns]


def _by_user(entries: bulk.Columns, bandit_id: int, stored_at: float) -> bulk.Columns:
    """In the order of the table, so that each of its pages is written once."""
    rows = sorted(zip(*entries.values(), strict=True), key=itemgetter(0))
    shared: bulk.Columns = {"bandit_id": [bandit_id] * len(rows), "stored_at": [stored_at] * len(rows)}
    return {**dict(zip(entries, zip(*rows, strict=True), strict=True)), **shared}


def _add_details(connection: Connection, bandit_id: int, numbers: Sequence[int], rows: Interactions) -> None:
    details = zip(numbers, rows.contexts, rows.probabilities, strict=True)
    bodies = {number: dumps((context, chance)) for number, context, chance in details if context is not None or chance}
    if bodies:
        columns: dict[str, list[Any]] = {"number": list(bodies), "body": list(bodies.values())}
        bulk.insert(connection, import_details, columns | {"bandit_id": [bandit_id] * len(bodies)})


def fix_lengths(connection: Connection, bandit_id: int, rows: Interactions, check_size: bandits.SizeCheck) -> None:
    state = bandits.read(connection, bandit_id, lock=True)
    context_length, item_length = state.context_length, state.fixed_item_length
    given = zip(rows.contexts, rows.items, strict=True) if any(rows.contexts) or any(rows.items) else ()
    for index, (context, item) in enumerate(given):
        if context:
            context_length = check_context_length(context, context_length, f"rows[{index}].")
        if item:
            item_length = check_item_length(item, item_length, f"rows[{index}].item")
    bandits.fix_lengths(connection, bandit_id, context_length, item_length, check_size)


def _next_place(connection: Connection, bandit_id: int) -> tuple[int, float]:
    """The number and the time of the next row. Both rise, whatever the replicas' clocks say."""
    query = select(imports.c.first, imports.c.size, imports.c.stored_at).where(imports.c.bandit_id == bandit_id)
    last = connection.execute(query.order_by(imports.c.stored_at.desc()).limit(1)).first()
    first, size, stored_at = last or (1, 0, 0.0)
    return first + size, max(clock.now(), stored_at + size * TICK)


def _held_as_rounds(connection: Connection, bandit_id: int, keys: Sequence[str]) -> set[str]:
    """Those of the form ROUND_ID:SLOT, so that importing a bandit's own export teaches it nothing twice."""
    ids = list({key.rpartition(":")[0] for key in keys if ":" in key})
    found = log.read_rounds(connection, bandit_id, ids, log.TERMS).values()
    return {f"{row.id}:{slot}" for row in found for slot in range(len(loads(row.item_ids)))}
