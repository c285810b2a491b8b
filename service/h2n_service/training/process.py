"""The trainer as a process: `h2n trainer`, or the child of `h2n serve`."""

from __future__ import annotations

import gc
import logging
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NoReturn

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from h2n.errors import H2NError
from h2n_service import metrics
from h2n_service.config import Config, load_config
from h2n_service.logs import configure_logging
from h2n_service.process import leave, listen, settle_memory, start_torch
from h2n_service.storage import bandits
from h2n_service.storage.cache import open_cache
from h2n_service.storage.database import open_database

log = logging.getLogger("h2n_service.training")
_STOPPING_SECONDS = 5


class _Probes(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        path = self.path.partition("?")[0]
        if path not in ("/metrics", "/healthz", "/readyz"):
            return self.send_error(404)
        body = generate_latest(metrics.TRAINER) if path == "/metrics" else b'{"status":"ok"}'
        self.send_response(200)
        self.send_header("Content-Type", CONTENT_TYPE_PLAIN_0_0_4 if path == "/metrics" else "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        log.debug(format, *args)


def run_trainer(config: Config, host: str, port: int) -> NoReturn:
    probes = ThreadingHTTPServer((host, port), _Probes, bind_and_activate=False)
    probes.socket.close()
    probes.socket = listen(host, port)
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
    _train(config, stop, probes)


@contextmanager
def child_trainer(config: Config) -> Iterator[None]:
    """Runs the trainer beside the server, and restarts it if it dies. As a thread it would compete for the GIL."""
    environment = os.environ | {"H2N_DATA_DIR": str(config.data_dir)}
    stop = threading.Event()

    def start() -> subprocess.Popen[bytes]:
        return subprocess.Popen([sys.executable, "-P", "-m", __name__], stdin=subprocess.PIPE, env=environment)

    def watch() -> None:
        child = start()
        while not stop.wait(1):
            if child.poll() is not None:
                log.error("The trainer died and is restarted", extra={"status": child.returncode})
                child.communicate()
                child = start()
        try:
            child.communicate(timeout=_STOPPING_SECONDS)
        except subprocess.TimeoutExpired:
            child.kill()

    watcher = threading.Thread(target=watch, name="trainer")
    watcher.start()
    try:
        yield
    finally:
        stop.set()
        watcher.join()


def _run_child() -> NoReturn:
    """The pipe on standard input closes when the server ends, however it ends."""
    gc.set_threshold(50_000)  # as the command line does, for quicker imports
    stop, started = threading.Event(), threading.Event()

    def follow_parent() -> None:
        os.read(0, 1)
        stop.set()
        if started.is_set():
            threading.Event().wait(_STOPPING_SECONDS)
        leave(0)

    # Ctrl-C and systemd signal the whole group. The server drains first, and then closes the pipe.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=follow_parent, daemon=True).start()
    _train(load_config(), stop, started=started)


def _train(
    config: Config,
    stop: threading.Event,
    probes: ThreadingHTTPServer | None = None,
    started: threading.Event | None = None,
) -> NoReturn:
    configure_logging(config)
    try:
        with open_database(config) as database, closing(open_cache(config)) as cache:
            database.write(bandits.ensure, bandits.DEFAULT)
            device = start_torch(config)
            from h2n_service.training.trainer import Trainer

            trainer = Trainer(config, database, cache, device)
            settle_memory()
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
    _run_child()
