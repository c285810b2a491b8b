"""A reason is true: taking its cause away lowers the item's score."""

from random import Random

import pytest

from h2n import Bandit, Item
from tests.internals.probes import (
    preview,
)

ITEMS = 120


def loyal_shop():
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


@pytest.fixture(scope="module")
def shop():
    return loyal_shop()


@pytest.mark.parametrize(("relation", "kind"), [("similar", "similar_to"), ("together", "bought_with")])
def test_an_item_is_put_down_to_the_seed_without_which_it_falls(shop, relation, kind):
    for choice in preview(shop, seed_items=["1", "2"], relation=relation, k=6, explain=True).items:
        assert choice.because[0] == {"kind": kind, "item_id": str(int(choice.id) % 4)}
        again = preview(shop, seed_items={"1", "2"} - {choice.because[0]["item_id"]}, relation=relation, k=ITEMS)
        assert next(each.score for each in again.items if each.id == choice.id) < choice.score


def test_nothing_is_said_to_be_bought_with_a_seed_where_no_basket_says_so():
    bandit = Bandit(seed=0, epsilon=0, device="cpu")
    bandit.upsert(Item(n, [f"aisle {n % 4}"]) for n in range(8))
    first, second = bandit.recommend(seed_items=[0], relation="together", k=2, explain=True).items
    assert (first.id, first.because, second.because) == ("4", [{"kind": "similar_to", "item_id": "0"}], [])


def test_a_strangers_first_item_and_one_that_pays_are_called_popular(shop):
    assert preview(shop, k=ITEMS, explain=True).items[0].because == [{"kind": "popular"}]

    bandit = Bandit(seed=0, device="cpu")
    bandit.upsert(map(Item, range(6)))
    assert bandit.recommend(explain=True).items[0].because == []
    for _ in range(40):
        decision = bandit.recommend(k=3)
        bandit.learn(decision, rewards={choice.id: float(choice.id == "4") for choice in decision.items})
    assert [
        choice.id for choice in bandit.recommend(k=6, explain=True).items if {"kind": "popular"} in choice.because
    ] == ["4"]
