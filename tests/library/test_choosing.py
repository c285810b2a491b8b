"""Filters, slates and probabilities."""

import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import permutations
from random import Random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from h2n import Bandit, Item
from h2n.policy import Policy
from h2n.ranking.slate import Ranking, place_draw
from h2n.records import Request
from h2n.retrieval.shortlist import shortlist
from tests.library.shops import contexts, frozen, trained, vector_items

CONTEXT = contexts(1)[0]
FILTERED = {"filter": "always", "leaf_size": 8, "shortlist": 2}
SHAPES = {
    "whole": {},
    "filtered": {"advanced": FILTERED},
    "three levels": {"advanced": FILTERED | {"levels": 3}},
    "paper": {"preset": "paper"},
    "paper, three levels": {"preset": "paper", "advanced": {"levels": 3, "groups": 3}},
}
ITEMS = vector_items(60)
IDS = [item.id for item in ITEMS]
some_ids = st.none() | st.lists(st.sampled_from([*IDS, "unknown"]), max_size=70)
some_categories = st.none() | st.lists(
    st.sampled_from(["dept 0", "dept 1 > aisle 1", "dept 0 > aisle 2", "dept"]), max_size=3
)


@pytest.fixture(scope="module", params=SHAPES)
def bandit(request):
    return trained(epsilon=0.3, top_categories=2, **SHAPES[request.param])


def eligible(only, exclude, categories):
    return {
        item.id
        for item in ITEMS
        if (only is None or item.id in only)
        and item.id not in (exclude or ())
        and (
            categories is None
            or any(f"{path} > ".startswith(f"{c} > ") for path in item.categories for c in categories)
        )
    }


@settings(max_examples=60, deadline=None, derandomize=True)
@given(some_ids, some_ids, some_categories, st.integers(1, 70), st.booleans())
def test_a_slate_is_full_distinct_and_passes_every_filter(bandit, only, exclude, categories, k, inline):
    request = Request(
        CONTEXT, k=k, candidates=ITEMS if inline else None, only=only, exclude=exclude, categories=categories
    )
    decision, allowed = frozen(bandit, [request])[0], eligible(only, exclude, categories)
    ids = [choice.id for choice in decision.items]
    assert len(set(ids)) == len(ids) == min(k, len(allowed))
    assert set(ids) <= allowed
    assert decision.eligible == len(allowed)
    assert all(0 < choice.probability <= 1 and 0 <= choice.expected_reward <= 1 for choice in decision.items)


@pytest.mark.parametrize("filters", [{"k": 3}, {"categories": ["dept 0"], "exclude": IDS[:9]}])
def test_frequencies_match_the_probabilities_on_a_frozen_model(bandit, filters):
    rounds, request = 2000, Request(CONTEXT, **filters)
    decisions = [decision for _ in range(rounds // 200) for decision in frozen(bandit, [request] * 200)]
    seen = Counter((slot, c.id, round(c.probability, 9)) for d in decisions for slot, c in enumerate(d.items))
    assert len({key[:2] for key in seen}) == len(seen)
    for (_, _, chance), count in seen.items():
        assert abs(count - rounds * chance) < 4.5 * (rounds * chance * (1 - chance)) ** 0.5 + 2
    assert sum(any(c.explored for c in d.items) for d in decisions) == pytest.approx(0.3 * rounds, rel=0.15)
    assert max(sum(c.explored for c in d.items) for d in decisions) == 1
    state = bandit._state
    stated = state.policy.probabilities(
        state.snapshot, state.catalog.view(), request, [c.id for c in decisions[0].items]
    )
    assert stated == pytest.approx([choice.probability for choice in decisions[0].items])


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 2), min_size=1, max_size=4), st.integers(1, 4), st.integers(0, 2))
def test_probabilities_equal_an_enumeration_of_ties_and_draws(values, k, unscored):
    k, count, epsilon = min(k, len(values)), len(values) + unscored, 0.25
    orders = [sorted(order, key=lambda row: -values[row - 1])[:k] for order in permutations(range(1, len(values) + 1))]
    chances = Counter()
    for order in orders:
        chances.update({(slot, row): (1 - epsilon) / len(orders) for slot, row in enumerate(order)})
        for slot in range(k):
            for row in range(1, count + 1):
                slate = list(order)
                place_draw(slate, slot, row)
                chances.update(dict.fromkeys(enumerate(slate), epsilon / (len(orders) * k * count)))
    ranking = Ranking(np.arange(1, len(values) + 1), np.array(values, np.float32), k)
    assert ranking.sample(Random(0)) in orders
    for row in range(1, count + 1):
        assert ranking.probabilities([row] * k, epsilon, count) == pytest.approx(
            [chances[slot, row] for slot in range(k)]
        )


