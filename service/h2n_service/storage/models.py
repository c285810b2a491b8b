"""Published models, and the labels that they have learned."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, func, literal, select

from h2n_service.domain.bandits import BanditState
from h2n_service.domain.history import imports_ratings
from h2n_service.domain.labels import LabelRow, Slot
from h2n_service.domain.rounds import RoundRow
from h2n_service.storage.log import FOR_TRAINING
from h2n_service.storage.statements import chunks
from h2n_service.storage.tables import imports, labels, models, rounds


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
    base_version: int | None = None
    data: Any = None

    @property
    def needs(self) -> range:
        """The versions that it is read from: the last whole one, and the changes since."""
        return range(self.base_version or self.version, self.version + 1)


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


def read_learned_slots(connection: Connection, bandit_id: int, ids: Sequence[str]) -> dict[Slot, float]:
    query = select(*labels.c["round_id", "slot", "reward"]).where(labels.c.bandit_id == bandit_id)
    pages = (connection.execute(query.where(labels.c.round_id.in_(chunk))).all() for chunk in chunks(ids))
    return {(round_id, slot): reward for page in pages for round_id, slot, reward in page}


def remove_labels(connection: Connection, bandit_id: int, slots: Sequence[Slot]) -> None:
    if slots:
        own = (
            labels.c.bandit_id == bandit_id,
            labels.c.round_id == bindparam("round"),
            labels.c.slot == bindparam("place"),
        )
        connection.execute(labels.delete().where(*own), [{"round": key, "place": slot} for key, slot in slots])


def _count_rebuildable(connection: Connection, state: BanditState, most: int) -> int:
    """The labels that a rebuild would train its networks on, counted to about `most`."""
    live = select(labels.c.position).where(labels.c.bandit_id == state.id, labels.c.position > 0).limit(most)
    learned = [imports.c.bandit_id == state.id, imports.c.position > 0]
    if state.neighbours_version is not None:  # those take bare purchases and ratings in place of labels
        learned.append(~(imports.c.bare & (imports.c.implicit | literal(imports_ratings(state)))))
    counts = select(func.count()).select_from(live.subquery()), select(func.sum(imports.c.size)).where(*learned)
    return sum(int(connection.scalar(each) or 0) for each in counts)


def would_forget(connection: Connection, state: BanditState) -> bool:
    """Whether retention has taken most of what the model remembers, which is at most its replay."""
    remembered = state.settings.learning.tuning.replay_size
    return state.forgotten > 0 and _count_rebuildable(connection, state, remembered) < min(
        state.forgotten, remembered / 2
    )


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
