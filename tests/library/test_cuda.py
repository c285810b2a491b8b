"""Needs only the library: PYTHONPATH=models python -m pytest --noconftest tests/*/test_cuda.py"""

import numpy as np
import pytest
import torch

from tests.library.shops import contexts, trained

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
SHAPES = [
    {},
    {"advanced": {"filter": "always", "leaf_size": 8, "levels": 3}},
    {"advanced": {"covariance": "full", "width": 8}},
    {"preset": "paper"},
]


@needs_cuda
@pytest.mark.parametrize("settings", SHAPES)
def test_it_learns_on_cuda(settings):
    bandit = trained(200, 500, device="cuda", **settings)
    assert np.mean([c[0] * bandit.recommend(c).items[0].item.features[0] > 0 for c in contexts(100)]) > 0.85
