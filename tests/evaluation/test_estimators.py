import csv
import os
from pathlib import Path

import numpy as np
import pytest

from h2n import InvalidInput
from h2n.evaluation import estimate

ESTIMATORS = ("ips", "snips", "doubly_robust", "difference")


def logged_traffic(random, rounds, epsilon, click_scale, users=None):
    """Ten items and five segments. The log is epsilon-greedy on a poor guess; the target agrees in two segments."""
    rates = click_scale * np.random.default_rng(1).uniform(0.1, 1, (5, 10))
    guess = 0.8 * rates.mean() + 0.4 * rates[::-1]
    logging = epsilon / 10 + (1 - epsilon) * np.eye(10)[[0, 1, 2, 3, 4]]
    target = 0.002 + 0.98 * np.eye(10)[[0, 1, 7, 8, 9]]
    user = random.integers(users, size=rounds) if users else np.arange(rounds)
    segment = random.integers(5, size=users or rounds)[user]
    keenness = random.uniform(0.2, 1.8, users)[user] if users else 1
    item = np.where(random.random(rounds) < epsilon, random.integers(10, size=rounds), segment)
    found = estimate(
        random.random(rounds) < keenness * rates[segment, item],
        logging[segment, item],
        target[segment, item],
        predictions=guess[segment, item],
        target_predictions=(guess * target).sum(axis=1)[segment],
        units=user if users else None,
    )
    value, logged = (rates * target).sum() / 5, (rates * logging).sum() / 5
    return found, {"ips": value, "snips": value, "doubly_robust": value, "difference": value - logged}


@pytest.mark.parametrize(
    ("rounds", "epsilon", "click_scale", "users"),
    [(4000, 0.5, 0.5, None), (8000, 0.2, 0.5, 200), (10_000, 0.5, 0.05, None), (30_000, 0.02, 0.5, None)],
)
def test_intervals_cover_the_truth_95_times_in_100(rounds, epsilon, click_scale, users):
    random = np.random.default_rng(0)
    trials = [logged_traffic(random, rounds, epsilon, click_scale, users) for _ in range(400)]
    for name in ESTIMATORS:
        intervals = [(getattr(found, name), truth[name]) for found, truth in trials]
        coverage = np.mean([interval.low <= truth <= interval.high for interval, truth in intervals])
        print(f"{name} {coverage:.3f}, warned {np.mean([bool(found.warnings) for found, _ in trials]):.2f}")
        assert 0.915 <= coverage <= 0.98, name


def test_the_estimates_equal_their_formulas():
    found = estimate([1, 0, 1], [0.5, 0.25, 0.1], [1, 0.25, 0], predictions=[0.5] * 3, target_predictions=[0.2] * 3)
    assert found.ips.value == pytest.approx(2 / 3)
    assert found.snips.value == pytest.approx(2 / 3)
    assert found.doubly_robust.value == pytest.approx(0.2 + (2 * 0.5 - 0.5) / 3)
    assert found.difference.value == pytest.approx(found.doubly_robust.value - 2 / 3)
    assert (found.effective_samples, found.mean_weight) == pytest.approx((9 / 5, 1))


def test_a_log_with_wide_support_gets_no_warning():
    assert logged_traffic(np.random.default_rng(0), 5000, 0.5, 0.5)[0].warnings == ()


def test_a_thin_log_gets_a_warning():
    assert "effective sample size" in logged_traffic(np.random.default_rng(0), 500, 0.1, 0.5)[0].warnings[0]


def test_a_deterministic_log_cannot_speak_for_another_policy():
    found = estimate(np.arange(5000) % 2, np.ones(5000), np.arange(5000) < 2500)
    assert found.effective_samples == 2500
    assert "mean importance weight is 0.50" in found.warnings[0]


def test_a_target_that_never_agrees_has_no_self_normalised_estimate():
    found = estimate([1, 0], [0.5, 0.5], [0, 0])
    assert (found.snips, found.difference, found.effective_samples) == (None, None, 0)


@pytest.mark.parametrize(
    ("arguments", "field"),
    [
        (([], [], []), "rewards"),
        (([np.nan], [1], [1]), "rewards"),
        (([1], [0], [1]), "probabilities"),
        (([1], [1], [1.5]), "target_probabilities"),
        (([1, 0], [1], [1, 1]), "probabilities"),
    ],
)
def test_bad_columns_are_refused_by_name(arguments, field):
    with pytest.raises(InvalidInput) as error:
        estimate(*arguments)
    assert error.value.field == field


@pytest.mark.skipif("H2N_TEST_DATA" not in os.environ, reason="H2N_TEST_DATA does not point at the real data")
def test_the_thompson_log_of_the_open_bandit_data_predicts_the_uniform_log():
    def columns(policy):
        with Path(os.environ["H2N_TEST_DATA"], "open-bandit", policy, "men.csv").open(newline="") as file:
            return np.array([[row["click"], row["propensity_score"]] for row in csv.DictReader(file)], float).T

    (clicks, chances), (uniform_clicks, uniform_chances) = columns("bts"), columns("random")
    found = estimate(clicks, chances, np.full(len(clicks), uniform_chances[0]))
    print(f"ips {found.ips:.4f}, snips {found.snips:.4f}, uniform log {uniform_clicks.mean():.4f}", found)
    assert found.ips.low < uniform_clicks.mean() < found.ips.high
    assert found.snips.low < uniform_clicks.mean() < found.snips.high
