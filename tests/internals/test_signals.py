"""An input of the arm network is declared in one place."""

import numpy as np
import pytest

from h2n import Bandit, DamagedModel
from h2n.model import signals
from h2n.model.signals import Signal
from h2n.policy import decisions as policy
from tests.library.shops import contexts, scores, train, trained

CONTEXT = contexts(1)[0]
ADDED = [
    Signal("item_labels", "item", lambda counts: np.log1p(counts.labels), prior=0.01),
    Signal("pair_failures", "pair", lambda counts: np.log1p(counts.labels - counts.rewards), prior=-0.1),
]


def declare(monkeypatch, added):
    monkeypatch.setattr(signals, "SIGNALS", [added, *signals.SIGNALS])


@pytest.mark.parametrize("added", ADDED, ids=lambda signal: signal.name)
def test_one_line_adds_an_input_to_training_saving_and_both_scorers(monkeypatch, tmp_path, added):
    inputs = len(trained(20, 1)._state.snapshot.arrays["arm.0"])
    declare(monkeypatch, added)
    bandit = trained(20, epsilon=0)
    snapshot = bandit._state.snapshot
    assert len(snapshot.arrays["arm.0"]) == inputs + 1
    column = snapshot.inputs.arm_layout.columns["signals"].start + snapshot.signals.names.index(added.name)
    assert snapshot.arrays["covariance"][:-100].reshape(-1, 100)[column].any()

    bandit.save(tmp_path / "shop.h2n")
    by_kernel = scores(bandit, CONTEXT, "u1")
    monkeypatch.setattr(policy, "has_kernel", lambda _: False)
    by_torch = scores(Bandit.load(tmp_path / "shop.h2n"), CONTEXT, "u1")
    np.testing.assert_allclose([by_torch[key] for key in by_kernel], list(by_kernel.values()), atol=1e-5)


@pytest.mark.parametrize("added", ADDED, ids=lambda signal: signal.name)
def test_a_model_saved_without_an_input_scores_and_learns_as_it_did(monkeypatch, tmp_path, added):
    trained(20, epsilon=0).save(tmp_path / "shop.h2n")

    def opened_and_trained():
        bandit = Bandit.load(tmp_path / "shop.h2n", device="cpu")
        return scores(bandit, CONTEXT, "u1"), scores(train(bandit, 20), CONTEXT, "u1")

    before = opened_and_trained()
    declare(monkeypatch, added)
    assert opened_and_trained() == before


def test_a_model_with_an_input_of_a_later_release_is_refused(monkeypatch, tmp_path):
    declare(monkeypatch, ADDED[0])
    trained(5, 5).save(tmp_path / "shop.h2n")
    monkeypatch.undo()
    with pytest.raises(DamagedModel, match="item_labels, of a later release; upgrade H2N"):
        Bandit.load(tmp_path / "shop.h2n")
