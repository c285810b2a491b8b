"""A caller that reports only clicks."""

from random import Random

import pytest

from h2n import Bandit, Item

BEST = {"x": "3", "y": "14"}


def site(seed, **settings):
    bandit = Bandit(seed=seed, **settings)
    bandit.upsert([Item(str(n)) for n in range(20)])
    return bandit


def share_of_best_items(bandit, seed, rounds=4000, reports_misses=False):
    """Two segments, each with one item at 30% and the rest at 8%."""
    random, chosen = Random(seed), []
    for _ in range(rounds):
        decision = bandit.recommend({"segment": (segment := random.choice("xy"))})
        chosen.append(decision.items[0].id == BEST[segment])
        is_clicked = random.random() < (0.3 if chosen[-1] else 0.08)
        if is_clicked or reports_misses:
            bandit.learn(decision, float(is_clicked))
    return sum(chosen[-1000:]) / 1000


def rate_after(rewards, reload=None, delay=0, **settings):
    """The expected reward of an only item. A reward of None is never reported, and others come `delay` rounds late."""
    bandit, decisions = Bandit(seed=0, **settings), []
    bandit.upsert([Item("a")])
    for count in range(len(rewards)):
        decisions.append(bandit.recommend())
        if count >= delay and rewards[count - delay] is not None:
            bandit.learn(decisions[count - delay], rewards[count - delay])
        if reload and count % 50 == 0:
            bandit.save(reload)
            bandit = Bandit.load(reload)
    return bandit.recommend().items[0].expected_reward


@pytest.mark.slow
def test_silence_is_a_miss_if_only_clicks_are_reported_also_across_saves(tmp_path):
    clicks = [1, None, None, None, None] * 300
    assert rate_after(clicks) == pytest.approx(0.2, abs=0.07)
    assert rate_after(clicks, reload=tmp_path / "bandit") == pytest.approx(0.2, abs=0.07)


def test_a_late_click_still_teaches():
    assert rate_after([1, None, None, None, None] * 400, delay=100) == pytest.approx(0.2, abs=0.07)


def test_silence_teaches_nothing_if_misses_or_ratings_are_reported():
    assert rate_after([1, 1, 1, 0, None, None, None, None] * 150) == pytest.approx(0.75, abs=0.1)
    assert rate_after([5, 4, 3, None, None, None] * 150, reward_range=(1, 5)) == pytest.approx(4, abs=0.4)


@pytest.mark.slow
def test_a_site_that_reports_only_clicks_learns_as_well_as_one_that_reports_misses():
    def median(**how):
        return sorted(share_of_best_items(site(seed), seed, **how) for seed in range(3))[1]

    assert median() > max(0.8, median(reports_misses=True) - 0.1)
