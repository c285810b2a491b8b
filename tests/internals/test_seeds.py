"""The index of terms, the links of baskets, and the chances that seeds give."""

from random import Random

import numpy as np

from h2n import Item
from h2n.catalog.terms import TermIndex
from h2n.history import baskets
from h2n.history.events import Event
from h2n.history.neighbours import build_neighbours
from h2n.history.seeds import Related
from h2n.history.store import Histories
from h2n.storage.archive import pack, unpack
from h2n.storage.models import history_bytes, read_history
from tests.library.test_seeds import COMMON, DAY, bought, flooded_shop, ids, in_tastes, shop, titled


def test_title_words_follow_writes_and_cost_nothing_until_there_are_seeds(monkeypatch):
    bandit = shop([*titled(1200), Item("seed", [], {"title": "zorblax"}), Item("old", [], {"title": "zorblax red"})])
    with monkeypatch.context() as patch:
        patch.delattr(TermIndex, "updated")
        bandit.recommend()
    assert ids(bandit, ["seed"], k=1) == ["old"]
    earlier = bandit._state.catalog.view()
    bandit.upsert([Item("old", [], {"title": "plain red"}), Item("new", [], {"title": "zorblax set"})])
    assert ids(bandit, ["seed"], k=1) == ["new"]
    rows = earlier.items.rows(["old"])
    assert Related(["seed"], "similar", None, earlier, None).chances(rows) > 0
    assert Related(["seed"], "similar", None, bandit._state.catalog.view(), None).chances(rows) == 0


def test_an_index_that_followed_writes_equals_one_built_afresh():
    random, bandit = Random(0), shop([])
    for step in range(300):
        features = random.choice([None, {"title": " ".join(random.sample(COMMON, 2)), "price": step}])
        bandit.upsert([Item(random.randrange(25), random.sample(["a > b", "a > c", "d"], step % 3), features)])
        bandit.remove([random.randrange(80)])
        if step % 3 and step > 5:
            store = bandit._state.catalog.store
            followed, store._terms = store.terms(), None
            np.testing.assert_array_equal(followed.keys, store.terms().keys)
            store._terms = followed


def test_chances_do_not_depend_on_the_other_rows_asked_for():
    bandit = shop(titled(200), [*in_tastes(), *(e for user in range(20) for e in bought(f"b{user}", [3, 4, user]))])
    view, model, rows = bandit._state.catalog.view(), bandit._state.snapshot.history, np.arange(201)
    for relation in ("similar", "together"):
        related = Related(["3", "14", "unknown"], relation, model, view, None)
        chances = related.chances(rows)
        assert chances.min() == chances[0] == 0 < chances.max() <= 1
        np.testing.assert_allclose(related.chances(np.array([5, 0, 5, 24])), chances[[5, 0, 5, 24]])
    assert Related(["unknown"], "similar", model, view, None).is_empty


def test_basket_links_equal_their_plain_statement():
    random, histories = Random(0), Histories()
    filled = [random.sample(range(12), random.randrange(1, 6)) for _ in range(60)]
    histories.add(Event(str(n % 5), str(item), 1, n * DAY) for n, basket in enumerate(filled) for item in basket)
    built = build_neighbours(histories.of_user.values(), shop(map(Item, range(12)))._state.catalog.view())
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


def test_neighbours_keep_their_baskets_and_those_stored_without_any_still_serve():
    bandit = shop(titled(200), [event | {"time": None} for event in in_tastes()])
    model, view, rows = bandit._state.snapshot.history, bandit._state.catalog.view(), np.arange(1, 201)
    document, arrays = unpack("neighbours", history_bytes(model))
    earlier = {name: array for name, array in arrays.items() if not name.startswith(("together", "categor"))}
    now, again, old = (
        Related(["3"], "together", each, view, None).chances(rows)
        for each in (model, *map(read_history, (history_bytes(model), pack("neighbours", document, earlier))))
    )
    np.testing.assert_array_equal(now, again)
    assert (np.argsort(-old)[:5] % 10 == 3).all()


def test_a_huge_basket_gives_an_item_a_bounded_number_of_links():
    links = flooded_shop()._state.snapshot.history.index.neighbours.together
    assert np.diff(links.starts).max() <= baskets.LARGEST_BASKET + 3
