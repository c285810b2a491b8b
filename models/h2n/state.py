"""The parts of a `Bandit`: the service's catalogue, policy and learner, run in turn by one caller."""

import time
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from statistics import fmean

import numpy as np

from h2n.catalog import Catalog
from h2n.encoding.tokens import id_token
from h2n.errors import DamagedModel, InvalidInput
from h2n.history.encounters import IMPORTED, IMPORTED_REWARD, Encounters
from h2n.history.events import Event, are_ratings, reward_weight
from h2n.history.exclusions import excluded
from h2n.history.log import Log
from h2n.history.store import Histories
from h2n.model.fading import MOST_SHOWINGS
from h2n.model.logged import has_prior
from h2n.model.sizes import Lengths, snapshot_bytes_bound
from h2n.model.snapshot import Snapshot
from h2n.policy.decisions import Policy
from h2n.schema.history_rules import REWARDED, SHOWN, HistoryRule
from h2n.schema.items import Item
from h2n.schema.records import Label, Shown
from h2n.schema.settings import Settings
from h2n.training.affinity import fit_history
from h2n.training.learner import Learner
from h2n.training.silence import Silence

_MOST_MODEL_BYTES = 2**31
_NEW_SHARE = 0.2


def check_size(settings: Settings, context_length: int, item_length: int) -> None:
    size = snapshot_bytes_bound(settings, context_length, item_length)
    if size > _MOST_MODEL_BYTES:
        remedy = "use the diagonal covariance, a narrower network or shorter vectors"
        raise InvalidInput("advanced", f"would give a model of {size / 2**30:.1f} GiB; {remedy}")


