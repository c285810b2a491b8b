"""Lifts of an amount per user, such as revenue, between groups that users were put in at random.

Each user's amount `y` comes with `x`, what they spent before. Users are summed in cells by the size of both. So the
sums stay few, and yet a cap at any power of two can be applied to them afterwards.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from h2n.evaluation.intervals import anytime_margin
from h2n.evaluation.lift import MIN_REWARDED_BUCKETS, Lift, lift_of
from h2n.runtime.arrays import Array

# By the bins of y and x: the users, and the sums of y, x, yy, xx and xy.
Cells = Mapping[tuple[int, int], Sequence[float]]

NOTHING = -30  # the bin of 0
ALPHA, SPLIT_ALPHA = 0.05, 0.001
# Of the users who have any, at least this share stay under the cap.
_UNCAPPED = 0.95


class Comparison(NamedTuple):
    """`means` are not capped. The first group is the control, and has no lift."""

    users: list[int]
    means: list[float | None]
    lifts: list[Lift]
    cap: float | None


def cell_of(y: float, x: float) -> tuple[tuple[int, int], tuple[float, ...]]:
    """One user's. Returns may have outweighed their purchases, which counts as nothing."""
    y, x = (each if each > 2.0**NOTHING else 0.0 for each in (y, x))
    bins = (math.ceil(math.log2(each)) if each else NOTHING for each in (y, x))
    return (next(bins), next(bins)), (1, y, x, y * y, x * x, x * y)


def compare(groups: Sequence[Cells]) -> Comparison:
    """The caps and the weight of past spending come from all groups together, so they favour none."""
    groups = [{bins: sums for bins, sums in cells.items() if sums[0] > 0} for cells in groups]
    tops = _top_bin(groups, 0), _top_bin(groups, 1)
    sums = np.array([_capped(cells, *tops) for cells in groups])
    users = [round(each) for each in sums[:, 0].tolist()]
    means = [sum(own[1] for own in cells.values()) / n if n else None for cells, n in zip(groups, users, strict=True)]
    earners = [sum(own[0] for (y_bin, _), own in cells.items() if y_bin != NOTHING) for cells in groups]
    levels, variances = _adjusted(sums)
    lifts = []
    for other in range(1, len(groups)):
        pair, observed = [other, 0], (means[other], means[0], users[other], users[0])
        if (fewest := min(earners[other], earners[0])) < MIN_REWARDED_BUCKETS or levels[pair].min() <= 0:
            note = f"Too little data: each side needs {MIN_REWARDED_BUCKETS} users who have any."
            lifts.append(Lift(False, None, None, None, *observed, note))
            continue
        error = math.sqrt((variances[pair] / levels[pair] ** 2).sum())
        # With more variants there are more chances of a false win, so they share the 5%.
        margin = anytime_margin(error, fewest, ALPHA / (len(groups) - 1))
        lifts.append(lift_of(math.log(levels[other] / levels[0]), margin, observed))
    return Comparison(users, means, lifts, None if tops[0] == NOTHING else 2.0 ** tops[0])


def is_split_wrongly(users: Sequence[int], shares: Sequence[float]) -> bool:
    """Whether any other shares explain the counts far better. That too holds however often it is asked."""
    priors = [10 * len(shares) * share for share in shares]
    evidence = math.lgamma(sum(priors)) - math.lgamma(sum(priors) + sum(users))
    for count, share, prior in zip(users, shares, priors, strict=True):
        evidence += math.lgamma(prior + count) - math.lgamma(prior) - count * math.log(share)
    return evidence > -math.log(SPLIT_ALPHA)


def _top_bin(groups: Sequence[Cells], side: int) -> int:
    counts = Counter[int]()
    for cells in groups:
        for bins, sums in cells.items():
            counts[bins[side]] += round(sums[0]) * (bins[side] != NOTHING)
    left = _UNCAPPED * counts.total() - 1  # so that a lone giant is capped however few the others are
    return next((number for number in sorted(+counts) if (left := left - counts[number]) <= 0), NOTHING)


def _capped(cells: Cells, top_y: int, top_x: int) -> Array:
    total, cap_y, cap_x = np.zeros(6), 2.0**top_y, 2.0**top_x
    for (y_bin, x_bin), (n, y, x, yy, xx, xy) in cells.items():
        if y_bin > top_y:
            y, yy, xy = n * cap_y, n * cap_y**2, cap_y * x
        if x_bin > top_x:
            x, xx, xy = n * cap_x, n * cap_x**2, cap_x * y
        total += n, y, x, yy, xx, xy
    return total


def _adjusted(sums: Array) -> tuple[Array, Array]:
    """Each group's mean had its users spent as much before as all did, and its variance. This is known as CUPED."""
    n = sums[:, 0].clip(1)
    y, x, yy, xx, xy = sums[:, 1:].T / n
    var_y, var_x, covariance = yy - y * y, xx - x * x, xy - x * y
    slope = n @ covariance / (n @ var_x) if n @ var_x > 1e-9 * (n @ xx) else 0.0
    variances = (var_y - 2 * slope * covariance + slope**2 * var_x).clip(0) / (n - 2).clip(1)
    return y - slope * (x - n @ x / n.sum()), variances
