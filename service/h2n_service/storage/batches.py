"""The two ends of a training step: taking a batch from the inbox, and committing what it taught."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from sqlalchemy import Connection, select, update

from h2n_service import clock
from h2n_service.codec import dumps
from h2n_service.domain import neighbours
from h2n_service.domain.bandits import BanditState
from h2n_service.domain.imports import ImportRow, item_totals
from h2n_service.domain.labels import LIVE_ENTRIES, ReadyImport, TrainingBatch, open_to_correction
from h2n_service.domain.rounds import NOT_STARTED, StoredRound
from h2n_service.domain.settings import PROVISIONAL
from h2n_service.domain.tasks import COUNTED, Kind, Task, round_ids
from h2n_service.errors import ConstraintViolated
from h2n_service.storage import imported_items, imported_rows, leases, log, models, summaries, tables, tasks, trials
from h2n_service.storage.database import Database
from h2n_service.storage.statements import chunks, insert_rows
from h2n_service.storage.tables import imports, rounds, training

IMPORTS_AT_ONCE = 100
_MOST_PRESUMED_ROUNDS = 10_000


def ready_imports(database: Database, state: BanditState) -> list[ReadyImport]:
    """The oldest that need not wait for neighbours: one more than a step takes, if there are so many."""
    # In this order, so that the count of an import's entries is never missed.
    if not (waiting := database.read(tasks.read_imports, state.id, IMPORTS_AT_ONCE + 1)):
        return []
    events = database.read(summaries.read_counts, state.id)["events"]
    until = neighbours.imports_ready_until(replace(state, events=events))
    ready = [task for task in waiting if task.due_at < until]
    moments = [task.import_stored_at or 0 for task in ready]
    stored = {each.stored_at: each for each in database.read(imported_rows.read_imports, state.id, moments)}
    return [ReadyImport(task, stored[moment]) for task, moment in zip(ready, moments, strict=True)]


def take(database: Database, state: BanditState, imported: Sequence[ReadyImport], in_doubt: bool) -> TrainingBatch:
    """The live work that is due, beside those imports."""
    due = database.read(tasks.read_live, state.id, LIVE_ENTRIES)
    if ended := {(entry[0], entry[1]) for task in due if task.kind == Kind.CLOSING for entry in task.entries}:
        busy = database.write(_close_windows, state.id, ended)
        due = [task for task in due if busy.isdisjoint(round_ids([task], Kind.CLOSING))]
    found = [each.stored for each in imported]
    return database.read(_read, state, due + [each.task for each in imported], found, in_doubt)


def commit(connection: Connection, state: BanditState, batch: TrainingBatch, model: models.ModelRow | None) -> None:
    """The model and the fact that it has learned these rewards become true together, or neither does."""
    values: dict[str, object] = {name: training.c[name] + batch.size(kind) for name, kind in COUNTED.items()}
    values["learned"] = training.c.learned + batch.learned
    feedback = batch.feedback_after()
    if batch.tasks:
        values["feeds"] = dumps(batch.feeds_after(clock.now()).to_dict())
        values["feedback"] = dumps(list(feedback))
    if model:
        values |= {"model_version": model.version, "neighbours_version": model.neighbours_version, "failures": 0}
        if model.rebuilt:
            values |= {"rebuilds_done": state.rebuilds_requested, "forgotten": 0}
    leases.advance(connection, state, **values)
    trials.add(connection, state, batch.stats.trials)  # before any round is locked, as in an erasure
    tasks.remove(connection, batch.tasks)
    if batch.size(Kind.IMPORTED) and not tasks.read_imports(connection, state.id, 1):
        own = update(training).where(training.c.bandit_id == state.id)
        connection.execute(own.values(imported_before=training.c.imported))
    models.remove_labels(connection, state.id, batch.corrected)
    insert_rows(connection, tables.labels, batch.rows)
    for each in batch.imports:
        unlearned = imports.c.bandit_id == state.id, imports.c.stored_at == each.stored_at, imports.c.position.is_(None)
        if not connection.execute(update(imports).where(*unlearned).values(position=each.position)).rowcount:
            raise ConstraintViolated("an import would be learned twice")
    _presume_misses(connection, state, replace(state, feedback=feedback), batch)
    for due_at, entries in batch.closing.items():
        tasks.add(connection, state.id, Kind.CLOSING, entries, due_at)
    summaries.add(connection, state.id, batch.stats)
    if model:
        insert_rows(connection, tables.models, [model])


def _presume_misses(connection: Connection, before: BanditState, after: BanditState, batch: TrainingBatch) -> None:
    """Makes provisional the rounds that were served before silence was known to be a miss, here or on their replica.

    Their clicks are learned already. Without the misses beside them, the first items to be clicked would stay ahead.
    """
    if after.default_reward is None or after.aggregation != PROVISIONAL:
        return
    own, ids = rounds.c.bandit_id == after.id, batch.unwindowed
    if before.default_reward is None:
        latest = select(rounds.c.id).where(own, rounds.c.logged_at >= 0).order_by(rounds.c.logged_at.desc())
        ids = list(connection.scalars(latest.limit(_MOST_PRESUMED_ROUNDS)))
    for chunk in chunks(ids):
        plain = own, rounds.c.id.in_(chunk), rounds.c.aggregation == "first", rounds.c.default_reward.is_(None)
        unlocked = select(rounds.c.id).where(*plain).with_for_update(key_share=True, skip_locked=True).correlate(None)
        changed = update(rounds).where(own, rounds.c.id.in_(unlocked))
        changed = changed.values(aggregation=PROVISIONAL, default_reward=after.default_reward)
        terms = rounds.c.id, rounds.c.logged_at, rounds.c.closes_at, rounds.c.window_seconds
        for round_id, logged_at, closes_at, window_seconds in connection.execute(changed.returning(*terms)).all():
            if closes_at != NOT_STARTED:  # those whose windows have ended share one task, which is no sign of a lag
                batch.close_later(round_id, logged_at, max(closes_at, clock.now() - 1), window_seconds)


def _read(
    connection: Connection, state: BanditState, due: Sequence[Task], found_imports: Sequence[ImportRow], in_doubt: bool
) -> TrainingBatch:
    batch = TrainingBatch(state, due)
    ids = list({entry[0] for task in due if not task.import_stored_at for entry in task.entries})
    found = {key: StoredRound(row) for key, row in log.read_rounds(connection, state.id, ids, log.FOR_TRAINING).items()}
    rewards = log.read_rewards(connection, state.id, batch.rewards_needed(found))
    # If an id was erased and used again during a step, that step's label has landed on the new round.
    known = models.read_learned_slots(connection, state.id, ids if in_doubt else open_to_correction(found))
    batch.collect(found, rewards, known)
    for each in found_imports:
        batch.add_import(each)
    totals = item_totals(found_imports) if found_imports else {}
    for number, item in imported_items.read(connection, state.id, totals).items():
        batch.stats.add_imported(item.id, *totals[number])
    return batch


def _close_windows(connection: Connection, bandit_id: int, ended: set[tuple[str, float]]) -> set[str]:
    """From here on feedback for these rounds is late. Returns those that feedback holds locked, for a later step.

    Each comes with its `logged_at`, which tells it from a namesake that was served after an erasure.
    """
    busy, own = set[str](), rounds.c.bandit_id == bandit_id
    for chunk in chunks([round_id for round_id, _ in ended]):
        found = connection.execute(select(rounds.c.id, rounds.c.logged_at).where(own, rounds.c.id.in_(chunk))).all()
        ids = [row.id for row in found if tuple(row) in ended]
        still_open = select(rounds.c.id).where(own, rounds.c.id.in_(ids), ~rounds.c.closed)
        unlocked = still_open.with_for_update(key_share=True, skip_locked=True).correlate(None)
        connection.execute(update(rounds).where(own, rounds.c.id.in_(unlocked)).values(closed=True))
        busy.update(connection.scalars(still_open))
    return busy
