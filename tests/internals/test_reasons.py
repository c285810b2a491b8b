"""Reasons against a history with their cause taken out, and the work that they take."""

from collections import Counter

import numpy as np
import pytest

from h2n.policy.reasons import explain
from h2n.schema.records import Request
from tests.internals.requests import request_of
from tests.library.shops import frozen
from tests.library.test_reasons import ITEMS, loyal_shop


@pytest.fixture(scope="module")
def shop():
    return loyal_shop()


def without(request, reason):
    if reason["kind"] == "context":
        return request._replace(context=None)
    is_cause = [
        each == reason.get("item_id") or f"aisle {int(each) % 12}" == reason.get("category")
        for each in request.history["id"]
    ]
    assert any(is_cause)
    return request._replace(history=request.history[~np.array(is_cause)])


def test_taking_a_reason_s_cause_away_lowers_the_score_and_the_strongest_comes_first(shop):
    kinds = Counter()
    for user in range(100, 108):
        request = request_of(shop, str(user), k=10, explain=True, context={"hour": "night"})
        for choice in frozen(shop, [request])[0].items:
            assert 1 <= len(choice.because) <= 3
            kinds.update(reason["kind"] for reason in choice.because)
            changed = [
                without(request, reason) for reason in choice.because if reason["kind"] not in ("popular", "trending")
            ]
            again = frozen(shop, [each._replace(k=ITEMS, explain=False) for each in changed])
            scores = [next(each.score for each in decision.items if each.id == choice.id) for decision in again]
            assert all(score < choice.score for score in scores)
            assert scores == sorted(scores)
    assert kinds.keys() >= {"follows", "taken_before", "category", "context"}


def test_only_what_sells_or_pays_well_is_called_popular(shop):
    sales = Counter(item for history in shop._state.histories.of_user.values() for item in set(history["id"]))
    choices = frozen(shop, [Request(k=ITEMS, explain=True)])[0].items
    named = {choice.id for choice in choices if {"kind": "popular"} in choice.because}.difference(
        shop._state.snapshot.top_items[:20]
    )
    assert min(map(sales.get, named)) > np.median([*sales.values()])


@pytest.mark.parametrize(("k", "most"), [(10, 25), (100, 64)])
def test_the_rescorings_are_bounded_and_a_cause_without_effect_is_not_named(shop, k, most):
    history = np.concatenate([shop._state.histories.get(str(user)) for user in range(40)])
    seeds = [str(n) for n in range(20, 120)]
    request = request_of(shop, "0", k=10, explain=True, history=history, seed_items=seeds, context={"a": 1})
    asked = []

    def rescore(changed):
        asked.append(changed)
        return np.ones(k)

    state = shop._state
    plan = state.policy._plan(state.snapshot, state.catalog.view(), request, is_served=False)
    assert explain(plan.stages, plan.queries[0], range(1, k + 1), rescore) == [[]] * k
    assert 10 < len(asked) <= most
