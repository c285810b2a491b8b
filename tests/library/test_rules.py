"""Filters, boosts, caps and pins bind every slot, and the probabilities stay true under them."""

from collections import Counter
from dataclasses import replace
from random import Random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from h2n import Bandit, InvalidInput, Item
from tests.internals.probes import (
    catch_up,
    labels_taken,
    preview,
    previews,
    stated_chances,
)
from tests.library.plain_rules import factor_of, kept_pins, matches, within_caps
from tests.library.shops import contexts, train, vector_items

CONTEXT = contexts(1)[0]
FILTERED = {"filter": "always", "leaf_size": 4, "shortlist": 2}
SHAPES = {"whole": {}, "filtered": {"advanced": FILTERED | {"levels": 3}}, "paper": {"preset": "paper"}}


def with_attributes(items):
    random = Random(0)
    return [
        replace(
            item,
            categories=list(map(str, item.categories)),
            attributes={
                "price": n % 20,
                "brand": random.choice([*"wxyz", None]),
                "tags": random.sample("pqrst", random.randrange(3)),
            },
        )
        for n, item in enumerate(items)
    ]


# The last eight arrive after learning has begun. Some items are twins, so that their scores tie.
ITEMS = with_attributes(
    replace(item, features=[1.0, 0.0, 0.0, 0.0]) if n % 5 == 0 else item for n, item in enumerate(vector_items(48))
)
BY_ID = {item.id: item for item in ITEMS}
IDS = list(BY_ID)


def shop(**options):
    bandit = Bandit(seed=0, top_categories=2, new_items={"share": 0.1}, **{"epsilon": 0.4} | options)
    bandit.upsert(ITEMS[:40])
    train(bandit, 12).upsert(ITEMS[40:])
    return bandit


@pytest.fixture(scope="module")
def shops():
    return {name: shop(**shape) for name, shape in SHAPES.items()}


filters = st.sampled_from(
    [{}, {"price": {"$lt": 10}}, {"price": 3}, {"tags": "p"}, {"brand": {"$ne": "x"}}, {"$category": "dept 1"}]
)
pins = st.lists(
    st.fixed_dictionaries({"id": st.sampled_from([*IDS[:12], IDS[-1], "unknown"]), "slot": st.integers(0, 7)}),
    max_size=4,
    unique_by=(lambda pin: pin["id"], lambda pin: pin["slot"]),
)
boosts = st.lists(st.fixed_dictionaries({"where": filters, "factor": st.sampled_from([1e-6, 0.5, 3, 1e6])}), max_size=2)
caps = st.dictionaries(st.sampled_from(["brand", "tags", "category", "$category", "none"]), st.integers(1, 3))
all_rules = st.fixed_dictionaries(
    {"where": st.none() | filters, "boost": boosts, "max_per": caps, "pinned_items": pins}
)
ways_to_ask = st.sampled_from(
    [
        {},
        {"exclude": IDS[::4], "categories": ["dept 0"]},
        {"only": IDS[:6]},
        {"candidates": ITEMS[:30]},
        {"seed_items": ["i1"]},
        {"base_scores": {each: n % 7 for n, each in enumerate(IDS[:25])}},
        {"fixed_order": IDS[9:3:-1]},
        {"fixed_order": []},
    ]
)


def eligible_for(where, only=None, base_scores=None, candidates=ITEMS, exclude=(), seed_items=(), categories=None, **_):
    allowed = only or base_scores or IDS
    return {
        item.id: item
        for item in candidates
        if item.id in allowed
        and item.id not in [*exclude, *seed_items]
        and matches(item, {"$category": {"$in": categories}} if categories else None)
        and matches(item, where)
    }


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.sampled_from(list(SHAPES)), all_rules, ways_to_ask, st.sampled_from([1, 2, 4, 8, 60]))
def test_no_slate_breaks_a_rule_or_is_short_without_need(shops, shape, rules, asked, k):
    eligible = eligible_for(rules["where"], **asked)
    pinned = kept_pins(eligible, rules["pinned_items"], rules["max_per"], k)
    for decision in previews(shops[shape], 3, CONTEXT, k=k, **rules, **asked):
        ids = [choice.id for choice in decision.items]
        assert len(set(ids)) == len(ids) <= k
        assert set(ids) <= set(eligible)
        assert decision.eligible == len(eligible)
        assert within_caps(slate := [eligible[each] for each in ids], rules["max_per"])
        left_out = [item for item in eligible.values() if item.id not in ids]
        assert len(ids) == k or not any(within_caps([*slate, item], rules["max_per"]) for item in left_out)
        for slot, item in pinned.items():
            assert ids.index(item.id) == slot or slot >= len(ids)
            assert decision.items[ids.index(item.id)].probability == 1
    assert min(chances := [choice.probability for choice in decision.items], default=1) > 0
    assert stated_chances(shops[shape], CONTEXT, k=k, **rules, **asked)(ids) == pytest.approx(chances)


