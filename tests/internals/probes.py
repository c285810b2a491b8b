"""The few things that tests of behaviour need and no public name of `h2n` gives.

Tests outside this folder reach inside the library only through these functions, so a new core has to redo no others.
"""

import os
from pathlib import Path
from unittest.mock import patch

import pytest
import torch

from h2n.model.new_items import find_new_rows
from h2n.storage.models import read_history, read_model
from h2n.training.learner import Learner


def previews(bandit, count, context=None, **asked):
    """So many answers to `recommend(context, **asked)`, which teach the bandit nothing.

    `fixed_order` and `baseline` ask as the service does for a holdout.
    """
    state, request = bandit._state, _request(bandit, context, asked)
    return state.policy.decide(state.snapshot, state.catalog.view(), [request] * count)


def preview(bandit, context=None, **asked):
    return previews(bandit, 1, context, **asked)[0]


def stated_chances(bandit, context=None, **asked):
    """Returns a function of a slate's ids, which gives each one's probability in its slot as `h2n evaluate` sees it."""
    state, request = bandit._state, _request(bandit, context, asked)
    return lambda ids: state.policy.probabilities(state.snapshot, state.catalog.view(), request, ids)


def _request(bandit, context, asked):
    holdout = {name: asked.pop(name) for name in ("fixed_order", "baseline") if name in asked}
    with patch.object(bandit._state.policy, "decide") as decide:
        bandit.recommend(context, **asked)
    return decide.call_args.args[2][0]._replace(**holdout)


def catch_up(bandit):
    """Learns at once the showings and rewards that wait for a few more."""
    bandit._state.catch_up()


def labels_taken(bandit):
    """Learned, or waiting."""
    return bandit._state.snapshot.labels_learned + len(bandit._state.labels)


def bandit_of_public_log(name):
    """The log in that folder of H2N_TEST_DATA, and a greedy bandit that has recorded it."""
    if "H2N_TEST_DATA" not in os.environ:
        pytest.skip(f"H2N_TEST_DATA does not name a folder with {name}/")
    from h2n.evaluation.event_folders import read_folder
    from h2n.evaluation.own_log.bandit import BanditRecommender

    log = read_folder(Path(os.environ["H2N_TEST_DATA"], name))
    return log, BanditRecommender(log, 0, {"epsilon": 0, "device": "cpu"}).bandit


def open_model(api, version):
    """A model's file from a server. Tests read its `version` and its `labels_learned`."""
    return read_model(api.request("GET", f"/models/{version}/file").content, torch.device("cpu"))


def takers_in_neighbours(api):
    """By item id, how many users the neighbours that are served have seen take it."""
    data = api.request("GET", f"/models/{api.stats()['serving_version']}/neighbours").content
    neighbours = read_history(data).neighbours
    return dict(zip(neighbours.ids, neighbours.figures[:-1, 0].tolist(), strict=True))


def make_learning_yield_nan(monkeypatch):
    monkeypatch.setattr(Learner, "learn", lambda learner, _: learner.covariance._sums.numpy().fill(float("nan")))


def interrupt_learning(monkeypatch, action):
    """Runs it in the middle of each live step."""
    monkeypatch.setattr(Learner, "observe", lambda *_: action())


def surround_rebuilding(monkeypatch, before, after):
    """Runs these around each pass that a rebuild makes over the log."""
    fit_arms = Learner.fit_arms

    def surrounded(learner, labels):
        before()
        latest = fit_arms(learner, labels)
        after()
        return latest

    monkeypatch.setattr(Learner, "fit_arms", surrounded)


def weights_of(bandit, user_id):
    return bandit._state.histories.get(user_id)["weight"].tolist()


def on_trial(bandit):
    """The ids of the new items."""
    catch_up(bandit)
    state, view = bandit._state, bandit._state.catalog.view()
    return [view.items.ids[row] for row in find_new_rows(state.settings, state.snapshot, view)]
