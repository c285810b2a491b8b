"""The arm network's signals: numbers about an arm that are counted, not learned.

A label changes them at once, where gradient steps take hundreds of rounds to absorb it. The network learns what they
are worth, and of which sign: a shop's customers buy milk again, and a paper's readers do not reread.

To add one, add a line to `SIGNALS`. The scorers, the replay and the loss all follow from that list.
"""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import numpy as np

from h2n.device import Array
from h2n.errors import DamagedModel
from h2n.model.totals import Totals
from h2n.tuning import Tuning

# What the counts are of: an item, or the pair of a visitor and an item.
Source = Literal["item", "pair"]
SOURCES: tuple[Source, ...] = ("item", "pair")
# The columns of the items' table that their signals come from.
ITEM_COUNTS = ("recently_labelled", "recent_reward", "implied")


class RewardCounts(NamedTuple):
    """Per item or pair: its labels, their sum, and what a log of positives suggests that their mean is."""

    labels: Array
    rewards: Array
    guess: Array | float
    # How many labels the guess is worth, and how many tell as much as one would if rewards were common.
    guess_weight: float
    rarity: float


class Signal(NamedTuple):
    """The network predicts what is left after `prior` times the signal."""

    name: str
    source: Source
    value: Callable[[RewardCounts], Array]
    prior: float = 0.0


# With no prior on rewards, the network would never show a rewarded item again, and so never learn that it should.
ITEM_PRIOR = 0.6
SIGNALS = [
    Signal(
        "item_reward",
        "item",
        lambda c: (c.rewards + c.guess_weight * c.guess) / (c.labels + c.guess_weight),
        ITEM_PRIOR,
    ),
    Signal("item_novelty", "item", lambda c: 1 / np.sqrt(c.labels / c.rarity + 1)),
    Signal("pair_seen", "pair", lambda c: c.labels / (c.labels + 0.5)),
    Signal("pair_reward", "pair", lambda c: c.rewards / (c.labels + 0.5), 0.4),
]


class Signals:
    """Those that one model was trained with, or else all. The others are masked by having no column.

    A column of zero weights would not do: it still has a gradient, which would inflate the bonus.
    """

    def __init__(self, names: Sequence[str] | None = None) -> None:
        declared = {signal.name: signal for source in SOURCES for signal in SIGNALS if signal.source == source}
        self.names = list(declared if names is None else names)
        if unknown := [name for name in self.names if name not in declared]:
            raise DamagedModel(f"this model takes the inputs {', '.join(unknown)}, of a later release; upgrade H2N")
        self._signals = [declared[name] for name in self.names]
        self.prior = np.array([signal.prior for signal in self._signals], np.float32)

    def __len__(self) -> int:
        return len(self.names)

    def columns(self, source: Source) -> slice:
        sources = [SOURCES.index(signal.source) for signal in self._signals]
        return slice(*np.searchsorted(sources, [SOURCES.index(source), SOURCES.index(source) + 1]).tolist())

    def of_items(self, counted: Array, totals: Totals, tuning: Tuning) -> Array:
        """[n, signals]. `counted` is [n, ITEM_COUNTS]."""
        (labels, rewards, implied), rarity = counted.T, totals.rarity(tuning)
        counts = RewardCounts(
            labels, rewards, implied * totals.implied_reward, (2 + totals.implied_trials) * rarity, rarity
        )
        return self._values("item", counts) * tuning.item_history

    def of_pairs(self, counted: Array, tuning: Tuning) -> Array:
        labels, rewards = counted.T
        return self._values("pair", RewardCounts(labels, rewards, 0.0, 0.0, 1.0)) * tuning.pair_history

    def _values(self, source: Source, counts: RewardCounts) -> Array:
        columns = [signal.value(counts) for signal in self._signals if signal.source == source]
        return np.array(columns, np.float32).reshape(len(columns), len(counts.labels)).T
