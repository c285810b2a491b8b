"""The rule for everything that grows. Each function deletes a bounded amount, so no writer waits long behind it.

Ages count up to the bandit's `pruned_at`, and not the clock's time: see `domain/retention_time.py`.
"""

from __future__ import annotations

from bisect import bisect
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, Table, bindparam, exists, func, select, update

from h2n_service import clock
from h2n_service.domain.bandits import BanditState
from h2n_service.domain.history import serial_of
from h2n_service.domain.rounds import NOT_STARTED
from h2n_service.domain.settings import DAY
from h2n_service.domain.stats import RESOLUTIONS
from h2n_service.domain.tasks import Kind
from h2n_service.storage import bandits, log, tables
from h2n_service.storage import models as stored_models
from h2n_service.storage import tasks as inbox
from h2n_service.storage.built_files import CATALOG_BASES, NEIGHBOURS
from h2n_service.storage.database import without_overwriting
from h2n_service.storage.models import ModelRow
from h2n_service.storage.statements import insert_rows
from h2n_service.storage.tables import (
    events,
    items,
    merges,
    models,
    past_rounds,
    rewards,
    rounds,
    summaries,
    tallies,
    tasks,
    training,
)

Keys = Sequence[Row[*tuple[Any, ...]]]

PAGE = 2000
TOMBSTONE_SECONDS = DAY
RECENT_MODELS, RECENT_MODEL_BYTES, FEWEST_MODELS = 200, 128 << 20, 3
# Up to each age, the last model of each span of that length stays.
MODEL_SPACING = ((300, 10), (3600, 300), (DAY, 3600), (30 * DAY, DAY))
# Neighbours are much larger than a model, so fewer stay, and a model goes with its neighbours.
RECENT_NEIGHBOURS = 5
NEIGHBOUR_SPACING = ((3600, 900), (DAY, 6 * 3600), (30 * DAY, 5 * DAY))
_PRUNED_BYTES, _CHANGES_PER_WHOLE = 8 << 20, 10
_GRACE_SECONDS = 60  # for writes that were under way, and for clocks that differ


def prune_rounds(connection: Connection, state: BanditState) -> bool:
    """Says whether more may be left. A round stays while anything it holds is still to be learned."""
    now = state.pruned_at
    waiting = select(func.min(tasks.c.due_at)).where(tasks.c.bandit_id == state.id, tasks.c.kind != Kind.CLOSING.value)
    oldest_task = connection.scalar(waiting)
    cutoff = now - state.settings.retention_seconds
    grace = min(_GRACE_SECONDS, state.settings.retention_seconds)
    settled = min(now, now if oldest_task is None else oldest_task) - grace
    windowed = rounds.c.default_reward.is_not(None) | (rounds.c.aggregation != "first")
    of_round = (rewards.c.bandit_id == rounds.c.bandit_id, rewards.c.round_id == rounds.c.id)
    expired = (
        rounds.c.logged_at < min(cutoff, settled),
        ~windowed | (rounds.c.closes_at == NOT_STARTED) | (rounds.c.closed & (rounds.c.closes_at < settled)),
        ~exists().where(*of_round, rewards.c.created_at >= settled).correlate_except(rewards),
    )
    if state.training_lag > grace:
        return False
    page = _page(connection, rounds, state.id, *expired)
    ids = [row.id for row in page]
    if state.settings.history_days > state.settings.retention_days:
        _keep_slates(connection, state.id, ids)
    note_forgotten(connection, state.id, len(stored_models.read_learned_slots(connection, state.id, ids)))
    return _delete(connection, rounds, page)


def prune_histories(connection: Connection, state: BanditState) -> bool:
    cutoff = state.pruned_at - state.settings.history_seconds
    page = _page(connection, events, state.id, events.c.stored_at < cutoff, events.c.key_hash.is_(None))
    inbox.count(connection, state.id, Kind.REVISED, len(page))
    return (
        _delete(connection, events, page)
        or _delete_page(connection, past_rounds, state.id, past_rounds.c.time < cutoff)
        or _delete_page(connection, merges, state.id, merges.c.merged_at < cutoff - state.settings.retention_seconds)
    )


