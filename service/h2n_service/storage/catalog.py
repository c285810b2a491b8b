"""The stored catalogue. Every change takes the next version, so a copy catches up by reading those above its own."""

from __future__ import annotations

from bisect import bisect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, func, select, text

from h2n.schema.aliases import Claim
from h2n.schema.checks import check_item_length
from h2n.schema.items import TIME_APART, Item, embedding_of, state_of
from h2n_service import clock
from h2n_service.codec import dumps, loads
from h2n_service.domain.bandits import BanditState
from h2n_service.errors import Problem
from h2n_service.storage import aliases, bandits
from h2n_service.storage.statements import chunks, insert_rows
from h2n_service.storage.tables import items

# Makes the item to store from its place in the request and the stored one, if any. None deletes it.
Revise = Callable[[int, Item | None], Item | None]

_READ_AT_ONCE, _FEW = 500, 100
_NEVER_NEW = -1.0  # as the arrival of an item that was there from the start, and has been out of service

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
    added_at: float  # 0 if that is not known


@dataclass(frozen=True, slots=True)
class Changes:
    stored: list[Item]
    arrivals: dict[str, float]  # those of the stored that came after learning had begun, and when
    added: dict[str, float]
    deleted: list[str]
    after: int
    version: int
    complete: bool

    def parts(self, size: int) -> Iterator[Changes]:
        """Only the last moves the version on."""
        arrivals, nothing = self.arrivals, Changes([], {}, {}, [], self.after, self.after, False)
        parts = [replace(nothing, deleted=list(some)) for some in chunks(self.deleted, size)]
        for some in chunks(self.stored, size):
            times = {each.id: arrivals[each.id] for each in some if each.id in arrivals}
            added = {each.id: self.added[each.id] for each in some}
            parts.append(replace(nothing, stored=list(some), arrivals=times, added=added))
        *others, last = parts or [nothing]
        return iter([*others, replace(last, version=self.version, complete=self.complete)])


class _Change(NamedTuple):
    body: str  # empty for a tombstone, from which the replicas learn of a deletion
    growth: int  # of the catalogue
    aliases: Sequence[str] | None  # if they change
    reactivates: bool = False


@dataclass(frozen=True)
class Draft:
    """A write, as worked out from the catalogue of `state`. That takes long, so it is done before any lock is taken."""

    state: BanditState
    ids: Sequence[str]
    revise: Revise
    changes: Sequence[_Change | None]
    item_length: int

    @cached_property
    def columns(self) -> list[list[Any]]:
        """As `store` takes them."""
        changes = list(filter(None, self.changes))
        ids = [item_id for item_id, change in zip(self.ids, self.changes, strict=True) if change]
        return [
            ids,
            [change.body for change in changes],
            [change.growth for change in changes],
            [change.aliases for change in changes],
        ]

    @property
    def claims(self) -> list[Claim]:
        """Of the items that are new or have other aliases."""
        changes = enumerate(zip(self.ids, self.changes, strict=True))
        return [
            (at, name, own.aliases)
            for at, (name, own) in changes
            if own and (own.growth > 0 or own.aliases is not None)
        ]

    def count(self, growth: int) -> int:
        return self.columns[2].count(growth)

    @property
    def reactivated(self) -> int:
        return sum(change.reactivates for change in self.changes if change)


def draft(connection: Connection, bandit_id: int, ids: Sequence[str], revise: Revise) -> Draft:
    state = bandits.read(connection, bandit_id)
    unrevised = Draft(state, ids, revise, [None] * len(ids), state.fixed_item_length)
    return _revised(connection, unrevised, range(len(ids)))


def redraft(connection: Connection, old: Draft, state: BanditState) -> Draft:
    """For the locked `state`: the same draft, unless other writes have changed its items since."""
    if state.server_start != old.state.server_start or state.fixed_item_length not in (0, old.item_length):
        return draft(connection, state.id, old.ids, old.revise)
    since = {"bandit": state.id, "after": old.state.catalog_version}
    query = _CHANGES.with_only_columns(items.c.id).limit(None)
    changed = set(connection.scalars(query, since)) if state.catalog_version > since["after"] else ()
    places = [place for place, item_id in enumerate(old.ids) if item_id in changed]
    return _revised(connection, replace(old, state=state), places) if places else old


def store(
    connection: Connection,
    bandit_id: int,
    ids: Sequence[str],
    bodies: Sequence[str],
    growths: Sequence[int],
    new_aliases: Sequence[Sequence[str] | None] = (),
) -> None:
    if ids:
        state, now = bandits.read(connection, bandit_id, lock=True), clock.now()
        changes = enumerate(zip(ids, bodies, strict=True), state.catalog_version + 1)
        rows = [(bandit_id, name, version, None if body else now, body.encode()) for version, (name, body) in changes]
        insert_rows(connection, items, rows, _REPLACE)
        changed = {name: own for name, own in zip(ids, new_aliases, strict=False) if own is not None}
        aliases.replace(connection, bandit_id, changed)
        bandits.change(connection, bandit_id, catalog_version=rows[-1][2], item_count=state.item_count + sum(growths))


def read_many(connection: Connection, bandit_id: int, ids: Sequence[str]) -> dict[str, Item]:
    return {item_id: body.item for item_id, body in _read_bodies(connection, bandit_id, ids).items()}


def read_page(connection: Connection, bandit_id: int, after: str, limit: int, budget: int) -> tuple[list[Item], bool]:
    """Items by id, until `limit` or about `budget` bytes, and whether more follow."""
    query, values = _LIVE.where(items.c.id > after).order_by(items.c.id), {"bandit": bandit_id}
    sizes = connection.scalars(query.with_only_columns(func.length(items.c.body)).limit(limit), values).all()
    count = min(limit, bisect(list(accumulate(sizes)), budget) + 1)
    rows = connection.execute(query.limit(count + 1), values).all()
    return [_decode(*row)[0] for row in rows[:count]], len(rows) > count


