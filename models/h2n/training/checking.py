"""What the counts and the arm network add to affinity, judged on labels that they have not yet seen.

The gaps between a user's best items are smaller than the noise of these. So each counts only as far as it has
foretold what affinity left unexplained, and rewards cannot make a bandit worse.
"""

from collections.abc import Mapping

import numpy as np

from h2n.model.signals import AFFINITY, CATEGORY_LIFT, ITEM_PRIOR, ITEM_REWARD, PAIR_PRIOR
from h2n.model.totals import Totals
from h2n.runtime.arrays import Array
from h2n.training.calibration import raised

_HALF_LIFE_REWARDS = 500


def terms_of(totals: Totals, signals: Mapping[str, Array], outputs: Array) -> Array:
    """[4, labels]: the reward that affinity foretells, and what categories, items and the network would add to it."""
    due = totals.affinity_scale * raised(signals[AFFINITY], totals)
    return np.array([due, due * np.expm1(signals[CATEGORY_LIFT]), ITEM_PRIOR * signals[ITEM_REWARD], outputs])


def foretold(totals: Totals, signals: Mapping[str, Array], outputs: Array) -> Array:
    """Each label's expected reward, as the model would now give it."""
    of_pairs = PAIR_PRIOR * (1 - totals.history_weight) * signals["pair_reward"]
    found: Array = ((1, *totals.weights) @ terms_of(totals, signals, outputs) + of_pairs).clip(0, 1)
    return found


def check_terms(totals: Totals, terms: Array, rewards: Array, visitors: Array) -> None:
    """A regression of rewards on the terms, within slates: that one user clicks more than another orders nothing."""
    _, groups, sizes = np.unique(visitors, return_inverse=True, return_counts=True)
    groups = np.where(sizes[groups] > 1, groups + 1, 0)  # lone labels are compared with each other
    counts = np.bincount(groups)[groups]
    centred = np.array([each - np.bincount(groups, each)[groups] / counts for each in terms])
    kept = 0.5 ** (len(rewards) * totals.mean_reward / _HALF_LIFE_REWARDS)
    sums = kept * np.array(totals.term_sums) + centred @ np.column_stack([*centred, rewards])
    inverse = np.linalg.inv(sums[:, :-1] + np.diag(1e-12 + 1e-6 * sums.diagonal()))
    # A slope counts less its standard error.
    slopes = inverse @ sums[:, -1] - np.sqrt(totals.mean_reward * inverse.diagonal())
    totals.term_sums, totals.slopes = sums.tolist(), slopes[1:].clip(0, 1).tolist()
