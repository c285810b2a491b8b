"""A server does not wait for the kernel to compile, and compiled code is kept wherever it can be."""

import shutil
import subprocess
import sys
import tempfile

import numpy as np
from filelock import FileLock

from h2n.history.activity import seat_items
from h2n.retrieval.gather import join
from h2n.runtime.compiled import entry
from h2n.runtime.compiled.entry import EntryPoint
from h2n.schema.records import Request
from h2n.scoring import loading
from h2n.scoring.kernel.decide import score_arms
from harness import Server, wait_for
from harness.process import is_alive
from tests.library.shops import contexts, frozen, trained


def test_a_first_start_answers_while_the_kernel_compiles_and_leaves_no_process(monkeypatch, tmp_path):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "empty"))
    with Server(tmp_path, trainer=False) as server:
        assert server.api().recommend(candidates=[{"id": "a"}])["items"][0]["id"] == "a"
        (compiler,) = wait_for(server.children)
        assert not (tmp_path / "empty" / score_arms.folder.name / "compiled").exists()
        assert server.stop() == 0
        wait_for(lambda: not is_alive(compiler), "the compiler to end", 20)


def test_the_kernel_takes_over_when_another_process_has_compiled_it(monkeypatch, tmp_path):
    bandit, requests = trained(epsilon=0), [Request(context) for context in contexts(5)]
    for each in loading._FEATURES + loading._KERNEL[:-1]:
        shutil.copytree(each.folder, tmp_path / each.folder.name)
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    missing = EntryPoint(score_arms._function)
    monkeypatch.setattr(loading, "_KERNEL", [*loading._KERNEL[:-1], missing])

    def decide():
        chosen = [decision.items[0].id for decision in frozen(bandit, requests)]
        return chosen, {type(each.scorer).__name__ for each in bandit._state.policy._stages.values()}

    with FileLock(missing.folder / "lock"):  # as the process that compiles holds it
        loading.load_compiled_soon(with_kernel=True)
        chosen, scorers = decide()
        assert scorers == {"TorchScorer"}
        shutil.copytree(score_arms.folder, missing.folder, ignore=shutil.ignore_patterns("lock"), dirs_exist_ok=True)
    wait_for(lambda: loading.has_kernel(bandit._state.snapshot))
    assert decide() == (chosen, {"KernelScorer"})


def test_without_a_home_to_write_to_it_is_kept_among_temporary_files(monkeypatch, tmp_path):
    usual = join.folder
    (tmp_path / "file").touch()
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "file"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert EntryPoint(join._function).folder == tmp_path / usual.name


def test_without_any_folder_it_is_compiled_in_memory(monkeypatch):
    monkeypatch.setattr(entry, "folder_for", lambda *_: None)
    slots = np.full(4, -1, np.int32)
    EntryPoint(seat_items._function)(slots, np.array([6, 2]), 0, 2)
    assert slots.tolist() == [-1, -1, 0, 1]


def test_the_library_needs_no_scipy_to_decide_and_learn():
    program = """
import sys
sys.modules.update(scipy=None)
from h2n import Bandit, Item
bandit = Bandit(seed=0, epsilon=0)
bandit.upsert([Item("a"), Item("b")])
for _ in range(30):
    decision = bandit.recommend()
    bandit.learn(decision, float(decision.items[0].id == "b"))
print(decision.items[0].id)
"""
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "b\n"
