"""Nobody waits for the kernel to compile, and everything works without it."""

import shutil
import subprocess
import sys
import tempfile

import pytest
from filelock import FileLock

from h2n.schema.records import Request
from h2n.scoring.kernel import loading
from tests.library.shops import contexts, frozen, trained
from tests.support import Server, wait_for
from tests.support.process import is_alive


def test_a_first_start_answers_while_the_kernel_compiles_and_leaves_no_process(monkeypatch, tmp_path):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "empty"))
    with Server(tmp_path, trainer=False) as server:
        assert server.api().recommend(candidates=[{"id": "a"}])["items"][0]["id"] == "a"
        (compiler,) = wait_for(server.children)
        assert not list(tmp_path.glob("empty/*/compiled"))
        assert server.stop() == 0
        wait_for(lambda: not is_alive(compiler), "the compiler to end", 20)


@pytest.fixture
def unknown_folder():
    found = loading._folder()
    loading._folder.cache_clear()
    yield found
    loading._folder.cache_clear()


def test_the_kernel_takes_over_when_another_process_has_compiled_it(monkeypatch, tmp_path, unknown_folder):
    bandit, requests = trained(epsilon=0), [Request(context) for context in contexts(5)]
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    loading._folder.cache_clear()

    def decide():
        chosen = [decision.items[0].id for decision in frozen(bandit, requests)]
        return chosen, {type(each.scorer).__name__ for each in bandit._state.policy._prepared.values()}

    with FileLock(loading._folder() / "lock"):  # as the process that compiles holds it
        loading.load_kernel_soon()
        chosen, scorers = decide()
        assert scorers == {"TorchScorer"}
        shutil.copytree(unknown_folder, loading._folder(), ignore=shutil.ignore_patterns("lock"), dirs_exist_ok=True)
    wait_for(lambda: loading.has_kernel(bandit._state.snapshot))
    assert decide() == (chosen, {"KernelScorer"})


def test_without_a_home_to_write_to_it_is_kept_among_temporary_files(monkeypatch, tmp_path, unknown_folder):
    (tmp_path / "file").touch()
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "file"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert loading._folder() == tmp_path / unknown_folder.name


def test_the_library_needs_neither_numba_nor_scipy_to_decide_and_learn():
    program = """
import sys
sys.modules.update(numba=None, llvmlite=None, scipy=None)
from h2n import Bandit, Item
bandit = Bandit(seed=0, epsilon=0)
bandit.upsert([Item("a"), Item("b")])
for _ in range(30):
    decision = bandit.recommend()
    bandit.learn(decision, float(decision.items[0].id == "b"))
print(decision.items[0].id)
"""
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "b\n"
