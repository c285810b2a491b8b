"""Attributes: how they are kept, and which items a filter finds by them."""

import pytest
from hypothesis import given, settings

from h2n import Bandit, InvalidInput, Item
from tests.library.filters import IDS, filters, keep_changing, wanted


def served(bandit, where):
    return {choice.id for choice in bandit.recommend(k=len(IDS), where=where).items}


@pytest.fixture(scope="module")
def changed():
    bandit = Bandit(seed=0, device="cpu")
    *_, items = keep_changing(bandit, lambda where: served(bandit, where))
    return bandit, items


@settings(max_examples=250, deadline=None, derandomize=True)
@given(filters)
def test_a_filter_finds_what_its_plain_statement_does(changed, where):
    bandit, items = changed
    assert served(bandit, where) == wanted(items, where)


def test_attributes_are_kept_cleared_merged_and_returned():
    bandit = Bandit(seed=0)

    def returned(keys=True):
        return bandit.recommend(return_attributes=keys).items[0].attributes

    bandit.upsert([Item("a", attributes={"price": 3, "tags": ["x"]}), Item("a", ["A > B"], {"brand": "b", "price": 9})])
    assert returned() == {"price": 3, "tags": ["x"]}
    assert returned(["price", "brand", "none", "$category"]) == {"price": 3, "brand": "b", "$category": ["A", "A > B"]}
    assert (returned(None), returned([])) == (None, {})
    bandit.update_attributes({"a": {"price": None, "stock": 0}, "unknown": {"stock": 1}})
    assert (returned(), returned(["price"])) == ({"tags": ["x"], "stock": 0}, {"price": 9})
    bandit.upsert([Item("a", ["A > B"], {"brand": "b", "price": 9}, attributes={})])
    assert returned() == {}


def attributes_of(bandit):
    return {choice.id: choice.attributes for choice in bandit.recommend(k=9, return_attributes=True).items}


def test_a_bad_attribute_is_named_and_changes_nothing():
    bandit = Bandit(seed=0)
    bandit.upsert([Item("a", attributes={"price": 1})])
    with pytest.raises(InvalidInput, match=r"changes\.b\.size"):
        bandit.update_attributes({"a": {"price": 2}, "b": {"size": {"eu": 40}}})
    with pytest.raises(InvalidInput, match=r"items\[1\]\.attributes\.price"):
        bandit.upsert([Item("a", attributes={"price": 2}), Item("b", attributes={"price": float("nan")})])
    assert attributes_of(bandit) == {"a": {"price": 1}}


def test_attributes_are_saved_with_the_catalogue_and_never_reach_the_learner(tmp_path):
    bandit, item = Bandit(seed=0), Item("a", features=[1.0], attributes={"price": 2.5, "tags": ["x", 1]})
    bandit.upsert([item, Item("b", features=[2.0])])
    for decision in (bandit.recommend(k=2, return_attributes=True), bandit.recommend(candidates=[item])):
        assert {choice.item.attributes for choice in decision.items} == {None}
    bandit.save(tmp_path / "bandit")
    loaded = Bandit.load(tmp_path / "bandit")
    assert attributes_of(loaded) == {"a": item.attributes, "b": {}}
    assert [choice.id for choice in loaded.recommend(k=2, where={"tags": "x"}).items] == ["a"]
