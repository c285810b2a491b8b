"""The index of terms, the links of baskets, and the strengths that seeds give."""

from random import Random

import numpy as np
import pytest

from h2n import Item
from h2n.catalog.terms import ROW_BITS, Terms
from h2n.history import baskets
from h2n.history.events import Event
from h2n.history.log import Log
from h2n.history.neighbours import build_neighbours
from h2n.history.store import Histories
from h2n.history.view import HistoryView
from h2n.retrieval.seeds import Seeds
from h2n.schema.records import Request
from h2n.storage.models import history_bytes, read_history
from tests.library.test_seeds import COMMON, DAY, bought, flooded_shop, ids, in_tastes, shop, titled


def test_terms_cost_nothing_until_there_are_seeds_and_an_earlier_view_keeps_its_own(monkeypatch):
    bandit = shop([*titled(1200), Item("seed", [], {"title": "zorblax"}), Item("old", [], {"title": "zorblax red"})])
    with monkeypatch.context() as patch:
        patch.delattr(Terms, "write")
        bandit.recommend()
    assert ids(bandit, ["seed"], k=1) == ["old"]
    state, earlier = bandit._state, bandit._state.catalog.view()
    bandit.upsert([Item("old", [], {"title": "plain red"}), Item("new", [], {"title": "zorblax set"})])
    assert ids(bandit, ["seed"], k=1) == ["new"]
    assert state.policy.decide(state.snapshot, earlier, [Request(seed_items=["seed"])])[0].items[0].id == "old"


def test_terms_that_followed_writes_equal_those_built_afresh():
    random, bandit = Random(0), shop([])
    for step in range(600):
        features = random.choice([None, {"title": " ".join(random.sample(COMMON, 2)), "price": step}])
        bandit.upsert([Item(random.randrange(25), random.sample(["a > b", "a > c", "d"], step % 3), features)])
        bandit.remove([random.randrange(80)])
        if step % 3 and step > 5:
            store = bandit._state.catalog.store
            followed, store._terms = store.terms(), None
            np.testing.assert_array_equal(followed.counts, store.terms().counts)
            lacking = np.setdiff1d(store.terms().keys, followed.keys)
            assert np.isin(lacking % 2**ROW_BITS, followed.unsorted).all()
            store._terms = followed


@pytest.mark.parametrize("relation", ["similar", "together"])
def test_strengths_do_not_depend_on_the_other_rows_asked_for(relation):
    bandit = shop(titled(200), [*in_tastes(), *(e for user in range(20) for e in bought(f"b{user}", [3, 4, user]))])
    view, model, some = bandit._state.catalog.view(), bandit._state.snapshot.history, np.array([5, 5, 24])
    history = model, HistoryView(model.neighbours, model.activity, view)
    seeds = Seeds(["3", "14", "unknown"], relation, 0, *history)
    strengths = seeds.strengths(np.arange(201), np.zeros((201, 0)))
    assert 0 < strengths.min() < strengths.max()
    np.testing.assert_allclose(seeds.strengths(some, np.zeros((3, 0))), strengths[some], rtol=1e-6)
    assert Seeds(["unknown"], relation, 0, *history).are_unknown


def test_basket_links_equal_their_plain_statement():
    random, histories = Random(0), Histories()
    filled = [random.sample(range(12), random.randrange(1, 6)) for _ in range(60)]
    histories.add(Event(str(n % 5), str(item), 1, n * DAY) for n, basket in enumerate(filled) for item in basket)
    built = build_neighbours(Log.of(histories.of_user), shop(map(Item, range(12)))._state.catalog.view())
    found, number = np.zeros((12, 12)), np.array(built.ids, int)
    found[number.repeat(np.diff(built.together.starts)), number[built.together.targets]] = built.together.weights

    held = np.array([[item in basket for item in range(12)] for basket in filled], float)
    repeats, beside = np.array([held[n % 5 :: 5].sum(0) for n in range(60)]), held.sum(1, keepdims=True) - 1
    worth = held * np.minimum(1, baskets.MOST_BASKETS_OF_A_USER / np.maximum(repeats, 1))
    worth /= np.maximum(beside, 1) ** baskets.SIZE_POWER
    company = (worth * beside).sum(0)
    excess = np.maximum(np.sqrt(worth.T) @ np.sqrt(worth) - np.outer(company, company) / company.sum(), 0)
    expected = excess * (1 - np.eye(12)) / (worth.sum(0)[:, None] + baskets.SALES_OFFSET)
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_a_history_is_stored_whole():
    model = shop(titled(200), in_tastes())._state.snapshot.history
    again = read_history(history_bytes(model))
    np.testing.assert_equal(
        [again.neighbours, again.activity.tables, again.weights],
        [model.neighbours, model.activity.tables, model.weights],
    )
    np.testing.assert_equal(vars(again.activity.clock), vars(model.activity.clock))


def test_a_huge_basket_gives_an_item_a_bounded_number_of_links():
    links = flooded_shop()._state.snapshot.history.neighbours.together
    assert np.diff(links.starts).max() <= baskets.LARGEST_BASKET + 3
