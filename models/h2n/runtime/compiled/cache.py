"""The folder of an entry point's compiled code. Numba does not notice a change in a file that it imports, and a damaged
file of its cache aborts the process. So the folder is named after all its sources, and checked before use."""

import ast
import hashlib
import logging
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from importlib.util import resolve_name
from pathlib import Path

import llvmlite
import numba
import numpy as np
from filelock import FileLock
from llvmlite import binding

log = logging.getLogger(__name__)

_SEAL = "compiled"  # holds the checksum of Numba's files


def folder_for(root: Path, module: str, function: str = "") -> Path | None:
    """`module` is the entry point's, under `root`. Numba's cache holds pickles, so the folder is this user's own."""
    # Numba also compiles again when only a file's time has changed.
    files = [(path, path.stat().st_mtime_ns, path.read_bytes()) for path in _sources(root, module)]
    libraries = sys.version, numba.__version__, llvmlite.__version__, np.__version__
    options = sorted(pair for pair in os.environ.items() if pair[0].startswith("NUMBA_") and "CACHE" not in pair[0])
    built_for = function, files, libraries, options, binding.get_host_cpu_name(), binding.get_host_cpu_features()
    name = f"h2n-kernel-{hashlib.blake2b(repr(built_for).encode(), digest_size=8).hexdigest()}"
    own = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    for parent in (own, None):
        with suppress(OSError):
            (folder := Path(parent or tempfile.gettempdir(), name)).mkdir(0o700, parents=True, exist_ok=True)
            if os.access(folder, os.W_OK) and (os.name == "nt" or folder.lstat().st_uid == os.getuid()):
                return folder
    log.warning("No folder can hold compiled code, so each start compiles it; set NUMBA_CACHE_DIR")
    return None


def is_whole(folder: Path) -> bool:
    with suppress(OSError):
        return (folder / _SEAL).read_bytes() == _checksum(folder)
    return False


@contextmanager
def using(folder: Path) -> Iterator[None]:
    """Around the making of the entry point, which is loaded if the folder is whole, and otherwise compiled."""
    others, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
    try:
        if not is_whole(folder):
            with FileLock(folder / "lock"):  # of several processes that start together, one compiles
                if not is_whole(folder):
                    for part in filter(Path.is_dir, folder.iterdir()):
                        shutil.rmtree(part)
                    yield
                    (folder / _SEAL).write_bytes(_checksum(folder))
                    return
        yield
    finally:
        numba.config.CACHE_DIR = others


def _checksum(folder: Path) -> bytes:
    digest = hashlib.sha256()
    for path in sorted(folder.glob("*/*")):
        digest.update(path.name.encode() + path.read_bytes())
    return digest.hexdigest().encode()


def _sources(root: Path, module: str) -> list[Path]:
    """The files under `root` that the module imports, directly or not: any of their constants may be compiled in."""
    found, seen, waiting = list[Path](), set[str](), {module}
    while waiting:
        seen.add(name := waiting.pop())
        stem = root.joinpath(*name.split("."))
        for path in filter(Path.is_file, (stem / "__init__.py", stem.with_suffix(".py"))):
            found.append(path)
            imported = _imports_of(path.read_bytes(), ".".join(path.parent.relative_to(root).parts))
            waiting |= {each for each in imported if each.partition(".")[0] == module.partition(".")[0]} - seen
    return sorted(found)


@lru_cache(maxsize=256)
def _imports_of(source: bytes, package: str) -> list[str]:
    return list(_imports(ast.parse(source), package))


def _imports(tree: ast.AST, package: str) -> Iterator[str]:
    for node in ast.iter_child_nodes(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield (source := resolve_name("." * node.level + (node.module or ""), package))
            yield from (f"{source}.{alias.name}" for alias in node.names)  # which may be modules
        elif not isinstance(node, ast.expr):
            yield from _imports(node, package)
