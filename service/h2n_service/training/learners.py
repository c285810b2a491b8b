"""Making a bandit's learner from what is stored: resumed from a model, or new and fitted to the log."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import torch

from h2n.catalog import CatalogView
from h2n.model.history import HistoryModel
from h2n.model.sizes import Lengths
from h2n.training.learner import Learner
from h2n_service.domain.bandits import BanditState
from h2n_service.domain.neighbours import newest_version
from h2n_service.storage.built_files import NEIGHBOURS
from h2n_service.storage.cache import Cache
from h2n_service.storage.catalog_copy import CatalogCopy
from h2n_service.storage.database import Database
from h2n_service.storage.snapshots import DamagedNeighbours, SnapshotLoader
from h2n_service.training.publishing import Published
from h2n_service.training.stored_labels import StoredLabels

log = logging.getLogger("h2n_service.training")

_CATALOG_IDLE_SECONDS = 60


@dataclass
class Paired:
    """A learner, and the version of the neighbours that it has."""

    learner: Learner
    neighbours_version: int | None = None
    published: Published | None = None

    @property
    def has_fitted_history(self) -> bool:
        return self.learner.history is not None and self.learner.history.is_fitted

    def take_neighbours(self, state: BanditState, history: HistoryModel | None) -> None:
        if history is not None:
            self.learner.use_history(history)
            self.neighbours_version = newest_version(state)


class Learners:
    def __init__(
        self, database: Database, cache: Cache, device: torch.device, note_progress: Callable[[], None]
    ) -> None:
        self._database, self._device, self._note_progress = database, device, note_progress
        self._loader = SnapshotLoader(database, cache, device)
        self._copy: CatalogCopy | None = None
        self._copy_used_at = -math.inf

    def untrained(self, state: BanditState) -> Paired:
        paired = Paired(Learner(state.settings.learning, self._device))
        # Its first label may have a vector of a length that has since been changed.
        paired.learner.use_lengths(Lengths(state.context_length, state.item_length))
        paired.take_neighbours(state, self.newest_neighbours(state))
        return paired

    def resumed(self, state: BanditState) -> Paired:
        """A network that the settings have outdated goes on only until its successor is ready."""
        found = self._loader.last_good(state, state.model_version)
        if found is None or (found[0].settings.needs_new_network(state.settings.learning) and not state.rebuilding):
            paired, learned = self.untrained(state), 0
        else:
            snapshot, model = found
            settings, learned = state.settings.for_model(snapshot.settings), model.learned
            paired = Paired(Learner(settings, self._device, snapshot), model.neighbours_version)
            remembered = self.labels(state, paired).between(learned - settings.tuning.replay_size, learned)
            paired.learner.remember(list(remembered))
        if learned < state.learned:  # newer models are damaged, so what they learned is learned again
            paired.learner.fit(self.labels(state, paired).between(learned, state.learned), self.catalog(state))
        return paired

    def newest_neighbours(self, state: BanditState) -> HistoryModel | None:
        try:
            return self._loader.neighbours(state, newest_version(state))
        except DamagedNeighbours as error:
            log.error(
                "The neighbours are damaged and are built again", extra={"bandit": state.name, "cause": str(error)}
            )
            self._database.write(NEIGHBOURS.finish, state, state.last_build._replace(version=None, basis=""))
            return None

    def labels(self, state: BanditState, paired: Paired) -> StoredLabels:
        return StoredLabels(self._database, state, paired.has_fitted_history, self._note_progress)

    def catalog(self, state: BanditState) -> CatalogView:
        """Only imports and rebuilds need it, so the trainer does not hold a second copy for long."""
        copy, self._copy = self._copy, None
        if copy is None or not copy.is_usable(state, state.settings.learning):
            copy = CatalogCopy.load(self._database, state, state.settings.learning, self._device)
        else:
            copy.catch_up(self._database)
        self._copy, self._copy_used_at = copy, time.monotonic()
        return copy.catalog.view()

    def tidy(self) -> None:
        self._loader.tidy(())
        if time.monotonic() > self._copy_used_at + _CATALOG_IDLE_SECONDS:
            self._copy = None
