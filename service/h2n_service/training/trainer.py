"""The trainer: keeps its leases, and gives each bandit that has work a turn on one of a few threads."""

from __future__ import annotations

import logging
import math
import secrets
import socket
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass, replace

import torch

from h2n.errors import DamagedModel, H2NError
from h2n_service import metrics
from h2n_service.config import Config
from h2n_service.domain import neighbours
from h2n_service.domain.bandits import BanditState
from h2n_service.errors import ConstraintViolated, DatabaseUnavailable, Problem
from h2n_service.storage import bandits, feed, leases, retention
from h2n_service.storage.cache import Cache
from h2n_service.storage.database import Database
from h2n_service.training.bandit_trainer import BanditTrainer
from h2n_service.training.builder import Builder

log = logging.getLogger(__name__)

_THREADS = 3  # so that one bandit's rebuild does not stop the others from learning
_LONGEST_BACKOFF = 30.0
_FINISHING_SECONDS = 3.0
# So many idle bandits are pruned at the usual pace. The longest pause must stay a gap that retention believes.
_PRUNED_IN_TIME, _LONGEST_PRUNING_PAUSE = 20, 300.0


@dataclass
class _Turn:
    trainer: BanditTrainer
    prune_at: float
    step_at: float = 0.0
    queued: Future[None] | None = None
    failed_under: object = None
    pruned_after: object = None
    failures: int = 0  # in a row. The live steps within a rebuild that fails clear the stored count