def test_a_batch_decides_as_its_requests_would_alone():
    bandit = trained(epsilon=0, advanced=FILTERED | {"levels": 3})
    filters = [{}, {"only": IDS[:30]}, {"categories": ["dept 1"]}, {"candidates": ITEMS[:9]}, {"only": []}, {"k": 40}]
    requests = [Request(context, f"u{n}", **filters[n % 6]) for n, context in enumerate(contexts(24))]
    for together, request in zip(frozen(bandit, requests), requests, strict=True):
        alone = frozen(bandit, [request])[0]
        assert [c.id for c in together.items] == [c.id for c in alone.items]
        assert [c.expected_reward for c in together.items] == pytest.approx(
            [c.expected_reward for c in alone.items], abs=1e-5
        )


def test_readers_that_share_a_view_do_not_disturb_each_other(bandit):
    state, view = bandit._state, bandit._state.catalog.view()
    filters = [{}, {"only": IDS[:30]}, {"categories": ["dept 1"], "exclude": IDS[20:]}]
    requests = [Request(context, k=3, **filters[n % 3]) for n, context in enumerate(contexts(30))]

    def read(seed):
        policy = Policy(state.settings, seed)
        return [policy.decide(state.snapshot, view, [request]) for request in requests]

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(read, range(4))) == list(map(read, range(4)))


def test_one_eligible_item_has_probability_one(bandit):
    assert {(d.items[0].id, d.items[0].probability) for d in frozen(bandit, [Request(CONTEXT, only=["i7"])] * 20)} == {
        ("i7", 1)
    }


def test_only_reaches_items_outside_the_top_categories():
    bandit = trained(epsilon=0, top_categories=1, preset="paper")
    (top,) = bandit.recommend(CONTEXT).selected_categories
    outside = [item.id for item in ITEMS if top not in item.categories]
    assert bandit.recommend(CONTEXT, only=outside).items[0].id in outside


def test_a_fixed_ranking_is_followed_and_filled_up_at_random(bandit):
    request = Request(CONTEXT, k=3, only=IDS[:6], fixed_order=["i50", "i4", "gone", "i2"])
    decisions = frozen(bandit, [request] * 60)
    assert {tuple((c.id, c.probability) for c in d.items[:2]) for d in decisions} == {(("i4", 1), ("i2", 1))}
    assert {(d.items[2].id, d.items[2].probability) for d in decisions} == {(i, 0.25) for i in ("i0", "i1", "i3", "i5")}


def test_deactivated_removed_and_expired_items_are_gone(monkeypatch):
    bandit, now = Bandit(seed=0), time.time()
    bandit.upsert(
        [Item("stays"), Item("off"), Item("removed"), Item("news", expires_at=now + 60), Item("old", expires_at=1)]
    )
    bandit.upsert([Item("off", active=False)])
    bandit.upsert([Item("off", ["synced again"])])
    bandit.remove(["removed", "unknown"])
    assert {choice.id for choice in bandit.recommend(k=9).items} == {"stays", "news"}
    monkeypatch.setattr(time, "time", lambda: now + 61)
    assert [choice.id for choice in bandit.recommend(k=9).items] == ["stays"]
    bandit.upsert([Item("off", active=True), Item("news")])
    assert len(bandit.recommend(k=9).items) == 3


def test_a_first_vector_on_an_inactive_item_leaves_filters_true():
    bandit = Bandit(seed=0, epsilon=0)
    for item in (Item("z", ["Z"]), Item("a", ["A"]), Item("v", features=[1, 2], active=False)):
        bandit.upsert([item])
        assert [choice.id for choice in bandit.recommend(categories=["Z"]).items] == ["z"]


def test_a_launched_item_is_an_arrival_and_the_shortlist_passes_over_deleted_ones():
    bandit = trained(advanced=FILTERED)
    best = bandit._state.snapshot.top_items
    bandit.upsert([Item("staged", active=False)])
    bandit.upsert([Item("staged", active=True)])
    bandit.remove(best[:2])
    rows = shortlist(bandit._state.catalog.view(), bandit._state.snapshot, 2)
    assert [bandit._state.catalog.store.ids[row] for row in rows] == best[2:4]
    view = bandit._state.catalog.view()
    assert [view.items.ids[row] for row in view.arrivals] == ["staged"]


def test_work_is_bounded_whatever_the_categories_look_like():
    random = np.random.default_rng(0)
    bandit = Bandit(seed=0, epsilon=0, advanced={"leaf_size": 8})
    bandit.upsert(Item(n, ["Huge"] if n % 2 else [], vector) for n, vector in enumerate(random.normal(size=(6000, 4))))
    decision = bandit.recommend(CONTEXT, debug=True)
    assert decision.arms_scored <= 4 * 8
    assert {node["level"] for node in decision.debug["categories"]} == {1, 2}
    assert len(decision.debug["categories"]) < 200
    assert set(decision.selected_categories) <= {"Huge"}


def test_the_same_seed_and_calls_give_the_same_decisions():
    first, second = (trained(epsilon=0.3, advanced=FILTERED) for _ in range(2))
    assert [first.recommend(c, k=3) for c in contexts(20)] == [second.recommend(c, k=3) for c in contexts(20)]
