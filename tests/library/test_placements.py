"""Priors, placements, new items and fading. The cases that need learning are in benchmarks/cases/placements.py."""

from collections import Counter

import pytest

from benchmarks.cases.placements import bestsellers_pay, ids, shop, visit
from h2n import Bandit, InvalidInput, Item
from tests.internals.probes import (
    catch_up,
    on_trial,
    preview,
    previews,
    stated_chances,
)
from tests.library.shops import trained

FILTERED = {"filter": "always", "leaf_size": 16, "shortlist": 4}
SEARCH = {"k": 4, "base_scores": {n: -n for n in range(4, 9)}, "placement": "search"}


def home_trained(has_history, **settings):
    bandit, random = shop(0, has_history, **settings)
    visit(bandit, random, 40, bestsellers_pay, k=5, placement="home")
    return bandit


def shop_with_arrivals():
    bandit = home_trained(True, epsilon=0.2, new_items={"share": 0.3}, advanced=FILTERED)
    bandit.upsert(Item(f"new {n}", [f"aisle {n % 2}"]) for n in range(8))
    return bandit


@pytest.fixture(scope="module")
def with_arrivals():
    return shop_with_arrivals()


@pytest.mark.parametrize("has_history", [None, False, True], ids=["untrained", "trained", "with history"])
def test_the_order_starts_as_the_callers_at_any_scale(has_history):
    settings = {"epsilon": 0, "advanced": FILTERED}
    bandit = shop(0, False, **settings)[0] if has_history is None else home_trained(has_history, **settings)
    bandit.upsert([Item(200)])
    order = [str(n) for n in range(200, -1, -2)]  # the bestsellers come last
    for scale, shift in [(1, 0), (1e-12, 0), (1e20, -1e25), (0.01, -7)]:
        scores = {"unknown": 1e29} | {item_id: shift - scale * rank for rank, item_id in enumerate(order)}
        decision = bandit.recommend(user_id=3, k=200, base_scores=scores)
        assert (ids(decision), decision.eligible) == (order, len(order))
        assert [c.score for c in decision.items] == sorted((c.score for c in decision.items), reverse=True)
    assert ids(bandit.recommend(k=9, base_scores={1: 1, 2: 2, 3: 3, 4: 4}, only=[1, 2, 3], seed_items=[2])) == [
        "3",
        "1",
    ]
    assert not bandit.recommend(base_scores={}).items


def test_equal_base_scores_tie():
    bandit = shop(0, False, epsilon=0)[0]
    assert [c.probability for c in bandit.recommend(k=3, base_scores={1: 5, 2: 5, 3: 0}).items] == [0.5, 0.5, 1]


def test_seeds_are_not_eligible_and_unknown_ones_are_passed_over():
    bandit = home_trained(False, epsilon=0)
    decision = bandit.recommend(k=200, seed_items=[17, "unknown", 27])
    assert (decision.eligible, {"17", "27"} & set(ids(decision))) == (198, set())
    assert {int(item_id) % 10 for item_id in ids(decision)[:18]} == {7}
    unknown, plain = preview(bandit, k=5, seed_items=["unknown"]), preview(bandit, k=5)
    assert [c.score for c in unknown.items] == pytest.approx([c.score for c in plain.items], abs=1e-5)


def test_inline_candidates_are_weighed_against_stored_seeds():
    candidates = [Item(f"c{n}", [f"aisle {n}"]) for n in range(10)]
    decision = shop(0, False, epsilon=0)[0].recommend(candidates=candidates, seed_items=[17], k=11)
    assert (ids(decision)[0], len(decision.items)) == ("c7", 10)


@pytest.mark.parametrize(
    ("fields", "name"),
    [
        ({"seed_items": range(101)}, "seed_items"),
        ({"seed_items": "m1"}, "seed_items"),
        ({"relation": "near"}, "relation"),
        ({"base_scores": {"m1": float("nan")}}, "base_scores.m1"),
        ({"base_scores": ["m1"]}, "base_scores"),
        ({"base_scores": dict.fromkeys(range(10_001), 1)}, "base_scores"),
        ({"placement": ""}, "placement"),
        ({"explain": "yes"}, "explain"),
    ],
)
def test_a_bad_field_is_named(fields, name):
    with pytest.raises(InvalidInput) as raised:
        Bandit().recommend(candidates=[Item("m1")], **fields)
    assert raised.value.field == name


@pytest.mark.parametrize("setting", [{"share": 2}, {"showings": 0}, {"slots": 1}, 0.05])
def test_a_bad_setting_of_new_items_is_named(setting):
    with pytest.raises(InvalidInput, match="new_items"):
        Bandit(new_items=setting)


