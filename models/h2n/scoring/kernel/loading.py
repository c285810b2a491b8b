"""Getting the kernel into a process. It is compiled once for a machine and an installation, and then read from disk."""

import logging
import os
import subprocess
import sys
import threading
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from h2n.model import Snapshot
from h2n.runtime.device import is_host
from h2n.scoring.kernel.cache import folder_for, is_whole, using
from h2n.scoring.scorer import Scorer

log = logging.getLogger(__name__)

_is_put_off = threading.Event()


def has_kernel(snapshot: Snapshot) -> bool:
    tuning = snapshot.settings.tuning
    is_default = (tuning.inputs, tuning.covariance, tuning.depth) == ("interactions", "diagonal", 2)
    return is_default and is_host(snapshot.device) and not _is_put_off.is_set() and _folder() is not None


def load_kernel_for(snapshot: Snapshot) -> None:
    """Now, so that no request has to."""
    if has_kernel(snapshot):
        kernel_scorer()


def load_kernel_soon() -> None:
    """For a server: now if that is quick. Otherwise torch scores while another process compiles."""
    if (folder := _folder()) and is_whole(folder):
        kernel_scorer()
    elif folder:
        _is_put_off.set()
        threading.Thread(target=_compile_apart, args=[folder], name="kernel", daemon=True).start()


@cache
def kernel_scorer() -> type[Scorer]:
    folder = _folder()
    assert folder is not None
    with using(folder):
        from h2n.scoring.kernel.scorer import KernelScorer
    return KernelScorer


def _compile_apart(folder: Path) -> None:
    """A thread would hold the GIL for most of the time."""
    command, environment = [sys.executable, "-P", "-m", __name__], os.environ | {"NUMBA_CACHE_DIR": str(folder.parent)}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=environment) as child:
        said = child.stderr.read() if child.stderr else ""
    if is_whole(folder):
        kernel_scorer()
        _is_put_off.clear()
    else:
        log.warning("The kernel was not compiled, so torch goes on scoring, more slowly: %s", said[-500:])


@cache
def _folder() -> Path | None:
    """None if there can be no kernel."""
    return folder_for(Path(__file__).parents[3], "h2n.scoring.kernel.scorer") if find_spec("numba") else None


def _end_with_parent(pipe: int) -> None:
    os.read(pipe, 1)
    os._exit(1)


if __name__ == "__main__":
    # On Windows, loading a library waits for a read of standard input that is under way.
    _pipe = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    threading.Thread(target=_end_with_parent, args=[_pipe], daemon=True).start()
    kernel_scorer()
