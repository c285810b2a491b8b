"""All that the learner counts, per item, per pair and overall, and how fast it forgets."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from h2n.model.calibration import category_keys
from h2n.model.logged import NO_PRIOR, Logged
from h2n.model.signals import AFFINITY, ITEM_COUNTS, ITEM_NOVELTY, LIVE_AFFINITY, item_votes
from h2n.model.sizes import PAIRS_PER_ROW
from h2n.model.snapshot import Snapshot
from h2n.runtime.arrays import Array, nest, unnest
from h2n.schema.items import Item
from h2n.schema.tuning import Tuning
from h2n.training.calibration import calibrate
from h2n.training.changes import has_changed
from h2n.training.embeddings import EmbeddingTable
from h2n.training.keyed_totals import KeyedTotals, earlier_totals
from h2n.training.replay import Examples

# The rate of showings, by which the replay is thinned, is a mean over about this long.
_RATE_SECONDS = 600
# What a user's later labels for an item count in that item's signals: one fan must not make it look good to all.
_REPEAT_WEIGHT = 0.05
# The same for a request with a prior: that an item pays when it is searched for says little of it elsewhere.
_PRIOR_WEIGHT = 0.05
# A pair's count ages down to this and no further: that a user has met an item stays true.
_LASTING_PAIR_LABELS = 10
_KEPT_AFTER_CHANGE = 0.02


class Credits(NamedTuple):
    """For each showing or label: its slot's exposure, and how far its request speaks of the item in general."""

    exposures: Array
    shares: Array

    @classmethod
    def of(cls, exposures: Array, prior_kinds: Array) -> Self:
        return cls(exposures, np.where(prior_kinds == NO_PRIOR, 1, _PRIOR_WEIGHT))