@pytest.mark.parametrize("fields", [{}, {"seed_items": ["10"]}, {"categories": ["aisle 1"]}], ids=str)
def test_frequencies_match_the_probabilities_with_new_items_and_seeds(with_arrivals, fields):
    rounds, chances_of = 600, stated_chances(with_arrivals, k=4, **fields)
    decisions = previews(with_arrivals, rounds, k=4, **fields)
    seen = Counter((slot, c.id, round(c.probability, 9)) for d in decisions for slot, c in enumerate(d.items))
    assert len({key[:2] for key in seen}) == len(seen)
    for (_, _, chance), count in seen.items():
        assert abs(count - rounds * chance) < 4.5 * (rounds * chance * (1 - chance)) ** 0.5 + 2
    assert sum(count for (_, item_id, _), count in seen.items() if "new" in item_id) > 0.25 * 4 * rounds
    for decision in decisions[:10]:
        assert chances_of(ids(decision)) == pytest.approx([choice.probability for choice in decision.items])


def test_draws_are_explained_as_draws(with_arrivals):
    assert preview(with_arrivals).items[0].because is None
    choices = [c for d in previews(with_arrivals, 30, k=4, explain=True) for c in d.items]
    assert all((c.because == [{"kind": "explored"}]) == c.explored for c in choices)
    assert {c.id[:3] for c in choices if {"kind": "new"} in c.because} == {"new"}


def test_an_arrival_is_new_until_it_has_had_its_showings_or_events():
    bandit = home_trained(False, epsilon=0, new_items={"showings": 3})
    bandit.upsert(Item(name) for name in ("shown", "bought", "waiting"))
    bandit.record({"user_id": user, "item_id": "bought", "type": "purchase"} for user in range(3))
    for _ in range(3):
        bandit.recommend(only=["shown"])
    assert on_trial(bandit) == ["waiting"]


def test_thousands_of_arrivals_share_their_slots_evenly():
    bandit = home_trained(False, epsilon=0)
    bandit.upsert(Item(f"new {n}", [f"other {n % 20}"]) for n in range(5000))
    decisions = previews(bandit, 20, k=20, explain=True)
    tried = [[c for c in d.items if {"kind": "new"} in c.because] for d in decisions]
    assert {len(each) for each in tried} == {1}
    assert [each[0].probability for each in tried] == pytest.approx([0.05 / 5000] * 20, rel=0.1)
    assert max(d.arms_scored for d in decisions) < 1000


def test_a_faded_item_returns_with_a_reward_or_an_event():
    bandit = shop(0, True, epsilon=0)[0]

    def kept(item, showings):
        for _ in range(showings):
            decision = bandit.recommend(user_id=7, only=[item], debug=True)
        return decision.items[0].score / (
            decision.items[0].expected_reward + decision.debug["items"][0]["bonus"]
        ), decision

    assert kept(17, 2)[0] == pytest.approx(1)
    share, decision = kept(17, 3)
    assert share == pytest.approx(0.7**3)
    assert kept(27, 5)[0] < 0.5
    bandit.learn(decision, 1)
    catch_up(bandit)
    assert kept(17, 1)[0] == pytest.approx(1)
    assert kept(27, 1)[0] < 0.5
    bandit.record([{"user_id": 7, "item_id": 27, "type": "view"}])
    assert kept(27, 1)[0] == pytest.approx(1)


def shop_saved_and_loaded(folder):
    bandit, random = shop(0, True, epsilon=0)
    visit(bandit, random, 60, lambda item_id, _: item_id == "6", **SEARCH)
    bandit.upsert([Item("new")])
    for _ in range(4):
        bandit.recommend(user_id=7, k=5)
    bandit.save(folder / "shop.h2n")
    return bandit, Bandit.load(folder / "shop.h2n", device="cpu")


def test_all_of_it_is_saved(tmp_path):
    bandit, loaded = shop_saved_and_loaded(tmp_path)
    for request in (SEARCH, {"user_id": 7, "k": 20}, {"k": 20, "explain": True}):
        assert loaded.recommend(**request).items == bandit.recommend(**request).items


def test_the_paper_preset_tries_no_new_items_and_fades_nothing():
    bandit = trained(20, 20, preset="paper", epsilon=0, new_items={"share": 1})
    bandit.upsert([Item("new", features=[0, 0, 0, 0])])
    answers = [bandit.recommend([1, 0, 0, 0], user_id="u", k=3).items for _ in range(5)]
    assert answers == [answers[0]] * 5
    assert {choice.probability for choice in answers[0]} == {1}
