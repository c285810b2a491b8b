"""Aiming at revenue, or at an attribute."""

from collections import Counter
from random import Random

import pytest

from h2n import Bandit, InvalidInput, Item
from tests.library.test_history import event, ids, purchases


def factors(bandit, user=None, objective="revenue"):
    """By item, what the objective multiplies its score by. A negative score is divided."""
    plain, aimed = (
        {choice.id: choice.score for choice in bandit.recommend(user_id=user, k=50, objective=aim).items}
        for aim in ("reward", objective)
    )
    return {item_id: (aimed[item_id] / score) ** (1 if score > 0 else -1) for item_id, score in plain.items()}


def shop(values, prices=None, buyers=8, **settings):
    bandit = Bandit(seed=0, epsilon=0, repeats=True, **settings)
    prices = prices or {}
    bandit.upsert(Item(name, attributes={"price": prices.get(name)}) for name in {**values, **prices})
    bandit.record(
        event(f"{name}{n}", name, value=value, time=1e9) for name, value in values.items() for n in range(buyers)
    )
    return bandit


def near(expected):
    return pytest.approx(expected, rel=0.03)  # each decision counts its showings, which lowers the next one's bonus


def test_an_item_is_worth_its_past_values_or_else_its_price_or_else_the_usual(tmp_path):
    bandit = shop({"a": 10, "b": 60}, {"b": 5, "c": 30, "d": None})
    bandit.record([event("u", "c", "cart", value=9000)])
    bandit.save(tmp_path / "file")
    assert factors(Bandit.load(tmp_path / "file")) == near({"a": 10, "b": 60, "c": 30, "d": 30})


def test_a_users_own_values_count_at_once():
    bandit = shop({"a": 10, "b": 20, "c": 40})
    bandit.record([event("bulk", "a", value=500, time=1e9 + n) for n in range(2)])
    assert factors(bandit, "bulk") == near({"a": 500, "b": 20, "c": 40})
    bandit.record([event("trade", "a", value=100), event("trade", "b", value=200)])
    assert factors(bandit, "trade") == near({"a": 100, "b": 200, "c": 400})


@pytest.mark.parametrize(("buyers", "lines"), [(0, 1), (1, 1), (8, 1), (8, 40)])
@pytest.mark.parametrize("absurd", [1e12, 1e-6])
def test_one_accounts_absurd_values_steer_nobody_else_and_one_value_not_even_them(buyers, lines, absurd):
    bandit = shop({"b": 20, "c": 30}, {"a": 10, "b": 20, "c": 30}, alpha=0)
    bandit.record(
        [
            *(event(n, "a", value=10) for n in range(buyers)),
            *(event("odd", "a", value=absurd, time=1e9 + n) for n in range(lines)),
            *(event(f"more {n}", "b", value=20) for n in range(9)),
        ]
    )
    for user in (None, "odd")[: 1 + (lines == 1)]:
        assert factors(bandit, user) == near({"a": 10, "b": 20, "c": 30})


def test_a_price_alone_does_not_lift_what_the_log_gives_no_chance():
    bandit = Bandit(seed=0, epsilon=0)
    bandit.upsert(Item(n, attributes={"price": 60 if n % 5 == 1 else 3 if n % 10 == 2 else 1}) for n in range(200))
    bandit.record(purchases())
    assert {item % 10 for item in ids(bandit, 2, k=5, objective="revenue")} == {2}
    assert {item % 10 for item in ids(bandit, None, k=5, seed_items=[7], objective="revenue")} == {2}


def test_an_attribute_multiplies_and_items_without_a_positive_one_come_last():
    margins = {"high": 9, "low": 2, "loss": -3, "text": "n/a", "none": None}
    items = [Item(name, attributes={"margin": margin}) for name, margin in margins.items()]
    bandit = Bandit(seed=0, epsilon=0)
    bandit.upsert(items)
    for candidates in (None, items):
        decision = bandit.recommend(k=5, objective={"attribute": "margin"}, candidates=candidates)
        assert [choice.id for choice in decision.items[:2]] == ["high", "low"]
    bandit.update_attributes({"low": {"margin": 90}})
    assert bandit.recommend(objective={"attribute": "margin"}).items[0].id == "low"
    assert "key 'margn'" in bandit.recommend(objective={"attribute": "margn"}).warnings[0]


@pytest.mark.parametrize("rules", [{}, {"where": {"price": {"$lt": 6}}}, {"max_per": {"category": 1}}])
def test_retrieval_finds_the_valuable_among_many(rules):
    bandit, random = Bandit(seed=0, epsilon=0), Random(0)
    prices = [1 if n % 2 else 100 + random.random() for n in range(8000)]
    prices[1234], prices[4321] = 5000, 5
    bandit.upsert(Item(n, [f"aisle {n % 97}"], attributes={"price": price}) for n, price in enumerate(prices))
    assert ids(bandit, None, k=3, objective="revenue", **rules)[0] == (4321 if "where" in rules else 1234)


def test_probabilities_stay_exact():
    bandit, draws, counts, chances = Bandit(seed=0, epsilon=0.4, alpha=0), 3000, Counter(), {}
    bandit.upsert(Item(n, attributes={"price": price}) for n, price in enumerate([9, 5, 5, 5, 1]))
    for _ in range(draws):
        for slot, choice in enumerate(bandit.recommend(k=2, objective="revenue").items):
            counts[slot, choice.id] += 1 / draws
            chances[slot, choice.id] = choice.probability
    assert max(counts, key=counts.get) == (0, "0")
    assert counts == pytest.approx(chances, abs=0.025)


def test_what_was_returned_stays_last_however_much_it_is_worth():
    bandit = shop({"a": 1000, "b": 1, "c": 2})
    bandit.record([event("u", "a", value=1000, time=1e9), event("u", "a", "return", value=-1000)])
    assert bandit.recommend(user_id="u", k=3, objective="revenue").items[-1].id == "a"


@pytest.mark.parametrize("objective", ["money", {"attribute": "$id"}, {"key": "a"}, {"attribute": ""}, 3])
def test_a_bad_objective_is_named(objective):
    with pytest.raises(InvalidInput, match="objective"):
        shop({"a": 1}).recommend(objective=objective)


@pytest.mark.parametrize("value", [-1, "9", 1e16, float("inf"), True])
def test_a_bad_value_is_named(value):
    with pytest.raises(InvalidInput, match=r"events\[0\].value"):
        Bandit().record([event("u", "a", value=value)])
