"""Which item each alias belongs to."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from sqlalchemy import Connection, select

from h2n.schema.aliases import Claim, refuse_clashes
from h2n_service.domain.tasks import Kind
from h2n_service.storage import bulk, tasks
from h2n_service.storage.statements import insert_rows
from h2n_service.storage.tables import aliases, items

_MOVE = "ON CONFLICT (bandit_id, alias) DO UPDATE SET item_id = excluded.item_id"


def owners(connection: Connection, bandit_id: int, ids: Collection[str]) -> dict[str, str]:
    """Of those that are aliases."""
    own = aliases.c.bandit_id == bandit_id
    if len(ids) > 1 and connection.scalar(select(aliases.c.alias).where(own).limit(1)) is None:
        return {}
    return bulk.look_up(connection, aliases.c.item_id, aliases.c.alias, ids, own)


def check(connection: Connection, bandit_id: int, claims: Sequence[Claim]) -> None:
    """The caller holds the bandit's lock."""
    named = {alias for _, _, own in claims for alias in own or ()}
    is_live = items.c.bandit_id == bandit_id, items.c.deleted_at.is_(None)
    owner_of = bulk.look_up(connection, items.c.id, items.c.id, named, *is_live)
    owner_of |= owners(connection, bandit_id, named.union(item_id for _, item_id, _ in claims))
    refuse_clashes(claims, owner_of.get)


def replace(connection: Connection, bandit_id: int, of_items: Mapping[str, Sequence[str]]) -> None:
    if of_items:
        of_them = bulk.is_among(connection, aliases.c.item_id, of_items)
        connection.execute(aliases.delete().where(aliases.c.bandit_id == bandit_id, of_them))
        rows = [(bandit_id, alias, item_id) for item_id, own in of_items.items() for alias in own]
        insert_rows(connection, aliases, rows, _MOVE)
        tasks.count(connection, bandit_id, Kind.REVISED, 1)  # stored events may now count for other items