CHEAP, BOOST = {"price": {"$lt": 8}}, [{"where": {"brand": "x"}, "factor": 3}, {"where": {"tags": "q"}, "factor": 0.2}]
PINS = [{"id": "i3", "slot": 1}, {"id": "i19", "slot": 0}]
EVERY_RULE = {"where": CHEAP, "boost": BOOST, "max_per": {"brand": 1, "category": 2}, "pinned_items": PINS}
CASES = {
    "where": ("filtered", {"where": CHEAP}, {"k": 2}),
    "boost and pins": ("whole", {"boost": BOOST, "pinned_items": PINS}, {"k": 4, "only": IDS[:8] + IDS[-3:]}),
    "caps on a list": ("whole", {"where": CHEAP, "max_per": {"tags": 1}}, {"k": 4}),
    "cut short": ("whole", {"where": {"brand": {"$exists": True}}, "max_per": {"brand": 1, "tags": 1}}, {"k": 9}),
    "every rule": ("filtered", EVERY_RULE, {"k": 4}),
    "fixed order": ("whole", {"where": CHEAP, "pinned_items": PINS}, {"k": 4, "fixed_order": ["i3", "i9", "i2"]}),
}


@pytest.mark.parametrize("case", CASES)
def test_frequencies_match_the_probabilities(shops, case):
    shape, rules, asked = CASES[case]
    rounds, chances_of = 1000, stated_chances(shops[shape], CONTEXT, **rules, **asked)
    decisions = previews(shops[shape], rounds, CONTEXT, **rules, **asked)
    seen = Counter((slot, choice.id) for decision in decisions for slot, choice in enumerate(decision.items))
    stated = {each: chances_of([each] * len(decisions[0].items)) for each in IDS}
    assert np.sum(list(stated.values()), 0) == pytest.approx(1)
    assert all(abs(c.probability - stated[c.id][n]) < 1e-9 for d in decisions for n, c in enumerate(d.items))
    for each, chances in stated.items():
        for slot, chance in enumerate(chances):
            assert abs(seen[slot, each] - rounds * chance) <= 4.5 * (rounds * chance * (1 - chance)) ** 0.5 + (
                chance > 0
            )
    tried = sum(c.id in IDS[40:] and not c.explored and c.probability < 0.2 for d in decisions for c in d.items)
    assert tried > 50 or "fixed_order" in asked


def test_under_caps_the_draw_is_uniform_over_what_fits_in_its_slot():
    bandit, caps = shop(), {"brand": 1, "tags": 2}
    asked = {"context": CONTEXT, "k": 3, "exclude": IDS[40:], "max_per": caps}
    chances_of = stated_chances(bandit, **asked)
    decision = next(each for each in previews(bandit, 20, **asked) if not any(c.explored for c in each.items))
    best = [BY_ID[choice.id] for choice in decision.items]
    stated = {item.id: chances_of([item.id] * 3) for item in ITEMS[:40] if item not in best}
    for slot in range(3):
        fitting = {each for each in stated if within_caps([*best[:slot], BY_ID[each], *best[slot + 1 :]], caps)}
        wanted = {each: (each in fitting) * 0.4 / 3 / (len(fitting) + 3) for each in stated}
        assert {each: chances[slot] for each, chances in stated.items()} == pytest.approx(wanted)


@pytest.fixture(scope="module")
def greedy():
    bandit = Bandit(seed=0, epsilon=0, reward_range=(-1, 1))
    bandit.upsert(ITEMS)
    return train(bandit, 12)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(boosts, caps, st.sampled_from([{}, {"seed_items": ["i1"]}]))
def test_a_slate_is_the_best_by_boosted_score_that_fits(greedy, boost, max_per, asked):
    plain = preview(greedy, CONTEXT, k=48, **asked).items
    above_bottom = {choice.id: choice.score + 1 for choice in plain}
    score_of = {i: s * factor_of(BY_ID[i], boost) ** np.sign(s) for i, s in above_bottom.items()}
    slate = []
    for choice in preview(greedy, CONTEXT, k=6, boost=boost, max_per=max_per, **asked).items:
        fitting = [i for i in score_of if BY_ID[i] not in slate and within_caps([*slate, BY_ID[i]], max_per)]
        assert score_of[choice.id] == pytest.approx(max(map(score_of.get, fitting)), rel=1e-3)
        assert choice.score + 1 == pytest.approx(score_of[choice.id], rel=1e-3, abs=1e-14)
        slate.append(BY_ID[choice.id])


@pytest.fixture(scope="module")
def large():
    """3,000 items, of which the category filter scores about 30. A tenth are in the category "rare"."""
    bandit = Bandit(seed=0, epsilon=0, top_categories=2, advanced={"leaf_size": 16, "filter_above": 20, "levels": 3})
    vectors = np.random.default_rng(0).normal(size=(3000, 4))
    bandit.upsert(
        Item(n, [f"aisle {n % 9}" if n % 10 else "rare"], vector, attributes={"n": n, "lot": n % 100})
        for n, vector in enumerate(vectors)
    )
    return bandit


