"""Needs only the library: PYTHONPATH=models python -m pytest --noconftest tests/library/test_cuda.py"""

import numpy as np
import pytest
import torch

from h2n import Bandit, Item
from h2n.records import Request
from tests.library.shops import contexts, frozen, trained

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
SHAPES = [
    {},
    {"advanced": {"filter": "always", "leaf_size": 8, "levels": 3}},
    {"advanced": {"covariance": "full", "width": 8}},
    {"preset": "paper"},
]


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


@pytest.mark.parametrize("advanced", [{}, {"filter": "always", "leaf_size": 8}])
def test_it_serves_and_learns_from_history_on_cuda(advanced):
    bandit = Bandit(seed=0, epsilon=0, device="cuda", advanced=advanced)
    bandit.upsert(Item(n, [f"shelf {n % 3}"]) for n in range(40))
    bandit.record({"user_id": u, "item_id": (u + 4 * n) % 40, "type": "like"} for u in range(200) for n in range(5))
    for user in range(20):
        decision = bandit.recommend(user_id=user)
        assert int(decision.items[0].id) % 4 == user % 4
        bandit.learn(decision, user % 2)


@pytest.mark.parametrize("settings", SHAPES)
def test_it_learns_on_cuda(settings):
    bandit = trained(200, 500, device="cuda", **settings)
    assert np.mean([c[0] * bandit.recommend(c).items[0].item.features[0] > 0 for c in contexts(100)]) > 0.85
