import subprocess
import sys

import numpy as np
import pytest

from h2n.evaluation.intervals import t_quantile
from h2n.evaluation.lift import BUCKETS, bucket_of, estimate_lift, estimate_lift_in_stages


@pytest.fixture
def one_look(monkeypatch):
    """An interval for a single look shows whether the standard error is right, as its coverage is known."""
    monkeypatch.setattr("h2n.evaluation.lift.anytime_margin", lambda error, freedom: t_quantile(freedom) * error)


def sums(buckets, counts, totals):
    counts, totals = np.bincount(buckets, counts, BUCKETS), np.bincount(buckets, totals, BUCKETS)
    return dict(enumerate(zip(counts.tolist(), totals.tolist(), strict=True)))


def experiment(random, users, activity_spread, rate, split):
    """Users differ in how often they come and how readily they click. The true lift is 25%."""
    buckets = random.integers(BUCKETS, size=users)
    visits = np.ceil(random.lognormal(2, activity_spread, users)).astype(int)
    rates = 0.8 * random.beta(1, 0.8 / rate - 1, users)
    control = visits * (random.random(users) < 0.1) if split == "user" else random.binomial(visits, 0.02)
    treated = visits - control
    return estimate_lift(
        sums(buckets, treated, random.binomial(treated, 1.25 * rates)),
        sums(buckets, control, random.binomial(control, rates)),
    )


@pytest.mark.parametrize(
    ("users", "activity_spread", "rate", "split"),
    [
        (2000, 1.0, 0.1, "user"),
        (300, 1.0, 0.2, "user"),
        (2000, 1.5, 0.1, "user"),
        (2000, 1.0, 0.02, "user"),
        (2000, 1.0, 0.1, "round"),
        (4000, 1.0, 0.02, "round"),
    ],
)
def test_intervals_cover_the_true_lift_95_times_in_100(one_look, users, activity_spread, rate, split):
    random = np.random.default_rng(0)
    lifts = [experiment(random, users, activity_spread, rate, split) for _ in range(1000)]
    answered = [lift for lift in lifts if lift.enough_data]
    coverage = np.mean([lift.low <= 0.25 <= lift.high for lift in answered])
    print(f"coverage {coverage:.3f} of {len(answered)}")
    assert len(answered) > 900
    assert 0.93 <= coverage <= 0.975


def rollout(random, fractions, users=2000):
    """The same users stay on their sides as the holdout shrinks, while the season triples everyone's rate."""
    buckets, side = random.integers(BUCKETS, size=users), random.random(users)
    activity, rates, stages = random.lognormal(1, 1, users), 0.25 * random.beta(1, 4, users), []
    for fraction, season in zip(fractions, np.linspace(1, 3, len(fractions)), strict=True):
        visits = random.poisson(activity)
        arms = (visits * (side >= fraction), 1.25), (visits * (side < fraction), 1)
        stages.append([sums(buckets, n, random.binomial(n, gain * season * rates)) for n, gain in arms])
    return stages


@pytest.mark.parametrize("fractions", [(0.1,), (0.9, 0.1), (1, 0.9, 0.5, 0.1), (0.05, 0.5)])
def test_intervals_still_cover_the_true_lift_when_the_fraction_changes(one_look, fractions):
    random = np.random.default_rng(0)
    lifts = [estimate_lift_in_stages(rollout(random, fractions)) for _ in range(600)]
    coverage = np.mean([lift.low <= 0.25 <= lift.high for lift in lifts])
    print(f"coverage {coverage:.3f}")
    assert 0.93 <= coverage <= 0.975


def test_sides_that_never_ran_together_are_reported_and_not_compared():
    lift = estimate_lift_in_stages(rollout(np.random.default_rng(0), (1, 0)))
    assert (lift.enough_data, lift.lift) == (False, None)
    assert lift.treated_mean > 3 * lift.control_mean > 0


def test_many_rounds_from_few_users_are_too_little_data():
    lift = estimate_lift(dict.fromkeys(range(BUCKETS), (1000, 300)), dict.fromkeys(range(3), (50_000, 9000)))
    assert (lift.enough_data, lift.lift, lift.low, lift.high) == (False, None, None, None)
    assert "Too little data" in lift.note
    assert (lift.treated_mean, lift.control_count) == (pytest.approx(0.3), 150_000)


@pytest.mark.parametrize("control", [{}, dict.fromkeys(range(BUCKETS), (0, 0)), dict.fromkeys(range(BUCKETS), (9, 0))])
def test_a_control_without_rewards_gives_no_lift(control):
    assert estimate_lift(dict.fromkeys(range(BUCKETS), (10, 3)), control).lift is None


def test_signed_rewards_are_measured_from_the_low_end_of_their_range():
    lift = estimate_lift(dict.fromkeys(range(20), (10, 5)), dict.fromkeys(range(20), (10, -5)), floor=-1)
    assert (lift.lift, lift.low, lift.high, lift.control_mean) == pytest.approx((2, 2, 2, -0.5))


def test_buckets_are_even():
    counts = np.bincount([bucket_of(f"u{number}") for number in range(12_800)], minlength=BUCKETS)
    assert 150 < counts.min() < counts.max() < 250


@pytest.mark.parametrize(("freedom", "tabled"), [(1, 12.706), (2, 4.303), (3, 3.182), (10, 2.228), (60, 2.000)])
def test_the_t_quantile_matches_the_tables(freedom, tabled):
    assert t_quantile(freedom) == pytest.approx(tabled, rel=0.002)


def test_lifts_need_no_torch():
    subprocess.run(
        [sys.executable, "-c", "import sys, h2n.evaluation.lift; assert 'torch' not in sys.modules"], check=True
    )
