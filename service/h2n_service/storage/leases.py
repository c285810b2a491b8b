"""Which trainer leads each bandit. Time only decides when a standby may try; the epoch decides who may publish."""

from __future__ import annotations

from typing import Any

from sqlalchemy import ColumnElement, Connection, Double, func, literal, select, true, update

from h2n.errors import H2NError
from h2n_service import clock
from h2n_service.domain.bandits import BanditState
from h2n_service.storage.tables import ServerStart, training

# A lease that ends later than so many of the usual length was taken under a wrong clock.
_LONGEST_LEASES = 30


class Fenced(H2NError):
    """Another trainer or database server has taken over, or the bandit is gone."""


def renew(connection: Connection, owner: str, seconds: float, seize: bool = False) -> None:
    """Extends this trainer's leases and takes those that ran out, or with `seize` all of them."""
    now = _clock(connection)
    mine = training.c.owner == owner
    free = true() if seize else ~training.c.lease_until.between(now, now + _LONGEST_LEASES * seconds)
    for condition, values in ((mine, {}), (free & training.c.owner.is_distinct_from(owner), {"owner": owner})):
        # A row that is locked is being published to. Waiting for it would let the other leases run out.
        unlocked = select(training.c.bandit_id).where(condition).with_for_update(skip_locked=True)
        epoch = training.c.epoch + len(values)
        statement = update(training).where(training.c.bandit_id.in_(unlocked))
        connection.execute(statement.values(lease_until=now + seconds, epoch=epoch, **values))


def release(connection: Connection, owner: str) -> None:
    connection.execute(update(training).where(training.c.owner == owner).values(owner=None, lease_until=0))


def advance(connection: Connection, state: BanditState, /, **values: object) -> None:
    """Changes the trainer's row, unless the lease or the model has moved on since `state` was read."""
    unchanged = training.c.model_version == state.model_version
    if not connection.execute(update(training).where(is_held(state), unchanged).values(values)).rowcount:
        raise Fenced


def is_held(state: BanditState) -> ColumnElement[bool]:
    """A standby that took over may have the same epoch and model, and not the tasks that the trainer has read."""
    return (
        (training.c.bandit_id == state.id) & (training.c.epoch == state.epoch) & (ServerStart() == state.server_start)
    )


def _clock(connection: Connection) -> ColumnElement[Any]:
    if connection.dialect.name == "sqlite":
        return literal(clock.now())
    return func.extract("epoch", func.clock_timestamp()).cast(Double)
