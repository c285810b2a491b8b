"""The parent of several workers and their trainer. It starts and replaces them, deals out the connections, and
passes on what one worker asks of the others. It has one thread and opens no store, so it can fork at any time."""

from __future__ import annotations

import asyncio
import logging
import os
import signal
import socket
import time
from collections import deque
from collections.abc import Coroutine
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from prometheus_client import generate_latest

from h2n_service import metrics
from h2n_service.config import Config
from h2n_service.errors import StartupError
from h2n_service.process import STOP_SIGNALS, fork
from h2n_service.server.channel import Channel, readable
from h2n_service.server.totals import Totals
from h2n_service.server.worker import Worker, announce, run_loop
from h2n_service.storage.cache import Cache
from h2n_service.storage.database import Database
from h2n_service.training.process import STOPPING_SECONDS, train_as_child

log = logging.getLogger(__package__)

# A child that lived for less than the first is replaced after a pause, which doubles each time up to the second.
_STEADY_SECONDS, _LONGEST_PAUSE = 60.0, 30.0
# How long a worker that hangs may hold up a scrape, and another worker's write.
_REPORT_SECONDS, _ACTION_SECONDS = 2.0, 10.0
_MOST_PASSED = 64  # connections on their way to one worker, each of which takes a descriptor here


@dataclass(eq=False)
class _Child:
    pid: int
    messages: socket.socket
    # A worker gets its connections over this, and answers each with a byte. Either kind of child stops when it ends.
    lifeline: socket.socket
    started_at: float
    channel: Channel | None = None
    problem: str = ""
    # Open until the worker has them, as macOS can break a socket that is closed while it is on its way.
    passed: deque[socket.socket] = field(default_factory=deque)


@dataclass(eq=False)
class _Post:
    """A place that one child after another fills."""

    role: str
    child: _Child | None = None
    due_at: float = 0.0
    pause: float = 0.0


