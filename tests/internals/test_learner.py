"""What the learner keeps, and what it does after a failure."""

import numpy as np
import pytest

from h2n import DamagedModel, Item
from h2n.schema.records import Label
from tests.library.shops import contexts, scores, trained
from tests.library.test_fit import shop


def test_a_replay_refilled_from_purchases_has_negatives_too():
    learner = shop()._state.learner
    learner.remember([Label(None, f"u{n}", Item(str(n % 20)), 1.0, implicit=True) for n in range(100)])
    assert 0.15 < learner.replay.long_term.export()["rewards"].mean() < 0.3


def test_a_model_that_went_non_finite_is_never_served():
    bandit = trained(10, 5, advanced={"steps_per_reward": 1})
    before = scores(bandit, contexts(1)[0])
    bandit._state.learner.arm_loss.weights[0].detach().numpy()[:] = np.nan
    with pytest.raises(DamagedModel):
        bandit.learn(bandit.recommend(), 1)
    assert scores(bandit, contexts(1)[0]) == before
    bandit.learn(bandit.recommend(), 1)
    assert scores(bandit, contexts(1)[0]) != before
