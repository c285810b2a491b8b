"""Learning imported rows a little in each step, so that live rewards never wait long behind them."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence

from h2n.schema.records import Label
from h2n_service.domain.bandits import BanditState
from h2n_service.domain.labels import ReadyImport
from h2n_service.storage import batches, tasks
from h2n_service.storage.database import Database
from h2n_service.training.learners import Learners, Paired

_TURN_SECONDS = 1.0
_MOST_LABELS = 50_000
# The step's commit adds to the totals of each item that its rows name, and on SQLite requests wait for it.
_MOST_ROWS_UNDER_TRAFFIC = 2000
_REHEARSED_LABELS = 2000


class ImportSteps:
    def __init__(self, database: Database, learners: Learners) -> None:
        self._database, self._learners = database, learners
        self._latest: list[Label] = []

    def fit(
        self, state: BanditState, paired: Paired, ready: Sequence[ReadyImport], has_traffic: bool
    ) -> Sequence[ReadyImport]:
        """Learns the first of them, and more until live work is waiting. Returns those that it learned."""
        stored, turn_ends_at = self._learners.labels(state, paired), time.monotonic() + _TURN_SECONDS
        taken: list[ReadyImport] = []

        def labels() -> Iterator[Label]:
            rows = count = 0
            for each in ready[: batches.IMPORTS_AT_ONCE]:
                taken.append(each)
                for label in stored.of_import(each.stored):
                    count += 1
                    yield label
                rows += each.stored.size
                if count >= _MOST_LABELS or (has_traffic and rows >= _MOST_ROWS_UNDER_TRAFFIC):
                    return
                if time.monotonic() > turn_ends_at and self._database.read(tasks.has_live_work, state.id):
                    return

        self._latest = (self._latest + paired.learner.fit_arms(labels()))[-_REHEARSED_LABELS:]
        if self._latest and len(taken) == len(ready):  # once, as it takes as long as a step and follows the arms
            latest, self._latest = self._latest, []
            paired.learner.fit_categories(latest, self._learners.catalog(state))
        return taken
