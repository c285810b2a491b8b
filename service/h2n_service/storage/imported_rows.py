"""Finding imported rows again: by their keys, by their imports, and in the order of logging or of learning."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from itertools import dropwhile, islice
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, func, select

from h2n.schema.items import Item
from h2n_service.codec import loads
from h2n_service.domain.imports import ImportedRow, ImportRow, Listed, hash_keys
from h2n_service.domain.rounds import IMPORT_PREFIX, RewardRow, RoundRow
from h2n_service.storage import bulk, imported_items
from h2n_service.storage.tables import events, import_details, imports

_ENTRY = events.c["serial", "import_key", "user_id", "item_id", "reward", "time", "implicit"]
_IMPORTS_AT_ONCE = 20
_FIRST_ROWS, _MOST_ROWS, _SCANNED_ROWS = 10, 5000, 50_000


def read(connection: Connection, bandit_id: int, listed: Sequence[Listed]) -> list[ImportedRow]:
    """Those that are still there, in this order."""
    if not listed:
        return []
    query = select(*_ENTRY).where(*with_hashes(connection, bandit_id, [row.key_hash for row in listed]))
    entries = {-entry[0]: entry for entry in connection.execute(query).all()}
    own = import_details.c.bandit_id == bandit_id, import_details.c.number.between(listed[0].number, listed[-1].number)
    details = dict(connection.execute(select(import_details.c.number, import_details.c.body).where(*own)).all())
    items = imported_items.read(connection, bandit_id, {row.item_number for row in listed})
    found = []
    for number, _, item_number, logged_at in listed:
        if entry := entries.get(number):
            _, key, user_id, item_id, reward, time, implicit = entry
            item, more = items.get(item_number) or Item(item_id), loads(details[number]) if number in details else ()
            found.append(ImportedRow(logged_at, key, user_id or None, item, reward, time, implicit, *more))
    return found


def read_imports(connection: Connection, bandit_id: int, stored_at: Collection[float]) -> list[ImportRow]:
    query = _imports(bandit_id).where(imports.c.stored_at.in_(stored_at)).order_by(imports.c.stored_at)
    return [ImportRow(*row) for row in connection.execute(query).all()]


def read_learned(connection: Connection, bandit_id: int, after: int, up_to: int) -> list[ImportRow]:
    """The next few in the order of learning."""
    query = _imports(bandit_id).where(imports.c.position > after, imports.c.position <= up_to)
    return [ImportRow(*row) for row in connection.execute(query.order_by(imports.c.position).limit(_IMPORTS_AT_ONCE))]


def read_keys(connection: Connection, bandit_id: int, key_hashes: Sequence[int]) -> set[str]:
    return set(connection.scalars(select(events.c.import_key).where(*with_hashes(connection, bandit_id, key_hashes))))


def read_round(connection: Connection, bandit_id: int, round_id: str) -> tuple[RoundRow, RewardRow] | None:
    if (key := round_id.removeprefix(IMPORT_PREFIX)) == round_id:
        return None
    near = with_hashes(connection, bandit_id, hash_keys(bandit_id, [key]))
    for entry in connection.execute(select(*events.c["import_key", "serial", "stored_at"]).where(*near)).all():
        logged = _imports(bandit_id).where(imports.c.logged_at == entry.stored_at)
        if entry.import_key == key and (found := connection.execute(logged).first()):
            listed = ImportRow(*found).listed()[-entry.serial - found.first]
            return next((row.as_round(bandit_id) for row in read(connection, bandit_id, [listed])), None)
    return None


def read_page(
    connection: Connection, bandit_id: int, after: Sequence[Any], span: tuple[float, float], limit: int, budget: int
) -> tuple[list[tuple[RoundRow, RewardRow]], Sequence[Any] | None]:
    """As `log.read_page`, but it may give a few more than `limit`."""
    ahead = dropwhile(lambda row: row.logged_at < after[0], _in_log(connection, bandit_id, after[0]))
    page: list[tuple[RoundRow, RewardRow]] = []
    scanned, wanted, following = 0, _FIRST_ROWS, next(ahead, None)
    while following and len(page) < limit and budget > 0 and scanned < _SCANNED_ROWS:
        listed = [following, *islice(ahead, wanted - 1)]
        rows = (row for row in read(connection, bandit_id, listed) if span[0] <= row.time < span[1])
        rounds = [row.as_round(bandit_id) for row in rows if (row.logged_at, IMPORT_PREFIX + row.key) > tuple(after)]
        page += rounds
        size = sum(len(row.record) for row, _ in rounds)
        budget, scanned, following = budget - size, scanned + len(listed), next(ahead, None)
        # A row can hold a long vector, so those read so far show how many to ask for.
        wanted = max(1, min(_MOST_ROWS, 4 * wanted, budget * len(listed) // (size + 1)))
    return page, (following.logged_at, "") if following else None


def oldest_in_log(connection: Connection, bandit_id: int) -> float | None:
    query = select(func.min(imports.c.logged_at)).where(imports.c.bandit_id == bandit_id, imports.c.logged_at > 0)
    oldest: float | None = connection.scalar(query)
    return oldest


def with_hashes(connection: Connection, bandit_id: int, key_hashes: Sequence[int]) -> list[ColumnElement[bool]]:
    # Adding 0 leaves the planner only the index of the hashes.
    return [bulk.is_among(connection, events.c.key_hash, key_hashes), events.c.bandit_id + 0 == bandit_id]


def _in_log(connection: Connection, bandit_id: int, since: float) -> Iterator[Listed]:
    """From the start of the import that holds the first row logged at that time or later."""
    before = select(func.max(imports.c.logged_at)).where(imports.c.bandit_id == bandit_id, imports.c.logged_at <= since)
    later = imports.c.logged_at >= (connection.scalar(before) or since)
    query = _imports(bandit_id).order_by(imports.c.logged_at).limit(_IMPORTS_AT_ONCE)
    while found := connection.execute(query.where(later)).all():
        for row in found:
            yield from ImportRow(*row).listed()
        later = imports.c.logged_at > found[-1].logged_at


def _imports(bandit_id: int) -> Select[*tuple[Any, ...]]:
    return select(imports).where(imports.c.bandit_id == bandit_id)
