"""Running figures of a model's rewards and traffic, which set the scale of its priors."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from h2n.model.fading import KEPT_PER_SHOWING
from h2n.schema.tuning import Tuning

_LEAST_SPREAD = 0.02
_COMMON_REWARD = 0.25
_MOST_LABEL_SCALE = 50.0
_BESTSELLER_OVER_MEAN = 1.6
_FEW_APPEARANCES = 20
_APPEARANCES_PER_TRIAL = 5
_MOST_IMPLIED_TRIALS = 20.0
_REWARDS_AS_EXPECTED = 2.0
_UNTRIED_REWARDS_AS_USUAL = 2.0
_REWARDS_AS_PROMISED = 20.0


class Weights(NamedTuple):
    """Of what live rewards add to affinity."""

    categories: float
    items: float
    network: float


@dataclass
class Totals:
    """Running figures. Rewards are mapped to [0, 1]."""

    labels: int = 0
    # How many of those came from logs of positives only, and the most that one item has of them.
    implicit_labels: int = 0
    most_implied: float = 0.0
    # Recent rewards' weight, sum and sum of squares, starting from the spread of a few coin flips.
    weight: float = 8.0
    reward: float = 4.0
    squares: float = 4.0
    # Shown items per second, where they carry times, and the last such time.
    rate: float = 0.0
    clock: float = 0.0
    # From 0 to 1: how far the history is relied on, which grows with its log. What it knows needs no exploring.
    history_weight: float = 0.0
    # The chance that an affinity signal of 1 stands for. Signals are in this unit so that a build does not move them.
    affinity_unit: float = 1.0
    # Over recent labels that had evidence: the sums of their affinities and of their rewards.
    affinity: float = 0.0
    affinity_reward: float = 0.0
    # Rewards go as affinity to this power. Then come the evidence for that, and those affinities times their logs.
    affinity_power: float = 1.0
    power_evidence: float = 0.0
    log_affinity: float = 0.0
    # Over recent labels of items that were chosen by their score beside a history: what was expected, and what came.
    promised: float = 0.0
    delivered: float = 0.0
    # The weight and the sum of recent labels, as far as their items were untried.
    untried_labels: float = 0.0
    untried_reward: float = 0.0
    # What an ignored item keeps of its score with each showing, and how much rewards have told of that.
    kept_per_showing: float = KEPT_PER_SHOWING
    fading_evidence: float = 0.0
    # From 0 to 1: how far each of the `Weights` has foretold rewards. Then the sums of that regression.
    slopes: Sequence[float] = (0.0,) * 3
    term_sums: Sequence[Sequence[float]] = ((0.0,) * 5,) * 4
    # The evidence so far that the mean reward has fallen, and that it has risen.
    fall: float = 0.0
    rise: float = 0.0
    # The live labels before the last such change.
    outdated_labels: int = 0

    def forget(self, kept: float) -> None:
        """Scales the sums over recent labels."""
        of_affinity = "affinity", "affinity_reward", "log_affinity", "promised", "delivered"
        for name in ("weight", "reward", "squares", "untried_labels", "untried_reward", *of_affinity):
            setattr(self, name, getattr(self, name) * kept)

    @property
    def current_labels(self) -> int:
        return self.labels - self.implicit_labels - self.outdated_labels

    @property
    def affinity_scale(self) -> float:
        """A log tells whom an item suits. Only live rewards tell how often a showing pays."""
        return (self.affinity_reward + _REWARDS_AS_EXPECTED) / (
            self.affinity + _REWARDS_AS_EXPECTED / self.affinity_unit
        )

    @property
    def level(self) -> float:
        """What the figures in an answer are multiplied by. Terms that count only in part leave the level off."""
        return (self.delivered + _REWARDS_AS_PROMISED) / (self.promised + _REWARDS_AS_PROMISED)

    @property
    def weights(self) -> Weights:
        """Without a history there is no other guide, so they count in full."""
        return Weights(*(1 - self.history_weight * (1 - slope) for slope in self.slopes))

    @property
    def mean_reward(self) -> float:
        return self.reward / self.weight

    @property
    def implied_reward(self) -> float:
        """Per appearance in a log of positives, which has no rates: its bestseller is guessed from live rewards."""
        return _BESTSELLER_OVER_MEAN * self.mean_reward / (self.most_implied + _FEW_APPEARANCES)

    @property
    def implied_trials(self) -> float:
        """How many live labels per item those guesses are worth."""
        return min(_MOST_IMPLIED_TRIALS, self.most_implied / _APPEARANCES_PER_TRIAL)

    def spread(self, tuning: Tuning) -> float:
        """The standard deviation of rewards over its largest possible value. The bonus is scaled by it."""
        if not tuning.scale_bonus:
            return 1.0
        return max(_LEAST_SPREAD, 2 * math.sqrt(max(0.0, self.squares / self.weight - self.mean_reward**2)))

    def untried_worth(self, tuning: Tuning) -> float:
        """From 0 to 1. Trying an item costs nothing while untried ones earn as much as the policy does.

        It matters only where rewards are rare: an item then has none for its first showings, and is written off.
        """
        if not self.untried_labels:
            return 0.0
        due = self.untried_labels * self.mean_reward
        share = min(1.0, (self.untried_reward + _UNTRIED_REWARDS_AS_USUAL) / (due + _UNTRIED_REWARDS_AS_USUAL))
        return share**3 * (1 - 1 / self.label_scale(tuning)) * (1 - self.history_weight)

    def dot_prior(self, tuning: Tuning) -> float:
        """The network predicts what is left after this weight on `query . item`, so it starts as a factorisation."""
        return self.mean_reward if tuning.inputs == "interactions" else 0.0

    def label_scale(self, tuning: Tuning) -> float:
        """How many labels tell as much as one would if rewards were common. Priors and memory count in this unit."""
        if not tuning.scale_bonus:
            return 1.0
        return min(_MOST_LABEL_SCALE, max(1.0, _COMMON_REWARD / max(self.mean_reward, 1e-9)))
