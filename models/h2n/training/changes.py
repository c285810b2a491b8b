"""Noticing that the rate of rewards has changed, so that what was counted before gives way sooner than by its age."""

import math

from h2n.model.totals import Totals
from h2n.runtime.arrays import Array

# A change is to half or to twice the mean. Much less than that is left to the half-life.
_RATIO = 2.0
# A log-likelihood ratio. By chance, it is reached less than once in a hundred thousand rewards.
_SURE = 10.0


def has_changed(totals: Totals, rewards: Array, expected: Array) -> bool:
    """Takes a step of a CUSUM test of Poisson counts each way.

    A fall that was `expected` is the price of exploring. Any rise counts: other items were judged at the old rate.
    """
    earned, due = float(rewards.sum()), len(rewards) * totals.mean_reward
    totals.fall = max(0.0, totals.fall + (1 - 1 / _RATIO) * min(due, float(expected.sum())) - math.log(_RATIO) * earned)
    totals.rise = max(0.0, totals.rise + (1 - _RATIO) * due + math.log(_RATIO) * earned)
    if is_sure := max(totals.fall, totals.rise) >= _SURE:
        totals.fall = totals.rise = 0.0
    return is_sure
