"""The CPU's kernel, in batches and filtered, against the torch scorer. test_algorithm.py holds both to the paper."""

from dataclasses import replace

import numpy as np
import pytest

from h2n.model.trace import read_traces
from h2n.policy import decisions as policy
from h2n.policy.decisions import Policy
from h2n.schema.records import Request
from tests.internals.requests import requests_with_history
from tests.library.shops import contexts, history_shop, raw_shop, trained

FILTERED = {"filter": "always", "leaf_size": 16, "shortlist": 4}
FILTERS = [{}, {"exclude": ["i1", "i2"]}, {"categories": ["dept 0"]}, {"only": [f"i{n}" for n in range(0, 90, 3)]}]


def vector_shop(length, item_length):
    return lambda **settings: (trained(200, 100, length, item_length, **settings), contexts(20, length))


SHOPS = {"raw": raw_shop, "one space": vector_shop(4, 4), "two": vector_shop(3, 5), "long": vector_shop(300, 300)}


def decide(state, requests):
    """Twice over, as the second batch finds the items already embedded."""
    chooser = Policy(state.settings, seed=0)
    return chooser.decide(state.snapshot, state.catalog.view(), requests) + chooser.decide(
        state.snapshot, state.catalog.view(), requests
    )


def figures(decision):
    debug = decision.debug or {"items": [], "categories": []}
    nodes = sorted((node["level"], node["exploitation"], node["exploration"]) for node in debug["categories"])
    return [
        *(number for choice in decision.items for number in (choice.expected_reward, choice.probability, choice.score)),
        *(number for row in decision._evidence for number in row),
        *(item["bonus"] for item in debug["items"]),
        *(number for node in nodes for number in node),
    ]


@pytest.mark.parametrize("advanced", [{}, FILTERED, FILTERED | {"levels": 3}], ids=["whole", "two levels", "three"])
@pytest.mark.parametrize("shop", SHOPS)
def test_slates_scores_and_traces_are_those_of_the_torch_scorer(monkeypatch, shop, advanced):
    bandit, situations = SHOPS[shop](epsilon=0.2, advanced=advanced)
    bandit.upsert([replace(bandit._state.catalog.get("i7"), id="newcomer")])
    requests = [
        Request(context, f"u{n % 7}" if n % 5 else None, k=1 + n % 3, debug=n > 15, **FILTERS[n % 4])
        for n, context in enumerate(situations)
    ]
    assert_scorers_agree(monkeypatch, bandit, requests, is_filtered=bool(advanced))


@pytest.mark.parametrize("advanced", [{}, FILTERED | {"levels": 3}], ids=["whole", "filtered"])
def test_they_agree_on_histories_and_rules(monkeypatch, advanced):
    bandit = history_shop(epsilon=0.2, advanced=advanced)
    assert bandit._state.snapshot.history.is_fitted
    assert_scorers_agree(monkeypatch, bandit, requests_with_history(bandit), is_filtered=bool(advanced))


def assert_scorers_agree(monkeypatch, bandit, requests, is_filtered):
    assert policy.has_kernel(bandit._state.snapshot)
    fast = decide(bandit._state, requests)
    monkeypatch.setattr(policy, "has_kernel", lambda _: False)

    width, pseudo_rewards = bandit._state.catalog.view().tree.leaves.summary.width, 0
    for found, wanted in zip(fast, decide(bandit._state, requests), strict=True):
        assert [choice.id for choice in found.items] == [choice.id for choice in wanted.items]
        assert (found.arms_scored, found.selected_categories) == (wanted.arms_scored, wanted.selected_categories)
        np.testing.assert_allclose(figures(found), figures(wanted), atol=1e-5)
        labels = [read_traces([decision.trace], width)[2].pseudo_rewards for decision in (found, wanted)]
        np.testing.assert_allclose(*labels, atol=1e-5)
        pseudo_rewards += len(labels[0])
    assert bool(pseudo_rewards) == is_filtered
