"""Has neighbours built when they are due, one bandit at a time, while learning goes on."""

from __future__ import annotations

import logging
import math
import os
import subprocess
import sys
import time
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

from h2n.errors import H2NError
from h2n.runtime.device import CPU
from h2n_service import clock, metrics
from h2n_service.codec import loads
from h2n_service.config import Config
from h2n_service.domain import neighbours as rules
from h2n_service.domain.bandits import BanditState, Build
from h2n_service.storage import bandits, neighbours
from h2n_service.storage.database import Database
from h2n_service.training import neighbours_process

log = logging.getLogger(__name__)

# At the default threshold, collecting takes a fifth of the time that imports do.
_PROGRAM = f"import gc; gc.set_threshold(50_000); from {__package__}.neighbours_process import run; run()"
# An import comes in many calls. It is built when they pause, or else at these intervals.
_QUIET_SECONDS, _MOST_WAITING_SECONDS = 1.0, 20.0
# Events that trickle in are live already, so their build can rest. So many between two polls are a call of an import.
_FEWEST_IN_A_CALL = 100
# While calls as large as this keep coming it waits longer, since a build would be outdated before it ends.
_LARGE_CALL, _LARGE_QUIET_SECONDS, _LARGE_WAITING_SECONDS = 5000, 3.0, 600.0
# The process is kept for a while, since starting one takes longer than a small build.
_IDLE_SECONDS = 60.0
# A build shows no progress until it ends, so it gets several times as long as a step of training.
_STALLS_PER_BUILD = 6


class _Waiting(NamedTuple):
    since: float
    events: int
    changed_at: float
    most_seconds: float
    large_call_at: float = -math.inf

    @property
    def until(self) -> float:
        usual = min(self.changed_at + _QUIET_SECONDS, self.since + self.most_seconds)
        return max(usual, min(self.large_call_at + _LARGE_QUIET_SECONDS, self.since + _LARGE_WAITING_SECONDS))


class NeighbourBuilder:
    def __init__(self, config: Config, database: Database) -> None:
        self._config, self._database = config, database
        self._thread = ThreadPoolExecutor(1, "neighbours")
        self._running: Future[None] | None = None
        self._child: subprocess.Popen[bytes] | None = None
        self._waiting: dict[int, _Waiting] = {}
        self._events: dict[int, int] = {}  # at the last look
        self._used_at = self._started_at = 0.0

    def tick(self, led: Mapping[int, BanditState]) -> None:
        now = time.monotonic()
        if self._running is not None:
            if self._child and now > self._started_at + _STALLS_PER_BUILD * self._config.stall_seconds:
                self._child.kill()  # the build then ends as one that failed
            # Even when it is done: these states may have been read before it was.
            self._running, self._used_at = None if self._running.done() else self._running, now
            return
        due = [state for state in led.values() if _is_due(state, clock.now())]
        self._waiting = {state.id: self._watch(state, now) for state in due}
        self._events = {key: state.events for key, state in led.items()}
        ready = [(waiting.since, bandit_id) for bandit_id, waiting in self._waiting.items() if now > waiting.until]
        if due:
            self._start_child()
        elif now > self._used_at + _IDLE_SECONDS:
            self._stop_child()
        if ready and self._child:
            del self._waiting[bandit_id := min(ready)[1]]
            self._started_at = now
            self._running = self._thread.submit(self._build, led[bandit_id], self._child)

    def build_here(self, state: BanditState, now: float) -> bool:
        """In place of `tick`: builds in this process, with no wait for calls to pause. Says whether one was due."""
        if is_due := _is_due(state, now):
            self._database.write(neighbours.finish, state, neighbours_process.build(self._database, state, CPU))
        return is_due

    def close(self) -> None:
        self._stop_child()
        self._thread.shutdown(wait=False)

    def _watch(self, state: BanditState, now: float) -> _Waiting:
        waiting = self._waiting.get(state.id) or _Waiting(now, state.last_build.events, now, _MOST_WAITING_SECONDS)
        if waiting.events == state.events:
            return waiting
        is_large = state.events - waiting.events >= _LARGE_CALL
        is_import = (
            state.next_due != state.next_live_due or state.events - self._events.get(state.id, 0) >= _FEWEST_IN_A_CALL
        )
        most = waiting.most_seconds if state.id in self._waiting else rules.rest_left(state, clock.now())
        most = _MOST_WAITING_SECONDS if is_import else max(most, _MOST_WAITING_SECONDS)
        return _Waiting(waiting.since, state.events, now, most, now if is_large else waiting.large_call_at)

    def _build(self, state: BanditState, child: subprocess.Popen[bytes]) -> None:
        assert child.stdin is not None
        assert child.stdout is not None
        begun, answer = rules.begin_build(state, clock.now()), b""
        with metrics.TRAINER_SECONDS.labels("neighbours").time(), suppress(OSError):
            os.write(child.stdin.fileno(), b"%d\n" % state.id)
            answer = child.stdout.readline()
        # If this cannot be stored, the build stays due. If the bandit is gone or led by another, that is as well.
        with suppress(H2NError):
            if answer:
                build = Build(**loads(answer))
                details = {"bandit": state.name, "entries": build.entries, "seconds": round(build.seconds, 1)}
                log.info("Built the neighbours", extra=details)
            elif child is self._child:
                self._database.read(bandits.read, state.id)
                metrics.TRAINER_ERRORS.labels("neighbours").inc()
                details = {"bandit": state.name, "status": child.wait()}
                log.error("The neighbours were not built, so the last ones stay", extra=details)
                build = begun._replace(failed=True, seconds=time.monotonic() - self._started_at)
            else:
                return
            self._database.write(neighbours.finish, state, build)

    def _start_child(self) -> None:
        if self._child is None or self._child.poll() is not None:
            self._stop_child()
            environment = os.environ | {"H2N_DATA_DIR": str(self._config.data_dir)}
            command = [sys.executable, "-P", "-c", _PROGRAM]
            self._child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)

    def _stop_child(self) -> None:
        child, self._child = self._child, None
        if child is not None:
            child.kill()
            child.wait()


def _is_due(state: BanditState, now: float) -> bool:
    return rules.are_outdated(state) or rules.are_stale(state, now)
