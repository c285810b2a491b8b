"""An item's other ids mean the item."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from h2n import Bandit, InvalidInput, Item
from tests.library.test_history import event, ids, in_taste, purchases


def shirts(*, with_aliases=True):
    return [Item(n, aliases=[f"{n}-S", f"{n}-M", f"{n}-L"] if with_aliases else None) for n in range(200)]


def orders():
    return [each | {"item_id": f"{each['item_id']}-{'SML'[each['user_id'] % 3]}"} for each in purchases()]


@pytest.fixture(scope="module", params=["aliases first", "events first"])
def shop(request, tmp_path_factory):
    bandit, path = Bandit(seed=0, epsilon=0), tmp_path_factory.mktemp("aliases") / "file"
    bandit.upsert(shirts(with_aliases=request.param == "aliases first"))
    bandit.record(orders())
    bandit.upsert(shirts())
    bandit.save(path)
    return Bandit.load(path)


def test_events_and_seeds_count_for_the_item_in_histories_and_neighbours(shop):
    shop.record([event("new", "7-M", "view"), event("new", "7-L", "view")])
    assert shop.recommend(user_id="new").history_items == 1
    assert in_taste(ids(shop, "new"), 2) > 0.8
    related = ids(shop, None, seed_items=["8-S"])
    assert in_taste(related, 3) > 0.8
    assert 8 not in related
    shop.record([event(f"rush {n}", "11-L") for n in range(100)])
    assert ids(shop, None, k=1, strategy="trending") == [11]


def test_filters_pins_and_scores_mean_the_item(shop):
    assert ids(shop, None, only=["1-S", "1-M", "2-L"], exclude=["2-S"]) == [1]
    assert ids(shop, None, where={"$id": {"$in": ["3-S"]}}) == [3]
    assert ids(shop, None, k=2, only=[4, 5], pinned_items=[{"id": "4-S", "slot": 1}, {"id": "4-M", "slot": 0}]) == [
        4,
        5,
    ]
    assert ids(shop, None, base_scores={"6-S": 1, "7-S": 2, "6-L": 3}) == [6, 7]
    shop.record([event("twice", "9-S", "view"), event("twice", "9-M", "view")])
    assert ids(shop, "twice", only=[9], exclude_history={"event": "view", "at_least": 2}) == []


def test_an_inline_candidate_keeps_its_own_id(shop):
    decision = shop.recommend(k=2, candidates=[Item("1-S"), Item("1-M")], exclude=["1-M"])
    assert [choice.id for choice in decision.items] == ["1-S"]
    shop.learn(decision, rewards={"1-S": 1})


def test_a_reward_for_a_variant_goes_to_the_item_that_was_shown(shop):
    shop.learn(shop.recommend(user_id="buyer", only=[12]), rewards={"12-L": 1, "12-M": 0})
    assert ids(shop, "buyer", strategy="buy_again") == [12]


def test_events_leave_an_item_with_its_alias():
    bandit = Bandit(seed=0)
    bandit.upsert([Item("a", aliases=["sku"]), Item("b"), Item("c")])
    bandit.record([event("u", "c"), *(event(n, "sku") for n in range(9))])
    bandit.upsert([Item("a", ["Kept"])])
    assert bandit.recommend(strategy="trending").items[0].id == "a"
    bandit.upsert([Item("b", aliases=["sku"]), Item("a", aliases=[])])
    assert [choice.id for choice in bandit.recommend(k=2, strategy="trending").items] == ["b", "c"]
    bandit.remove(["sku"])
    assert len(bandit) == 3


NAMES = st.sampled_from("abcdef")
WRITES = st.lists(st.dictionaries(NAMES, st.none() | st.lists(NAMES, max_size=2), max_size=3), max_size=5)


def after_write(stored, write):
    """None if an id would belong to two items."""
    after = stored | {name: stored.get(name, set()) if own is None else {*own} - {name} for name, own in write.items()}
    names = [name for item_id, own in after.items() for name in (item_id, *own)]
    return after if len(set(names)) == len(names) else None


@settings(max_examples=150, deadline=None, derandomize=True)
@given(WRITES)
def test_a_write_is_refused_whole_just_when_an_id_would_belong_to_two_items(writes):
    bandit, stored = Bandit(seed=0, device="cpu"), {"z": set()}
    bandit.upsert([Item("z")])
    for write in writes:
        items = [Item(name, aliases=own) for name, own in write.items()]
        if after := after_write(stored, write):
            bandit.upsert(items)
        else:
            with pytest.raises(InvalidInput, match="alias"):
                bandit.upsert(items)
        stored = after or stored
    for name in "abcdef":
        owners = [item_id for item_id, own in stored.items() if name in (item_id, *own)]
        assert [choice.id for choice in bandit.recommend(only=[name]).items] == owners