class State:
    def __init__(self, snapshot: Snapshot) -> None:
        self.settings, self.snapshot = snapshot.settings, snapshot
        self.catalog = Catalog(self.settings, snapshot.device)
        self.policy = Policy(self.settings, self.settings.seed)
        self.learner = Learner(self.settings, snapshot.device, snapshot)
        self.context_length, self.item_length = snapshot.lengths
        self.given_item_length = 0
        self.silence = Silence(self.settings.silence)
        self.histories, self.encounters = Histories(), Encounters()
        # Rewards alone start no history: they hold only what the policy itself chose to show.
        self.is_recording = self.has_events = False
        # The neighbours are next built when this many events have been added, or the catalogue has this many items.
        self.rebuild_at = 0.0, 0
        # What the learner has not seen yet.
        self.shown: list[Shown] = []
        self.labels: list[Label] = []
        # Of those showings, how many each user has ignored of each item. It lets an item fade at once.
        self.uncounted: dict[str, dict[str, int]] = {}

    @property
    def fixed_item_length(self) -> int:
        """Inline candidates do not bind a catalogue that has no vectors."""
        return self.catalog.store.vectors.width or self.given_item_length

    @property
    def keeps_histories(self) -> bool:
        return self.is_recording or self.settings.repeats is False

    def fix_lengths(self, context_length: int, item_length: int) -> None:
        if (context_length, item_length) != (self.context_length, self.item_length):
            check_size(self.settings, context_length, item_length)
            if self.item_length not in (0, item_length):
                self.catch_up()
                self.learner.use_lengths(Lengths(context_length, item_length))
                self._publish(self.snapshot.version + 1)
            self.context_length, self.item_length = context_length, item_length

    def upsert(self, items: Sequence[Item]) -> None:
        named = [item.id for item in items if item.aliases is not None]
        before = self._aliases_of(named)
        self.catalog.upsert(items)
        after, history = self._aliases_of(named), self.learner.history
        joined = np.array([id_token(alias) for alias, _ in after - before], np.int64)
        if history and (before - after or history.activity.takers(joined).any()):
            self.rebuild_at = 0.0, 0  # some events now count for another item

    def _aliases_of(self, ids: Sequence[str]) -> set[tuple[str, str]]:
        return {(alias, each) for each in ids for alias in self.catalog.store.aliases.of_item.get(each, ())}

    def excluded(self, user_id: str, rules: Sequence[HistoryRule], now: float) -> set[str]:
        find, owner_of = (
            partial(self.encounters.find, user_id, self.histories.get(user_id)),
            self.catalog.store.aliases.owner_of,
        )
        return excluded(rules, now, find, lambda ids: {each: owner_of[each] for each in ids if each in owner_of})

    def catch_up(self) -> None:
        shown, labels, self.shown, self.labels = self.shown, self.labels, [], []
        self.uncounted = {}
        self.learner.observe(shown)
        self.learner.learn(labels)
        self._publish(self.snapshot.version + bool(labels))

    def add_round(self, shown: Shown) -> int | None:
        """Returns the number under which it waits for its rewards, if it does."""
        self.shown.append(shown)
        waits_as = self.silence.note_round(shown) if self.settings.default_reward is None else None
        self.labels += self.silence.overdue()
        if shown.user_id is None:
            return waits_as
        ids = [item.id for item in shown.items]
        self.encounters.add(SHOWN, shown.user_id, ids, shown.time or time.time())
        if self.settings.takes_history and not has_prior(shown.evidence[0]):
            counts = self.uncounted.setdefault(shown.user_id, {})
            for item_id in ids:
                counts[item_id] = counts.get(item_id, 0) + 1
        return waits_as

    def add_labels(self, labels: list[Label], waits_as: int | None) -> None:
        """A rewarded item is in its user's history at once."""
        self.labels += self.silence.answer(waits_as, labels)
        self.catalog.marks_arrivals |= bool(labels)
        for label in labels:
            if label.reward > self.settings.silence and label.user_id is not None:
                self.encounters.add(REWARDED, label.user_id, [label.item.id], label.time or time.time())
                if label.user_id in self.uncounted:  # this undoes the showings that the model has counted too
                    self.uncounted[label.user_id][label.item.id] = -MOST_SHOWINGS
        if self.keeps_histories:
            self._add_events(self._as_events(labels, self.snapshot.totals.mean_reward, are_live=True))
            self.refresh_neighbours()

    def record(self, events: Sequence[Event]) -> None:
        if not self.settings.takes_history:
            raise InvalidInput("events", "need the default preset: the paper's inputs take no history")
        self._add_events(events)
        self.is_recording = self.has_events = True
        self.refresh_neighbours()

    def refresh_neighbours(self) -> None:
        if self._build_neighbours():
            self.catalog.marks_arrivals = True
            self._publish(self.snapshot.version + 1)

    def fit(self, labels: Sequence[Label]) -> None:
        self.catch_up()
        if labels:
            self.catalog.marks_arrivals = True
            for label, when in zip(labels, _times_of(labels), strict=True):
                if label.user_id is not None:
                    kind = IMPORTED_REWARD if label.reward > self.settings.silence else IMPORTED
                    self.encounters.add(kind, label.user_id, [label.item.id], when)
            if self.settings.takes_history and any(label.user_id is not None for label in labels):
                (low, high), self.is_recording = self.settings.reward_range, True
                mean = (fmean(each.reward for each in labels) - low) / (high - low)
                for label in labels:
                    label.is_rating = are_ratings((low, high), mean)
                self._add_events(self._as_events(labels, mean, are_live=False))
                self._build_neighbours()
            self.learner.fit(labels, self.catalog.view())
            self._publish(self.snapshot.version + 1)

    def _add_events(self, events: Iterable[Event]) -> None:
        """They count for their users and for everyone at once."""
        if (new := self.histories.add(events)) and self.learner.history is not None:
            self.learner.history.activity.add(Log.of(new).resolved(self.catalog.store.aliases), time.time())

    def _as_events(self, labels: Sequence[Label], mean_reward: float, *, are_live: bool) -> Iterator[Event]:
        settings = self.settings
        for label, when in zip(labels, _times_of(labels), strict=True):
            weight = reward_weight(label.reward, settings.reward_range, mean_reward)
            if weight and label.user_id is not None and label.reward != settings.default_reward:
                yield Event(label.user_id, label.item.id, weight, when, is_reward=are_live)

    def _build_neighbours(self) -> bool:
        """Builds them when a share of the events is new, so that an event costs the same on average at any size."""
        histories, items, (events_due, items_due) = self.histories, len(self.catalog), self.rebuild_at
        if not (self.is_recording and histories.added and items) or (
            histories.added < events_due and items < items_due
        ):
            return False
        self.rebuild_at = histories.added + _NEW_SHARE * histories.size, 2 * items
        model = fit_history(Log.of(histories.of_user), self.catalog.view(), time.time(), self.learner.random)
        if is_used := model.is_worth_using(has_events=self.has_events, has_forerunner=self.learner.history is not None):
            self.learner.use_history(model)
        return is_used

    def _publish(self, version: int) -> None:
        try:
            self.snapshot = self.learner.snapshot(version)
        except DamagedModel:
            # The last good model goes on serving and learning, and the caller hears of it.
            replay, self.learner = self.learner.replay, Learner(self.settings, self.snapshot.device, self.snapshot)
            self.learner.replay = replay
            raise


def _times_of(labels: Sequence[Label]) -> list[float]:
    """A log's times may be in any unit. Moved into the past, they cannot outrank the events that come later."""
    now = time.time()
    ahead = max(0.0, max((label.time or now for label in labels), default=now) - now)
    return [now if label.time is None else label.time - ahead for label in labels]
