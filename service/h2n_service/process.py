"""What the server's processes and the trainer's have in common."""

from __future__ import annotations

import gc
import logging
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, NoReturn

from h2n.errors import H2NError
from h2n_service.config import Config
from h2n_service.errors import StartupError

if TYPE_CHECKING:
    import torch

log = logging.getLogger(__name__)

STOP_SIGNALS = signal.SIGTERM, signal.SIGINT


def start_torch(config: Config) -> torch.device:
    """Imports torch, which takes seconds, so callers first do whatever can fail quickly."""
    import torch

    from h2n.runtime.device import cpu_quota, resolve_device

    torch.set_num_threads(min(config.threads, cpu_quota()))
    return resolve_device(config.device)


def shorten_pauses() -> None:
    """Keeps the interpreter's own pauses short, once start-up has loaded everything."""
    gc.freeze()  # a full pass over torch's modules would stall requests for 0.1 s
    gc.set_threshold(5000, 2, 130)  # each young pass is short, even beside a bulk call's many objects
    # A request gives up the GIL dozens of times, and beside a busy thread it waits this long each time to get it back.
    sys.setswitchinterval(0.001 if sys.platform == "win32" else 0.0001)  # Windows waits in whole milliseconds


def listen(host: str, port: int) -> socket.socket:
    """Bound but not yet listening: a port that is taken is reported at once, and nobody connects too early."""
    try:
        found = socket.getaddrinfo(host or None, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE)
        family, kind, protocol, _, address = min(found)  # IPv4, for a name that has both
        bound = socket.socket(family, kind, protocol)
        bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        bound.bind(address)
    except OSError as error:
        raise StartupError(
            f"cannot listen on {host}:{port}: {error.strerror}; choose another --host or --port"
        ) from None
    return bound


def fork(work: Callable[[], None], closing: Iterable[socket.socket]) -> int:
    """Runs `work` in a child that has closed those sockets, and returns its id. The caller must have no threads."""
    # Held back, or one that came at once would run the parent's handler in the child.
    signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        if pid := os.fork():
            return pid
        signal.set_wakeup_fd(-1)
        ignore_stop_signals()
    finally:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
    try:
        for each in closing:
            each.close()
        work()
    except BaseException:
        log.exception("A process of the server failed")
        leave(1)
    leave(0)


def run_in_child(work: Callable[[], None], closing: Iterable[socket.socket]) -> None:
    """Waits for it, and raises its H2NError here. The child ends when this process does."""
    ours, theirs = socket.socketpair()

    def follow_parent() -> None:
        theirs.recv(1)
        leave(1)

    def report() -> None:
        threading.Thread(target=follow_parent, daemon=True).start()
        try:
            work()
        except H2NError as error:
            theirs.sendall(str(error).encode(errors="replace"))
            leave(1)

    with theirs:
        pid = fork(report, closing=[*closing, ours])
    with ours, ours.makefile(encoding="utf-8") as answer:
        problem = answer.read()
    if status := os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]):
        raise StartupError(problem or f"a process of the server ended with status {status}")


def take_standard_input() -> int:
    """Moves it to another descriptor, for a thread to wait on.

    On Windows, loading numpy's or scipy's libraries looks at standard input, and hangs behind a read that waits there.
    """
    taken = os.dup(0)
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    return taken


def ignore_stop_signals() -> None:
    """For a child. Ctrl-C and systemd signal the whole group, but the parent decides who stops when."""
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)


def leave(status: int) -> NoReturn:
    """Ends the process without waiting for threads, as one may be stuck on a dead database."""
    logging.shutdown()
    sys.stdout.flush()
    os._exit(status)
