"""The trainer as a process: `h2n trainer`, or the child of `h2n serve`."""

from __future__ import annotations

import gc
import logging
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NoReturn

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from h2n.errors import H2NError
from h2n_service import metrics
from h2n_service.config import Config, load_config
from h2n_service.logs import configure_logging
from h2n_service.process import (
    STOP_SIGNALS,
    fork,
    ignore_stop_signals,
    leave,
    listen,
    shorten_pauses,
    start_torch,
    take_standard_input,
)
from h2n_service.storage import bandits
from h2n_service.storage.cache import open_cache
from h2n_service.storage.database import open_database

log = logging.getLogger("h2n_service.training")
STOPPING_SECONDS = 5


class _Probes(BaseHTTPRequestHandler):
    timeout = 30

    def do_GET(self) -> None:
        path = self.path.partition("?")[0]
        if path not in ("/metrics", "/healthz", "/readyz"):
            return self.send_error(404)
        body = generate_latest(metrics.TRAINER) if path == "/metrics" else b'{"status":"ok"}'
        self.send_response(200)
        self.send_header("Content-Type", CONTENT_TYPE_PLAIN_0_0_4 if path == "/metrics" else "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def do_HEAD(self) -> None:
        self.do_GET()

    def log_message(self, format: str, *args: object) -> None:
        log.debug(format, *args)


def run_trainer(config: Config, host: str, port: int) -> NoReturn:
    probes = ThreadingHTTPServer((host, port), _Probes, bind_and_activate=False)
    probes.socket.close()
    probes.socket = listen(host, port)
    stop = threading.Event()
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
    _train(config, stop, probes)


@contextmanager
def child_trainer(config: Config, bound: socket.socket) -> Iterator[None]:
    """Runs the trainer beside a lone server, and restarts it if it dies. As a thread it would compete for the GIL."""
    stop = threading.Event()

    def watch(child: _Forked | subprocess.Popen[bytes]) -> None:
        while not stop.wait(1):
            if (status := child.poll()) is not None:
                log.error("The trainer died and is restarted", extra={"status": status})
                _stop_child(child)
                child = _start_afresh(config)  # by now the server has threads, so it cannot fork
        _stop_child(child)

    first = _Forked(config, bound) if sys.platform == "linux" else _start_afresh(config)
    watcher = threading.Thread(target=watch, args=[first], name="trainer")
    watcher.start()
    try:
        yield
    finally:
        stop.set()
        watcher.join()


def train_as_child(config: Config, lifeline: int) -> NoReturn:
    """Until the other end of `lifeline` closes, as it does when the parent ends in any way."""
    stop, started = threading.Event(), threading.Event()

    def follow_parent() -> None:
        os.read(lifeline, 1)
        stop.set()
        if started.is_set():
            time.sleep(STOPPING_SECONDS)
        leave(0)

    threading.Thread(target=follow_parent, daemon=True).start()
    _train(config, stop, started=started)


class _Forked:
    """As much of `Popen` as the watcher needs."""

    def __init__(self, config: Config, bound: socket.socket) -> None:
        self.stdin, theirs = socket.socketpair()
        with theirs:
            self._pid = fork(lambda: train_as_child(config, theirs.fileno()), closing=[bound, self.stdin])
        self._status: int | None = None

    def poll(self) -> int | None:
        if self._status is None and (ended := os.waitpid(self._pid, os.WNOHANG))[0]:
            self._status = os.waitstatus_to_exitcode(ended[1])
        return self._status

    def kill(self) -> None:
        os.kill(self._pid, signal.SIGKILL)


def _start_afresh(config: Config) -> subprocess.Popen[bytes]:
    environment = os.environ | {"H2N_DATA_DIR": str(config.data_dir)}
    return subprocess.Popen([sys.executable, "-P", "-m", __name__], stdin=subprocess.PIPE, env=environment)


def _stop_child(child: _Forked | subprocess.Popen[bytes]) -> None:
    assert child.stdin is not None
    child.stdin.close()
    deadline = time.monotonic() + STOPPING_SECONDS
    while child.poll() is None:
        if time.monotonic() > deadline:
            return child.kill()
        time.sleep(0.02)


def _train(
    config: Config,
    stop: threading.Event,
    probes: ThreadingHTTPServer | None = None,
    started: threading.Event | None = None,
) -> NoReturn:
    configure_logging(config)
    try:
        with open_database(config) as database, closing(open_cache(config, database.folder)) as cache:
            database.write(bandits.ensure, bandits.DEFAULT)
            device = start_torch(config)
            from h2n_service.training.trainer import Trainer

            trainer = Trainer(config, database, cache, device)
            shorten_pauses()
            if started:
                started.set()
            if probes:
                probes.server_activate()
                threading.Thread(target=probes.serve_forever, daemon=True).start()
            trainer.run(stop)
    except Exception as error:
        log.error("The trainer stopped: %s", error, exc_info=not isinstance(error, H2NError))
        leave(1)
    leave(0)


if __name__ == "__main__":
    gc.set_threshold(50_000)  # as the command line does, for quicker imports
    ignore_stop_signals()
    train_as_child(load_config(), lifeline=take_standard_input())