class Supervisor:
    def __init__(self, config: Config, database: Database, cache: Cache, bound: socket.socket) -> None:
        self._config, self._database, self._cache, self._bound = config, database, cache, bound
        self._loop = asyncio.new_event_loop()
        self._workers: list[_Post] = []
        self._trainers: list[_Post] = []
        self._ready: deque[_Child] = deque()
        self._totals = Totals()
        self._tasks: set[asyncio.Task[None]] = set()
        self._dealing: asyncio.Task[None] | None = None
        self._in_hand: socket.socket | None = None  # a connection that waits for a worker
        self._changed = asyncio.Event()
        self._is_stopping = False
        self._failure = ""

    def run(self, workers: int, with_trainer: bool) -> None:
        """Returns when every child has ended. Raises if a worker could not start."""
        self._workers = [_Post("worker") for _ in range(workers)]
        self._trainers = [_Post("trainer")] if with_trainer else []
        for number in STOP_SIGNALS:
            self._loop.add_signal_handler(number, self._on_signal, number)
        while not self._is_stopping:
            # Forked between runs of the loop, so that a child does not find itself inside one.
            for post in self._workers + self._trainers:
                if post.child is None and time.monotonic() >= post.due_at:
                    self._fill(post)
            due = [post.due_at for post in self._workers + self._trainers if post.child is None]
            self._loop.run_until_complete(self._next_change(min(due) - time.monotonic() if due else None))
        self._loop.run_until_complete(self._stop())
        if self._failure:
            raise StartupError(self._failure)

    def _fill(self, post: _Post) -> None:
        (messages, their_messages), (lifeline, their_lifeline) = socket.socketpair(), socket.socketpair()

        def work() -> None:
            if post.role == "trainer":
                train_as_child(self._config, their_lifeline.fileno())
            run_loop(Worker(self._config, self._database, self._cache).run(their_messages, their_lifeline))

        children = _children(self._workers + self._trainers)
        held = [end for child in children for end in (child.messages, child.lifeline, *child.passed)]
        held += [self._in_hand] if self._in_hand else []
        with their_messages, their_lifeline:
            try:
                pid = fork(work, closing=[self._bound, messages, lifeline, *held])
            except OSError as error:
                messages.close()
                lifeline.close()
                return self._vacate(post, 0.0, f"cannot start a {post.role}: {error.strerror}")
        lifeline.setblocking(False)
        post.child = _Child(pid, messages, lifeline, time.monotonic())
        self._spawn(self._follow(post, post.child))

    async def _follow(self, post: _Post, child: _Child) -> None:
        async def on_failure(problem: str) -> None:
            child.problem = problem

        receipts = self._spawn(_close_passed(child))
        child.channel = await Channel.open(child.messages)
        await child.channel.listen(
            {
                "ready": partial(self._on_ready, child),
                "failed": on_failure,
                "others": partial(self._ask_others, child),
                "metrics": self._metrics,
            }
        )
        if child in self._ready:
            self._ready.remove(child)
        while not (ended := os.waitpid(child.pid, os.WNOHANG))[0]:  # its sockets close a moment before it is gone
            await asyncio.sleep(0.01)
        await receipts
        for end in (child.lifeline, *child.passed):
            end.close()
        self._totals.retire(child.pid)
        problem = child.problem or f"a {post.role} ended with status {os.waitstatus_to_exitcode(ended[1])}"
        self._vacate(post, time.monotonic() - child.started_at, problem)

    def _vacate(self, post: _Post, lived: float, problem: str) -> None:
        post.child = None
        self._changed.set()
        if self._is_stopping:
            return
        if post.role == "worker" and self._dealing is None:
            self._is_stopping, self._failure = True, problem
            return
        metrics.WORKER_DEATHS.inc(post.role == "worker")
        post.pause = 0.0 if lived > _STEADY_SECONDS else min(_LONGEST_PAUSE, max(0.5, 2 * post.pause))
        post.due_at = time.monotonic() + post.pause
        log.error("A %s died and is replaced", post.role, extra={"cause": problem, "after_seconds": post.pause})

    async def _on_ready(self, child: _Child, device: str) -> None:
        self._ready.append(child)
        if self._dealing is None and len(self._ready) == len(self._workers) and not self._is_stopping:
            announce(self._bound, database=self._database.name, device=device, workers=len(self._workers))
            self._dealing = self._spawn(self._deal_connections())

    async def _deal_connections(self) -> None:
        """In turn. Left to the kernel, a pool of a few long-lived connections often lands on one worker."""
        self._bound.setblocking(False)
        while True:
            try:
                connection, _ = self._bound.accept()
            except BlockingIOError:
                await readable(self._bound)
                continue
            except OSError:  # the client has given up, or the system is out of descriptors
                await asyncio.sleep(0.01)
                continue
            self._in_hand = connection
            while not any(self._hand_over(connection) for _ in range(len(self._ready))):
                await asyncio.sleep(0.01)
            self._in_hand = None
            await asyncio.sleep(0)

    def _hand_over(self, connection: socket.socket) -> bool:
        self._ready.rotate()
        worker = self._ready[0]
        if len(worker.passed) >= _MOST_PASSED:
            return False
        try:
            socket.send_fds(worker.lifeline, [b"."], [connection.fileno()])
        except OSError:  # it has just died, or is far behind
            return False
        worker.passed.append(connection)
        return True

    async def _ask_others(self, asker: _Child, *action: object) -> list[Any]:
        others = (child.channel for child in _children(self._workers) if child is not asker and child.channel)
        answers = await asyncio.gather(*(each.ask("do", *action, patience=_ACTION_SECONDS) for each in others))
        return [answer for answer in answers if answer is not None]

    async def _metrics(self) -> str:
        async def refresh(child: _Child) -> None:
            report = child.channel and await child.channel.ask("report", patience=_REPORT_SECONDS)
            if report and child in self._ready:
                self._totals.update(child.pid, report)

        await asyncio.gather(*map(refresh, self._ready))
        return (generate_latest(self._totals) + generate_latest(metrics.SUPERVISOR)).decode()

    def _on_signal(self, number: int) -> None:
        if self._is_stopping and number == signal.SIGINT:  # a second Ctrl-C does not wait
            _kill(self._workers)
        self._is_stopping = True
        self._changed.set()

    async def _stop(self) -> None:
        if self._dealing:
            self._dealing.cancel()
            await asyncio.wait([self._dealing])
        self._bound.close()
        if self._in_hand:
            self._in_hand.close()
        # These have no request to finish, and a large catalogue may take minutes to load.
        _kill([post for post in self._workers if post.child not in self._ready])
        # After its requests, a worker writes the rounds that waited for the database.
        await self._end(self._workers, self._config.drain_seconds + 2 * self._config.database_timeout_seconds)
        await self._end(self._trainers, STOPPING_SECONDS)

    async def _end(self, posts: list[_Post], patience: float) -> None:
        for child in _children(posts):
            with suppress(OSError):  # it has just died
                child.lifeline.shutdown(socket.SHUT_WR)
        overdue = self._loop.call_later(patience, _kill, posts)
        while _children(posts):
            await self._next_change(None)
        overdue.cancel()

    async def _next_change(self, patience: float | None) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._changed.wait(), patience)
        self._changed.clear()

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = self._loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task


async def _close_passed(child: _Child) -> None:
    """Each connection that the child says it has. Returns when the child has ended."""
    with suppress(ConnectionError):
        while receipts := await asyncio.get_running_loop().sock_recv(child.lifeline, _MOST_PASSED):
            for _ in receipts:
                child.passed.popleft().close()


def _children(posts: list[_Post]) -> list[_Child]:
    return [post.child for post in posts if post.child]


def _kill(posts: list[_Post]) -> None:
    for child in _children(posts):
        os.kill(child.pid, signal.SIGKILL)