class Counts:
    """Counts per id are columns of the embedding tables, so that they go when their row does."""

    def __init__(self, snapshot: Snapshot, contexts: EmbeddingTable, items: EmbeddingTable) -> None:
        self.totals, self.signals = replace(snapshot.totals), snapshot.signals
        self.pairs, self.categories = (KeyedTotals(unnest(name, snapshot.arrays)) for name in ("pairs", "categories"))
        self._contexts, self._items = contexts, items

    def pass_time(self, credit: Credits, times: Sequence[float | None], tuning: Tuning) -> float:
        """Follows the rate of showings, and forgets old ones. Returns the share that is kept."""
        showings, totals = len(credit.shares), self.totals
        latest = max((time for time in times if time is not None), default=None)
        if latest is not None:
            totals.rate *= math.exp(min(0.0, totals.clock - latest) / _RATE_SECONDS)
            totals.rate += showings / _RATE_SECONDS
            totals.clock = max(totals.clock, latest)
        decay = self._decay(showings, tuning)
        self._contexts.decay(decay, "recently_shown")
        self._items.decay(self._decay(float(credit.shares.sum()), tuning), "recently_shown")
        return decay

    def signals_now(self, ids: Array, pairs: Array, evidence: Array, tuning: Tuning) -> Array:
        return self._signals(self._of_items(ids), self.pairs.get(pairs), evidence, tuning)

    def signals_before(
        self, examples: Examples, pairs: Array, has_user: Array, credit: Credits, tuning: Tuning, *, are_counted: bool
    ) -> tuple[Array, Array]:
        """Each label's signals, from the labels before it and never its own. Also its weight in its item's counts.

        The examples come with only the history's signals.
        """
        ids, rewards, implicit = examples.items.tokens[:, 0], examples.rewards / credit.exposures, examples.implicit
        of_items, of_pairs = self._of_items(ids).astype(np.float64), self.pairs.get(pairs).astype(np.float64)
        if are_counted:
            of_items[:, [0, 1, 3]] = of_pairs[:] = 0
        of_pairs += earlier_totals(pairs, rewards, np.where(implicit, rewards > 0, credit.exposures))
        weights = np.where((of_pairs[:, 0] > 0) & has_user & tuning.pair_history, _REPEAT_WEIGHT, 1.0)
        weights *= credit.exposures * credit.shares
        of_items[:, :2] += earlier_totals(ids, rewards, weights * ~implicit)
        of_items[:, 3] += earlier_totals(ids, self._expected(examples.signals), weights * ~implicit)[:, 1]
        of_items[implicit] = 0
        return self._signals(of_items, of_pairs, examples.signals, tuning), weights

    def add(
        self,
        examples: Examples,
        items: Sequence[Item],
        pairs: Array,
        item_weights: Array,
        credit: Credits,
        tuning: Tuning,
    ) -> None:
        totals, rewards, is_live = self.totals, examples.rewards, ~examples.implicit
        happened, earned = is_live | (rewards > 0), rewards[is_live]
        decay = self._decay(len(earned), tuning)
        self.pairs.decay_toward(_LASTING_PAIR_LABELS, decay)
        if tuning.pair_history:
            self.pairs.add(
                pairs[happened], credit.exposures[happened], rewards[happened], PAIRS_PER_ROW * tuning.id_rows
            )
        self._contexts.decay(decay, *ITEM_COUNTS)
        self._items.decay(self._decay(float(credit.shares @ is_live), tuning), *ITEM_COUNTS)
        ids = examples.items.tokens[:, 0]
        votes = item_votes(
            self._of_items(ids)[:, 0] + earlier_totals(ids, rewards, item_weights)[:, 0], totals.label_scale(tuning)
        )
        sides = (
            (self._contexts, examples.contexts, credit.exposures, None),
            (self._items, examples.items, item_weights, votes),
        )
        for table, block, weights, each_vote in sides:
            amounts = rewards / credit.exposures, self._expected(examples.signals)
            table.credit(block.tokens, *amounts, weights * is_live, weights * (happened & ~is_live), each_vote)
        implied = self.implied(ids)
        totals.most_implied = max(totals.most_implied * decay, float(implied.max()))
        totals.labels += int(happened.sum())
        totals.implicit_labels += int(happened.sum()) - len(earned)
        totals.forget(decay)
        totals.weight += len(earned)
        totals.reward += float(earned.sum())
        totals.squares += float(earned @ earned)
        untried = examples.signals[:, self.signals.names.index(ITEM_NOVELTY)] ** 2 * is_live * (credit.shares == 1)
        totals.untried_labels += float(untried @ credit.exposures)
        totals.untried_reward += float(untried @ rewards)
        if AFFINITY in self.signals.names:
            affinities = examples.signals[:, self.signals.names.index(AFFINITY)]
            # Where a prior chose the item, its affinity does not foretell the reward.
            own = np.flatnonzero((affinities > 0) & (credit.shares == 1))
            due = calibrate(totals, affinities[own], credit.exposures[own], rewards[own])
            keyed = [
                (key, n) for n, at in enumerate(own.tolist()) for key in category_keys(tuple(items[at].categories))
            ]
            keys, labels = np.array(keyed, np.int64).reshape(-1, 2).T
            self.categories.add(keys, due[labels], rewards[own[labels]], tuning.id_rows)

    def follow_changes(self, rewards: Array, credit: Credits, logged: Logged, tuning: Tuning) -> None:
        """Before live labels are added. A log of positives holds no rates, so its counts stay."""
        totals, live = self.totals, logged.has_header
        if tuning.half_life is not None and has_changed(
            totals, rewards[live], (logged.expected * credit.exposures)[live]
        ):
            self._items.decay(
                _KEPT_AFTER_CHANGE, "recently_labelled", "recent_reward", "recent_expected", "recently_shown"
            )
            self.pairs.decay_toward(_LASTING_PAIR_LABELS, _KEPT_AFTER_CHANGE)
            totals.forget(_KEPT_AFTER_CHANGE)
            totals.outdated_labels += totals.current_labels

    def export(self) -> dict[str, Array]:
        return nest("pairs", self.pairs.export()) | nest("categories", self.categories.export())

    def implied(self, ids: Array) -> Array:
        """Each item's appearances in logs of positives."""
        return self._items["implied"][self._items.rows(ids)]

    def _expected(self, signals: Array) -> Array:
        """The reward that affinity foretold. `signals` end with the history's."""
        names = self.signals.names
        if LIVE_AFFINITY not in names:
            return np.zeros(len(signals))
        expected: Array = self.totals.affinity_scale * signals[:, names.index(LIVE_AFFINITY) - len(names)]
        return expected

    def _of_items(self, ids: Array) -> Array:
        rows = self._items.rows(ids)
        return np.stack([self._items[name][rows] for name in ITEM_COUNTS], 1)

    def _signals(self, of_items: Array, of_pairs: Array, evidence: Array, tuning: Tuning) -> Array:
        parts = self.signals.of_items(of_items, self.totals, tuning), self.signals.of_pairs(of_pairs, tuning)
        return np.concatenate([*parts, evidence], 1)

    def _decay(self, count: float, tuning: Tuning) -> float:
        if tuning.half_life is None:
            return 1.0
        return float(0.5 ** (count / (tuning.half_life * self.totals.label_scale(tuning))))
