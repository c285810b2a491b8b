"""Reading only the titles of stored items, for their search."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, Select, select

from h2n_service.domain.cards import title_of
from h2n_service.storage.catalog import described
from h2n_service.storage.tables import items

_ROWS_AT_ONCE = 500


def read_page(connection: Connection, bandit_id: int, after: str, limit: int) -> dict[str, str | None]:
    query = _of(bandit_id).where(items.c.id > after, items.c.deleted_at.is_(None))
    return _titles(connection, query.order_by(items.c.id).limit(limit))


def read_changed(connection: Connection, bandit_id: int, version: int) -> dict[str, str | None]:
    """None stands for a deleted item."""
    return _titles(connection, _of(bandit_id).where(items.c.version > version))


def _of(bandit_id: int) -> Select[str, bytes]:
    return select(items.c.id, items.c.body).where(items.c.bandit_id == bandit_id)


def _titles(connection: Connection, query: Select[str, bytes]) -> dict[str, str | None]:
    rows = (row for some in connection.execute(query).partitions(_ROWS_AT_ONCE) for row in some)
    return {item_id: _searched(*described(body)) if body else None for item_id, body in rows}


def _searched(categories: Sequence[str], features: Any, attributes: Any) -> str:
    """An item without a title is found by the last level of its first category."""
    return title_of(features, attributes) or (categories[0].rpartition(" > ")[2] if categories else "")
