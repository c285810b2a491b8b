"""The stored catalogue. Every change takes the next version, so a copy catches up by reading those above its own."""

from __future__ import annotations

import time
from bisect import bisect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, func, select, text

from h2n.checks import check_item_length
from h2n.items import Item
from h2n_service.codec import dumps, loads
from h2n_service.domain.bandits import BanditState
from h2n_service.errors import Problem
from h2n_service.storage import bandits
from h2n_service.storage.database import insert_rows
from h2n_service.storage.tables import items

# Makes the item to store from its place in the request and the stored one, if any.
Revise = Callable[[int, Item | None], Item]

_REPLACE = (
    "ON CONFLICT (bandit_id, id) DO UPDATE"
    " SET version = excluded.version, deleted_at = excluded.deleted_at, body = excluded.body"
)
_LIVE = select(items.c.id, items.c.body).where(items.c.bandit_id == bindparam("bandit"), items.c.deleted_at.is_(None))
# One look-up by key for each id. Given an IN list, Postgres may prefer to scan a catalogue that it believes small.
_BY_ID = "SELECT value, (SELECT body FROM items WHERE bandit_id = :bandit AND items.id = value) FROM {}"
_EACH_ID = {"sqlite": "json_each(:ids)", "postgresql": "json_array_elements_text(CAST(:ids AS json))"}
_CHANGES = (
    select(items.c.id, items.c.body, items.c.version)
    .where(items.c.bandit_id == bindparam("bandit"), items.c.version > bindparam("after"))
    .order_by(items.c.version)
    .limit(bindparam("limit"))
)


class _Body(NamedTuple):
    item: Item
    arrived_at: float | None  # when it first became active, if learning had begun by then


@dataclass(frozen=True, slots=True)
class Changes:
    stored: list[Item]
    arrivals: list[str]  # those of the stored that came after learning had begun
    deleted: list[str]
    version: int
    complete: bool


def write(
    connection: Connection, bandit_id: int, ids: Sequence[str], revise: Revise, check_size: bandits.SizeCheck
) -> dict[str, int]:
    state = bandits.read(connection, bandit_id, lock=True)
    stored, now = _read_bodies(connection, bandit_id, ids), time.time()
    length, created, rows = state.item_length, 0, list[tuple[Any, ...]]()
    for index, item_id in enumerate(ids):
        before, arrived_at = stored.get(item_id) or (None, None)
        item = revise(index, before)
        if item.active is None:
            item = replace(item, active=before is None or before.active)
        if item.attributes is None and before is not None:
            item = replace(item, attributes=before.attributes)
        length = check_item_length(item, length, f"items[{index}]")
        if state.model_version and item.active and not (before and before.active):
            arrived_at = arrived_at or now
        body = _encode(item, arrived_at)
        # A nightly sync mostly repeats what is stored, which then costs the replicas nothing.
        if before is None or body != _encode(before, arrived_at):
            created += before is None
            rows.append((bandit_id, item_id, state.catalog_version + len(rows) + 1, None, body))
    if length != state.item_length:
        check_size(state.settings, state.context_length, length)
    _commit(connection, state, rows, item_count=state.item_count + created, item_length=length)
    return {"created": created, "updated": len(rows) - created, "unchanged": len(ids) - len(rows)}


def delete(connection: Connection, bandit_id: int, ids: Sequence[str]) -> int:
    """Leaves a tombstone for each item, from which the replicas learn of it."""
    state, now = bandits.read(connection, bandit_id, lock=True), time.time()
    found = enumerate(read_many(connection, bandit_id, ids), state.catalog_version + 1)
    rows = [(bandit_id, item_id, version, now, b"") for version, item_id in found]
    _commit(connection, state, rows, item_count=state.item_count - len(rows))
    return len(rows)


def read_many(connection: Connection, bandit_id: int, ids: Sequence[str]) -> dict[str, Item]:
    return {item_id: body.item for item_id, body in _read_bodies(connection, bandit_id, ids).items()}


def read_page(connection: Connection, bandit_id: int, after: str, limit: int, budget: int) -> tuple[list[Item], bool]:
    """Items by id, until `limit` or about `budget` bytes, and whether more follow."""
    query, values = _LIVE.where(items.c.id > after).order_by(items.c.id), {"bandit": bandit_id}
    sizes = connection.scalars(query.with_only_columns(func.length(items.c.body)).limit(limit), values).all()
    count = min(limit, bisect(list(accumulate(sizes)), budget) + 1)
    rows = connection.execute(query.limit(count + 1), values).all()
    return [_decode(*row).item for row in rows[:count]], len(rows) > count


def read_changes(connection: Connection, bandit_id: int, after: int, limit: int) -> Changes:
    rows = connection.execute(_CHANGES, {"bandit": bandit_id, "after": after, "limit": limit}).all()
    bodies = [_decode(item_id, body) for item_id, body, _ in rows if body]
    return Changes(
        [body.item for body in bodies],
        [body.item.id for body in bodies if body.arrived_at],
        [item_id for item_id, body, _ in rows if not body],
        rows[-1].version if rows else after,
        len(rows) < limit,
    )


def unknown_item(item_id: str, field: str) -> Problem:
    return Problem("unknown_item", f"The catalogue has no item {item_id!r}. PUT /items adds one.", field)


def _commit(connection: Connection, state: BanditState, rows: Sequence[tuple[Any, ...]], **values: int) -> None:
    if rows:
        insert_rows(connection, items, rows, _REPLACE)
        bandits.change(connection, state.id, catalog_version=state.catalog_version + len(rows), **values)


def _read_bodies(connection: Connection, bandit_id: int, ids: Sequence[str]) -> dict[str, _Body]:
    query = text(_BY_ID.format(_EACH_ID[connection.dialect.name]))
    rows = connection.execute(query, {"bandit": bandit_id, "ids": dumps(list(ids)).decode()}).all()
    return {item_id: _decode(item_id, body) for item_id, body in rows if body}


def _encode(item: Item, arrived_at: float | None) -> bytes:
    """The fields that every item has, and then an object of the rarer ones if it has any."""
    optional = {"vector": item.vector, "arrived_at": arrived_at, "attributes": item.attributes}
    rarer = {name: value for name, value in optional.items() if value}
    return dumps([item.categories, item.features, item.active, item.expires_at, *([rarer] if rarer else [])])


def _decode(item_id: str, body: bytes) -> _Body:
    categories, features, active, expires_at, *rest = loads(body)
    rarer = rest[0] if rest else {}
    # Empty and not None, which would let a copy keep the attributes that it has.
    fields = tuple(categories), features, active, expires_at, rarer.get("vector"), rarer.get("attributes", {})
    return _Body(Item(item_id, *fields), rarer.get("arrived_at"))
