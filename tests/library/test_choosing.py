"""Filters, slates and probabilities."""

import time
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from h2n import Bandit, Item
from tests.internals.probes import (
    preview,
    previews,
    stated_chances,
)
from tests.library.shops import contexts, scores, trained, vector_items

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
    asked = {"candidates": ITEMS if inline else None, "only": only, "exclude": exclude, "categories": categories}
    decision, allowed = preview(bandit, CONTEXT, k=k, **asked), eligible(only, exclude, categories)
    ids = [choice.id for choice in decision.items]
    assert len(set(ids)) == len(ids) == min(k, len(allowed))
    assert set(ids) <= allowed
    assert decision.eligible == len(allowed)
    assert all(0 < choice.probability <= 1 and 0 <= choice.expected_reward <= 1 for choice in decision.items)


@pytest.mark.parametrize("filters", [{"k": 3}, {"categories": ["dept 0"], "exclude": IDS[:9]}])
def test_frequencies_match_the_probabilities_on_a_frozen_model(bandit, filters):
    rounds = 2000
    decisions = [decision for _ in range(rounds // 200) for decision in previews(bandit, 200, CONTEXT, **filters)]
    seen = Counter((slot, c.id, round(c.probability, 9)) for d in decisions for slot, c in enumerate(d.items))
    assert len({key[:2] for key in seen}) == len(seen)
    for (_, _, chance), count in seen.items():
        assert abs(count - rounds * chance) < 4.5 * (rounds * chance * (1 - chance)) ** 0.5 + 2
    assert sum(any(c.explored for c in d.items) for d in decisions) == pytest.approx(0.3 * rounds, rel=0.15)
    assert max(sum(c.explored for c in d.items) for d in decisions) == 1
    stated = stated_chances(bandit, CONTEXT, **filters)([c.id for c in decisions[0].items])
    assert stated == pytest.approx([choice.probability for choice in decisions[0].items])


def test_one_eligible_item_has_probability_one(bandit):
    assert {(d.items[0].id, d.items[0].probability) for d in previews(bandit, 20, CONTEXT, only=["i7"])} == {("i7", 1)}


def test_only_reaches_items_outside_the_top_categories():
    bandit = trained(epsilon=0, top_categories=1, preset="paper")
    (top,) = bandit.recommend(CONTEXT).selected_categories
    outside = [item.id for item in ITEMS if top not in item.categories]
    assert bandit.recommend(CONTEXT, only=outside).items[0].id in outside


def test_a_fixed_ranking_is_followed_and_filled_up_at_random(bandit):
    decisions = previews(bandit, 60, CONTEXT, k=3, only=IDS[:6], fixed_order=["i50", "i4", "gone", "i2"])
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


@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize("features", [None, [0.0, 0.0], [1.0, 2.0], {"size": 3}])
def test_blank_or_identical_items_get_finite_scores_and_share_the_traffic(preset, features):
    bandit = Bandit(seed=0, preset=preset, epsilon=0, device="cpu")
    bandit.upsert([Item(name, features=features) for name in "abcd"])
    if preset == "default" or isinstance(features, list):
        bandit.learn(bandit.recommend([0.0, 0.0], candidates=[Item("other", features=features)]), 1.0)
        decisions = previews(bandit, 200, [0.0, 0.0])
        assert {decision.items[0].id for decision in decisions} == set("abcd")
        assert {decision.items[0].probability for decision in decisions} == {0.25}
    bandit.learn(bandit.recommend([0.0, 0.0]), 1.0)
    assert np.isfinite(list(scores(bandit, [0.0, 0.0]).values())).all()
