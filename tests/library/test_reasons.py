"""A reason is true: taking its cause away lowers the item's score."""

from collections import Counter
from dataclasses import replace
from random import Random

import numpy as np
import pytest

from h2n import Bandit, Item
from h2n.reasons import explain
from h2n.records import Request
from tests.library.shops import frozen

ITEMS = 120


@pytest.fixture(scope="module")
def shop():
    """Users keep to a taste and an aisle or two, buy favourites again, and at night pay only for large items."""
    random, bandit, events = Random(0), Bandit(seed=0, epsilon=0, device="cpu"), []
    bandit.upsert(Item(n, [f"aisle {n % 12}"], {"title": f"thing {n // 2}", "large": n % 8 < 4}) for n in range(ITEMS))
    for user in range(150):
        liked = [4 * int(30 * random.random() ** 2) + user % 4 for _ in range(8)]
        for moment, item in enumerate(liked + liked[:3]):
            events.append({"user_id": user, "item_id": item, "type": "purchase", "time": 1000 * moment**1.3})
    bandit.record(events)
    for _ in range(60):
        hour = random.choice(["day", "night"])
        decision = bandit.recommend({"hour": hour}, user_id=random.randrange(100), k=5)
        paid = {choice.id: float(choice.item.features["large"] == (hour == "night")) for choice in decision.items}
        bandit.learn(decision, rewards=paid)
    return bandit


def request_of(bandit, user, **more):
    return Request(**{"user_id": user, "k": 10, "history": bandit._state.histories.get(user), "explain": True, **more})


def without(request, reason):
    if reason["kind"] == "context":
        return replace(request, context=None)
    if reason.get("item_id") in (request.seed_items or ()):
        return replace(request, seed_items=[seed for seed in request.seed_items if seed != reason["item_id"]])
    is_cause = [
        each == reason.get("item_id") or f"aisle {int(each) % 12}" == reason.get("category")
        for each in request.history["id"]
    ]
    assert any(is_cause)
    return replace(request, history=request.history[~np.array(is_cause)])


def test_taking_a_reason_s_cause_away_lowers_the_score_and_the_strongest_comes_first(shop):
    kinds = Counter()
    for user in range(100, 108):
        request = request_of(shop, str(user), context={"hour": "night"})
        for choice in frozen(shop, [request])[0].items:
            assert 1 <= len(choice.because) <= 3
            kinds.update(reason["kind"] for reason in choice.because)
            changed = [without(request, reason) for reason in choice.because if reason["kind"] != "popular"]
            again = frozen(shop, [replace(each, k=ITEMS, explain=False) for each in changed])
            scores = [next(each.score for each in decision.items if each.id == choice.id) for decision in again]
            assert all(score < choice.score for score in scores)
            assert scores == sorted(scores)
    assert kinds.keys() >= {"follows", "taken_before", "category", "context"}


@pytest.mark.parametrize(("relation", "kind"), [("similar", "similar_to"), ("together", "bought_with")])
def test_an_item_is_put_down_to_the_seed_without_which_it_falls(shop, relation, kind):
    request = request_of(shop, None, seed_items=["1", "2"], relation=relation, k=6)
    for choice in frozen(shop, [request])[0].items:
        assert choice.because[0] == {"kind": kind, "item_id": str(int(choice.id) % 4)}
        again = frozen(shop, [replace(without(request, choice.because[0]), k=ITEMS, explain=False)])[0]
        assert next(each.score for each in again.items if each.id == choice.id) < choice.score


def test_nothing_is_said_to_be_bought_with_a_seed_where_no_basket_says_so():
    bandit = Bandit(seed=0, epsilon=0, device="cpu")
    bandit.upsert(Item(n, [f"aisle {n % 4}"]) for n in range(8))
    first, second = bandit.recommend(seed_items=[0], relation="together", k=2, explain=True).items
    assert (first.id, first.because, second.because) == ("4", [{"kind": "similar_to", "item_id": "0"}], [])


def test_only_what_sells_or_pays_well_is_called_popular(shop):
    sales = Counter(item for history in shop._state.histories.of_user.values() for item in set(history["id"]))
    choices = frozen(shop, [request_of(shop, None, k=ITEMS)])[0].items
    assert choices[0].because == [{"kind": "popular"}]
    named = {choice.id for choice in choices if choice.because}.difference(shop._state.snapshot.top_items[:20])
    assert min(map(sales.get, named)) > np.median([*sales.values()])

    bandit = Bandit(seed=0, device="cpu")
    bandit.upsert(map(Item, range(6)))
    assert bandit.recommend(explain=True).items[0].because == []
    for _ in range(40):
        decision = bandit.recommend(k=3)
        bandit.learn(decision, rewards={choice.id: float(choice.id == "4") for choice in decision.items})
    assert [
        choice.id for choice in bandit.recommend(k=6, explain=True).items if {"kind": "popular"} in choice.because
    ] == ["4"]


@pytest.mark.parametrize(("k", "most"), [(10, 25), (100, 64)])
def test_the_rescorings_are_bounded_and_a_cause_without_effect_is_not_named(shop, k, most):
    history = np.concatenate([shop._state.histories.get(str(user)) for user in range(40)])
    request = request_of(shop, "0", history=history, seed_items=[str(n) for n in range(20, 120)], context={"a": 1})
    asked = []

    def rescore(changed):
        asked.append(changed)
        return np.ones(k)

    assert explain(request, range(1, k + 1), shop._state.catalog.view(), shop._state.snapshot, rescore) == [[]] * k
    assert 10 < len(asked) <= most
