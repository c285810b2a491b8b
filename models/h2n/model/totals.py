"""Running figures of a model's rewards and traffic, which set the scale of its priors."""

import math
from dataclasses import dataclass

from h2n.tuning import Tuning

_LEAST_SPREAD = 0.02
_COMMON_REWARD = 0.25
_MOST_RARITY = 50.0
_BESTSELLER_OVER_MEAN = 1.6
_FEW_APPEARANCES = 20
_APPEARANCES_PER_TRIAL = 5
_MOST_IMPLIED_TRIALS = 20.0
_REWARDS_AS_EXPECTED = 5.0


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
    # From 0 to 1: how much the users' histories have settled, and need not be explored or learned again.
    settled: float = 0.0
    # Over recent labels that had evidence: the sums of their affinities and of their rewards.
    affinity: float = 0.0
    affinity_reward: float = 0.0

    @property
    def affinity_scale(self) -> float:
        """A log tells whom an item suits. Only live rewards tell how often a showing pays."""
        return (self.affinity_reward + _REWARDS_AS_EXPECTED) / (self.affinity + _REWARDS_AS_EXPECTED)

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

    def dot_prior(self, tuning: Tuning) -> float:
        """The network predicts what is left after this weight on `query . item`, so it starts as a factorisation."""
        return self.mean_reward if tuning.inputs == "interactions" else 0.0

    def rarity(self, tuning: Tuning) -> float:
        """How many labels tell as much as one would if rewards were common. Priors and memory count in this unit."""
        if not tuning.scale_bonus:
            return 1.0
        return min(_MOST_RARITY, max(1.0, _COMMON_REWARD / max(self.mean_reward, 1e-9)))
