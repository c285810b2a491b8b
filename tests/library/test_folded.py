"""The CPU's fast scorer, against the general one that test_gradients.py holds to autograd."""

from dataclasses import replace
from random import Random

import numpy as np
import pytest

from h2n import Bandit, Item
from h2n.policy import Policy, policy
from h2n.policy.folded import arms, product
from h2n.policy.trace import read_traces
from h2n.records import Request
from tests.library.shops import contexts, trained

FILTERED = {"filter": "always", "leaf_size": 16, "shortlist": 4}
FILTERS = [{}, {"exclude": ["i1", "i2"]}, {"categories": ["dept 0"]}, {"only": [f"i{n}" for n in range(0, 90, 3)]}]


def raw_context(random):
    return {"city": random.choice("xyz"), "basket": random.lognormvariate(3, 1), "request": str(random.random())}


def raw_shop(**settings):
    bandit, random = Bandit(seed=0, device="cpu", **settings), Random(0)
    bandit.upsert(
        Item(f"i{n}", [f"dept {n % 2} > aisle {n % 6}"], {"brand": "xyz"[n % 3], "price": n}) for n in range(200)
    )
    for number in range(100):
        decision = bandit.recommend(context := raw_context(random), user_id=f"u{number % 5}")
        bandit.learn(decision, float(decision.items[0].item.features["brand"] == context["city"]))
    return bandit, [raw_context(random) for _ in range(20)]


def vector_shop(length, item_length):
    return lambda **settings: (trained(200, 100, length, item_length, **settings), contexts(20, length))


SHOPS = {"raw": raw_shop, "one space": vector_shop(4, 4), "two": vector_shop(3, 5), "long": vector_shop(300, 300)}


def decide(state, requests):
    """Twice over, as the second batch finds the items already embedded."""
    chooser = Policy(state.settings, state.catalog, seed=0)
    return chooser.decide(state.snapshot, requests) + chooser.decide(state.snapshot, requests)


def figures(decision):
    debug = decision.debug or {"items": [], "categories": []}
    nodes = sorted((node["level"], node["exploitation"], node["exploration"]) for node in debug["categories"])
    return [
        *(number for choice in decision.items for number in (choice.expected_reward, choice.probability)),
        *(item["bonus"] for item in debug["items"]),
        *(number for node in nodes for number in node),
    ]


@pytest.mark.parametrize("advanced", [{}, FILTERED, FILTERED | {"levels": 3}], ids=["whole", "two levels", "three"])
@pytest.mark.parametrize("shop", SHOPS)
def test_slates_scores_and_traces_are_those_of_the_general_scorer(monkeypatch, shop, advanced):
    bandit, situations = SHOPS[shop](epsilon=0.2, advanced=advanced)
    bandit.upsert([replace(bandit._state.catalog.get("i7"), id="newcomer")])
    requests = [
        Request(context, f"u{n % 7}" if n % 5 else None, k=1 + n % 3, debug=n > 15, **FILTERS[n % 4])
        for n, context in enumerate(situations)
    ]
    assert policy.can_fold(bandit._state.snapshot)
    monkeypatch.setattr(arms, "_ARMS_PER_BLOCK", 64)
    monkeypatch.setattr(product, "_HAS_THREAD_POOL", shop == "long")
    folded = decide(bandit._state, requests)
    monkeypatch.setattr(policy, "can_fold", lambda _: False)

    width, pseudo_rewards = bandit._state.catalog.refresh().leaves.summary.width, 0
    for found, wanted in zip(folded, decide(bandit._state, requests), strict=True):
        assert [choice.id for choice in found.items] == [choice.id for choice in wanted.items]
        assert (found.arms_scored, found.selected_categories) == (wanted.arms_scored, wanted.selected_categories)
        np.testing.assert_allclose(figures(found), figures(wanted), atol=1e-5)
        labels = [read_traces([decision.trace], width)[2].pseudo_rewards for decision in (found, wanted)]
        np.testing.assert_allclose(*labels, atol=1e-5)
        pseudo_rewards += len(labels[0])
    assert bool(pseudo_rewards) == bool(advanced)
