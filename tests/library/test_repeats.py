"""What a user has had or disliked, and what a long history keeps."""

from random import Random

import pytest

from h2n import Bandit, InvalidInput, Item
from tests.library.test_history import event, ids, in_taste, purchases, shop

LATER = 1.5e9 + 100


@pytest.fixture(scope="module")
def films():
    return shop()


def habits():
    """Users buy their first three items again and again."""
    return [each | {"time": each["time"] + 86_400 * day} for each in purchases(each=3) for day in range(3)]


def test_nobody_is_offered_what_they_had_where_nobody_takes_anything_twice(films):
    for user in range(30):
        had = {each["item_id"] for each in purchases() if each["user_id"] == user}
        assert had.isdisjoint(ids(films, user, k=20))
        assert had.isdisjoint(ids(films, user, k=20, seed_items=[user % 5]))


def test_what_a_user_had_comes_last_when_the_slate_needs_it():
    bandit = shop([event("a", 0), event("a", 1), event("b", 0), event("b", 2)], items=5)
    assert set(ids(bandit, "a", k=3)) == {2, 3, 4}
    assert set(ids(bandit, "a", k=5)[3:]) == {0, 1}
    assert bandit.recommend(user_id="a", k=1, only=[0]).items[0].probability == 1


@pytest.mark.parametrize(("log", "repeats", "again"), [(habits, None, 3), (habits, False, 0)])
def test_items_come_again_where_the_log_repeats_unless_the_setting_says_no(log, repeats, again):
    had = {each["item_id"] for each in log() if each["user_id"] == 7}
    assert len(had.intersection(ids(shop(log(), repeats=repeats), 7, k=3))) == again


@pytest.mark.parametrize(
    ("types", "gap", "is_again"), [("click view", 2, 0), ("view like", 90, 0), ("view view", 4000, 1)]
)
def test_what_follows_a_view_on_its_own_page_is_no_repeat(types, gap, is_again):
    bandit = shop(
        each | {"type": kind, "time": 1.5e9 + 10_000 * place + gap * step}
        for place, each in enumerate(purchases(each=4))
        for step, kind in enumerate(types.split())
    )
    bandit.record([event("reader", 3) | {"type": "view"}])
    assert bandit.recommend(user_id="reader").eligible == 199 + is_again


def test_views_repeat_also_in_a_log_without_times():
    bandit = shop(event(each["user_id"], each["item_id"], "view") for each in 2 * purchases(each=4))
    assert bandit.recommend(user_id=7).eligible == 200


def test_the_setting_or_a_users_own_habit_allows_what_the_log_does_not_show(films):
    bandit = shop(repeats=True)
    bandit.record([event("once", 3)])
    films.record([event("once", 3), *(event("often", 3, time=LATER + n) for n in range(5))])
    eligible = [
        each.recommend(user_id=user).eligible for each, user in ((bandit, "once"), (films, "often"), (films, "once"))
    ]
    assert eligible == [200, 200, 199]


def test_rewards_alone_keep_an_item_away_once_the_setting_says_no():
    bandit = Bandit(seed=0, repeats=False)
    bandit.upsert(map(Item, range(6)))
    taken = []
    for _ in range(6):
        bandit.learn(decision := bandit.recommend(user_id="u"), 1)
        taken.append(decision.items[0].id)
    assert len(set(taken)) == 6


def test_a_bad_setting_is_named():
    with pytest.raises(InvalidInput, match="repeats"):
        Bandit(repeats="no")


@pytest.mark.parametrize("kinds", [("purchase", "return", "view"), ("dislike", "click"), ("dislike",)])
def test_a_dislike_or_a_return_stands_until_the_user_buys_again(kinds):
    bandit = shop(habits())
    bandit.record([event("u", 5, time=LATER), *(event("u", 0, kind, time=LATER + n) for n, kind in enumerate(kinds))])
    assert 0 not in ids(bandit, "u", k=199)
    assert ids(bandit, "u", k=200)[-1] == 0
    bandit.record([event("u", 0)])
    assert 0 in ids(bandit, "u", k=3)


@pytest.mark.parametrize("kind", ["view", "ping"])
def test_a_purchase_outlasts_a_thousand_lesser_events(kind):
    bandit, random = shop(event_weights={"ping": 0}), Random(0)
    bandit.upsert([Item("help")])
    bandit.record(
        [event("u", 2, time=LATER), *(event("u", "help", kind, time=LATER + 1 + random.random()) for _ in range(1200))]
    )
    assert in_taste(ids(bandit, "u", exclude=["help"]), 2) > 0.8
    assert bandit.recommend(user_id="u", only=[2], exclude_history={"event": "purchase"}).items == []
