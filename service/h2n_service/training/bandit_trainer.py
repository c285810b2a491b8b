"""One bandit's training. SQL holds all that matters: after any doubt the learner is dropped and resumed from there."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace

import torch

from h2n.catalog import CatalogView
from h2n.history.events import PURCHASE, RETURN
from h2n.schema.records import Label
from h2n_service import clock, metrics
from h2n_service.domain.bandits import BanditState
from h2n_service.domain.history import imports_ratings
from h2n_service.domain.labels import ReadyImport, TrainingBatch
from h2n_service.domain.retention_time import RetentionTime
from h2n_service.storage import (
    bandits,
    batches,
    event_senders,
    future_stamps,
    import_retention,
    leases,
    models,
    retention,
    staged,
    trials,
)
from h2n_service.storage.cache import Cache
from h2n_service.storage.database import Database
from h2n_service.training.import_steps import ImportSteps
from h2n_service.training.learners import Learners, Paired
from h2n_service.training.publishing import stored_form

log = logging.getLogger(__name__)

# A young, small model is published five times a second. One that is large, or has seen so many rounds that a moment
# changes it little, is published once: each swap costs every replica time.
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.2, 1.0
_LARGE_BYTES, _MATURE_ROUNDS = 8 << 20, 50_000
_LEARNER_IDLE_SECONDS, _QUIET_SECONDS = 3600, 5.0
_PRUNING_SECONDS = 0.5
# A rebuild goes after what was learned meanwhile in up to so many passes, and then takes the rest without a pause.
_MOST_PASSES, _FEW_LABELS = 3, 2000
_SELDOM_SECONDS = 30.0
_HOUR = 3600


class BanditTrainer:
    def __init__(self, database: Database, cache: Cache, device: torch.device) -> None:
        self.progress_at = time.monotonic()
        self._database, self._cache = database, cache
        self._learners = Learners(database, cache, device, self._note_progress)
        self._imports = ImportSteps(database, self._learners)
        self._retention_time = RetentionTime()
        self._paired: Paired | None = None
        self._collapses: list[str] = []
        self._learner_version = self._server_start = 0
        self._learned_at = self._shown_at = self._tallies_pruned_at = -math.inf

    def learn(self, state: BanditState) -> float:
        """Takes one step, and returns the seconds until the next is worth taking."""
        self._log_collapses(state)
        ready = [] if state.rebuilding else batches.ready_imports(self._database, state)
        is_fitted = self._paired is not None and self._paired.has_fitted_history
        if not all(is_fitted and each.stored.is_all_history(state) for each in ready):
            self._load_catalog(state, self._live_steps(state))
            state = self._read_again(state)
        return self._step(state, ready)

    def rebuild(self, state: BanditState) -> None:
        """Trains a new network from the retained log. Until it is published the old one serves, and learns."""
        self._learned_at = time.monotonic()
        if state.learned or state.model_version:
            self._fit_log(state, rebuilt=True)
            log.info("Rebuilt the model from the log", extra={"bandit": state.name, "version": self._learner_version})
        else:
            self._paired = None
            self._database.write(leases.advance, state, rebuilds_done=state.rebuilds_requested)

    def adopt_neighbours(self, state: BanditState) -> None:
        """Publishes the networks paired with the newest neighbours."""
        self._learned_at = time.monotonic()
        paired, history = self._take_learner(state), self._learners.newest_neighbours(state)
        # Imports that were learned as labels would now count twice, which halves the reward. A rebuild drops them.
        totals = paired.learner.counts.totals
        has_imports = totals.implicit_labels or (totals.labels and imports_ratings(state))
        counts_twice = history is not None and history.is_fitted and not paired.has_fitted_history and has_imports
        if counts_twice and not self._database.read(models.would_forget, state):
            self._give_back(paired, state, state.model_version)
            self._fit_log(state, rebuilt=False)
        else:
            paired.take_neighbours(state, history)
            self._publish(state, paired, TrainingBatch(state, []), rebuilt=False)

    def prune(self, state: BanditState) -> bool:
        """Applies the retention rules for a moment, and says whether more is left."""
        now, write = time.monotonic(), self._database.write_in_turn
        self._learners.tidy()
        if now > self._learned_at + _LEARNER_IDLE_SECONDS:
            self._paired = None
        if moved := future_stamps.correct(self._database, state):
            log.warning(
                "Rows from a clock that was ahead are moved to now", extra={"bandit": state.name, "rows": moved}
            )
        pruned_at = self._retention_time.after(state)
        write(leases.advance, state, pruned_at=pruned_at)
        state = replace(state, pruned_at=min(pruned_at, clock.now()))
        write(retention.prune_summaries, state)
        write(event_senders.prune, state)
        write(staged.forget_finished, state.id, state.pruned_at - _HOUR)
        # Seldom, because it reads every tally.
        if now > self._tallies_pruned_at + _HOUR and not write(retention.prune_tallies, state):
            self._tallies_pruned_at = now
        growing = retention.prune_rounds, import_retention.prune, retention.prune_histories, retention.prune_neighbours
        while (
            write(retention.prune_models, state)
            or any(write(prune, state) for prune in growing)
            or (state.catalog_base.number and write(retention.prune_catalog_bases, state))
            or write(retention.prune_tombstones, state)
            or write(trials.prune, state)
        ):
            if time.monotonic() > now + _PRUNING_SECONDS:
                return True
        return bool(moved)

    def _step(self, state: BanditState, ready: Sequence[ReadyImport]) -> float:
        """Live work is taken last, so that this step's model has all that came while it learned the imports."""
        started = self._learned_at = time.monotonic()
        in_doubt, has_traffic = self._paired is None, started < self._shown_at + _QUIET_SECONDS
        paired = self._take_learner(state) if ready else None
        imported = self._imports.fit(state, paired, ready, has_traffic) if paired else ()
        batch = batches.take(self._database, state, imported, in_doubt)
        if not (imported or batch.shown or batch.labels):
            if batch.tasks:
                self._commit(state, batch, None)
            return 0.0 if batch.is_full else _SHORTEST_PAUSE
        paired = paired or self._take_learner(state)
        if batch.shown:
            paired.learner.observe(batch.shown)
            self._shown_at = time.monotonic()
        if batch.labels:
            paired.learner.learn(batch.labels)
        size = self._publish(state, paired, batch, rebuilt=False)
        metrics.TRAINER_LABELS.labels(state.name).inc(batch.learned)
        pause = max(_SHORTEST_PAUSE, _LONGEST_PAUSE * min(1, max(size / _LARGE_BYTES, state.rounds / _MATURE_ROUNDS)))
        if batch.is_full or len(imported) < len(ready):
            pause = _SHORTEST_PAUSE if has_traffic and not batch.is_full else 0.0
        return started + pause - time.monotonic()

    def _fit_log(self, asked: BanditState, rebuilt: bool) -> None:
        """Publishes a new learner that has all the labels, those that the present one learns meanwhile included."""
        paired, latest, done, state = self._learners.untrained(asked), list[Label](), 0, asked
        labels, step_if_due = self._learners.labels(asked, paired), self._live_steps(asked)

        def between_steps(after: int, until: int) -> Iterator[Label]:
            for label in labels.between(after, until):
                step_if_due()
                yield label

        for _ in range(_MOST_PASSES):
            latest = max(latest, paired.learner.fit_arms(between_steps(done, state.learned)), key=len)
            done, state = state.learned, self._read_again(asked)
            if state.learned - done <= _FEW_LABELS:
                break
        if latest:
            paired.learner.fit_categories(latest, self._load_catalog(asked, step_if_due))
        state = replace(self._read_again(asked), rebuilds_requested=asked.rebuilds_requested)
        paired.learner.fit_arms(labels.between(done, state.learned))
        self._publish(state, paired, TrainingBatch(state, []), rebuilt)

    def _load_catalog(self, state: BanditState, step_if_due: Callable[[], None]) -> CatalogView:
        """On a thread, since a large one takes longer than live rewards should wait."""
        with ThreadPoolExecutor(1, "catalogue") as thread:
            loading = thread.submit(self._learners.catalog, state)
            while not wait([loading], _SHORTEST_PAUSE).done:
                step_if_due()
        return loading.result()

    def _live_steps(self, asked: BanditState) -> Callable[[], None]:
        """For long work to call often. The present learner then goes on learning, for up to half the time."""
        step_at, prune_at = time.monotonic() + _SHORTEST_PAUSE, time.monotonic() + _SELDOM_SECONDS

        def step_if_due() -> None:
            nonlocal step_at, prune_at
            if (started := time.monotonic()) < step_at:
                return
            state = self._read_again(asked)
            try:
                pause = self._step(state, ()) if state.live_lag else _SHORTEST_PAUSE
            except leases.Fenced:
                raise
            except Exception as error:  # a rebuild may be the very cure for it
                log.warning("A live step failed during longer work", extra={"bandit": state.name, "cause": repr(error)})
                pause = _SELDOM_SECONDS
            if started > prune_at:
                while self._database.write_in_turn(retention.prune_models, state):
                    pass
                prune_at = started + _SELDOM_SECONDS
            step_at = time.monotonic() + max(pause, time.monotonic() - started)

        return step_if_due

    def _read_again(self, earlier: BanditState) -> BanditState:
        state = self._database.read(bandits.read, earlier.id)
        if (state.epoch, state.server_start) != (earlier.epoch, earlier.server_start):
            raise leases.Fenced
        return state

    def _take_learner(self, state: BanditState) -> Paired:
        """The learner is given back only by a publication that is known to have been committed."""
        paired, self._paired = self._paired, None
        if paired is None or (self._server_start, self._learner_version) != (state.server_start, state.model_version):
            return self._learners.resumed(state)
        paired.learner.settings = state.settings.for_model(paired.learner.settings)
        return paired

    def _give_back(self, paired: Paired, state: BanditState, version: int) -> None:
        self._paired, self._learner_version, self._server_start = paired, version, state.server_start

    def _note_progress(self) -> None:
        self.progress_at = time.monotonic()

    def _publish(self, state: BanditState, paired: Paired, batch: TrainingBatch, rebuilt: bool) -> int:
        snapshot = paired.learner.snapshot(version := state.model_version + 1)
        earlier = (model.trained_until for model in self._database.read(models.describe, state.id, None, 1))
        until, now = max([batch.newest_round, *(moment for moment in earlier if moment is not None)]), clock.now()
        head = state.id, version, now, state.learned + batch.learned, min(until, now) if math.isfinite(until) else None
        row = models.ModelRow(*head, rebuilt, 0, paired.neighbours_version)
        model, paired.published = stored_form(snapshot, row, paired.published)
        self._commit(state, batch, model)
        self._give_back(paired, state, version)
        if self._cache.is_up():
            self._cache.put_model(state.id, model.created_at, model.data)
        return model.bytes

    def _commit(self, state: BanditState, batch: TrainingBatch, model: models.ModelRow | None) -> None:
        self._database.write(batches.commit, state, batch, model)
        for sale in (each for task in batch.tasks for each in task.sales):
            kind, is_attributed = RETURN if sale.revenue < 0 else PURCHASE, sale.placement is not None
            metrics.TRAINER_VALUE.labels(state.name, kind, str(is_attributed).lower()).inc(abs(sale.revenue))

    def _log_collapses(self, state: BanditState) -> None:
        for warning in set(state.feeds.warnings).difference(self._collapses):
            log.warning(warning, extra={"bandit": state.name})
        self._collapses = state.feeds.warnings
