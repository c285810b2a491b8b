"""Getting compiled code into a process. It is compiled once for an installation, and then read from disk."""

import logging
import os
import subprocess
import sys
import threading
from typing import Any

from h2n.features import affinity, matrix, signals
from h2n.history import activity, clock, log, names, view
from h2n.model.snapshot import Snapshot
from h2n.retrieval import gather
from h2n.runtime.compiled.entry import EntryPoint
from h2n.runtime.device import is_host
from h2n.scoring.kernel import decide

logger = logging.getLogger(__name__)
_is_put_off = threading.Event()


def _entry_points(*modules: object) -> list[EntryPoint[..., Any]]:
    return list(dict.fromkeys(each for module in modules for each in vars(module).values() if type(each) is EntryPoint))


# What every decision needs comes first, and what torch can stand in for last.
_FEATURES = _entry_points(signals, gather, activity, clock, view, matrix, affinity, log, names)
_KERNEL = _entry_points(decide)


def has_kernel(snapshot: Snapshot) -> bool:
    tuning = snapshot.settings.tuning
    is_default = (tuning.inputs, tuning.covariance, tuning.depth) == ("interactions", "diagonal", 2)
    return is_default and is_host(snapshot.device) and not _is_put_off.is_set()


def load_compiled(*, with_kernel: bool = True) -> None:
    """Now, so that no request has to."""
    for each in _FEATURES + _KERNEL * with_kernel:
        each.load()


def load_compiled_soon(*, with_kernel: bool) -> None:
    """For a server: now if that is quick. Otherwise another process compiles, and torch scores meanwhile.

    Features have no stand-in, so a history or seeds wait for theirs.
    """
    needed = _FEATURES + _KERNEL * with_kernel
    if all(each.loads_quickly or each.folder is None for each in needed):
        load_compiled(with_kernel=with_kernel)
        return
    _is_put_off.set()
    threading.Thread(target=_compile_apart, args=[needed], name="compiler", daemon=True).start()
    for each in (gather.join, signals.hold_signals, signals.write_signals):
        each.load()


def _compile_apart(needed: list[EntryPoint[..., Any]]) -> None:
    """A thread would hold the GIL for most of the time."""
    command = [sys.executable, "-P", "-m", __name__]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as child:
        said = child.stderr.read() if child.stderr else ""
    if all(each.loads_quickly for each in needed):
        for each in needed:
            each.load()
        _is_put_off.clear()
    else:
        logger.warning("The kernel was not compiled, so torch goes on scoring, more slowly: %s", said[-500:])


def _end_with_parent(pipe: int) -> None:
    os.read(pipe, 1)
    os._exit(1)


if __name__ == "__main__":
    # On Windows, loading a library waits for a read of standard input that is under way.
    _pipe = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    threading.Thread(target=_end_with_parent, args=[_pipe], daemon=True).start()
    load_compiled()
