"""Rounds that ran under rules are scored under them, or counted out."""

import json
from dataclasses import replace

import pytest

from h2n import Bandit, Item
from h2n.evaluation.offpolicy import LoggedRound, Slot, evaluate
from h2n.evaluation.targets import Model, Rule
from h2n.schema.records import Request
from h2n.schema.rules import check_rules
from h2n_service.cli.offline import read_log
from h2n_service.files import LogColumns
from tests.library.shops import frozen

ITEMS = [Item(f"i{n}", attributes={"price": n, "brand": "abc"[n % 3]}) for n in range(12)]
UNCAPPED = {
    "where": {"price": {"$lt": 6}},
    "boost": [{"where": {"brand": "b"}, "factor": 2.0}],
    "pinned_items": [{"id": "i0", "slot": 1}, {"id": "i11", "slot": 2}],
}
CAPPED = UNCAPPED | {"max_per": {"brand": 1}}


@pytest.fixture(scope="module")
def bandit():
    bandit = Bandit(seed=0, epsilon=0.8)
    bandit.upsert(ITEMS)
    return bandit


def log_of(bandit, rules, rounds):
    """Only the items i0 and i1 pay."""
    request = Request(k=3, rules=check_rules(**rules))
    return [
        LoggedRound(
            request, [Slot(c.item, c.probability, c.id in ("i0", "i1")) for c in each.items], None, each.eligible
        )
        for each in frozen(bandit, [request] * rounds)
    ]


def model_of(bandit, items):
    return Model(bandit._state.snapshot, bandit._state.settings, items, None)


def test_the_serving_model_has_a_weight_of_one_under_every_rule(bandit):
    found = evaluate(log_of(bandit, CAPPED, 20) + log_of(bandit, UNCAPPED, 20), model_of(bandit, ITEMS))
    assert (found.rounds, found.estimates.effective_samples) == (40, pytest.approx(120))
    assert any(warning.startswith("20 of these rounds ran under max_per") for warning in found.estimates.warnings)


def test_a_uniform_policy_keeps_the_filter_and_the_pins_and_is_not_scored_under_caps(bandit):
    found = evaluate(log_of(bandit, UNCAPPED, 400) + log_of(bandit, CAPPED, 5), Rule([], popular=False))
    assert found.left_out == {"under max_per, where a uniform slate has no exact probabilities": 5}
    assert found.estimates.ips.low < (1 + 2 / 5) / 3 < found.estimates.ips.high
    assert found.estimates.mean_weight == pytest.approx(1, abs=0.08)


@pytest.mark.parametrize(
    ("attributes", "reason"), [({"brand": "a"}, "a key that no item has"), ({"brand": "a", "price": 1}, "now matches")]
)
def test_rounds_whose_attributes_have_changed_are_counted_out(bandit, attributes, reason):
    items, log = [replace(i, attributes=attributes) for i in ITEMS], log_of(bandit, UNCAPPED, 3) + log_of(bandit, {}, 2)
    for target in (model_of(bandit, items), Rule(items, popular=True)):
        found = evaluate(log, target)
        assert [(reason in why, count) for why, count in found.left_out.items()] == [(True, 3)]


def test_an_export_gives_back_a_rounds_rules_and_its_candidates_attributes(tmp_path):
    asked = CAPPED | {"k": 1, "baseline": ["i3"], "candidates": [{"id": "i0", "attributes": {"price": 2}}]}
    row = {"item_id": "i0", "reward": 1, "probability": 1, "round_id": "r", "slot": 0, "variant": "bandit"}
    row |= {"item": {"categories": []}, "model_version": 0, "explored": False, "seen": True, "request": asked}
    row |= {"key": "r:0", "user_id": "u", "time": 1, "context": None, "implicit": False}
    (tmp_path / "log.jsonl").write_text(json.dumps(row))
    (logged,) = read_log(tmp_path, LogColumns(), [], skip_bad_rows=False)
    assert (logged.request.rules.as_json(), logged.request.baseline) == (CAPPED, None)
    assert logged.request.candidates[0].attributes == {"price": 2}
