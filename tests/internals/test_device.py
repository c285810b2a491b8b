"""The GPU's path, as far as it can be checked without one. test_cuda.py has the rest."""

import numpy as np
import pytest
import torch

from h2n.catalog import Catalog
from h2n.policy import decisions as policy
from h2n.policy.decisions import Policy
from h2n.runtime import device
from h2n.schema.records import Request
from h2n.scoring.batched import scorer as torch_scorer
from h2n.storage.models import history_bytes, model_bytes, read_history, read_model
from tests.internals.requests import requests_with_history
from tests.library.shops import contexts, frozen, history_shop, trained

FILTERED = {"advanced": {"filter": "always", "leaf_size": 8, "levels": 3}}
SHAPES = [{}, FILTERED, {"preset": "paper"}, FILTERED | {"has_history": True}]
FILTERS = [{}, {"exclude": ["i1", "i2"]}, {"categories": ["dept 0"]}]
REQUESTS = [Request(context, f"u{n}", k=2, **FILTERS[n % 3]) for n, context in enumerate(contexts(9))]


def shop(has_history=False, **settings):
    bandit = history_shop(**settings) if has_history else trained(**settings)
    return bandit, requests_with_history(bandit) if has_history else REQUESTS


@pytest.mark.parametrize("settings", SHAPES)
def test_packed_copies_and_padded_arms_choose_as_the_cpu_does(monkeypatch, settings):
    bandit, requests = shop(epsilon=0, **settings)
    bandit._state.policy = Policy(bandit._state.settings, 0)
    expected = frozen(bandit, requests)
    bandit._state.policy = Policy(bandit._state.settings, 0)
    monkeypatch.setattr(policy, "has_kernel", lambda _: False)
    monkeypatch.setattr(torch_scorer, "send", device.send_packed)
    monkeypatch.setattr(torch_scorer, "fetch", device.fetch_packed)
    monkeypatch.setattr(torch_scorer, "is_host", lambda _: False)
    for found, wanted in zip(frozen(bandit, requests), expected, strict=True):
        assert [c.id for c in found.items] == [c.id for c in wanted.items]
        assert (found.arms_scored, found.selected_categories) == (wanted.arms_scored, wanted.selected_categories)
        assert len(found.trace) == len(wanted.trace)


@pytest.mark.parametrize("settings", SHAPES)
@pytest.mark.parametrize("stage", ["filter", "score"])
def test_a_stage_sends_its_batch_once_and_reads_no_value_before_the_fetch(monkeypatch, settings, stage):
    """Tensors on the meta device have no values, so any step that waited for one would raise."""

    class Fetched(Exception):
        pass

    def fetch(tensors):
        assert {tensor.device for tensor in tensors} == {meta}
        raise Fetched

    meta, sent, (bandit, requests) = torch.device("meta"), [], shop(epsilon=0.5, **settings)
    state = bandit._state
    history = state.snapshot.history and read_history(history_bytes(state.snapshot.history))
    snapshot = read_model(model_bytes(state.snapshot), meta, history)
    catalog = Catalog(state.settings, meta)
    catalog.upsert(list(state.catalog.items()))
    monkeypatch.setattr(torch_scorer, "send", lambda *arguments: sent.append(1) or device.send(*arguments))
    monkeypatch.setattr(torch_scorer, "fetch", fetch)
    if stage == "score":
        monkeypatch.setattr(torch_scorer.TorchScorer, "filter", lambda _, __, queries: [None] * len(queries))
    with pytest.raises(Fetched):
        Policy(state.settings, 0).decide(snapshot, catalog.view(), requests)
    assert sent == [1]


def test_packing_keeps_every_shape_and_value():
    arrays = [np.array([[True, False, True]]), np.array([2**40]), np.zeros((2, 0)), np.float32([[0.1], [3]]).T]
    for found, wanted in zip(device.fetch_packed(device.send_packed(arrays, device.CPU)), arrays, strict=True):
        np.testing.assert_array_equal(found, wanted, strict=True)


def test_threads_follow_the_containers_quota(tmp_path):
    unlimited = device.cpu_quota(tmp_path)
    for text, cores in (("max 100000", unlimited), ("150000 100000", 1), ("50000 100000", 1)):
        (tmp_path / "cpu.max").write_text(text)
        assert device.cpu_quota(tmp_path) == cores
