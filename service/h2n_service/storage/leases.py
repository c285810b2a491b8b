"""Which trainer leads each bandit. Time only decides when another may try; the epoch decides who may publish."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from sqlalchemy import ColumnElement, Connection, Double, func, insert, literal, select, true, update

from h2n.errors import H2NError
from h2n_service import clock
from h2n_service.domain.bandits import BanditState
from h2n_service.storage.statements import chunks
from h2n_service.storage.tables import ServerStart, trainers, training

# A lease that ends later than so many of the usual length was taken under a wrong clock.
_LONGEST_LEASES = 30


class Fenced(H2NError):
    """Another trainer or database server has taken over, or the bandit is gone."""


def renew(connection: Connection, owner: str, seconds: float, seize: bool = False, busy: Collection[int] = ()) -> None:
    """Extends this trainer's leases, and takes or gives up bandits until it has its share. It keeps the `busy` ones.

    It takes those whose leases ran out, or with `seize` any.
    """
    now = _clock(connection)

    def has_run_out(until: ColumnElement[Any]) -> ColumnElement[bool]:
        return true() if seize else ~until.between(now, now + _LONGEST_LEASES * seconds)

    def change(condition: ColumnElement[bool], most: int | None = None, **values: object) -> None:
        # A row that is locked is being published to. Waiting for it would let the other leases run out.
        unlocked = select(training.c.bandit_id).where(condition).order_by(training.c.bandit_id).limit(most)
        ids = list(connection.scalars(unlocked.with_for_update(skip_locked=True)))
        for some in chunks(ids):
            connection.execute(update(training).where(training.c.bandit_id.in_(some)).values(values))

    mine = training.c.owner == owner
    share = _share_of(connection, owner, now, seconds, has_run_out(trainers.c.alive_until))
    change(mine, lease_until=now + seconds)
    if (wanted := share - (connection.scalar(select(func.count()).where(mine)) or 0)) > 0:
        free = has_run_out(training.c.lease_until) & training.c.owner.is_distinct_from(owner)
        change(free, wanted, owner=owner, lease_until=now + seconds, epoch=training.c.epoch + 1)
    elif wanted:
        change(mine & training.c.bandit_id.not_in(busy), -wanted, owner=None, lease_until=0)


def release(connection: Connection, owner: str) -> None:
    connection.execute(trainers.delete().where(trainers.c.owner == owner))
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


def _share_of(
    connection: Connection, owner: str, now: ColumnElement[Any], seconds: float, is_gone: ColumnElement[bool]
) -> int:
    """Also notes that this trainer is running. Those that have run longest take the bandits that are left over."""
    own = trainers.c.owner == owner
    if not connection.execute(update(trainers).where(own).values(alive_until=now + seconds)).rowcount:
        connection.execute(insert(trainers).values(owner=owner, started_at=now, alive_until=now + seconds))
    gone = select(trainers.c.owner).where(is_gone, ~own).with_for_update(skip_locked=True)
    connection.execute(trainers.delete().where(trainers.c.owner.in_(gone)))
    running = list(
        connection.scalars(select(trainers.c.owner).where(own | ~is_gone).order_by(*trainers.c["started_at", "owner"]))
    )
    each, left_over = divmod(connection.scalar(select(func.count()).select_from(training)) or 0, len(running))
    return each + (running.index(owner) < left_over)


def _clock(connection: Connection) -> ColumnElement[Any]:
    if connection.dialect.name == "sqlite":
        return literal(clock.now())
    return func.extract("epoch", func.clock_timestamp()).cast(Double)
