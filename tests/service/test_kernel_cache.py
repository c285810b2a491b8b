"""The cache of compiled code, tried on a kernel of three lines."""

import os
import subprocess
import sys

import pytest

from h2n.runtime.compiled.cache import folder_for, is_whole

FILES = {
    "__init__.py": "",
    "unused.py": "",
    "deep/__init__.py": "from .base import BASE",
    "deep/base.py": "BASE = 1",
    "terms.py": "import toy.deep\nTERM = toy.deep.BASE + 1",
    "kernel.py": """
from numba import njit
from toy import terms

@njit("int64()", cache=True)
def answer():
    return terms.TERM
""",
}
PROGRAM = """
from pathlib import Path
from h2n.runtime.compiled.cache import folder_for, using
with using(folder_for(Path.cwd(), "toy.kernel")):
    from toy.kernel import answer
print(answer(), "loaded" if answer.stats.cache_hits else "compiled")
"""


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "toy/deep").mkdir(parents=True)
    for name, source in FILES.items():
        (tmp_path / "toy" / name).write_text(source)
    return tmp_path.resolve()


def start(root):
    done = subprocess.run([sys.executable, "-c", PROGRAM], cwd=root, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_after_a_power_cut_it_compiles_again_and_then_loads(root):
    assert start(root) == "2 compiled"
    folder = folder_for(root, "toy.kernel")
    (code,) = folder.glob("*/*.nbc")
    for path in (code, *folder.glob("*/*.nbi"), folder / "compiled"):
        whole = path.read_bytes()
        for damaged in (b"", whole[:-1], bytes(len(whole))):
            path.write_bytes(damaged)
            assert not is_whole(folder)
        path.write_bytes(whole)
        assert is_whole(folder)
    code.write_bytes(b"")
    assert [start(root), start(root)] == ["2 compiled", "2 loaded"]


@pytest.mark.parametrize("name", [name for name in FILES if name != "__init__.py"])
def test_the_key_covers_every_file_that_the_kernel_imports_however_indirectly(root, name):
    path, before = root / "toy" / name, folder_for(root, "toy.kernel")
    times = path.stat()
    path.write_text(FILES[name] + "\nMORE = 1")
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))  # as in an image that is built reproducibly
    assert (folder_for(root, "toy.kernel") == before) == (name == "unused.py")
