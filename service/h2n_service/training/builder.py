"""Has neighbours and catalogues' bases built when they are due, one bandit at a time, while learning goes on."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from h2n.errors import H2NError
from h2n_service import clock, metrics
from h2n_service.domain import catalog_base
from h2n_service.domain import neighbours as rules
from h2n_service.domain.bandits import BanditState, Build, CatalogBase
from h2n_service.storage import bandits
from h2n_service.storage.database import Database
from h2n_service.storage.helper import Helper
from h2n_service.training.builds import BUILDS, prepare_process, run_build

log = logging.getLogger(__name__)

# An import comes in many calls. It is built when they pause, or else at these intervals.
_QUIET_SECONDS, _MOST_WAITING_SECONDS = 1.0, 20.0
# Events that trickle in are live already, so their build can rest. So many between two polls are a call of an import.
_FEWEST_IN_A_CALL = 100
# While calls as large as this keep coming it waits longer, since a build would be outdated before it ends.
_LARGE_CALL, _LARGE_QUIET_SECONDS, _LARGE_WAITING_SECONDS = 5000, 3.0, 600.0
_SLOWEST_LOAD = 300  # changed items a second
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


class Builder:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._thread = ThreadPoolExecutor(1, "builds")
        self._running: Future[None] | None = None
        self._helper, self._is_closed = Helper(database, prepare_process), False
        self._waiting: dict[int, _Waiting] = {}
        self._events: dict[int, int] = {}  # at the last look
        self._catalog_versions: dict[int, int] = {}  # at `_sampled_at`
        self._started_at = self._sampled_at = 0.0

    def tick(self, led: Mapping[int, BanditState]) -> None:
        now = time.monotonic()
        if self._running is not None:
            if now > self._started_at + _STALLS_PER_BUILD * self._database.config.stall_seconds:
                self._helper.abort()  # the build then ends as one that failed
            # Even when it is done: these states may have been read before it was.
            self._running = None if self._running.done() else self._running
            return
        due = [state for state in led.values() if _is_due(state, clock.now())]
        self._waiting = {state.id: self._watch(state, now) for state in due}
        self._events = {key: state.events for key, state in led.items()}
        ready = [(waiting.since, bandit_id) for bandit_id, waiting in self._waiting.items() if now > waiting.until]
        settled = [] if ready else self._settled_catalogs(led, now)
        if due or settled:
            self._helper.start()
        self._helper.stop_if_idle()
        if ready:
            del self._waiting[bandit_id := min(ready)[1]]
            begun = rules.begin_build(led[bandit_id], clock.now())
            self._submit("neighbours", led[bandit_id], begun)
        elif settled:
            self._submit("catalogue", settled[0], settled[0].catalog_base._replace(tried_at=clock.now()))

    def build_here(self, state: BanditState, now: float) -> bool:
        """In place of `tick`: builds in this process, with no wait for calls to pause. Says whether one was due."""
        kind = "neighbours" if _is_due(state, now) else "catalogue" if catalog_base.is_due(state, clock.now()) else None
        if kind:
            build, files = BUILDS[kind]
            self._database.write(files.finish, state, build(self._database, state))
        return bool(kind)

    def close(self) -> None:
        self._is_closed = True
        self._helper.stop()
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

    def _settled_catalogs(self, led: Mapping[int, BanditState], now: float) -> list[BanditState]:
        """Those whose base is due, and that are not in the middle of a load, which would outdate it at once."""
        if now < self._sampled_at + _LARGE_QUIET_SECONDS:
            return []
        before, most, self._sampled_at = self._catalog_versions, _SLOWEST_LOAD * (now - self._sampled_at), now
        self._catalog_versions = {key: state.catalog_version for key, state in led.items()}
        quiet = (led[key] for key in led.keys() & before if led[key].catalog_version - before[key] < most)
        return [state for state in quiet if catalog_base.is_due(state, clock.now())]

    def _submit(self, kind: str, state: BanditState, begun: Build | CatalogBase) -> None:
        self._started_at = time.monotonic()
        self._running = self._thread.submit(self._build, kind, state, begun)

    def _build(self, kind: str, state: BanditState, begun: Build | CatalogBase) -> None:
        # If this cannot be stored, the build stays due. If the bandit is gone or led by another, that is as well.
        with suppress(H2NError):
            try:
                with metrics.TRAINER_SECONDS.labels(kind).time():
                    record = self._helper.call(partial(run_build, kind, state.id))
                log.info("Built the %s", kind, extra={"bandit": state.name, "seconds": round(record.seconds, 1)})
            except H2NError as error:
                if self._is_closed:
                    return
                self._database.read(bandits.read, state.id)
                metrics.TRAINER_ERRORS.labels(kind).inc()
                details = {"bandit": state.name, "cause": str(error)}
                log.error("The build of the %s failed, so the last one stays", kind, extra=details)
                record = begun._replace(failed=True, seconds=time.monotonic() - self._started_at)
            self._database.write(BUILDS[kind][1].finish, state, record)


def _is_due(state: BanditState, now: float) -> bool:
    return rules.are_outdated(state) or rules.are_stale(state, now)
