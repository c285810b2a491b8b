"""How affinity, the chance of being taken next, maps to the reward of a showing: as a scale times a power of it.

In a feed the two are nearly the same. In a shop window many items would be clicked, though only one is bought next.
"""

import math

import numpy as np

from h2n.model.history import TYPICAL_SIGNAL
from h2n.model.totals import Totals
from h2n.runtime.arrays import Array

# In rewards, times the variance of their log affinities. With a limit, the estimate never stops following.
_PRIOR_EVIDENCE, _MOST_EVIDENCE = 50, 2000
_LEAST_POWER, _LEAST_LOG = 0.25, -6


def raised(affinities: Array, totals: Totals) -> Array:
    found: Array = TYPICAL_SIGNAL * (affinities / TYPICAL_SIGNAL) ** totals.affinity_power
    return found


def calibrate(totals: Totals, affinities: Array, exposures: Array, rewards: Array) -> Array:
    """A step of Newton's method for a Poisson regression. Returns what each label was due at a scale of 1."""
    due: Array = raised(affinities, totals) * exposures
    logs = np.log(affinities / TYPICAL_SIGNAL).clip(_LEAST_LOG)
    totals.affinity += float(due.sum())
    totals.affinity_reward += float(rewards.sum())
    totals.log_affinity += float(due @ logs)
    mean, expected = totals.log_affinity / (totals.affinity + 1e-9), totals.affinity_scale * due
    totals.power_evidence = min(_MOST_EVIDENCE, totals.power_evidence + float((logs - mean) ** 2 @ expected))
    step = float((logs - mean) @ (rewards - expected)) / (totals.power_evidence + _PRIOR_EVIDENCE)
    step = min(max(step, _LEAST_POWER - totals.affinity_power), 1 - totals.affinity_power)
    totals.affinity_power += step
    totals.affinity *= math.exp(step * mean)
    return due