class Trainer:
    def __init__(self, config: Config, database: Database, cache: Cache, device: torch.device) -> None:
        self._config, self._database, self._cache, self._device = config, database, cache, device
        self._owner = f"{socket.gethostname()}-{secrets.token_hex(6)}"
        self._threads = ThreadPoolExecutor(_THREADS, "train")
        self._builder = Builder(database)
        self._turns: dict[int, _Turn] = {}
        self._emptied: set[int] = set()
        self._renew_at = self._sweep_at = 0.0
        self._bandits = 0
        # SQLite serves one host, where a lease that is still running belongs to a server that was just killed.
        self._seize = database.embedded
        for reason in ("fenced", "damaged", "database", "neighbours", "catalogue", "other"):
            metrics.TRAINER_ERRORS.labels(reason)

    def run(self, stop: threading.Event) -> None:
        up = True
        try:
            while True:
                try:
                    self._tick()
                    up = True
                except DatabaseUnavailable:
                    if up:
                        log.error("The database is unavailable", extra={"cause": self._database.cause})
                    up = False
                if stop.wait(self._config.poll_seconds_for(self._bandits)):
                    return
        finally:
            self.close()

    def step(self, name: str | None, now: float) -> bool:
        """In place of `run`, for tests: does the next work that is due, on this thread, and says whether there was any.

        It takes no pauses, prunes nothing, and lets errors out. `now` decides whether neighbours are stale.
        """
        for state in self._lead().values():
            if name in (None, state.name):
                self._turns[state.id].prune_at = math.inf
                if has_work := _has_work(state):
                    self._step(state, self._turns[state.id])
                if self._builder.build_here(state, now) or has_work:
                    return True
        return False

    def prune(self, name: str | None) -> None:
        """Beside `step`: prunes until nothing is left. Without a name, also the rows of deleted bandits."""
        for state in self._lead().values():
            while name in (None, state.name) and self._turns[state.id].trainer.prune(state):
                pass
        while name is None and self._sweep():
            pass

    def close(self) -> None:
        self._builder.close()
        self._threads.shutdown(wait=False, cancel_futures=True)
        wait([t.queued for t in self._turns.values() if t.queued and t.queued.running()], _FINISHING_SECONDS)
        with suppress(DatabaseUnavailable):
            self._database.write(leases.release, self._owner)

    def _tick(self) -> None:
        now, led = time.monotonic(), self._lead()
        for key, turn in self._turns.items():
            self._schedule(led[key], turn, now)
        self._builder.tick(led)
        if led and now > self._sweep_at and not self._sweep():
            self._sweep_at = now + self._config.prune_seconds

    def _sweep(self) -> bool:
        """Prunes what is no bandit's, and says whether more may be left."""
        return self._database.write(feed.prune) | self._database.write(retention.sweep_deleted, self._emptied)

    def _lead(self) -> dict[int, BanditState]:
        """Renews the leases when that is due, and returns the bandits that this trainer leads."""
        now, config = time.monotonic(), self._config
        states = self._database.read(bandits.read_all)
        if now > self._renew_at or any(state.owner is None for state in states):
            busy = [key for key, turn in self._turns.items() if turn.queued and not turn.queued.done()]
            self._database.write(leases.renew, self._owner, config.lease_seconds, self._seize, busy)
            self._renew_at, self._seize = now + config.lease_seconds / 4, False
            states = self._database.read(bandits.read_all)
        self._bandits = len(states)
        led = {state.id: state for state in states if state.owner == self._owner}
        if led.keys() != self._turns.keys():
            log.info("The leases changed", extra={"bandits": len(led), "trainer": self._owner})
        self._turns = {key: self._turns.get(key) or self._new_turn() for key in led}
        metrics.LEASES.set(len(led))
        return led

    def _new_turn(self) -> _Turn:
        trainer = BanditTrainer(self._database, self._cache, self._device)
        return _Turn(trainer, time.monotonic() + self._config.prune_seconds)

    def _schedule(self, state: BanditState, turn: _Turn, now: float) -> None:
        if turn.queued and not turn.queued.done():
            if turn.queued.running() and now > turn.trainer.progress_at + self._config.stall_seconds:
                raise H2NError(
                    f"training {state.name!r} hangs; stopping, so that another trainer or a restart takes over"
                )
            return
        reconfigured = turn.failed_under not in (None, (state.settings, state.rebuilds_requested))
        if (now >= turn.step_at or reconfigured) and (_has_work(state) or now >= turn.prune_at):
            turn.trainer.progress_at = now
            turn.queued = self._threads.submit(self._take_turn, state, turn)

    def _take_turn(self, state: BanditState, turn: _Turn) -> None:
        turn.trainer.progress_at, turn.failed_under = time.monotonic(), None
        details = {"bandit": state.name}
        try:
            state = self._database.read(bandits.read, state.id)
            if state.owner == self._owner:
                self._step(state, turn)
                turn.failures = 0
        except leases.Fenced:
            metrics.TRAINER_ERRORS.labels("fenced").inc()
            log.warning(
                "Publishing was refused: the trainer or the primary changed, or the bandit is gone", extra=details
            )
        except (Problem, ConstraintViolated) as error:  # an outage, or a bandit or a user that was just deleted
            metrics.TRAINER_ERRORS.labels("database").inc()
            cause = self._database.cause if isinstance(error, DatabaseUnavailable) else str(error)
            log.warning("A training step will be repeated", extra=details | {"cause": cause})
            turn.step_at = time.monotonic() + 0.5
        except Exception as error:
            metrics.TRAINER_ERRORS.labels("damaged" if isinstance(error, DamagedModel) else "other").inc()
            log.exception("Training failed. The last good model stays, and its rewards wait", extra=details)
            turn.failures = max(turn.failures, state.failures) + 1
            turn.step_at = time.monotonic() + min(2.0 ** min(turn.failures - 1, 10), _LONGEST_BACKOFF)
            turn.failed_under = state.settings, state.rebuilds_requested
            with suppress(H2NError):
                state = replace(state, model_version=self._database.read(bandits.read, state.id).model_version)
                self._database.write(leases.advance, state, failures=turn.failures)

    def _step(self, state: BanditState, turn: _Turn) -> None:
        if time.monotonic() >= turn.prune_at:
            turn.prune_at = time.monotonic() + self._config.prune_seconds  # so that a failure does not stop learning
            with metrics.TRAINER_SECONDS.labels("prune").time():
                more = turn.trainer.prune(state)
            turn.prune_at = time.monotonic() + (0.5 if more else self._pruning_pause(state, turn))
        if state.rebuilding and not neighbours.has_other_basis(state):
            with metrics.TRAINER_SECONDS.labels("rebuild").time():
                turn.trainer.rebuild(state)
        elif state.rebuilding and state.failures:
            return  # until its neighbours are built
        elif neighbours.await_a_model(state) and not state.rebuilding:
            turn.trainer.adopt_neighbours(state)
        elif state.training_lag:
            with metrics.TRAINER_SECONDS.labels("learn").time():
                pause = turn.trainer.learn(state)
            turn.step_at = time.monotonic() + pause

    def _pruning_pause(self, state: BanditState, turn: _Turn) -> float:
        """A pruning is a dozen transactions, so the more bandits there are, the longer an idle one waits."""
        usual, work = self._config.prune_seconds, (state.rounds, state.events, state.model_version)
        is_idle, turn.pruned_after = turn.pruned_after in (None, work), work
        return max(usual, is_idle * min(usual * len(self._turns) / _PRUNED_IN_TIME, _LONGEST_PRUNING_PAUSE))


def _has_work(state: BanditState) -> bool:
    return state.rebuilding or state.training_lag > 0 or neighbours.await_a_model(state)