def read_some(connection: Connection, bandit_id: int, ids: Sequence[str], budget: int) -> tuple[list[Item], int]:
    """The first of these until about `budget` bytes, and how many of the ids that dealt with."""
    found, count = list[Item](), 0
    for some in chunks(ids, _FEW):
        for item_id, body in zip(some, _read_encoded(connection, bandit_id, some), strict=True):
            if budget < 0:
                return found, count
            found += [_decode(item_id, body)[0]] if body else []
            budget, count = budget - len(body or b""), count + 1
    return found, count


def described(body: bytes) -> tuple[Sequence[str], Any, dict[str, Any] | None]:
    """A stored item's categories, features and attributes."""
    categories, features, _, _, *rest = loads(body)
    return categories, features, rest[0].get("attributes") if rest else None


def read_changes(connection: Connection, bandit_id: int, after: int, limit: int) -> Changes:
    rows = connection.execute(_CHANGES, {"bandit": bandit_id, "after": after, "limit": limit}).all()
    changes = Changes([], {}, {}, [], after, rows[-1].version if rows else after, len(rows) < limit)
    for item_id, body, _ in rows:
        if not body:
            changes.deleted.append(item_id)
            continue
        item, arrived_at, changes.added[item_id] = _decode(item_id, body)
        changes.stored.append(item)
        if arrived_at and arrived_at != _NEVER_NEW:
            changes.arrivals[item_id] = arrived_at
    return changes


def read_one(connection: Connection, bandit_id: int, item_id: str) -> Item:
    if (item := read_many(connection, bandit_id, [item_id]).get(item_id)) is None:
        raise unknown_item(item_id, "id")
    return item


def unknown_item(item_id: str, field: str) -> Problem:
    return Problem("unknown_item", f"The catalogue has no item {item_id!r}. PUT /items adds one.", field)


def _revised(connection: Connection, old: Draft, places: Sequence[int]) -> Draft:
    changes, length, now = list(old.changes), old.item_length, clock.now()
    for some in chunks(places, _READ_AT_ONCE):
        stored = _read_bodies(connection, old.state.id, [old.ids[place] for place in some])
        for place in some:
            before, arrived_at, added_at = stored.get(old.ids[place]) or (None, None, now + TIME_APART * place)
            if (item := old.revise(place, before)) is None:
                changes[place] = None if before is None else _Change("", -1, () if before.aliases else None)
                continue
            if item.active is None:
                item = replace(item, active=before is None or before.active)
            if item.blocked is None and before is not None and before.blocked:
                item = replace(item, blocked=True)
            if item.attributes is None and before is not None:
                item = replace(item, attributes=before.attributes)
            had = before.aliases if before else ()
            if item.aliases is None and had:
                item = replace(item, aliases=had)
            # A stored vector may be from before `vector_lengths` changed, and must not bar a change to another field.
            if before is None or embedding_of(item) != embedding_of(before):
                length = check_item_length(item, length, f"items[{place}]")
            if old.state.model_version and item.active and not (before and before.active):
                arrived_at = arrived_at or now
            elif old.state.model_version and before and before.active and not item.active:
                arrived_at = arrived_at or _NEVER_NEW
            body = _encode(item, arrived_at, added_at)
            # A nightly sync mostly repeats what is stored, which then costs the replicas nothing.
            is_same = before is not None and body == _encode(before, arrived_at, added_at)
            reactivates = before is not None and state_of(before, now) != "active" and state_of(item, now) == "active"
            renamed = None if (item.aliases or ()) == had else item.aliases
            changes[place] = None if is_same else _Change(body.decode(), int(before is None), renamed, reactivates)
    return replace(old, changes=changes, item_length=length)


def _read_bodies(connection: Connection, bandit_id: int, ids: Sequence[str]) -> dict[str, _Body]:
    rows = zip(ids, _read_encoded(connection, bandit_id, ids), strict=True)
    return {item_id: _decode(item_id, body) for item_id, body in rows if body}


def _read_encoded(connection: Connection, bandit_id: int, ids: Sequence[str]) -> list[bytes | None]:
    query = text(_BY_ID.format(_EACH_ID[connection.dialect.name]))
    values = {"bandit": bandit_id, "ids": dumps(list(ids)).decode()}
    bodies: dict[str, bytes | None] = dict(connection.execute(query, values).all())
    return list(map(bodies.get, ids))


def _encode(item: Item, arrived_at: float | None, added_at: float) -> bytes:
    """The fields that every item has, and then an object of the rarer ones if it has any."""
    optional = {"vector": item.vector, "arrived_at": arrived_at, "attributes": item.attributes, "blocked": item.blocked}
    optional |= {"aliases": item.aliases, "added_at": added_at}
    rarer = {name: value for name, value in optional.items() if value}
    return dumps([item.categories, item.features, item.active, item.expires_at, *([rarer] if rarer else [])])


def _decode(item_id: str, body: bytes) -> _Body:
    categories, features, active, expires_at, *rest = loads(body)
    rarer = rest[0] if rest else {}
    # Empty or false, and not None, which would let a copy keep what it has.
    vector, attributes, blocked = rarer.get("vector"), rarer.get("attributes", {}), rarer.get("blocked", False)
    item = Item(
        item_id,
        tuple(categories),
        features,
        active,
        expires_at,
        vector,
        attributes,
        blocked,
        tuple(rarer.get("aliases", ())),
    )
    return _Body(item, rarer.get("arrived_at"), rarer.get("added_at", 0.0))
