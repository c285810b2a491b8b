"""The server and the commands inside the test's own process, with a trainer that the test steps."""

import asyncio
import io
import logging
import math
import os
import sys
import threading
import time
from contextlib import ExitStack, closing, redirect_stderr, redirect_stdout
from pathlib import Path
from subprocess import CompletedProcess
from unittest.mock import patch

from starlette.requests import Request
from uvicorn.loops.auto import auto_loop_factory

from h2n import Bandit
from h2n_service import cli, logs
from h2n_service.config import Config
from h2n_service.process import listen, start_torch
from h2n_service.server.worker import _HttpServer
from h2n_service.serving.replica import Replica
from h2n_service.storage.cache import open_cache
from h2n_service.storage.database import open_database
from h2n_service.training.trainer import Trainer
from harness.api import Api
from harness.h2n_processes import environment, http_client, read_metric
from harness.process import wait_for

# So that a starved machine is not taken for overload or an outage.
PATIENT = {"max_queue_seconds": 60, "database_timeout_seconds": 30, "history_timeout_seconds": 30}
_OWN_CALL = "x-test-steps"
_MOST_STEPS = 1000


def call_h2n(*arguments, **settings):
    """As `run_h2n`, for a command that ends by itself and does not need a process of its own."""
    command, out, err = ["h2n", *map(str, arguments)], io.StringIO(), io.StringIO()
    with (
        patch.dict(os.environ, environment(settings), clear=True),
        patch.object(sys, "argv", command),
        redirect_stdout(out),
        redirect_stderr(err),
    ):
        try:
            cli.main()
        except SystemExit as end:
            return CompletedProcess(command, end.code, out.getvalue(), err.getvalue())
    raise AssertionError("the command line ended without a status")


class _GivenConfig(Config):
    """Reads no H2N_ variable, which could name a developer's real database."""

    @classmethod
    def settings_customise_sources(cls, settings_cls, init_settings, **_):
        return (init_settings,)


class LocalServer:
    """A real replica behind real HTTP on a loopback port. A context manager, which can be stopped and started again.

    Nothing is learned or pruned until the test calls `train`, `prune`, or their namesakes and `wait_until_learned` on
    an `Api`. The product's client and commands wait by polling /stats, so a poll of theirs trains its bandit too.

    Metrics and the log belong to the process, and so to all its servers: compare a count with an earlier one.
    """

    def __init__(self, folder, trainer=True, **settings):
        """Takes the keywords of `Server`."""
        self.folder, self.port, self.running = Path(folder), 0, False
        # A lease is renewed only by a step, and must not run out between two.
        self.settings = PATIENT | {"lease_seconds": 3600, "device": "cpu", "log_format": "json"}
        self.settings |= {"data_dir": self.folder / "data"} | settings
        self._has_trainer, self._stepping = trainer, threading.Lock()
        self._log, self._open = io.StringIO(), ExitStack()

    @property
    def log(self):
        return self._log.getvalue()

    def api(self, bandit="default"):
        return Api(self.http, bandit, self if self._has_trainer else None)

    def metric(self, name, **labels):
        return read_metric(self.http, name, labels)

    def train(self, bandit=None, *, rested=False):
        """Learns, builds and rebuilds until nothing is due for that bandit, or for any, and then serves the result.

        `rested` also builds the neighbours that a small change, such as an erasure, leaves for some seconds later.
        """
        with self._stepping:
            steps = (self._trainer.step(bandit, math.inf if rested else time.time()) for _ in range(_MOST_STEPS))
            assert not all(steps), "the trainer's work never ends"
        self._run(self.replica.adopt_everything())

    def follow_events(self):
        """Counts for everyone what has been stored, which otherwise takes until the next poll."""
        self._run(self.replica.adopt_events())

    def prune(self, bandit=None):
        """Without a bandit, it also sweeps the deleted ones away."""
        with self._stepping:
            self._trainer.prune(bandit)
        self._run(self.replica.adopt_everything())

    def start(self):
        Bandit(device="cpu")  # compiles the kernel, or the server would be tested on the scorer that stands in for it
        config = _GivenConfig(**self.settings)
        with ExitStack() as stack:
            self._keep_log(stack, config)
            database = stack.enter_context(open_database(config))
            # A poll that was cancelled may still have a connection.
            stack.callback(wait_for, lambda: not database.engine.pool.checkedout(), interval=0.005)
            cache, device = stack.enter_context(closing(open_cache(config, database.folder))), start_torch(config)
            if self._has_trainer:
                self._trainer = stack.enter_context(closing(Trainer(config, database, cache, device)))
            bound = stack.enter_context(closing(listen("127.0.0.1", self.port)))
            bound.listen()
            self.port = bound.getsockname()[1]
            self.url = f"http://127.0.0.1:{self.port}"
            self._start_loop(stack)
            self._run(self._serve(bound, config, database, cache, device))
            stack.callback(lambda: self._run(self._drain()))
            self.http = self.http if hasattr(self, "http") else http_client(self.url, self.settings, **{_OWN_CALL: "1"})
            self._open, self.running = stack.pop_all(), True
        return self

    def stop(self):
        self.running = False
        self._open.close()

    def restart(self):
        """On the same port and database, with nothing kept in memory. It takes up changes to `settings`."""
        self.stop()
        return self.start()

    def close(self):
        self.http.close()
        self.stop()

    def __enter__(self):
        return self if self.running else self.start()

    def __exit__(self, *_):
        self.close()

    def _keep_log(self, stack, config):
        handler = logging.StreamHandler(self._log)
        handler.setFormatter(logs.formatter(config))
        logging.getLogger("h2n_service").setLevel(config.log_level.upper())
        logging.getLogger().addHandler(handler)
        stack.callback(logging.getLogger().removeHandler, handler)

    def _start_loop(self, stack):
        self._loop, stopped = auto_loop_factory()(), asyncio.Event()

        def run():
            with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
                runner.run(stopped.wait())

        thread = threading.Thread(target=run, name="server", daemon=True)
        thread.start()
        stack.callback(thread.join)
        stack.callback(self._loop.call_soon_threadsafe, stopped.set)

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(120)

    async def _serve(self, bound, *parts):
        self.replica = Replica(*parts)
        await self.replica.start()
        self._server = _HttpServer(self.replica)
        self._server.config.loaded_app = self._training_when_polled(self._server.config.loaded_app)
        self._serving = asyncio.create_task(self._server.serve([bound]))

    async def _drain(self):
        while not (self._server.started or self._serving.done()):  # or Uvicorn would leave its socket open
            await asyncio.sleep(0)
        self._server.should_exit = True
        await self._serving
        await self.replica.close()

    def _training_when_polled(self, app):
        async def answer(scope, receive, send):
            if self._has_trainer and scope["path"] == "/stats" and _OWN_CALL not in (request := Request(scope)).headers:
                await asyncio.to_thread(self.train, request.query_params.get("bandit", "default"))
            await app(scope, receive, send)

        return answer
