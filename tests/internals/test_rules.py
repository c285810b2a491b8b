"""A caller's own slate, which the service gives for a holdout."""

import numpy as np
import pytest

from h2n import Bandit
from h2n.schema.records import Request
from tests.internals.probes import preview
from tests.library.shops import frozen
from tests.library.test_rules import CONTEXT, EVERY_RULE, ITEMS, SHAPES, shop


def test_a_baseline_needs_no_catalogue():
    served, empty = frozen(Bandit(seed=0), [Request(k=5, baseline=["b", "a"]), Request(baseline=[])])
    assert ([choice.id for choice in served.items], empty.items) == (["b", "a"], [])


@pytest.mark.parametrize("asked", [{}, {"base_scores": {"i2": 1.0}}, {"seed_items": ["i9"]}, {"candidates": ITEMS[:3]}])
@pytest.mark.parametrize("ids", [["i9", "i2", "i30"], ["i9", "unknown", "i2"]])
def test_a_baseline_has_evidence_to_learn_from(ids, asked):
    decision = preview(shop(**SHAPES["filtered"]), CONTEXT, k=3, exclude=["i9"], baseline=ids, **EVERY_RULE, **asked)
    assert np.isfinite(np.array(decision._evidence)).all()
