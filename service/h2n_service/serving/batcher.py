"""Handing work from the event loop to a thread, in batches."""

from __future__ import annotations

import asyncio
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from queue import SimpleQueue
from typing import Generic, TypeVar

from h2n_service import metrics
from h2n_service.serving.traffic import TRAFFIC

Entry = TypeVar("Entry")
Result = TypeVar("Result")
T = TypeVar("T")

_TIMER_SLACK = 0.05  # a timer may fire a little early, and no entry may slip in after it


class Batcher(Generic[Entry, Result]):
    """Runs one batch at a time. Whatever arrives meanwhile forms the next, so a lone entry never waits for company.

    `handle` returns a result or an exception for each entry. While one has waited for longer than `patience`, new
    ones are refused with `too_slow()`. With `give_up`, a batch that takes that long also fails all that wait.
    """

    def __init__(
        self,
        name: str,
        handle: Callable[[list[Entry]], Sequence[Result | Exception]],
        size: int,
        patience: float,
        too_slow: Callable[[], Exception],
        give_up: bool,
    ) -> None:
        self._handle, self._size = handle, size
        self._patience, self._too_slow, self._gives_up = patience, too_slow, give_up
        self._loop = asyncio.get_running_loop()
        self._waiting: deque[tuple[Entry, asyncio.Future[Result], float]] = deque()
        self._running: list[asyncio.Future[Result]] = []
        self._busy_since: float | None = None  # when the oldest entry that is not done arrived
        self._sizes, self._seconds = metrics.BATCH_SIZE.labels(name), metrics.STAGE_SECONDS.labels(name)
        self._alarm: asyncio.TimerHandle | None = None
        # Not an executor, whose futures and locks cost more than a lone request's own work.
        self._jobs: SimpleQueue[Callable[[], None]] = SimpleQueue()
        threading.Thread(target=self._work, name=name, daemon=True).start()

    def submit(self, entry: Entry) -> asyncio.Future[Result]:
        now = time.monotonic()
        if self._busy_since is not None and now >= self._busy_since + self._patience:
            raise self._too_slow()
        future: asyncio.Future[Result] = self._loop.create_future()
        self._waiting.append((entry, future, now))
        if self._busy_since is None:
            self._busy_since = TRAFFIC.seen_at = now
            self._loop.call_soon(self._start)
        return future

    def call(self, work: Callable[[], T]) -> asyncio.Future[T]:
        """Runs on the same thread, between two batches."""
        future: asyncio.Future[T] = self._loop.create_future()

        def run() -> None:
            try:
                self._loop.call_soon_threadsafe(_settle, future, work())
            except Exception as error:
                self._loop.call_soon_threadsafe(_settle, future, error)

        self._jobs.put(run)
        return future

    def _work(self) -> None:
        while True:
            self._jobs.get()()

    def _start(self) -> None:
        batch = [self._waiting.popleft() for _ in range(min(self._size, len(self._waiting)))]
        self._running, self._busy_since = [future for _, future, _ in batch], batch[0][2]
        if self._gives_up:
            self._alarm = self._loop.call_later(self._patience + _TIMER_SLACK, self._give_up)
        self._jobs.put(partial(self._run, [entry for entry, _, _ in batch]))

    def _run(self, entries: list[Entry]) -> None:
        started = time.perf_counter()
        try:
            results = self._handle(entries)
        except Exception as error:
            results = [error] * len(entries)
        self._sizes.observe(len(entries))
        self._seconds.observe(time.perf_counter() - started)
        self._loop.call_soon_threadsafe(self._finish, results)

    def _finish(self, results: Sequence[Result | Exception]) -> None:
        if self._alarm:
            self._alarm.cancel()
        for future, result in zip(self._running, results, strict=True):
            _settle(future, result)
        self._busy_since, self._running = None, []
        if self._waiting:
            self._start()
            TRAFFIC.seen_at = time.monotonic()

    def _give_up(self) -> None:
        for future in (*self._running, *(future for _, future, _ in self._waiting)):
            _settle(future, self._too_slow())
        self._waiting.clear()


def _settle(future: asyncio.Future[T], result: T | Exception) -> None:
    if future.done():
        return
    if isinstance(result, Exception):
        future.set_exception(result)
    else:
        future.set_result(result)
