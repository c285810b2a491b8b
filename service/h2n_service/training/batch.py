"""One step's worth of the trainer's inbox: what it teaches, and what to write when the model is published."""

from __future__ import annotations

import math
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, select, update

from h2n.records import Label, Shown
from h2n_service.rounds import IMPORTED, LoggedRound, RewardRow, clip
from h2n_service.stats import StatsIncrement
from h2n_service.storage import log, models, summaries, tasks
from h2n_service.storage.bandits import BanditState
from h2n_service.storage.database import Database, chunks, insert_rows
from h2n_service.storage.models import LabelRow
from h2n_service.storage.tables import labels, rounds
from h2n_service.storage.tasks import Kind, Task

_LIVE_ENTRIES = 8000
_IMPORTED_ENTRIES = 20_000
_CLOSING_TICK = 0.25  # windows that end within one tick share a task


class TrainingBatch:
    def __init__(self, state: BanditState, due: Sequence[Task]) -> None:
        self.tasks = due
        self.shown: list[Shown] = []
        self.labels: list[Label] = []
        self.imported: list[Label] = []
        self.newest_round = -math.inf
        self._state = state
        self._rows: list[LabelRow] = []
        self._closing = defaultdict[float, list[tuple[str, float]]](list)
        self._known: set[tuple[str, int]] = set()
        self.stats = StatsIncrement(state.settings.learning.reward_range[0])

    @property
    def learned(self) -> int:
        return len(self._rows)

    def size(self, kind: Kind) -> int:
        return sum(len(task.entries) for task in self.tasks if task.kind == kind)

    @property
    def is_full(self) -> bool:
        return sum(len(task.entries) for task in self.tasks) >= _LIVE_ENTRIES

    def read(self, connection: Connection, in_doubt: bool) -> TrainingBatch:
        """A round that was erased meanwhile teaches nothing, and neither does its namesake in its place."""
        bandit_id = self._state.id
        ids = list({entry[0] for task in self.tasks for entry in task.entries})
        found = {
            key: LoggedRound(row) for key, row in log.read_rounds(connection, bandit_id, ids, log.FOR_TRAINING).items()
        }
        # Only an id that a client chose can have had another round.
        rewarded = (found.get(round_id) for round_id in _ids(self.tasks, Kind.REWARDED))
        named = {round_.row.id for round_ in rewarded if round_ and round_.row.fingerprint}
        rewards = log.read_rewards(connection, bandit_id, list(named.union(_ids(self.tasks, Kind.CLOSING))))
        if in_doubt:
            # If an id was erased and used again during a step, that step's label has landed on the new round.
            self._known = models.read_learned_slots(connection, bandit_id, ids)
        for task in self.tasks:
            for round_id, stamp, *entry in task.entries:
                if (round_ := found.get(round_id)) is None:
                    continue
                if task.kind != Kind.REWARDED:
                    if stamp == round_.row.logged_at:
                        self._take(task.kind, round_, entry, rewards[round_id])
                elif not round_.row.windowed:
                    slot, reward = entry
                    is_own = round_id not in named or any(r.created_at == stamp for r in rewards[round_id])
                    if is_own and slot < len(round_.slots) and round_.row.variant != IMPORTED:
                        self._label(round_, slot, reward, stamp)
        return self

    def write(self, connection: Connection) -> None:
        bandit_id = self._state.id
        tasks.remove(connection, self.tasks)
        insert_rows(connection, labels, self._rows)
        for due_at, entries in self._closing.items():
            tasks.add(connection, bandit_id, Kind.CLOSING, entries, due_at)
        summaries.add_periods(connection, bandit_id, self.stats.periods)
        summaries.add_tallies(connection, bandit_id, self.stats.counts)

    def _take(self, kind: str, round_: LoggedRound, entry: list[Any], rewards: Sequence[RewardRow]) -> None:
        match kind:
            case Kind.SERVED:
                self.stats.add_round(round_, *entry)
                if round_.row.seen is None:
                    self._show(round_, round_.seen, first=True)
            case Kind.SEEN:
                self._show(round_, *entry)
            case Kind.IMPORTED:
                self._label(round_, 0, entry[0], round_.row.created_at)
            case Kind.CLOSING:
                for slot in round_.seen:
                    if (label := round_.label(slot, rewards, self._state.settings.learning.reward_range)) is not None:
                        times = (reward.created_at for reward in rewards if reward.slot == slot and not reward.late)
                        self._label(round_, slot, label, max(times, default=round_.row.created_at))

    def _show(self, round_: LoggedRound, slots: Sequence[int], first: bool) -> None:
        row = round_.row
        if first and row.windowed:  # also with no items, as retention keeps a round until it is closed
            self._closing[math.ceil(row.closes_at / _CLOSING_TICK) * _CLOSING_TICK].append((row.id, row.logged_at))
        if not slots:
            return
        items = [round_.slots[slot].item for slot in slots]
        trace = row.trace if first else b""
        self.shown.append(Shown(round_.record["context"], row.user_id, items, trace, row.created_at))
        self.newest_round = max(self.newest_round, row.created_at)
        for slot in slots:
            self.stats.add_shown(round_, slot)

    def _label(self, round_: LoggedRound, slot: int, reward: float, rewarded_at: float) -> None:
        if (round_.row.id, slot) in self._known:
            return
        position = self._state.learned + len(self._rows) + 1
        row = LabelRow(self._state.id, round_.row.id, slot, position, reward, rewarded_at)
        self._rows.append(row)
        self.stats.add_label(round_, slot, reward)
        self.newest_round = max(self.newest_round, round_.row.created_at)
        if label := to_label(row, round_, self._state):
            (self.imported if round_.row.variant == IMPORTED else self.labels).append(label)


