"""Whose the events in the newest neighbours are."""

from __future__ import annotations

from sqlalchemy import Connection, select

from h2n_service.domain.bandits import BanditState
from h2n_service.storage.statements import insert_rows
from h2n_service.storage.tables import event_senders


def write(connection: Connection, bandit_id: int, version: int, data: bytes) -> None:
    insert_rows(connection, event_senders, [(bandit_id, version, data)])


def read(connection: Connection, bandit_id: int, version: int) -> bytes | None:
    own = event_senders.c.bandit_id == bandit_id, event_senders.c.version == version
    data: bytes | None = connection.scalar(select(event_senders.c.data).where(*own))
    return data


def prune(connection: Connection, state: BanditState) -> None:
    earlier = event_senders.c.version < (state.neighbours_version or 0)
    connection.execute(event_senders.delete().where(event_senders.c.bandit_id == state.id, earlier))
