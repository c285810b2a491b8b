"""Saved placements. Each change takes the bandit's next version of them, which is what replicas poll."""

from __future__ import annotations

from typing import Any, NamedTuple

from sqlalchemy import Connection, select

from h2n.errors import InvalidInput
from h2n_service.codec import digest, dumps, loads
from h2n_service.domain.stats import MOST_PLACEMENTS
from h2n_service.errors import Problem
from h2n_service.storage import bandits
from h2n_service.storage.statements import insert_rows
from h2n_service.storage.tables import placements

_REPLACE = "ON CONFLICT (bandit_id, name) DO UPDATE SET body = excluded.body"


class Expected(NamedTuple):
    """The headers of a conditional request, as RFC 9110 has them."""

    if_match: str | None = None
    if_none_match: str | None = None

    def holds(self, etag: str | None) -> bool:
        def lists(header: str) -> bool:
            # A proxy that compresses marks a tag as weak.
            tags = {each.strip().removeprefix("W/") for each in header.split(",")}
            return etag is not None and not tags.isdisjoint(("*", etag))

        return (self.if_match is None or lists(self.if_match)) and not lists(self.if_none_match or "")


def read_all(connection: Connection, bandit_id: int) -> dict[str, dict[str, Any]]:
    query = select(placements.c.name, placements.c.body).where(placements.c.bandit_id == bandit_id)
    return {name: loads(body) for name, body in connection.execute(query.order_by(placements.c.name)).all()}


def etag_of(fields: dict[str, Any]) -> str:
    return f'"{digest(fields)}"'


def write(connection: Connection, bandit_id: int, name: str, fields: dict[str, Any], expected: Expected) -> None:
    next_version(connection, bandit_id)
    _check(connection, bandit_id, name, expected)
    others = select(placements.c.name).where(placements.c.bandit_id == bandit_id, placements.c.name != name)
    if len(connection.execute(others).all()) >= MOST_PLACEMENTS:
        raise InvalidInput("name", f"would be one too many: a bandit has at most {MOST_PLACEMENTS} saved placements")
    insert_rows(connection, placements, [(bandit_id, name, dumps(fields))], _REPLACE)


def delete(connection: Connection, bandit_id: int, name: str, expected: Expected) -> None:
    next_version(connection, bandit_id)
    _check(connection, bandit_id, name, expected)
    named = placements.c.bandit_id == bandit_id, placements.c.name == name
    if not connection.execute(placements.delete().where(*named)).rowcount:
        raise unknown_placement(name)


def unknown_placement(name: str) -> Problem:
    return Problem("unknown_placement", f"No placement {name!r} is saved. PUT /placements/NAME saves one.", "name")


def _check(connection: Connection, bandit_id: int, name: str, expected: Expected) -> None:
    """Under the bandit's lock, so that of two writers with one ETag only the first passes."""
    if expected != Expected():
        stored = read_all(connection, bandit_id).get(name)
        if not expected.holds(None if stored is None else etag_of(stored)):
            what = "is not saved" if stored is None else "has been saved since"
            header = "If-None-Match" if expected.if_match is None else "If-Match"
            raise Problem(
                "changed_since", f"The placement {name!r} {what}. Read it again before you change it.", header
            )


def next_version(connection: Connection, bandit_id: int) -> None:
    state = bandits.read(connection, bandit_id, lock=True)
    bandits.change(connection, bandit_id, placements_version=state.placements_version + 1)
