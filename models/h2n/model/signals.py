"""The arm network's signals: numbers about an arm that are counted, not learned.

A label changes them at once, where gradient steps take hundreds of rounds to absorb it. The network learns what they
are worth, and of which sign: a shop's customers buy milk again, and a paper's readers do not reread.

To add one, add a line to `SIGNALS`. The scorers, the replay and the loss all follow from that list.
"""

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Literal, NamedTuple

import numpy as np

from h2n.errors import DamagedModel
from h2n.model.totals import Totals
from h2n.runtime.arrays import Array, expanded
from h2n.schema.tuning import Tuning

# A signal's value comes from the `RewardCounts` of an item or of a visitor and an item, or from the user's history.
Source = Literal["item", "pair", "history"]
SOURCES: tuple[Source, ...] = ("item", "pair", "history")
# The columns of the items' table that their signals come from.
ITEM_COUNTS = ("recently_labelled", "recent_reward", "implied", "recent_expected")
# What the users' histories are worth for each item's mean reward, at full weight.
_HISTORY_LABELS = 200
# Affinity has weighed the features already. At this gain each counts about as much as an item's own.
FEATURE_GAIN = 0.01
_ITEM_VOTES = 2


class RewardCounts(NamedTuple):
    """Per item or pair: its labels, their sum, and what a log of positives suggests that their mean is."""

    labels: Array
    rewards: Array
    guess: Array | float
    # How many labels the guess is worth, and how many tell as much as one would if rewards were common.
    guess_weight: float
    label_scale: float


class Signal(NamedTuple):
    """The network predicts what is left after `prior` times the signal."""

    name: str
    source: Source
    value: Callable[[RewardCounts], Array] | None = None  # the history's come from the matrix
    prior: float | Callable[[Totals], float] = 0.0


# With no prior on rewards, the network would never show a rewarded item again, and so never learn that it should.
ITEM_PRIOR, PAIR_PRIOR = 0.6, 0.4
ITEM_REWARD, ITEM_NOVELTY = "item_reward", "item_novelty"
AFFINITY, CATEGORY_LIFT, LIVE_AFFINITY = "affinity", "category_lift", "live_affinity"
# Columns of the matrix of features. Rounds log them in this order, so a new one goes last.
FEATURES = "own_count", "own_recency", "similar_share", "repulsion", "youth", "share_strong_1d", "share_weak_1d"
SIGNALS = [
    Signal(
        ITEM_REWARD,
        "item",
        lambda c: (c.rewards + c.guess_weight * c.guess) / (c.labels + c.guess_weight),
        lambda t: ITEM_PRIOR * t.weights.items,
    ),
    Signal(ITEM_NOVELTY, "item", lambda c: 1 / np.sqrt(c.labels / c.label_scale + 1)),
    Signal("pair_seen", "pair", lambda c: c.labels / (c.labels + 0.5)),
    Signal(
        "pair_reward", "pair", lambda c: c.rewards / (c.labels + 0.5), lambda t: PAIR_PRIOR * (1 - t.history_weight)
    ),
    Signal(AFFINITY, "history"),
    Signal(CATEGORY_LIFT, "history"),
    Signal(LIVE_AFFINITY, "history", prior=attrgetter("affinity_scale")),
    *(Signal(name, "history") for name in FEATURES),
]


def guess_weight(totals: Totals, tuning: Tuning) -> float:
    """How many labels a guess at an item's mean reward is worth."""
    return (2 + totals.implied_trials + _HISTORY_LABELS * totals.history_weight) * totals.label_scale(tuning)


def item_votes(labels: Array, label_scale: float) -> Array:
    """What a label counts for its item's features. An item's labels add up to a few, or the winners would be all."""
    votes: Array = _ITEM_VOTES * label_scale / (_ITEM_VOTES * label_scale + labels)
    return votes


class Signals:
    """Those that one model takes: for a new one, all but the history's. The others are masked by having no column.

    A column of zero weights would not do: it still has a gradient, which would inflate the bonus.
    """

    def __init__(self, names: Sequence[str] | None = None) -> None:
        declared = {signal.name: signal for source in SOURCES for signal in SIGNALS if signal.source == source}
        self.names = (
            [name for name, each in declared.items() if each.source != "history"] if names is None else list(names)
        )
        if unknown := [name for name in self.names if name not in declared]:
            raise DamagedModel(f"this model takes the inputs {', '.join(unknown)}, of a later release; upgrade H2N")
        self._signals = [declared[name] for name in self.names]
        self.history_start = sum(signal.source != "history" for signal in self._signals)

    def __len__(self) -> int:
        return len(self.names)

    def with_history(self) -> "Signals":
        """The new ones come last, so every other column stays where it is."""
        added = (each.name for each in SIGNALS if each.source == "history" and each.name not in self.names)
        return Signals([*self.names, *added])

    def prior(self, totals: Totals) -> Array:
        return np.array([s.prior(totals) if callable(s.prior) else s.prior for s in self._signals], np.float32)

    def columns(self, source: Source) -> slice:
        sources = [SOURCES.index(signal.source) for signal in self._signals]
        return slice(*np.searchsorted(sources, [SOURCES.index(source), SOURCES.index(source) + 1]).tolist())

    def of_items(self, counted: Array, totals: Totals, tuning: Tuning) -> Array:
        """[n, signals]. `counted` is [n, ITEM_COUNTS]."""
        (labels, rewards, implied, expected), label_scale = counted.T, totals.label_scale(tuning)
        # An item counts only for how far it departs from its affinity, or its past clicks would outlive it.
        counts = RewardCounts(
            labels,
            rewards - expected,
            implied * totals.implied_reward,
            guess_weight(totals, tuning),
            label_scale,
        )
        return self._values("item", counts, len(labels)) * tuning.item_history

    def of_pairs(self, counted: Array, tuning: Tuning) -> Array:
        labels, rewards = counted.T
        return self._values("pair", RewardCounts(labels, rewards, 0.0, 0.0, 1.0), len(labels)) * tuning.pair_history

    def own_counts(self, history: Array) -> Array:
        """The number of the user's events with each item, read back from its history's signals."""
        if not history.shape[1]:
            return np.zeros(len(history))
        column = self.names.index("own_count") - self.history_start
        return expanded(history[:, column] / FEATURE_GAIN).round()

    def _values(self, source: Source, counts: RewardCounts, count: int) -> Array:
        columns = [signal.value(counts) for signal in self._signals if signal.source == source and signal.value]
        return np.array(columns, np.float32).reshape(len(columns), count).T
