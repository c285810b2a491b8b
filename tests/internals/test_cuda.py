"""Batches on a GPU against the CPU. tests/library/test_cuda.py says how to run it with only the library."""

import numpy as np
import pytest

from benchmarks.speed.synthetic import give_history
from h2n import Bandit, Item
from h2n.policy import decisions as policy
from h2n.schema.records import Request
from tests.internals.requests import requests_with_history
from tests.library.shops import contexts, frozen, shelved_shop, trained
from tests.library.test_cuda import SHAPES, needs_cuda


@needs_cuda
@pytest.mark.parametrize("settings", SHAPES)
def test_cuda_chooses_as_the_cpu_does_also_after_the_catalogue_changes(tmp_path, settings):
    trained(300, epsilon=0, **settings).save(tmp_path / "shop.h2n")
    bandits = [Bandit.load(tmp_path / "shop.h2n", device=device) for device in ("cpu", "cuda")]
    requests = [Request(context, f"u{n}", k=3, exclude=[f"i{n}"]) for n, context in enumerate(contexts(32))]
    for _ in range(2):
        for on_cpu, on_gpu in zip(*(frozen(bandit, requests) for bandit in bandits), strict=True):
            assert [c.id for c in on_gpu.items] == [c.id for c in on_cpu.items]
            assert [c.expected_reward for c in on_gpu.items] == pytest.approx(
                [c.expected_reward for c in on_cpu.items], abs=1e-4
            )
        for bandit in bandits:
            bandit.upsert([Item("i5", ["dept 0 > aisle 0"], [3.0, 0, 0, 0]), Item("new", ["other"], [-3.0, 0, 0, 0])])
            bandit.remove(["i6"])


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
@pytest.mark.parametrize("advanced", [{}, {"filter": "always", "leaf_size": 8}])
def test_a_batch_with_histories_and_rules_scores_as_single_requests_on_the_cpu_do(monkeypatch, device, advanced):
    monkeypatch.setattr(policy, "has_kernel", lambda _: False)
    found = []
    for each in ("cpu", device):
        bandit = give_history(shelved_shop(each, epsilon=0, advanced=advanced), users=40, each=30)
        requests = [request._replace(uncounted_showings=None) for request in requests_with_history(bandit)]
        batches = [requests] if found else [[request] for request in requests]
        found.append([[c.score for c in decision.items] for batch in batches for decision in frozen(bandit, batch)])
    np.testing.assert_allclose(*found, atol=1e-4)
    bandit.learn(bandit.recommend(user_id="u1"), 1)
    assert bandit.recommend(user_id="u1").history_items
