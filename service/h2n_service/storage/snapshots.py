"""Loading stored models, passing over any that is damaged."""

from __future__ import annotations

import logging
from collections.abc import Callable

import torch

from h2n.errors import DamagedModel
from h2n.model import Snapshot
from h2n_service import metrics
from h2n_service.domain.bandits import BanditState
from h2n_service.storage import models
from h2n_service.storage.cache import Cache
from h2n_service.storage.database import Database

log = logging.getLogger(__name__)


class SnapshotLoader:
    def __init__(self, database: Database, cache: Cache, device: torch.device) -> None:
        self._database, self._cache, self._device = database, cache, device

    def load(self, state: BanditState, version: int) -> Snapshot | None:
        """None if that version is not stored. Raises DamagedModel."""
        cached = self._cache.get_model(state.id, version)
        try:
            snapshot = self._decode(cached, version)
        except DamagedModel:
            snapshot = None
        metrics.CACHE_LOOKUPS.labels("model", "hit" if snapshot else "miss").inc()
        if snapshot is None:
            data = self._database.read(models.read_data, state.id, version)
            snapshot = self._decode(data, version)
            if data and version == state.model_version:
                self._cache.put_model(state.id, version, data)
        return snapshot

    def last_good(
        self, state: BanditState, up_to: int, keep: Callable[[int], bool] = lambda _: False
    ) -> tuple[Snapshot, models.ModelRow] | None:
        """The newest sound model up to that version. None if there is none, or on reaching one to `keep`."""
        while rows := self._database.read(models.describe, state.id, up_to, 1):
            row = rows[0]
            if keep(row.version):
                break
            try:
                if snapshot := self.load(state, row.version):
                    return snapshot, row
            except DamagedModel as error:
                metrics.MODELS_REJECTED.labels(state.name).inc()
                details = {"bandit": state.name, "version": row.version, "cause": str(error)}
                log.error("A stored model is damaged and will not be used", extra=details)
            up_to = row.version - 1
        return None

    def _decode(self, data: bytes | None, version: int) -> Snapshot | None:
        if data is None:
            return None
        snapshot = Snapshot.from_bytes(data, self._device)
        if snapshot.version != version:
            raise DamagedModel(f"version {snapshot.version} is stored in place of {version}")
        return snapshot
