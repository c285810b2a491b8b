"""The upgrade in CHANGELOG.md, from a database that the code of release 0.1.0 writes here and now."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from statistics import fmean

import pytest

from harness import Server, run_h2n
from harness.releases import COMMITS, ROOT, checkout, python_path
from harness.shop import in_taste
from tests.compatibility.comparing import roughly, without_new_fields


@pytest.fixture(scope="module")
def release():
    commit = COMMITS["0.1.0"]
    has_commit = ["git", "cat-file", "-e", f"{commit}^{{commit}}"]
    if not shutil.which("git") or subprocess.run(has_commit, cwd=ROOT, capture_output=True).returncode:
        pytest.skip(f"release 0.1.0 is commit {commit}, which this copy of the project does not have")
    with checkout("0.1.0") as folder:
        yield folder


def test_a_database_of_the_first_release_upgrades_whole_and_its_client_goes_on(release, stores, tmp_path):
    def first_client(step, server):
        command = [sys.executable, Path(__file__).with_name("first_client.py"), step, server.url]
        environment = os.environ | {"PYTHONPATH": python_path(release)}
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=200)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    with Server(tmp_path, release=release, **stores) as old:
        assert "/events" not in old.api().call("GET", "/openapi.json")["paths"]
        before = first_client("write", old)
        assert old.stop() == 0
    assert run_h2n("migrate", data_dir=tmp_path / "data", **stores).returncode == 0
    with Server(tmp_path, **stores, history_timeout_seconds=30) as server:
        after, api = first_client("read", server), server.api()
        assert without_new_fields(after["contents"], before["contents"]) == before["contents"]
        assert after["scores"] == roughly(before["scores"])
        first_client("go_on", server)
        assert api.wait_until_learned()["learned"] == before["contents"]["counts"]["learned"] + 4
        assert [len(api.history(user)) for user in ("3", "live 1")] == [6, 5]
        assert api.call("GET", "/console/overview", window_seconds=3600)["eligible"] == 99
        assert fmean(in_taste(api, user, user) for user in range(5)) > 0.8  # a fifth of the items are
