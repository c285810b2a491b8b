"""Loading stored models, passing over any that is damaged."""

from __future__ import annotations

import logging
from collections.abc import Callable, Collection
from contextlib import suppress
from weakref import WeakSet, WeakValueDictionary

import torch

from h2n.errors import DamagedModel
from h2n.model.history import HistoryModel
from h2n.model.snapshot import Snapshot
from h2n.storage.archive import Parts
from h2n.storage.changes import with_changes
from h2n.storage.models import model_of, read_history, read_parts
from h2n_service import metrics
from h2n_service.domain.bandits import BanditState
from h2n_service.storage import models
from h2n_service.storage.built_files import NEIGHBOURS
from h2n_service.storage.cache import Cache
from h2n_service.storage.database import Database
from h2n_service.storage.mapped_files import MappedFiles

log = logging.getLogger(__name__)


class DamagedNeighbours(DamagedModel):
    """No model that has them can serve."""


class DamagedVersion(DamagedModel):
    """Nor can the later versions that are stored as changes to this one."""

    def __init__(self, version: int, cause: str) -> None:
        super().__init__(cause)
        self.version = version


class SnapshotLoader:
    def __init__(self, database: Database, cache: Cache, device: torch.device, *, keeps_last: bool = False) -> None:
        self._database, self._cache, self._device, self._keeps_last = database, cache, device, keeps_last
        self._files = MappedFiles(database.folder)
        # Many versions of a model share their neighbours, which are read once and held while any of them is.
        self._neighbours = WeakValueDictionary[tuple[int, int], HistoryModel]()
        self._changed = WeakSet[HistoryModel]()
        # For each bandit, the model that was read last. The next is usually one change on from it.
        self._last: dict[int, tuple[models.ModelRow, Parts]] = {}

    def load(self, state: BanditState, row: models.ModelRow) -> Snapshot | None:
        """None if it is no longer stored. Raises DamagedModel."""
        history, parts = self.neighbours(state, row.neighbours_version), self.parts(state, row)
        return parts and model_of(parts, self._device, history)

    def parts(self, state: BanditState, row: models.ModelRow, *, is_served: bool = True) -> Parts | None:
        """One that is only downloaded comes from SQL, and is not kept."""
        chain = (
            self._database.read(models.describe, state.id, row.version, len(row.needs))[::-1]
            if row.base_version
            else [row]
        )
        if [each.version for each in chain] != list(row.needs):
            return None
        known, parts = self._last.get(state.id, (None, None))
        # A version that is asked for again is read again, which is how a pin finds that it is damaged.
        for link in chain[chain.index(known) + 1 :] if known in chain[:-1] else chain:
            try:
                if (parts := self._read(state, link, parts, is_served and link.version >= state.model_version)) is None:
                    return None
            except DamagedModel as error:
                raise DamagedVersion(link.version, str(error)) from None
        if parts and is_served and self._keeps_last:
            self._last[state.id] = row, parts
        return parts

    def neighbours(self, state: BanditState, version: int | None) -> HistoryModel | None:
        """Raises DamagedNeighbours."""
        if version is None:
            return None
        return self._neighbours.get((state.id, version)) or self._read_neighbours(state, version)

    def neighbours_to_change(self, state: BanditState, version: int) -> HistoryModel:
        """As they were built. The models that are loaded from now on have this copy."""
        found = self._neighbours.get((state.id, version))
        found = self._read_neighbours(state, version) if found is None or found in self._changed else found
        self._changed.add(found)
        return found

    def tidy(self, bandit_ids: Collection[int]) -> None:
        """Lets go of all other bandits, and of files that every worker has had time to map."""
        self._last = {key: last for key, last in self._last.copy().items() if key in bandit_ids}
        self._files.sweep()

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
                elif isinstance(error, DamagedVersion):
                    row = row._replace(version=error.version)
                metrics.MODELS_REJECTED.labels(state.name).inc()
                details = {"bandit": state.name, "version": row.version, "cause": str(error)}
                log.error("A stored model is damaged and will not be used", extra=details)
            up_to = row.version - 1
        return None

    def _read(self, state: BanditState, row: models.ModelRow, before: Parts | None, is_cached: bool) -> Parts | None:
        def decode(data: bytes | None) -> Parts | None:
            if data is None:
                return None
            parts = with_changes(before[1], data) if row.base_version and before else read_parts(data)
            if parts[0]["version"] != row.version:
                raise DamagedModel(f"version {parts[0]['version']} is stored in place of {row.version}")
            return parts

        found = None
        if is_cached:
            with suppress(DamagedModel):
                found = decode(self._cache.get_model(state.id, row.created_at))
        metrics.CACHE_LOOKUPS.labels("model", "hit" if found else "miss").inc()
        if found is None:
            found = decode(data := self._database.read(models.read_data, state.id, row.version))
            if data and is_cached:
                self._cache.put_model(state.id, row.created_at, data)
        return found

    def _read_neighbours(self, state: BanditState, version: int) -> HistoryModel:
        name = f"{state.id}-{state.server_start}-{version}"
        try:
            found = read_history(
                self._files.open(name, lambda file: self._database.read(NEIGHBOURS.copy, state.id, version, file))
            )
        except DamagedModel as error:
            self._files.discard(name)
            raise DamagedNeighbours(str(error)) from None
        self._neighbours[state.id, version] = found
        return found
