"""Published models, and the labels that they have learned."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, select

from h2n_service.domain.labels import LabelRow
from h2n_service.domain.rounds import RoundRow
from h2n_service.storage.database import chunks
from h2n_service.storage.log import FOR_TRAINING
from h2n_service.storage.tables import labels, models, rounds


class ModelRow(NamedTuple):
    """The columns of the `models` table, in its order."""

    bandit_id: int
    version: int
    created_at: float
    learned: int
    trained_until: float | None
    rebuilt: bool
    bytes: int
    neighbours_version: int | None = None
    data: Any = None


def describe(
    connection: Connection, bandit_id: int, up_to: int | None = None, limit: int | None = None
) -> list[ModelRow]:
    """Newest first, without their data."""
    query = select(*list(models.c)[:-1]).where(models.c.bandit_id == bandit_id).order_by(models.c.version.desc())
    if up_to is not None:
        query = query.where(models.c.version <= up_to)
    return [ModelRow(*row) for row in connection.execute(query.limit(limit)).all()]


def read_data(connection: Connection, bandit_id: int, version: int) -> bytes | None:
    query = select(models.c.data).where(models.c.bandit_id == bandit_id, models.c.version == version)
    data: bytes | None = connection.scalar(query)
    return data


def read_learned_slots(connection: Connection, bandit_id: int, ids: Sequence[str]) -> set[tuple[str, int]]:
    query = select(labels.c.round_id, labels.c.slot).where(labels.c.bandit_id == bandit_id)
    pages = (connection.execute(query.where(labels.c.round_id.in_(chunk))).all() for chunk in chunks(ids))
    return {(round_id, slot) for page in pages for round_id, slot in page}


def read_labels(connection: Connection, bandit_id: int, after: int, limit: int) -> Sequence[tuple[LabelRow, RoundRow]]:
    """In the order in which they were learned."""
    query = (
        select(labels, *list(rounds.c)[:FOR_TRAINING])
        .join_from(labels, rounds)
        .where(labels.c.bandit_id == bandit_id, labels.c.position > after)
        .order_by(labels.c.position)
        .limit(limit)
    )
    split = len(LabelRow._fields)
    return [(LabelRow(*row[:split]), RoundRow(*row[split:])) for row in connection.execute(query).all()]