def take_batch(database: Database, state: BanditState, in_doubt: bool) -> TrainingBatch:
    due = database.read(tasks.read_due, state.id, False, _LIVE_ENTRIES)
    due += database.read(tasks.read_due, state.id, True, _IMPORTED_ENTRIES)
    if ids := _ids(due, Kind.CLOSING):
        busy = database.write(_close_windows, state.id, ids)
        due = [task for task in due if busy.isdisjoint(_ids([task], Kind.CLOSING))]
    return database.read(lambda connection: TrainingBatch(state, due).read(connection, in_doubt))


def to_label(row: LabelRow, round_: LoggedRound, state: BanditState) -> Label | None:
    """None if the round or its reward falls in a time that /retrain left out."""
    created_at, record = round_.row.created_at, round_.record
    for since, until in state.excluded:
        if since <= created_at < until or since <= row.rewarded_at < until:
            return None
    reward = clip(row.reward, state.settings.learning.reward_range)
    return Label(
        record["context"], round_.row.user_id, round_.slots[row.slot].item, reward, created_at, "implicit" in record
    )


def _ids(due: Sequence[Task], kind: Kind) -> list[str]:
    return [entry[0] for task in due if task.kind == kind for entry in task.entries]


def _close_windows(connection: Connection, bandit_id: int, ids: Sequence[str]) -> set[str]:
    """From here on feedback for these rounds is late. Returns those that feedback holds locked, for a later step."""
    busy: set[str] = set()
    for chunk in chunks(ids):
        still_open = select(rounds.c.id).where(
            rounds.c.bandit_id == bandit_id,
            rounds.c.id.in_(chunk),
            ~rounds.c.closed,
            rounds.c.closes_at + 0 <= time.time(),
        )
        unlocked = still_open.with_for_update(key_share=True, skip_locked=True).correlate(None)
        connection.execute(
            update(rounds).where(rounds.c.bandit_id == bandit_id, rounds.c.id.in_(unlocked)).values(closed=True)
        )
        busy.update(connection.scalars(still_open))
    return busy
