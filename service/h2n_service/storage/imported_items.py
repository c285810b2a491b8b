"""Items as they were when rows named them. Each state of an item is stored once, however many rows have it."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from sqlalchemy import Connection

from h2n.schema.items import Item
from h2n_service.codec import dumps, loads
from h2n_service.domain.history import serial_of
from h2n_service.storage import aliases, bulk, catalog
from h2n_service.storage.statements import insert_rows
from h2n_service.storage.tables import imported_items, items

# `used_at` may be this far behind, so that the calls of one import do not all rewrite it.
SLACK_SECONDS = 3600
_USED_AGAIN = "ON CONFLICT (bandit_id, number) DO UPDATE SET used_at = excluded.used_at"


def keep(
    connection: Connection, bandit_id: int, ids: Sequence[str], given: Sequence[Item | None], now: float
) -> list[int]:
    """Each row's item number: its version if it is the catalogue's, and otherwise a negative digest.

    The caller holds the bandit's lock, so the catalogue stands still.
    """
    ids = list(map(aliases.owners(connection, bandit_id, set(ids)).get, ids, ids))
    named = {item_id for item_id, item in zip(ids, given, strict=True) if item is None}
    is_live = items.c.bandit_id == bandit_id, items.c.body != b""
    versions: dict[str, int] = bulk.look_up(connection, items.c.version, items.c.id, sorted(named), *is_live)
    unknown = {item_id: Item(item_id) for item_id in named.difference(versions)}
    by_id = versions | {item_id: _number(item) for item_id, item in unknown.items()}
    numbers = [by_id[item_id] if item is None else _number(item) for item_id, item in zip(ids, given, strict=True)]
    fresh = imported_items.c.bandit_id == bandit_id, imported_items.c.used_at > now - SLACK_SECONDS
    kept = bulk.look_up(connection, imported_items.c.number, imported_items.c.number, sorted(set(numbers)), *fresh)
    stored = catalog.read_many(connection, bandit_id, [name for name, number in versions.items() if number not in kept])
    missing = {by_id[name]: item for name, item in (stored | unknown).items() if by_id[name] not in kept}
    missing |= {number: item for number, item in zip(numbers, given, strict=True) if item and number not in kept}
    rows = [(bandit_id, number, now, _encode(item)) for number, item in missing.items()]
    insert_rows(connection, imported_items, rows, _USED_AGAIN)
    return numbers


def read(connection: Connection, bandit_id: int, numbers: Collection[int]) -> dict[int, Item]:
    own = imported_items.c.bandit_id == bandit_id
    bodies = bulk.look_up(connection, imported_items.c.body, imported_items.c.number, sorted(numbers), own)
    return {number: _decode(body) for number, body in bodies.items()}


def _number(item: Item) -> int:
    return -1 - serial_of(item.id, item.categories, item.features, item.vector)


def _encode(item: Item) -> bytes:
    return dumps((item.id, item.categories, item.features, item.vector))


def _decode(body: bytes) -> Item:
    item_id, categories, features, vector = loads(body)
    return Item(item_id, tuple(categories), features, vector=vector)
