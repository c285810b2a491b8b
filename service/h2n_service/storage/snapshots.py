"""Loading stored models, passing over any that is damaged."""

from __future__ import annotations

import logging
from collections.abc import Callable
from weakref import WeakValueDictionary

import torch

from h2n.errors import DamagedModel
from h2n.model.history import HistoryModel
from h2n.model.snapshot import Snapshot
from h2n.storage.models import read_history, read_model
from h2n_service import metrics
from h2n_service.domain.bandits import BanditState
from h2n_service.storage import models, neighbours
from h2n_service.storage.cache import Cache
from h2n_service.storage.database import Database

log = logging.getLogger(__name__)


class DamagedNeighbours(DamagedModel):
    """No model that has them can serve."""


class SnapshotLoader:
    def __init__(self, database: Database, cache: Cache, device: torch.device) -> None:
        self._database, self._cache, self._device = database, cache, device
        # Many versions of a model share their neighbours, which are read once and held while any of them is.
        self._neighbours = WeakValueDictionary[tuple[int, int], HistoryModel]()

    def load(self, state: BanditState, row: models.ModelRow) -> Snapshot | None:
        """None if it is no longer stored. Raises DamagedModel."""
        version, history = row.version, self.neighbours(state, row.neighbours_version)
        try:
            snapshot = self._decode(self._cache.get_model(state.id, row.created_at), version, history)
        except DamagedModel:
            snapshot = None
        metrics.CACHE_LOOKUPS.labels("model", "hit" if snapshot else "miss").inc()
        if snapshot is None:
            data = self._database.read(models.read_data, state.id, version)
            snapshot = self._decode(data, version, history)
            if data and version == state.model_version:
                self._cache.put_model(state.id, row.created_at, data)
        return snapshot

    def neighbours(self, state: BanditState, version: int | None) -> HistoryModel | None:
        """Raises DamagedNeighbours."""
        if version is None:
            return None
        if (found := self._neighbours.get((state.id, version))) is None:
            try:
                found = read_history(self._database.read(neighbours.read, state.id, version))
            except DamagedModel as error:
                raise DamagedNeighbours(str(error)) from None
            self._neighbours[state.id, version] = found
        return found

    def last_good(
        self, state: BanditState, up_to: int, keep: Callable[[int], bool] = lambda _: False
    ) -> tuple[Snapshot, models.ModelRow] | None:
        """The newest sound model up to that version. None if there is none, or on reaching one to `keep`."""
        damaged: set[int | None] = set()
        while rows := self._database.read(models.describe, state.id, up_to, 1):
            row = rows[0]
            if keep(row.version):
                break
            try:
                if row.neighbours_version not in damaged and (snapshot := self.load(state, row)):
                    return snapshot, row
            except DamagedModel as error:
                if isinstance(error, DamagedNeighbours):
                    damaged.add(row.neighbours_version)
                metrics.MODELS_REJECTED.labels(state.name).inc()
                details = {"bandit": state.name, "version": row.version, "cause": str(error)}
                log.error("A stored model is damaged and will not be used", extra=details)
            up_to = row.version - 1
        return None

    def _decode(self, data: bytes | None, version: int, history: HistoryModel | None) -> Snapshot | None:
        if data is None:
            return None
        snapshot = read_model(data, self._device, history)
        if snapshot.version != version:
            raise DamagedModel(f"version {snapshot.version} is stored in place of {version}")
        return snapshot