def prune_neighbours(connection: Connection, state: BanditState) -> bool:
    in_use = {model.neighbours_version for model in stored_models.describe(connection, state.id)}
    return NEIGHBOURS.prune(connection, state.id, state.last_build.version or 0, list(filter(None, in_use)))


def prune_catalog_bases(connection: Connection, state: BanditState) -> bool:
    with without_overwriting(connection):
        return CATALOG_BASES.prune(connection, state.id, state.catalog_base.number)


def prune_models(connection: Connection, state: BanditState) -> bool:
    state, now = bandits.read(connection, state.id, lock=True), clock.now()
    stored = _aged(stored_models.describe(connection, state.id), now, state.pruned_at)
    paired = neighbours_to_keep(stored, now)
    usable = [model for model in stored if model.neighbours_version in paired]
    kept = models_to_keep(usable, now, state.settings.retention_seconds)
    kept.update(*(model.needs for model in stored if model.version == state.pinned_version))
    doomed = [model for model in stored if model.version not in kept]
    # SQLite reads every page of a value to free it.
    sizes = (model.bytes // (_CHANGES_PER_WHOLE if model.base_version else 1) for model in doomed)
    count = min(PAGE, bisect(list(accumulate(sizes)), _PRUNED_BYTES) + 1)
    if versions := [model.version for model in doomed[:count]]:
        with without_overwriting(connection):
            connection.execute(models.delete().where(models.c.bandit_id == state.id, models.c.version.in_(versions)))
    return len(doomed) > count


def models_to_keep(newest_first: Sequence[ModelRow], now: float, retention_seconds: float) -> set[int]:
    """The newest versions, and ever sparser ones further back, so that there is always one from before an incident."""
    kept, last_of_span, size = list(newest_first[:FEWEST_MODELS]), dict[object, ModelRow](), 0
    for index, model in enumerate(newest_first):
        size, span = size + model.bytes, _span(model, now, MODEL_SPACING)
        if span is None or now - model.created_at > retention_seconds:
            break
        if index < RECENT_MODELS and size <= RECENT_MODEL_BYTES:
            kept.append(model)
        # A whole one stands for its span if there is one, as any other would keep all the changes before it too.
        if last_of_span.setdefault(span, model).base_version and not model.base_version:
            last_of_span[span] = model
    return {version for model in (*kept, *last_of_span.values()) for version in model.needs}


def neighbours_to_keep(newest_first: Sequence[ModelRow], now: float) -> set[int | None]:
    recent = list(dict.fromkeys(model.neighbours_version for model in newest_first))[:RECENT_NEIGHBOURS]
    last_of_span = {_span(model, now, NEIGHBOUR_SPACING): model.neighbours_version for model in reversed(newest_first)}
    return {None, *recent, *last_of_span.values()}


def prune_summaries(connection: Connection, state: BanditState) -> None:
    for seconds, kept in RESOLUTIONS.items():
        oldest = int(state.pruned_at - min(kept, state.settings.retention_seconds)) - 2 * seconds
        _delete_page(connection, summaries, state.id, summaries.c.seconds == seconds, summaries.c.start < oldest)


def prune_tallies(connection: Connection, state: BanditState) -> bool:
    cutoff = state.pruned_at - state.settings.retention_seconds
    return _delete_page(connection, tallies, state.id, tallies.c.touched_at < cutoff)


def prune_tombstones(connection: Connection, state: BanditState) -> bool:
    """Raises the catalogue's floor, so a replica that slept through these deletions loads the catalogue afresh."""
    old = (items.c.bandit_id == state.id, items.c.deleted_at < state.pruned_at - TOMBSTONE_SECONDS)
    # Adding 0 keeps the planner from walking the whole catalogue by version.
    newest = connection.scalar(select(func.max(items.c.version + 0)).where(*old))
    if newest is None:
        return False
    state = bandits.read(connection, state.id, lock=True)
    bandits.change(connection, state.id, catalog_floor=max(newest, state.catalog_floor))
    return _delete_page(connection, items, state.id, *old, items.c.version + 0 <= newest)


def sweep_deleted(connection: Connection, emptied: set[int]) -> bool:
    """Removes some rows of one deleted bandit, and says whether more may be left.

    A replica that has not heard of the deletion may still add rows, so a bandit is swept once more, later. Until then
    `emptied` holds its id.
    """
    deleted = select(tables.bandits.c.id, tables.bandits.c.deleted_at).where(tables.bandits.c.name.is_(None))
    deleted_at = dict(connection.execute(deleted.with_for_update(skip_locked=True)).all())
    emptied.intersection_update(deleted_at)
    for bandit_id, moment in deleted_at.items():
        is_last_sweep = moment < clock.now() - 10 * _GRACE_SECONDS
        if is_last_sweep or bandit_id not in emptied:
            if not any(_delete_page(connection, table, bandit_id) for table in tables.OWNED):
                emptied.add(bandit_id)
                if is_last_sweep:
                    connection.execute(tables.bandits.delete().where(tables.bandits.c.id == bandit_id))
            return True
    return False


def note_forgotten(connection: Connection, bandit_id: int, labels: int) -> None:
    if labels:
        own = update(training).where(training.c.bandit_id == bandit_id)
        connection.execute(own.values(forgotten=training.c.forgotten + labels))


def _aged(newest_first: Sequence[ModelRow], now: float, pruned_at: float) -> list[ModelRow]:
    """With the times that their ages count from.

    Those from before a jump of the clock have not aged by it. Later ones must, or they would pile up until retention
    has caught up. One from the future is as old as its successor.
    """
    jump, aged, later = now - pruned_at if now > pruned_at + _GRACE_SECONDS else 0.0, list[ModelRow](), now
    for model in newest_first:
        later = model.created_at if model.created_at <= now else later
        aged.append(model._replace(created_at=later + (jump if later <= pruned_at else 0)))
    return aged


def _span(model: ModelRow, now: float, spacings: Sequence[tuple[int, int]]) -> tuple[int, float] | None:
    spacing = next((spacing for oldest, spacing in spacings if now - model.created_at < oldest), None)
    return None if spacing is None else (spacing, model.created_at // spacing)


def _keep_slates(connection: Connection, bandit_id: int, round_ids: Sequence[str]) -> None:
    """What a user was offered is history for longer than its round is kept."""
    kept = [
        (bandit_id, row.user_id, row.seen_at or row.created_at, serial_of(row.id), row.item_ids, row.seen, row.origin)
        for row in log.read_rounds(connection, bandit_id, round_ids, log.TERMS).values()
        if row.user_id is not None
    ]
    insert_rows(connection, past_rounds, kept, "ON CONFLICT DO NOTHING")


def _delete_page(connection: Connection, table: Table, bandit_id: int, *conditions: ColumnElement[bool]) -> bool:
    """Two statements, because no planner can make a bad join of them."""
    return _delete(connection, table, _page(connection, table, bandit_id, *conditions))


def _page(connection: Connection, table: Table, bandit_id: int, *conditions: ColumnElement[bool]) -> Keys:
    page = select(*table.primary_key).where(tables.rows_of(table, bandit_id), *conditions).limit(PAGE)
    return connection.execute(page.with_for_update(skip_locked=True)).all()


def _delete(connection: Connection, table: Table, page: Keys) -> bool:
    if page:
        same_key = (column == bindparam(f"old_{column.name}") for column in table.primary_key)
        values = [{f"old_{name}": value for name, value in row._asdict().items()} for row in page]
        connection.execute(table.delete().where(*same_key), values)
    return len(page) == PAGE
