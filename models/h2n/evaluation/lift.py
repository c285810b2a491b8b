"""The lift of one arm of an experiment over another, from a bounded number of running sums.

One user's rewards are not independent, so intervals over rounds would be too narrow. Users are hashed into
buckets, which are independent, and the interval is a jackknife over buckets. That holds whether the arms split the
users (a holdout) or share them (uniform draws). It is a confidence sequence, so it may be looked at again and again.
"""

from __future__ import annotations

import hashlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from h2n.evaluation.intervals import anytime_margin

BUCKETS = 64  # stored sums are keyed by bucket, so neither this nor the hash may change
MIN_REWARDED_BUCKETS = 10
_WIDEST_MARGIN = 10

Sums = Mapping[int, tuple[float, float]]  # bucket -> (number of labels, sum of their rewards)


@dataclass(frozen=True)
class Lift:
    """`lift` is the ratio of mean rewards minus 1, so 0.25 is 25% more. `low` and `high` are its 95% interval."""

    enough_data: bool
    lift: float | None
    low: float | None
    high: float | None
    treated_mean: float | None
    control_mean: float | None
    treated_count: int
    control_count: int
    note: str | None


def bucket_of(unit: str) -> int:
    """The bucket of a user id, or of a round id when there is no user. Salted apart from any holdout's hash."""
    digest = hashlib.blake2b(unit.encode(errors="surrogatepass"), digest_size=4, person=b"h2n-lift").digest()
    return int.from_bytes(digest, "big") % BUCKETS


def estimate_lift(treated: Sums, control: Sums, floor: float = 0.0) -> Lift:
    """Rewards are measured from `floor`, the low end of their range, since a ratio of signed means says nothing."""
    arms = _Arm(treated, floor), _Arm(control, floor)
    observed = (arms[0].mean, arms[1].mean, round(arms[0].count), round(arms[1].count))
    if min(arm.rewarded_buckets for arm in arms) < MIN_REWARDED_BUCKETS:
        note = f"Too little data: each side needs rewards from more than about {MIN_REWARDED_BUCKETS} users."
        return Lift(False, None, None, None, *observed, note)
    buckets = arms[0].sums.keys() | arms[1].sums.keys()
    size = len(buckets)
    left_out = [arms[0].log_mean(bucket) - arms[1].log_mean(bucket) for bucket in sorted(buckets)]
    centre = sum(left_out) / size
    squares = [(value - centre) ** 2 for value in left_out]
    margin = 0.0
    if sum(squares) > 1e-24:
        # When a few heavy users carry the variance it is itself uncertain: Satterthwaite's degrees of freedom.
        freedom = min(size - 1, 3 * sum(squares) ** 2 / sum(square**2 for square in squares))
        margin = anytime_margin(math.sqrt(sum(squares) * (size - 1) / size), freedom)
    return lift_of(arms[0].log_mean() - arms[1].log_mean(), margin, observed)


def lift_of(log_ratio: float, margin: float, observed: tuple[float | None, float | None, int, int]) -> Lift:
    if margin > _WIDEST_MARGIN:
        return Lift(False, None, None, None, *observed, "Too little data: a few users still make up most of it.")
    return Lift(
        True, math.expm1(log_ratio), math.expm1(log_ratio - margin), math.expm1(log_ratio + margin), *observed, None
    )


def estimate_lift_in_stages(stages: Sequence[tuple[Sums, Sums]], floor: float = 0.0) -> Lift:
    """Over stages, each a treated arm and a control, that split their users in different shares.

    Pooling them would credit an arm with whatever else changed as its share grew. So each arm is weighted by the
    other's share, as Mantel and Haenszel do: both then have the same mix of stages. A stage with one arm has no say.
    """
    shared = [stage for stage in stages if all(map(_count, stage))]
    if not shared:
        treated, control = (_weighted([(stage[side], 1.0) for stage in stages]) for side in (0, 1))
        note = "Too little data: the two sides have not yet run at the same time."
        return replace(
            estimate_lift(treated, control, floor), enough_data=False, lift=None, low=None, high=None, note=note
        )
    shares = [(treated, control, _count(treated) / (_count(treated) + _count(control))) for treated, control in shared]
    treated = _weighted([(sums, 1 - share) for sums, _, share in shares])
    control = _weighted([(sums, share) for _, sums, share in shares])
    counts = [round(sum(_count(stage[side]) for stage in shared)) for side in (0, 1)]
    return replace(estimate_lift(treated, control, floor), treated_count=counts[0], control_count=counts[1])


def _count(sums: Sums) -> float:
    return sum(count for count, _ in sums.values())


def _weighted(parts: Sequence[tuple[Sums, float]]) -> Sums:
    joined: dict[int, tuple[float, float]] = {}
    for sums, weight in parts:
        for bucket, (count, total) in sums.items():
            counted, earned = joined.get(bucket, (0.0, 0.0))
            joined[bucket] = counted + weight * count, earned + weight * total
    return joined


class _Arm:
    def __init__(self, sums: Sums, floor: float) -> None:
        self.sums = {bucket: (count, total - floor * count) for bucket, (count, total) in sums.items() if count > 0}
        self.count = sum(count for count, _ in self.sums.values())
        self.total = sum(total for _, total in self.sums.values())
        self.mean = floor + self.total / self.count if self.count else None
        rounding = 1e-9 * abs(floor)
        self.rewarded_buckets = sum(total > rounding * count for count, total in self.sums.values())

    def log_mean(self, without: int = -1) -> float:
        count, total = self.sums.get(without, (0, 0))
        return math.log(max(self.total - total, self.total * 1e-12) / (self.count - count))
