"""A good rule can be written down and read back."""

import pytest

from h2n import InvalidInput
from h2n.schema.rules import check_rules
from tests.library.test_rule_checks import nested


def test_rules_are_read_back_as_they_were_written():
    given = {
        "where": {"price": {"$lt": 20}, "$category": "A", "$or": [{"tags": {"$in": ["sale", None]}}, {"$id": "7"}]},
        "boost": [{"where": {"own": True}, "factor": 1.5}],
        "max_per": {"category": 3, "brand": 2},
        "pinned_items": [{"id": "m1", "slot": 2}],
    }
    rules = check_rules(**given)
    assert rules.as_json() == given
    assert rules.keys == {"price", "tags", "own", "brand"}
    assert check_rules() is None


def test_narrowed_rules_join_the_filters_and_keep_their_own_other_fields():
    saved = check_rules({"a": 1}, [{"where": {}, "factor": 2}], {"brand": 1})
    both = check_rules({"a": {"$ne": 2}}, boost=[]).narrowed(saved)
    assert both.as_json() == {"where": {"$and": [{"a": {"$ne": 2}}, {"a": 1}]}, "boost": [], "max_per": {"brand": 1}}
    assert check_rules(**both.as_json()).as_json() == both.as_json()
    with pytest.raises(InvalidInput, match="where: is too large together"):
        check_rules(nested(8)).narrowed(saved)
