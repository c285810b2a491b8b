"""Each category network does its work. The filter's own case is in benchmarks/cases/learning.py."""

from itertools import count

import numpy as np
import pytest

from benchmarks.cases.learning import BARS, filter_learns_which_aisles_suit
from h2n.model.trace import read_traces
from h2n.schema.records import Request
from h2n.training import category_losses
from tests.library.shops import contexts, frozen, trained


@pytest.mark.slow
def test_the_filters_case_cannot_be_passed_without_category_training(monkeypatch):
    monkeypatch.setattr(category_losses.CategoryLosses, "train", lambda *_: None)
    assert filter_learns_which_aisles_suit(seed=0) < BARS[filter_learns_which_aisles_suit]


def test_the_exploration_network_makes_up_for_what_exploitation_misses(monkeypatch):
    """The exploitation network is held at its random start, so all that is learned of categories is the other's."""
    regress, calls = category_losses._regress, count()
    # A level trains its two networks in turn.
    monkeypatch.setattr(category_losses, "_regress", lambda *arguments: next(calls) % 2 and regress(*arguments))
    bandit = trained(60, 300, epsilon=0, top_categories=6, advanced={"filter": "always"})
    bandit._state.policy.random.random = lambda: 0.0  # every round is traced
    width, alone, together = bandit._state.catalog.view().tree.leaves.summary.width, [], []
    for decision in frozen(bandit, [Request(context, debug=True) for context in contexts(30)]):
        nodes = {node["name"]: node for node in decision.debug["categories"]}
        for name, label in zip(
            decision.selected_categories, read_traces([decision.trace], width)[2].pseudo_rewards, strict=True
        ):
            alone.append(label - nodes[name]["exploitation"])
            together.append(alone[-1] - nodes[name]["exploration"])
    assert np.abs(together).mean() < 0.5 * np.abs(alone).mean()
