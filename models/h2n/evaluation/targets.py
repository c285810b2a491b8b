"""The policies that can be scored on a log."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import torch

from h2n.catalog import Catalog, CatalogView
from h2n.errors import H2NError
from h2n.evaluation.histories import PastHistories
from h2n.evaluation.offpolicy import Answer, LoggedRound, Target
from h2n.evaluation.past_rules import rules_flaw
from h2n.history.events import MOST_EVENTS
from h2n.model.snapshot import Snapshot
from h2n.policy.decisions import Policy
from h2n.schema.items import Item
from h2n.schema.records import Label
from h2n.schema.settings import Settings
from h2n.training.learner import Learner

RANKING_LENGTH = 1000
RERANK_EVERY = 50
PRIOR_LABELS = 20
_WITHOUT_HISTORY = (
    "This new model has no users' histories and no item neighbours: it learned from rounds' rewards alone. A bandit "
    "that has them may earn much more. Score one with --model, or compare with `h2n simulate --protocol own-log`."
)


def _view_of(items: Sequence[Item], settings: Settings, device: torch.device) -> CatalogView:
    catalog = Catalog(settings, device)
    catalog.upsert(items)
    return catalog.view()


def _ids(logged: LoggedRound) -> list[str]:
    return [slot.item.id for slot in logged.slots]


def _padded(values: list[float], logged: LoggedRound) -> list[float]:
    """A slot that the policy could not fill earns nothing."""
    return (values + [0.0] * len(logged.slots))[: len(logged.slots)]


class Model(Target):
    """A frozen model, which is also the reward model of the doubly robust estimate."""

    def __init__(
        self,
        snapshot: Snapshot,
        settings: Settings,
        items: Sequence[Item],
        until: float | None,
        histories: PastHistories | None = None,
    ) -> None:
        self._snapshot, self._trained_until, self._histories = snapshot, until, histories
        self._policy, self._catalog = Policy(settings, seed=0), _view_of(items, settings, snapshot.device)

    def was_trained_on(self, logged: LoggedRound) -> bool:
        return self._trained_until is not None and (logged.time is None or logged.time <= self._trained_until)

    def flaw(self, logged: LoggedRound) -> str | None:
        if flaw := rules_flaw(logged, self._catalog):
            return flaw
        if self._histories is None or logged.request.user_id is None:
            return None
        if logged.time is None:
            return "without a time, before which to take the user's history"
        known = self._histories.before(logged.request.user_id, logged.time)["id"]
        has_lost_items = len(known) < MOST_EVENTS and len(set(known)) < (logged.history_items or 0)
        return "whose user's history is no longer kept whole" if has_lost_items else None

    def answer(self, logged: LoggedRound) -> Answer:
        policy, snapshot, request = self._policy, self._snapshot, logged.request._replace(time=logged.time)
        if self._histories:
            request = request._replace(history=self._histories.before(request.user_id, logged.time))
        # One draw from the policy is an unbiased stand-in for its expectation.
        own = policy.decide(snapshot, self._catalog, [request])[0]
        # The logged items as they were then, which the catalogue may no longer have.
        shown = [slot.item for slot in logged.slots]
        as_logged = request._replace(k=len(shown), candidates=shown, baseline=_ids(logged))
        rewards = {c.id: c.expected_reward for c in policy.decide(snapshot, self._catalog, [as_logged])[0].items}
        expected = [rewards[item.id] for item in shown]
        chances = policy.probabilities(snapshot, self._catalog, request, _ids(logged))
        return Answer(chances, expected, _padded([c.expected_reward for c in own.items], logged), own.eligible)


class NewModel(Model):
    """Trained on the log up to the middle of its scorable rounds, and then frozen."""

    def __init__(
        self, log: Sequence[LoggedRound], settings: Settings, items: Sequence[Item], device: torch.device
    ) -> None:
        scorable = [position for position, logged in enumerate(log) if logged.flaw is None]
        if len(scorable) < 2:
            raise H2NError("The log needs rounds with rewards and probabilities: some to train on, and some to score.")
        past = log[: scorable[len(scorable) // 2]]
        self._past = set(map(id, past))
        labels = (
            Label(logged.request.context, logged.request.user_id, slot.item, slot.label, logged.time, logged.implicit)
            for logged in past
            for slot in logged.slots
            if slot.label is not None
        )
        super().__init__(Snapshot.initial(settings, device), settings, items, None)
        learner = Learner(settings, device)
        learner.fit(labels, self._catalog)
        self._snapshot = learner.snapshot(1)
        if settings.takes_history and any(logged.request.user_id for logged in log):
            self.warnings = [_WITHOUT_HISTORY]

    def was_trained_on(self, logged: LoggedRound) -> bool:
        return id(logged) in self._past


class Rule(Target):
    """Uniform choice, or with `popular` the items that earned the most in the rounds scored so far.

    Its reward model is each item's mean over those earlier rounds, drawn toward the overall mean.
    """

    def __init__(self, items: Sequence[Item], *, popular: bool) -> None:
        settings, device = Settings(seed=0), torch.device("cpu")
        self._snapshot = Snapshot.initial(settings, device)
        self._policy, self._catalog = Policy(settings, seed=0), _view_of(items, settings, device)
        self._popular = popular
        self._ranking: list[str] = []
        self._counts: Counter[str] = Counter()
        self._sums: dict[str, float] = {}
        self._rounds, self._labels, self._total = 0, 0, 0.0

    def was_trained_on(self, logged: LoggedRound) -> bool:
        return False

    def flaw(self, logged: LoggedRound) -> str | None:
        if not self._popular and logged.has_caps:
            return "under max_per, where a uniform slate has no exact probabilities"
        return rules_flaw(logged, self._catalog) if self._popular or logged.eligible is None else None

    def answer(self, logged: LoggedRound) -> Answer:
        answer = self._rank(logged) if self._popular or logged.eligible is None else self._draw(logged, logged.eligible)
        self._count(logged)
        return answer

    def _draw(self, logged: LoggedRound, eligible: int) -> Answer:
        """The log says how many items there were, so this is exact however the catalogue has changed since."""
        rules = logged.request.rules
        pins = {pin.id for pin in rules.pinned_items or () if pin.slot < logged.request.k} if rules else set()
        # A pin that was not eligible is not on the slate.
        ids, mean = _ids(logged), self._total / max(1, self._labels)
        chances = [1.0 if each in pins else 1 / (eligible - len(pins.intersection(ids))) for each in ids]
        return Answer(chances, [mean] * len(ids), [mean] * len(ids), eligible)

    def _rank(self, logged: LoggedRound) -> Answer:
        request = logged.request._replace(context=None, fixed_order=self._ranking, time=logged.time)
        own = self._policy.decide(self._snapshot, self._catalog, [request])[0]
        chances = self._policy.probabilities(self._snapshot, self._catalog, request, _ids(logged))
        own_means = _padded([self._mean(choice.id) for choice in own.items], logged)
        return Answer(chances, list(map(self._mean, _ids(logged))), own_means, own.eligible)

    def _mean(self, item_id: str) -> float:
        prior = PRIOR_LABELS * self._total / max(1, self._labels)
        return (self._sums.get(item_id, 0) + prior) / (self._counts[item_id] + PRIOR_LABELS)

    def _count(self, logged: LoggedRound) -> None:
        for slot in logged.slots:
            if slot.label is not None:
                self._counts[slot.item.id] += 1
                self._sums[slot.item.id] = self._sums.get(slot.item.id, 0) + slot.label
                self._labels += 1
                self._total += slot.label
        self._rounds += 1
        if self._popular and self._rounds % RERANK_EVERY == 0:
            rewarded = (item_id for item_id, total in self._sums.items() if total > 0)
            self._ranking = sorted(rewarded, key=self._sums.__getitem__, reverse=True)[:RANKING_LENGTH]
