"""Which labels the trainer's tasks yield."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from h2n.schema.records import Label, Shown
from h2n.training.silence import Feedback
from h2n_service import clock
from h2n_service.domain.bandits import BanditState
from h2n_service.domain.feeds import Feeds
from h2n_service.domain.imports import ImportRow
from h2n_service.domain.rounds import RewardRow, RewardsByRound, StoredRound, clip
from h2n_service.domain.settings import PROVISIONAL
from h2n_service.domain.stats import StatsIncrement
from h2n_service.domain.tasks import Kind, Task, round_ids

Slot = tuple[str, int]  # a round's id, and the place in its slate

LIVE_ENTRIES = 8000  # in one batch
_CLOSING_TICK = 0.25  # windows that end within one tick share a task
_BULK_EVENTS = 1000  # in one commit: an import, and no sign of a live feed


class LabelRow(NamedTuple):
    """The columns of the `labels` table, in its order."""

    bandit_id: int
    round_id: str
    slot: int
    position: int
    reward: float
    rewarded_at: float


class ReadyImport(NamedTuple):
    task: Task
    stored: ImportRow


class TrainingBatch:
    """One step's worth of tasks: what the learner gets, and what is written when its model is published."""

    def __init__(self, state: BanditState, due: Sequence[Task]) -> None:
        self.tasks = due
        self.shown: list[Shown] = []
        self.labels: list[Label] = []
        self.imports: list[ImportRow] = []
        self.learned = 0
        self.newest_round = -math.inf
        self.rows: list[LabelRow] = []
        self.corrected: list[Slot] = []  # their stored labels give way to some of `rows`
        self.closing = defaultdict[float, list[tuple[str, float]]](list)
        self.unwindowed: list[str] = []  # rounds that were served, and whose silent slots get no label
        self.stats = StatsIncrement(state.settings.learning.silence)
        self._state = state
        self._known: dict[Slot, float] = {}
        self._closed: set[str] = set()

    def size(self, kind: Kind) -> int:
        return sum(task.size for task in self.tasks if task.kind == kind)

    @property
    def is_full(self) -> bool:
        return sum(len(task.entries) + len(task.sales) for task in self.tasks) >= LIVE_ENTRIES

    def feeds_after(self, now: float) -> Feeds:
        """A reward counts as it arrives, and not when its window ends."""
        rewards = sum(reward > self._state.settings.learning.silence for reward in self._rewards())
        events = sum(task.size for task in self.tasks if task.kind == Kind.RECORDED and task.size < _BULK_EVENTS)
        return self._state.feeds.after(rewards, events, self._slots_shown(), now)

    def feedback_after(self) -> Feedback:
        """What `event_rewards` gives is no report of an outcome, whatever its value."""
        credited = set(self._state.settings.event_rewards.values())
        return self._state.feedback.after(
            (each for each in self._rewards() if each not in credited), self._slots_shown()
        )

    def rewards_needed(self, rounds: Mapping[str, StoredRound]) -> list[str]:
        """The rounds whose stored rewards `collect` reads. Only an id that a client chose can have had another."""
        rewarded = (rounds.get(round_id) for round_id in round_ids(self.tasks, Kind.REWARDED))
        named = {round_.row.id for round_ in rewarded if round_ and round_.row.fingerprint}
        return list(named.union(round_ids(self.tasks, Kind.CLOSING), open_to_correction(rounds)))

    def collect(self, rounds: Mapping[str, StoredRound], rewards: RewardsByRound, known: dict[Slot, float]) -> None:
        """A round that was erased meanwhile teaches nothing, and neither does its namesake in its place.

        `known` are stored labels, at least those of the rounds that are open to correction.
        """
        self._known, self._closed = known, set(open_to_correction(rounds))
        for task in self.tasks:
            for sale in task.sales:
                self.stats.add_sale(sale)
            if task.event_types:
                self.stats.add_events(task.due_at, task.event_types)
            for round_id, stamp, *entry in () if task.import_stored_at else task.entries:
                if (round_ := rounds.get(round_id)) is None:
                    continue
                if task.kind != Kind.REWARDED:
                    if stamp == round_.row.logged_at:
                        self._take(task.kind, round_, entry, rewards[round_id])
                    continue
                self.stats.add_reward(round_)
                if not round_.row.windowed:
                    slot, reward = entry
                    is_own = not round_.row.fingerprint or any(r.created_at == stamp for r in rewards[round_id])
                    if is_own and slot < len(round_.slots):
                        self._label(round_, slot, reward, stamp)
        for round_id in sorted(self._closed):
            self._close(rounds[round_id], rewards[round_id])

    def add_import(self, found: ImportRow) -> None:
        self.learned += found.size
        self.imports.append(found._replace(position=self._state.learned + self.learned))
        self.newest_round = max(self.newest_round, found.latest)

    def close_later(self, round_id: str, logged_at: float, closes_at: float, window_seconds: float) -> None:
        due_at = min(closes_at, clock.now() + window_seconds)  # the replica's clock may be ahead
        self.closing[math.ceil(due_at / _CLOSING_TICK) * _CLOSING_TICK].append((round_id, logged_at))

    def _take(self, kind: str, round_: StoredRound, entry: list[Any], rewards: Sequence[RewardRow]) -> None:
        match kind:
            case Kind.SERVED:
                self.stats.add_round(round_, *entry)
                if round_.row.seen is None:
                    self._show(round_, round_.seen, first=True)
            case Kind.SEEN:
                self._show(round_, *entry)
            case Kind.CLOSING if round_.row.id not in self._closed:
                self._close(round_, rewards)

    def _close(self, round_: StoredRound, rewards: Sequence[RewardRow]) -> None:
        for slot in round_.seen:
            if (label := round_.label(slot, rewards, self._state.settings.learning.reward_range)) is not None:
                times = (reward.created_at for reward in rewards if reward.slot == slot and not reward.late)
                self._label(round_, slot, label, max(times, default=round_.row.created_at))

    def _show(self, round_: StoredRound, slots: Sequence[int], first: bool) -> None:
        row = round_.row
        if first and row.windowed:  # also with no items, as retention keeps a round until it is closed
            self.close_later(row.id, row.logged_at, row.closes_at, row.window_seconds)
        elif first:
            self.unwindowed.append(row.id)
        if not slots:
            return
        items = [round_.slots[slot].item for slot in slots]
        trace = row.trace if first else b""
        head = round_.record["context"], round_.known_as, items, trace, row.created_at
        self.shown.append(Shown(*head, list(map(round_.evidence, slots)), round_.placement, slots))
        self.newest_round = max(self.newest_round, row.created_at)
        for slot in slots:
            self.stats.add_shown(round_, slot)

    def _label(self, round_: StoredRound, slot: int, reward: float, rewarded_at: float) -> None:
        if round_.is_muted:
            return
        if (earlier := self._known.get((round_.row.id, slot))) is not None:
            if earlier == reward or round_.row.id not in self._closed:
                return
            self.corrected.append((round_.row.id, slot))
        self.learned += 1
        row = LabelRow(self._state.id, round_.row.id, slot, self._state.learned + self.learned, reward, rewarded_at)
        self.rows.append(row)
        self.stats.add_label(round_, slot, reward, earlier)
        self.newest_round = max(self.newest_round, round_.row.created_at)
        if label := to_label(row, round_, self._state):
            self.labels.append(label)

    def _rewards(self) -> list[float]:
        return [entry[-1] for task in self.tasks if task.kind == Kind.REWARDED for entry in task.entries]

    def _slots_shown(self) -> int:
        return sum(len(each.items) for each in self.shown)


def open_to_correction(rounds: Mapping[str, StoredRound]) -> list[str]:
    """Their windows have ended, and they still take rewards and impressions."""
    return [key for key, each in rounds.items() if each.row.aggregation == PROVISIONAL and each.row.closed]


def to_label(row: LabelRow, round_: StoredRound, state: BanditState) -> Label | None:
    """None if the round or its reward falls in a time that /retrain left out."""
    created_at, record = round_.row.created_at, round_.record
    for since, until in state.excluded:
        if since <= created_at < until or since <= row.rewarded_at < until:
            return None
    reward = clip(row.reward, state.settings.learning.reward_range)
    head = record["context"], round_.known_as, round_.slots[row.slot].item, reward, created_at, False
    return Label(*head, round_.evidence(row.slot), round_.placement, row.slot)
