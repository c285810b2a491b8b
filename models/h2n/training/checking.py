"""Whether the arm network adds anything to affinity, judged on labels that it has not yet learned from.

The gaps between a user's best items are smaller than the noise of a network that is still learning. So it counts only
as far as its output has foretold what affinity left unexplained, and rewards cannot make a bandit worse.
"""

import numpy as np

from h2n.model.totals import Totals
from h2n.runtime.arrays import Array

_HALF_LIFE_REWARDS = 500


def check_network(totals: Totals, priors: Array, outputs: Array, rewards: Array, visitors: Array) -> None:
    """Only differences within a slate count: that one user clicks more than another orders nothing."""
    _, groups, sizes = np.unique(visitors, return_inverse=True, return_counts=True)
    groups = np.where(sizes[groups] > 1, groups + 1, 0)  # lone labels are compared with each other
    counts = np.bincount(groups)[groups]
    centred = np.array([each - np.bincount(groups, each)[groups] / counts for each in (priors, outputs)])
    kept = 0.5 ** (len(outputs) * totals.mean_reward / _HALF_LIFE_REWARDS)
    sums = centred @ np.column_stack([*centred, rewards])
    totals.network_sums = (kept * np.array(totals.network_sums) + sums).tolist()
