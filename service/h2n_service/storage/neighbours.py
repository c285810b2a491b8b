"""Stored neighbours, and the record of their last build."""

from __future__ import annotations

from collections.abc import Collection

from sqlalchemy import Connection, select, update

from h2n.errors import DamagedModel
from h2n_service.codec import dumps
from h2n_service.domain.bandits import BanditState, Build
from h2n_service.storage.database import Database
from h2n_service.storage.leases import Fenced, is_held
from h2n_service.storage.statements import insert_rows
from h2n_service.storage.tables import event_senders, neighbours, training

_PART_BYTES = 4 << 20


def write(database: Database, bandit_id: int, version: int, data: bytes, senders: bytes) -> None:
    """A part at a time, so that no other writer waits long. Nothing reads them until `finish` names their version."""
    for part, start in enumerate(range(0, len(data), _PART_BYTES)):
        database.write_in_turn(insert_rows, neighbours, [(bandit_id, version, part, data[start : start + _PART_BYTES])])
    database.write_in_turn(insert_rows, event_senders, [(bandit_id, version, senders)])


def read_senders(connection: Connection, bandit_id: int, version: int) -> bytes | None:
    own = event_senders.c.bandit_id == bandit_id, event_senders.c.version == version
    data: bytes | None = connection.scalar(select(event_senders.c.data).where(*own))
    return data


def prune_senders(connection: Connection, state: BanditState) -> None:
    earlier = event_senders.c.version < (state.neighbours_version or 0)
    connection.execute(event_senders.delete().where(event_senders.c.bandit_id == state.id, earlier))


def read(connection: Connection, bandit_id: int, version: int) -> bytes:
    query = select(neighbours.c.data).where(neighbours.c.bandit_id == bandit_id, neighbours.c.version == version)
    parts: list[bytes] = []
    while (part := connection.scalar(query.where(neighbours.c.part == len(parts)))) is not None:
        parts.append(part)
    if not parts:
        raise DamagedModel(f"the neighbours of version {version} are not stored")
    return b"".join(parts)


def finish(connection: Connection, state: BanditState, build: Build) -> None:
    finished = update(training).where(is_held(state)).values(last_build=dumps(build._asdict()))
    if not connection.execute(finished).rowcount:
        raise Fenced


def prune(connection: Connection, state: BanditState, in_use: Collection[int]) -> bool:
    """Deletes a part of a version that no model has, if there is one. Those after the last build may be under way."""
    own, newest = neighbours.c.bandit_id == state.id, state.last_build.version or 0
    unused = select(*neighbours.c["version", "part"]).where(own, neighbours.c.version < newest)
    if found := connection.execute(unused.where(neighbours.c.version.not_in(in_use)).limit(1)).first():
        connection.execute(
            neighbours.delete().where(own, neighbours.c.version == found[0], neighbours.c.part == found[1])
        )
    return found is not None
