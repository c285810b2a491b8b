"""The columns that filters read."""

from dataclasses import replace
from random import Random

import numpy as np
import pytest
from hypothesis import given, settings

from h2n import Bandit, Item
from h2n.catalog import Catalog, key_column
from h2n.catalog.row_set import room_for
from h2n.runtime.device import CPU
from h2n.schema.rules import check_rules
from h2n.schema.settings import Settings
from tests.library.filters import IDS, filters, keep_changing, wanted
from tests.library.shops import contexts, scores, trained, vector_items


def found(view, where):
    return {view.items.ids[row] for row in view.matcher.matching(check_rules(where).where, 0).rows().tolist()}


@pytest.fixture(scope="module")
def states():
    """Views that were held while the catalogue went on changing, each with its items as they then were."""
    catalog = Catalog(Settings(), CPU)
    return [(catalog.view(), items) for items in keep_changing(catalog, lambda where: found(catalog.view(), where))]


@settings(max_examples=250, deadline=None, derandomize=True)
@given(filters)
def test_a_view_that_is_held_goes_on_finding_what_it_did(states, where):
    for view, items in states:
        assert found(view, where) == wanted(items, where)


def test_columns_stay_true_and_bounded_while_their_values_keep_changing():
    catalog, ids = Catalog(Settings(), CPU), IDS[:50]
    catalog.upsert([Item(each, attributes={"x": "first"}) for each in ids])
    for step in range(60):
        values = [f"{step:02} {n:02}" if n % 5 == 0 else [f"{step:02} {n:02}", f"{step}", n] for n in range(50)]
        changed = ids[: 50 if step == 0 else 45]
        catalog.update_attributes({each: {"x": value} for each, value in zip(changed, values, strict=False)})
        items = {item.id: item for item in catalog.items()}
        for condition in (f"{step:02} 07", "00 46", {"$gte": f"{step:02} 20"}, {"$lt": 9}, values[3]):
            assert found(catalog.view(), {"x": condition}) == wanted(items, {"x": condition})
    column = catalog.view().matcher.columns(["x"])["x"]
    assert len(column._code_of) < 60 * 45
    assert column._member_count < 60 * 36 * 3 / 2


def test_a_key_is_known_while_any_item_has_it():
    catalog = Catalog(Settings(), CPU)
    catalog.upsert([Item("a", features={"brand": "x"}, attributes={"price": 1}), Item("b", attributes={"price": None})])
    assert [catalog.view().has_key(key) for key in ("brand", "price", "stock")] == [True, True, False]
    catalog.update_attributes({"a": {"price": None, "stock": 3}})
    assert [catalog.view().has_key(key) for key in ("brand", "price", "stock")] == [True, False, True]
    catalog.remove(["a"])
    assert not any(map(catalog.view().has_key, ("brand", "price", "stock")))


def test_a_new_price_costs_the_model_nothing(monkeypatch):
    bandit, context = trained(rounds=10, advanced={"filter": "always"}), contexts(1)[0]
    before, state = scores(bandit, context), bandit._state
    (stages,) = state.policy._stages.values()
    monkeypatch.delattr("h2n.catalog.store.ItemStore.write")
    bandit.upsert(replace(item, attributes={"price": n}) for n, item in enumerate(vector_items(60)))
    bandit.update_attributes({"i7": {"price": -1}})
    assert scores(bandit, context) == before
    assert [each is stages for each in state.policy._stages.values()] == [True]
    assert not len(state.catalog.view().arrivals)
    assert [choice.id for choice in bandit.recommend(context, k=5, where={"price": {"$lt": 0}}).items] == ["i7"]


@pytest.mark.parametrize("comparison", ["$lt", "$lte", "$gt", "$gte"])
def test_binned_numbers_compare_as_plain_ones_also_after_they_drift(monkeypatch, comparison):
    monkeypatch.setattr(key_column, "_FEWEST_BINNED", 0)
    random, column, values = Random(0), key_column.KeyColumn(), [None] * 3000
    for rows, shift in ((range(1, 2000, 2), 0), (range(1500, 2500), 40), (range(0, 2500, 7), -1e9)):
        for row in rows:
            values[row] = random.choice([None, "5", True, 0, 7, *[shift + round(random.gauss(0, 20), 1)] * 10])
        column.write(np.array(rows), [values[row] for row in rows])
        for bound in (-1e12, -3.5, 0, 7, 7.01, 55, 1e12):
            plain = [
                n
                for n, v in enumerate(values)
                if type(v) in (int, float) and key_column._COMPARISONS[comparison](v, bound)
            ]
            assert column.compared(comparison, bound, room_for(len(values))).rows().tolist() == plain


def test_filters_on_a_thousand_keys_leave_few_columns_and_the_one_in_use():
    bandit = Bandit(seed=0, device="cpu")
    bandit.upsert(Item(n, attributes={f"key {n}": n, "stock": 1}) for n in range(1000))
    columns = bandit._state.catalog.store.attributes
    for n in range(1000):
        assert bandit.recommend(where={f"key {n}": n, "stock": 1}).items[0].id == str(n)
    assert len(columns._columns) < 100
    assert not columns.lacks_columns(["stock"])
