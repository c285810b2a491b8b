"""What any release stored opens whole in this one, with the same scores, and goes on learning."""

import gzip
import json

import pytest

from h2n import Bandit
from tests.compatibility.releases import RELEASES, library_scores, server_contents, server_scores
from tests.support import Server


@pytest.fixture(params=sorted(RELEASES.iterdir()), ids=lambda folder: folder.name)
def expected(request, tmp_path):
    """Also unpacks the release's files into `tmp_path`/data."""
    (tmp_path / "data").mkdir()
    for packed in request.param.glob("*.gz"):
        (tmp_path / "data" / packed.stem).write_bytes(gzip.decompress(packed.read_bytes()))
    return json.loads((request.param / "expected.json").read_text(encoding="utf-8"))


def without_new_fields(found, old):
    if isinstance(old, dict):
        return {key: without_new_fields(found[key], value) for key, value in old.items()}
    if isinstance(old, list):
        return [without_new_fields(*pair) for pair in zip(found, old, strict=True)]
    return found


def test_a_saved_bandit_opens(expected, tmp_path):
    bandit = Bandit.load(tmp_path / "data/shop.h2n", device="cpu")
    assert library_scores(bandit) == [pytest.approx(scores, abs=1e-4) for scores in expected["library_scores"]]
    version = bandit.recommend().model_version
    for _ in range(10):
        bandit.learn(bandit.recommend(only=["007"]), 1)
    assert bandit.recommend().model_version > version


def test_a_database_opens(expected, tmp_path):
    with Server(tmp_path, trainer=False) as server:
        api = server.api()
        assert without_new_fields(server_contents(api), expected["contents"]) == expected["contents"]
        assert server_scores(api) == [pytest.approx(scores, abs=1e-4) for scores in expected["server_scores"]]
    with Server(tmp_path) as server:
        api, learned = server.api(), expected["contents"]["counts"]["learned"]
        assert [api.feedback("open"), api.feedback("deferred")] == ["recorded"] * 2
        assert api.wait_until_learned(learned + 3)["learned"] == learned + 3
