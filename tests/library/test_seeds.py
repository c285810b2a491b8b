"""What goes with a request's seed items: by who took both, by baskets, and by what the items are."""

from random import Random

import numpy as np
import pytest

from h2n import Bandit, Item
from tests.internals.probes import (
    bandit_of_public_log,
)

DAY = 86_400
COMMON = ["red", "blue", "large", "small", "classic", "deluxe", "set", "pack"]


def titled(count, key="title"):
    random = Random(0)
    return [
        Item(n, [f"aisle {n % 20}"], {key: " ".join(random.sample(COMMON, 3)) + f" model{n}"}) for n in range(count)
    ]


def shop(items, events=(), **settings):
    bandit = Bandit(**{"seed": 0, "epsilon": 0, "device": "cpu", "new_items": {"share": 0}, **settings})
    bandit.upsert(items)
    if events:
        bandit.record(events)
    return bandit


def ids(bandit, seeds, relation="similar", k=3, **more):
    return [choice.id for choice in bandit.recommend(seed_items=seeds, relation=relation, k=k, **more).items]


def bought(user, items, **more):
    return [{"user_id": user, "item_id": item, "type": "purchase", **more} for item in items]


def in_tastes(users=100, items=200):
    """A user buys only items whose number ends as their own, on different days."""
    random = Random(1)
    return [
        event
        for user in range(users)
        for day, n in enumerate(random.sample(range(items // 10), 6))
        for event in bought(user, [10 * n + user % 10], time=day * DAY)
    ]


@pytest.mark.parametrize(("count", "has_events"), [(60, False), (200, True), (3000, False), (3000, True)])
@pytest.mark.parametrize("key", ["title", "productName"])
def test_a_seed_without_events_finds_the_items_that_share_its_rare_words(count, has_events, key):
    kin = [Item(f"kin{n}", [f"aisle {n + 1}"], {key: f"Large Zorblax {word}"}) for n, word in enumerate(COMMON[:3])]
    seed = Item("seed", ["aisle 0"], {key: "ZORBLAX-kettle, red deluxe"})
    bandit = shop([*titled(count, key), *kin, seed], in_tastes() if has_events else ())
    assert set(ids(bandit, ["seed"])) == {"kin0", "kin1", "kin2"}
    assert set(ids(bandit, ["seed"], "together")) & {"kin0", "kin1", "kin2"}


@pytest.mark.parametrize("count", [100, 5000])
def test_a_seed_without_events_finds_the_nearest_vectors_and_its_own_category(count):
    random = np.random.default_rng(0)
    centres = random.normal(size=(20, 16))
    vectors = centres[np.arange(count) % 20] + 0.2 * random.normal(size=(count, 16))
    bandit = shop(Item(n, [], vector.tolist()) for n, vector in enumerate(vectors))
    assert [int(each) % 20 for each in ids(bandit, [7], k=4)] == [7] * 4
    bandit = shop(Item(n, [f"dept {n % 4} > aisle {n % 20}"]) for n in range(count))
    assert [int(each) % 20 for each in ids(bandit, [7], k=4)] == [7] * 4


def test_title_words_follow_writes():
    bandit = shop([*titled(1200), Item("seed", [], {"title": "zorblax"}), Item("old", [], {"title": "zorblax red"})])
    assert ids(bandit, ["seed"], k=1) == ["old"]
    bandit.upsert([Item("old", [], {"title": "plain red"}), Item("new", [], {"title": "zorblax set"})])
    assert ids(bandit, ["seed"], k=1) == ["new"]


def test_a_title_among_the_attributes_counts_too_and_follows_its_changes():
    def named(**titles):
        return [Item(name, attributes={"title": title}) for name, title in titles.items()]

    bandit = shop([*titled(1200), *named(seed="zorblax", old="zorblax red", new="plain")])
    assert ids(bandit, ["seed"], k=1) == ["old"]
    bandit.upsert(named(old="plain", new="zorblax red"))
    assert ids(bandit, ["seed"], k=1) == ["new"]


def test_a_warm_seed_gets_what_its_users_take_and_also_its_sequel_without_events():
    sequel = Item("sequel", ["aisle 3"], {"title": "model3 returns"})
    bandit = shop([*titled(1500), sequel], in_tastes())
    shown = ids(bandit, [3], k=10)
    assert "sequel" in shown
    assert all(int(each) % 10 == 3 and int(each) < 200 for each in shown if each != "sequel")


def test_a_user_s_dislikes_count_beside_the_seeds():
    bandit = shop(titled(200), in_tastes())
    first = ids(bandit, [3])[0]
    bandit.record([{"user_id": "u", "item_id": first, "type": "dislike"}])
    assert first not in ids(bandit, [3], user_id="u")


@pytest.mark.parametrize("marked_by", ["basket_id", "time"])
def test_together_is_the_same_basket_and_not_the_same_user(marked_by):
    events = []
    for user in range(60):
        for trip, items in enumerate([[0, 1], [2, 3]] if user < 20 else [[10 + user % 30, 40 + user % 7]]):
            for place, item in enumerate(items):
                marks = {"basket_id": f"{user}:{trip}", "time": trip * DAY + 600 * place}
                events += bought(user, [item], **{marked_by: marks[marked_by]})
    bandit = shop(map(Item, range(50)), events)
    assert [ids(bandit, [seed], "together", k=1) for seed in range(4)] == [["1"], ["0"], ["3"], ["2"]]


def test_without_times_or_without_shared_visits_together_is_who_took_both():
    for events in (in_tastes(), [event | {"time": None} for event in in_tastes()]):
        assert [int(each) % 10 for each in ids(shop(map(Item, range(200)), events), [3], "together")] == [3] * 3


def test_new_pasta_and_new_sauce_go_together_as_their_categories_do():
    shelves = ["pasta", "sauce", *(f"aisle {n}" for n in range(98))]
    random, events = Random(0), []
    for user in range(400):
        pair = [0, 1] if user < 60 else random.sample(range(2, 100), 2)
        events += bought(user, [shelf + 100 * random.randrange(4) for shelf in pair])
    bandit = shop((Item(n, [shelves[n % 100]]) for n in range(1500)), events)
    shown = [int(each) for each in ids(bandit, [1400], "together", k=10)]
    assert set(shown[:4]) == {1, 101, 201, 301}
    assert [each % 100 for each in shown] == [1] * 10


def flooded_shop():
    honest = [event for user in range(60) for event in bought(user, [0, 1] if user < 8 else [3 + user, 4 + user])]
    flood = [event for trip in range(500) for event in bought("flood", [0, 2], basket_id=str(trip))]
    return shop(map(Item, range(1000)), honest + flood + bought("huge", range(1000), basket_id="all"))


def test_neither_one_account_nor_one_huge_basket_takes_over_a_cart():
    assert ids(flooded_shop(), [0], "together", k=1) == ["1"]


def test_inline_candidates_are_ranked_by_a_stored_seed():
    bandit = shop([*titled(200), Item("seed", [], {"title": "zorblax kettle"})], in_tastes())
    candidates = [*titled(12)[4:], Item(13), Item("kin", [], {"name": "zorblax toaster"})]
    assert ids(bandit, ["seed"], k=1, candidates=candidates) == ["kin"]
    assert ids(bandit, [3], k=1, candidates=candidates) == ["13"]


@pytest.mark.slow
def test_what_resembles_a_well_known_film_makes_sense():
    _, bandit = bandit_of_public_log("movielens")
    for film, genre, sequel in ((1, "Animation", "Toy Story 2"), (2571, "Sci-Fi", "Matrix Reloaded")):
        shown = [choice.item for choice in bandit.recommend(seed_items=[film], k=10).items]
        assert sum(genre in item.categories for item in shown) >= 8
        assert any(item.features["title"].startswith(sequel) for item in shown)
