"""A bad rule is refused with the name of the part at fault."""

import json
from datetime import date

import numpy as np
import pytest

from h2n import Bandit, InvalidInput, Item


def nested(depth):
    return {"$or": [nested(depth - 1)]} if depth else {"a": 1}


def boost(**fields):
    return {"boost": [{"where": {}, "factor": 2} | fields]}


BAD_RULES = [
    ({"where": []}, "where"),
    ({"where": {"$or": [{}, {"price": {"$foo": 1}}]}}, "where.$or[1].price.$foo"),
    ({"where": {"price": {"lt": 1}}}, "where.price.lt"),
    ({"where": {"price": {}}}, "where.price"),
    ({"where": {"$not": {"a": 1}}}, "where.$not"),
    ({"where": {"": 1}}, "where (a key)"),
    ({"where": {"$or": []}}, "where.$or"),
    ({"where": {"$and": {"a": 1}}}, "where.$and"),
    ({"where": {"$and": [1]}}, "where.$and[0]"),
    ({"where": {"a": {"$in": "abc"}}}, "where.a.$in"),
    ({"where": {"a": {"$nin": [1, {}]}}}, "where.a.$nin[1]"),
    ({"where": {"a": {"$lt": None}}}, "where.a.$lt"),
    ({"where": {"a": {"$gte": [1]}}}, "where.a.$gte"),
    ({"where": {"a": {"$exists": "yes"}}}, "where.a.$exists"),
    ({"where": {"a": float("nan")}}, "where.a"),
    ({"where": {"a": 10**400}}, "where.a"),
    ({"where": {"a": "\0"}}, "where.a"),
    ({"where": {"$id": 1.5}}, "where.$id"),
    ({"where": {"$category": "A >  > B"}}, "where.$category"),
    ({"where": nested(9)}, "where" + ".$or[0]" * 8 + ".$or"),
    ({"where": {f"k{n}": 1 for n in range(101)}}, "where.k100"),
    ({"where": {"$or": [{"$or": [{}] * 100}] * 2}}, "where.$or[1].$or[0]"),
    ({"where": {"a": {"$in": [0] * 6000}, "b": {"$in": [0] * 6000}}}, "where.b.$in"),
    ({"boost": {"where": {}, "factor": 2}}, "boost"),
    ({"boost": [2]}, "boost[0]"),
    ({"boost": [{"factor": 2}]}, "boost[0].where"),
    ({"boost": boost()["boost"] * 21}, "boost"),
    (boost(factor=0), "boost[0].factor"),
    (boost(factor=1e7), "boost[0].factor"),
    (boost(factor=True), "boost[0].factor"),
    (boost(weight=1), "boost[0].weight"),
    (boost(where={"a": {"$foo": 1}}), "boost[0].where.a.$foo"),
    ({"max_per": ["brand"]}, "max_per"),
    ({"max_per": {"brand": 0}}, "max_per.brand"),
    ({"max_per": {"brand": 1.5}}, "max_per.brand"),
    ({"max_per": {"brand": True}}, "max_per.brand"),
    ({"max_per": {"$brand": 1}}, "max_per.$brand"),
    ({"max_per": {f"k{n}": 1 for n in range(11)}}, "max_per"),
    ({"pinned_items": ["a"]}, "pinned_items[0]"),
    ({"pinned_items": [{"id": "a"}]}, "pinned_items[0].slot"),
    ({"pinned_items": [{"id": "", "slot": 0}]}, "pinned_items[0].id"),
    ({"pinned_items": [{"id": "a", "slot": -1}]}, "pinned_items[0].slot"),
    ({"pinned_items": [{"id": "a", "slot": 0}, {"id": "b", "slot": 0}]}, "pinned_items[1].slot"),
    ({"pinned_items": [{"id": "a", "slot": 0}, {"id": "a", "slot": 1}]}, "pinned_items[1].id"),
    ({"pinned_items": [{"id": n, "slot": n} for n in range(101)]}, "pinned_items"),
]


@pytest.mark.parametrize(("rules", "field"), BAD_RULES, ids=[field for _, field in BAD_RULES])
def test_a_bad_rule_is_named(rules, field):
    with pytest.raises(InvalidInput) as refusal:
        Bandit(device="cpu").recommend(candidates=[Item("a")], **rules)
    assert refusal.value.field == field


@pytest.mark.parametrize(
    ("attributes", "field"),
    [
        ([1], "attributes"),
        ({"size": {"eu": 40}}, "attributes.size"),
        ({"tags": ["a", ["b"]]}, "attributes.tags[1]"),
        ({"tags": [None]}, "attributes.tags[0]"),
        ({"tags": [0] * 10_001}, "attributes.tags"),
        ({"price": float("inf")}, "attributes.price"),
        ({"$id": 1}, "attributes.$id"),
        ({"": 1}, "attributes (a key)"),
    ],
)
def test_a_bad_attribute_is_named(attributes, field):
    with pytest.raises(InvalidInput) as refusal:
        Bandit(device="cpu").upsert([Item("a", attributes=attributes)])
    assert refusal.value.field == f"items[0].{field}"


def returned(attributes, keys):
    bandit = Bandit(device="cpu")
    bandit.upsert([Item("a", attributes=attributes)])
    return bandit.recommend(return_attributes=keys).items[0].attributes


def test_attributes_become_plain_json():
    given = {"stock": np.int64(3), "sizes": np.array([1.5]), "from": date(2026, 1, 2), "gone": None, "tags": {"a"}}
    plain = '{"stock": 3, "sizes": [1.5], "from": "2026-01-02", "tags": ["a"]}'
    assert json.dumps(returned(given, True)) == plain


def test_return_attributes_is_true_or_keys():
    both = {"a": 1, "b": 2}
    assert [returned(both, keys) for keys in (None, False, True, ["a", "a"])] == [None, None, both, {"a": 1}]
    with pytest.raises(InvalidInput, match="return_attributes: must be a list"):
        returned(both, "title")