@pytest.mark.parametrize("where", [{"lot": 7}, {"n": {"$lt": 25}}, {"$category": "rare", "n": {"$gt": 2000}}])
def test_a_narrow_filter_fills_the_slate_from_anywhere_in_the_catalogue(large, where):
    decision = preview(large, CONTEXT, k=25, where=where, return_attributes=True)
    assert sum(matches(replace(choice.item, attributes=choice.attributes), where) for choice in decision.items) == 25


def test_a_sparse_filter_looks_into_more_leaves_and_scores_no_more_items(large):
    plain, sparse = preview(large, CONTEXT), preview(large, CONTEXT, where={"lot": {"$lt": 15}})
    assert plain.arms_scored / 3 < sparse.arms_scored <= 2 * 16


def test_caps_and_boosts_reach_past_the_categories_that_the_filter_kept(large):
    def served(k=3, **rules):
        return preview(large, CONTEXT, k=k, **rules).items

    kept = preview(large, CONTEXT).selected_categories
    other = next(path for path in (f"aisle {n}" for n in range(9)) if path not in kept)
    one_of_each = served(12, max_per={"category": 1})
    assert len({choice.item.categories for choice in one_of_each}) == len(one_of_each) == 10
    assert np.diff([choice.score for choice in one_of_each]).max() < 1e-5
    assert {c.id for c in served(boost=[{"where": {"n": {"$in": [5, 77, 901]}}, "factor": 9}])} == {"5", "77", "901"}
    assert {c.item.categories for c in served(boost=[{"where": {"$category": other}, "factor": 9}])} == {(other,)}
    buried = served(boost=[{"where": {"$category": {"$in": kept}}, "factor": 0.01}])
    assert not {choice.item.categories[0] for choice in buried} & set(kept)


def test_a_fixed_order_takes_boosts_by_rank_and_is_certain_under_caps(greedy):
    boost = [{"where": {"$id": "i4"}, "factor": 2.5}, {"where": {"$id": "i1"}, "factor": 0.1}]
    decision = preview(greedy, CONTEXT, k=4, fixed_order=IDS[1:6], boost=boost)
    assert [choice.id for choice in decision.items] == ["i4", "i2", "i3", "i5"]
    asked = {"k": 4, "fixed_order": ["i1"], "max_per": {"category": 1}}
    slates = [
        tuple((choice.id, choice.probability) for choice in decision.items)
        for decision in (preview(greedy, CONTEXT, user_id=user, **asked) for user in "aab")
    ]
    assert slates[0] == slates[1] != slates[2]
    assert {chance for slate in slates for _, chance in slate} == {1}


def test_pins_and_boosts_are_explained_and_a_pin_takes_feedback():
    bandit, boost = shop(epsilon=0), [{"where": {"$id": "i5"}, "factor": 1000}]
    decision = bandit.recommend(CONTEXT, k=3, exclude=IDS[40:], boost=boost, pinned_items=PINS[:1], explain=True)
    first, pinned, last = decision.items
    assert (first.id, first.because[0]) == ("i5", {"kind": "boosted"})
    assert (pinned.id, pinned.because) == ("i3", [{"kind": "pinned"}])
    assert {"kind": "boosted"} not in last.because
    learned = labels_taken(bandit)
    bandit.learn(decision, rewards={"i3": 1})
    catch_up(bandit)
    assert labels_taken(bandit) == learned + 1


def test_a_bad_rule_changes_nothing():
    bandit = Bandit(seed=0)
    bandit.upsert([Item("a")])
    with pytest.raises(InvalidInput, match=r"where\.price\.\$near"):
        bandit.recommend([1.0, 2.0], user_id="u", where={"price": {"$near": 1}})
    assert bandit.recommend([1.0], user_id="u", exclude_history={"event": "shown"}).eligible == 1


@pytest.mark.parametrize("asked", [{}, {"base_scores": {"i2": 1.0}}, {"seed_items": ["i9"]}, {"candidates": ITEMS[:3]}])
@pytest.mark.parametrize("ids", [["i9", "i2", "i30"], ["i9", "unknown", "i2"]])
def test_a_baseline_is_served_as_given_whatever_the_rules_say(shops, ids, asked):
    asked = asked | EVERY_RULE | {"k": 3, "exclude": ["i9"], "baseline": [*ids, "i0"], "return_attributes": ["price"]}
    decision = preview(shops["filtered"], CONTEXT, **asked)
    assert [(choice.id, choice.probability) for choice in decision.items] == [(each, 1) for each in ids]
    assert decision.items[0].item.features == pytest.approx(BY_ID["i9"].features)
    assert decision.items[0].attributes == {"price": 9}
    assert stated_chances(shops["filtered"], CONTEXT, **asked)([ids[0], ids[2], ids[1]]) == [1, 0, 0]
