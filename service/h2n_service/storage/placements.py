"""Saved placements. Each change takes the bandit's next version of them, which is what replicas poll."""

from __future__ import annotations

from typing import Any

from sqlalchemy import Connection, select

from h2n.errors import InvalidInput
from h2n_service.codec import dumps, loads
from h2n_service.domain.stats import MOST_PLACEMENTS
from h2n_service.errors import Problem
from h2n_service.storage import bandits
from h2n_service.storage.database import insert_rows
from h2n_service.storage.tables import placements

_REPLACE = "ON CONFLICT (bandit_id, name) DO UPDATE SET body = excluded.body"


def read_all(connection: Connection, bandit_id: int) -> dict[str, dict[str, Any]]:
    query = select(placements.c.name, placements.c.body).where(placements.c.bandit_id == bandit_id)
    return {name: loads(body) for name, body in connection.execute(query.order_by(placements.c.name)).all()}


def write(connection: Connection, bandit_id: int, name: str, fields: dict[str, Any]) -> None:
    _next_version(connection, bandit_id)
    others = select(placements.c.name).where(placements.c.bandit_id == bandit_id, placements.c.name != name)
    if len(connection.execute(others).all()) >= MOST_PLACEMENTS:
        raise InvalidInput("name", f"would be one too many: a bandit has at most {MOST_PLACEMENTS} saved placements")
    insert_rows(connection, placements, [(bandit_id, name, dumps(fields))], _REPLACE)


def delete(connection: Connection, bandit_id: int, name: str) -> None:
    _next_version(connection, bandit_id)
    named = placements.c.bandit_id == bandit_id, placements.c.name == name
    if not connection.execute(placements.delete().where(*named)).rowcount:
        raise unknown_placement(name)


def unknown_placement(name: str) -> Problem:
    return Problem("unknown_placement", f"No placement {name!r} is saved. PUT /placements/NAME saves one.", "name")


def _next_version(connection: Connection, bandit_id: int) -> None:
    state = bandits.read(connection, bandit_id, lock=True)
    bandits.change(connection, bandit_id, placements_version=state.placements_version + 1)
