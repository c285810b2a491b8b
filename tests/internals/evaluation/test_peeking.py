"""Intervals that are looked at every day."""

import numpy as np
import pytest

from benchmarks.quality.peeking import Orders, cells_of, signs
from h2n.evaluation.per_user import cell_of, compare, is_split_wrongly

MEASURES = ["reward per slot", "reward per user", "revenue"]


def orders():
    """Heavy-tailed, and more alike within a customer."""
    random = np.random.default_rng(0)
    return Orders(np.repeat(random.lognormal(5, 1.2, 500), 4) * random.lognormal(0, 0.5, 2000), [4] * 500)


@pytest.mark.slow
@pytest.mark.parametrize("measure", MEASURES)
def test_equal_variants_seldom_show_a_winner_in_a_hundred_looks_though_an_interval_for_one_look_does(measure):
    anytime, one_look = np.array([signs(orders(), measure, 4000, 0, seed) for seed in range(100)], bool).any(1).mean(0)
    assert anytime <= 0.05
    assert one_look > 0.15


@pytest.mark.parametrize("measure", MEASURES)
def test_a_true_gain_is_found(measure):
    assert signs(orders(), measure, 12_000, 0.6, 0)[-1][0] == 1


def spenders(seed, users=4000):
    random = np.random.default_rng(seed)
    x = random.lognormal(4, 1, users)
    return x * random.lognormal(0, 0.3, users), x


def test_past_spending_narrows_the_interval_and_one_giant_moves_only_the_mean():
    groups = [spenders(0), spenders(1)]
    with_past, without = (compare([cells_of(y, x * known) for y, x in groups]).lifts[0] for known in (1, 0))
    assert with_past.low < 0 < with_past.high
    assert with_past.high - with_past.low < 0.5 * (without.high - without.low)
    groups[1][0][0] = 1e12
    tamed = compare([cells_of(*each) for each in groups])
    assert tamed.means[1] > 1e8
    assert tamed.lifts[0].lift == pytest.approx(with_past.lift, abs=0.005)
    assert tamed.cap == 512


def test_cells_give_the_lift_of_capped_amounts():
    groups = [spenders(seed, 300)[0] for seed in (0, 1)]
    summed = [{}, {}]
    for cells, amounts in zip(summed, groups, strict=True):
        for bins, sums in (cell_of(y, 0) for y in amounts):
            cells[bins] = cells.get(bins, 0) + np.array(sums)
    found = compare(summed)
    control, treated = (amounts.clip(max=found.cap).mean() for amounts in groups)
    assert found.lifts[0].lift == pytest.approx(treated / control - 1)


def test_a_split_is_called_wrong_only_if_it_is():
    counts = np.random.default_rng(0).multinomial(100, [0.7, 0.2, 0.1], (100, 50)).cumsum(axis=1).reshape(-1, 3)
    assert not any(is_split_wrongly(each, [0.7, 0.2, 0.1]) for each in counts)
    assert is_split_wrongly([5000, 4400], [0.5, 0.5])
