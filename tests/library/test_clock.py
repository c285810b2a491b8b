"""The model knows when things happened, and hears of each event at once."""

from random import Random

import pytest

from h2n import Bandit, Item
from tests.library.test_history import event, ids

HOUR, DAY, END = 3600, 86_400, 1_700_000_000


def stories(days=6, each_hour=30):
    """Story n is read for the twelve hours after hour 3n, by readers who come once."""
    random, start = Random(0), END - days * DAY
    moments = sorted(random.uniform(12, 24 * days) for _ in range(24 * days * each_hour))
    return [
        event(f"r{n}", int((hour - random.uniform(0, 12)) // 3), "view", time=start + hour * HOUR)
        for n, hour in enumerate(moments)
    ]


def site(events):
    bandit = Bandit(seed=0, epsilon=0, device="cpu", new_items={"share": 0})
    bandit.upsert(Item(n, attributes={"published_at": END - 6 * DAY + 3 * n * HOUR}) for n in range(48))
    bandit.record(events)
    return bandit


@pytest.fixture
def news():
    return site(stories())


def test_a_log_that_ended_long_ago_is_as_fresh_as_it_was(news):
    assert set(ids(news, None, k=3, time=END)) <= {44, 45, 46, 47}
    assert min(ids(news, None, k=3)) >= 42


def test_a_story_that_many_have_just_opened_leads_for_everyone_with_no_build_and_says_why(news):
    version = news.recommend().model_version
    news.record(event(f"n{n}", 20, "view", time=END + n) for n in range(100))
    decision = news.recommend(k=3, time=END + 100, explain=True)
    assert decision.model_version == version
    assert {"kind": "trending"} in {choice.id: choice.because for choice in decision.items}["20"]


def test_one_account_cannot_make_a_story_trend(news):
    news.record(event("fan", 20, "view", time=END + n) for n in range(500))
    assert 20 not in ids(news, None, k=3, time=END + 500)


@pytest.mark.parametrize("wild", [0, END + 400 * DAY])
def test_one_event_with_a_wild_time_does_not_move_the_clock(news, wild):
    def expected():
        return [choice.expected_reward for choice in news.recommend(k=4, time=END).items]

    before = expected()
    news.record([event("lost", 3, "view", time=wild)])
    assert expected() == pytest.approx(before, rel=0.05)


def test_an_unread_story_goes_by_when_it_was_published(news):
    dates = {"fresh": "2023-11-14T22:00:00Z", "old": "2023-11-01"}
    news.upsert(Item(name, attributes={"published_at": date}) for name, date in dates.items())
    fresh, old = news.recommend(k=2, only=[*dates], time=END).items
    assert fresh.id == "fresh"
    assert fresh.expected_reward > 2 * old.expected_reward


def test_events_from_after_the_time_that_is_asked_are_not_in_the_history(news):
    news.record([event("u", 1, time=END - DAY), event("u", 2, time=END)])
    assert [news.recommend(user_id="u", time=time).history_items for time in (END - 2 * DAY, END - 1, END)] == [0, 1, 2]


def test_the_policys_own_rewards_count_for_less_than_what_users_found_themselves():
    bandit = Bandit(seed=0, epsilon=0)
    bandit.upsert(map(Item, ("found", "shown")))
    bandit.record(event(f"a{n}", "found") for n in range(10))
    for n in range(20):
        bandit.learn(bandit.recommend(user_id=f"b{n}", only=["shown"]), 1)
    assert [round(choice.score) for choice in bandit.recommend(k=2, strategy="trending").items] == [10, 5]
