"""The participants of trials, and their sums. The trainer keeps both, in the transaction that ends its step."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from sqlalchemy import Connection, case, func, select

from h2n.history.events import PURCHASE, RETURN
from h2n_service import clock
from h2n_service.codec import digest
from h2n_service.domain.bandits import BanditState
from h2n_service.domain.settings import DAY
from h2n_service.domain.trials import OF_HOLDOUT, Join, Key, Participant, TrialCells, TrialIncrement
from h2n_service.storage import bandits, erasures, experiments
from h2n_service.storage.bulk import is_among
from h2n_service.storage.statements import insert_rows
from h2n_service.storage.tables import events, participants, trial_cells

_SPENDING_SECONDS = 365 * DAY
_REPLACE = "ON CONFLICT (bandit_id, digest, trial) DO UPDATE SET " + ", ".join(
    f"{name} = excluded.{name}" for name in ("reward", "purchases", "revenue")
)
_ACCUMULATE = "ON CONFLICT (bandit_id, trial, variant, measure, y_bin, x_bin) DO UPDATE SET " + ", ".join(
    f"{name} = trial_cells.{name} + excluded.{name}" for name in ("n", "y", "x", "yy", "xx", "xy")
)


def add(connection: Connection, state: BanditState, increment: TrialIncrement) -> None:
    if not (increment.joins or increment.rewards or increment.sales):
        return
    running = running_trials(connection, state)
    # The holdout may have changed since these rounds were served.
    joins = {key: join for key, join in increment.joins.items() if key[1] in running or key[1].startswith(OF_HOLDOUT)}
    running.update(trial for _, trial in joins)
    if not running:
        return
    erased_at = erasures.read_locking(connection, {(state.id, each.user_id) for each in joins.values() if each.user_id})
    digests = {key[0] for key in (*joins, *increment.rewards)}.union(*(sale.ids for sale in increment.sales))
    known = {(each.digest, each.trial): each for each in _read(connection, state.id, digests) if each.trial in running}
    joins = {
        key: join
        for key, join in joins.items()
        if key not in known and erased_at.get((state.id, join.user_id or ""), 0) < join.time
    }
    before = known | _new_participants(connection, state.id, joins)
    changed = {key: each for key, each in increment.after(before).items() if each != known.get(key)}
    insert_rows(connection, participants, sorted(changed.values()), _REPLACE)
    _move(connection, (known[key] for key in changed if key in known), changed.values())


def erase(connection: Connection, bandit_id: int, user_ids: Sequence[str]) -> None:
    """They leave the sums too."""
    if found := _read(connection, bandit_id, set(map(digest, user_ids))):
        of_them = is_among(connection, participants.c.digest, {each.digest for each in found})
        connection.execute(participants.delete().where(participants.c.bandit_id == bandit_id, of_them))
        _move(connection, found, ())


def running_trials(connection: Connection, state: BanditState) -> set[str]:
    stage = state.settings.holdout_stage
    found = {each.id for each in experiments.read_all(connection, state.id) if each.is_running}
    return found if stage is None else found | {OF_HOLDOUT + stage}


def read_cells(connection: Connection, bandit_id: int, trial: str) -> TrialCells:
    cells = defaultdict[tuple[str, str], dict[tuple[int, int], Sequence[float]]](dict)
    query = select(trial_cells).where(trial_cells.c.bandit_id == bandit_id, trial_cells.c.trial == trial)
    for _, _, variant, measure, y_bin, x_bin, *sums in connection.execute(query).all():
        cells[variant, measure][y_bin, x_bin] = sums
    return cells


def last_stage(connection: Connection, state: BanditState) -> str:
    """The holdout's trial, or if there is none now, the one that a user joined last."""
    if state.settings.holdout_stage is not None:
        return OF_HOLDOUT + state.settings.holdout_stage

    def last_joined(trial: str) -> float:
        own = participants.c.bandit_id == state.id, participants.c.trial == trial
        return connection.scalar(select(func.max(participants.c.joined_at)).where(*own)) or 0.0

    return max(
        (each for each in stored_trials(connection, state.id) if each.startswith(OF_HOLDOUT)),
        key=last_joined,
        default="",
    )


def stored_trials(connection: Connection, bandit_id: int) -> Sequence[str]:
    return connection.scalars(select(trial_cells.c.trial).where(trial_cells.c.bandit_id == bandit_id).distinct()).all()


def prune(connection: Connection, state: BanditState, most: int = 2000) -> bool:
    """Trials that are over go whole, and participants with their histories. Says whether more may be left."""
    if not (stored := stored_trials(connection, state.id)):
        return False
    state = bandits.read(connection, state.id)
    kept = running_trials(connection, state) | {last_stage(connection, state)}
    for trial in stored:
        own = participants.c.bandit_id == state.id, participants.c.trial == trial
        cutoff = state.pruned_at - state.settings.history_seconds if trial in kept else math.inf
        page = connection.scalars(
            select(participants.c.digest).where(*own, participants.c.joined_at < cutoff).limit(most)
        ).all()
        if page:
            of_them = is_among(connection, participants.c.digest, page)
            gone = connection.execute(participants.delete().where(*own, of_them).returning(*participants.c)).all()
            _move(connection, map(Participant._make, gone), ())
            return True
        if trial not in kept:
            connection.execute(
                trial_cells.delete().where(trial_cells.c.bandit_id == state.id, trial_cells.c.trial == trial)
            )
    return False


def _read(connection: Connection, bandit_id: int, digests: Collection[str]) -> list[Participant]:
    """Locked, since an erasure changes them too."""
    query = select(participants).where(
        participants.c.bandit_id == bandit_id, is_among(connection, participants.c.digest, digests)
    )
    return (
        list(map(Participant._make, connection.execute(query.order_by(participants.c.digest).with_for_update())))
        if digests
        else []
    )


def _new_participants(connection: Connection, bandit_id: int, joins: dict[Key, Join]) -> dict[Key, Participant]:
    sales = defaultdict[str | None, list[tuple[float, float]]](list)
    if users := {join.user_id for join in joins.values() if join.user_id}:
        amount = case((events.c.type == PURCHASE, events.c.value), (events.c.type == RETURN, -events.c.value))
        query = select(events.c.user_id, events.c.time, amount).where(
            events.c.bandit_id == bandit_id,
            is_among(connection, events.c.user_id, users),
            events.c.time > clock.now() - _SPENDING_SECONDS,
            amount != 0,
        )
        for user_id, time, value in connection.execute(query):
            sales[user_id].append((time, value))
    return {
        key: Participant(
            bandit_id, *key, variant, joined_at, sum(value for at, value in sales[user_id] if at < joined_at)
        )
        for key, (user_id, variant, joined_at) in joins.items()
    }


def _move(connection: Connection, leaving: Iterable[Participant], entering: Iterable[Participant]) -> None:
    """In the order of their keys, which keeps two writers from deadlocking."""
    changes = defaultdict[tuple[object, ...], list[float]](lambda: [0.0] * 6)
    for sign, group in ((-1, leaving), (1, entering)):
        for key, sums in (cell for each in group for cell in each.cells()):
            changes[key] = [total + sign * own for total, own in zip(changes[key], sums, strict=True)]
    insert_rows(
        connection, trial_cells, sorted((*key, *sums) for key, sums in changes.items() if any(sums)), _ACCUMULATE
    )
