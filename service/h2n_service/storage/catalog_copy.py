"""A process's in-memory copy of a stored catalogue."""

from __future__ import annotations

import logging
from contextlib import suppress
from copy import copy
from dataclasses import replace
from typing import Self

import torch

from h2n.catalog import Catalog
from h2n.errors import DamagedModel
from h2n.schema.items import Item, embedding_of
from h2n.schema.settings import Settings
from h2n.storage.catalogs import read_catalog
from h2n_service.domain.bandits import BanditState
from h2n_service.domain.catalog_base import usable_number
from h2n_service.errors import DatabaseUnavailable
from h2n_service.storage import bandits
from h2n_service.storage import catalog as stored
from h2n_service.storage.built_files import CATALOG_BASES
from h2n_service.storage.database import Database
from h2n_service.storage.mapped_files import MappedFiles

log = logging.getLogger(__name__)

_LOAD_PAGE = 10_000


class CatalogCopy:
    def __init__(self, state: BanditState, settings: Settings, device: torch.device) -> None:
        self.catalog = Catalog(settings, device)
        self.version, self.server_start = 0, state.server_start
        self.bandit_id, self._settings, self._floor = state.id, settings, state.catalog_floor
        self._has_gap, self._item_length = False, state.fixed_item_length
        self._base = usable_number(state, settings)

    @classmethod
    def load(cls, database: Database, state: BanditState, settings: Settings, device: torch.device) -> Self:
        """From the base, if there is one that it can use, and the changes since."""
        self = cls(state, settings, device)
        if self._base and (catalog := _map_base(database, state, settings, device)) is not None:
            self.catalog, self.version = catalog, state.catalog_base.version
            self._item_length = self._item_length or catalog.store.vectors.width
        start = self.version
        self.catch_up(database)
        self._has_gap = 0 < start < database.read(bandits.read, state.id).catalog_floor
        return self

    def notice_floor(self, state: BanditState) -> None:
        """Call it before catching up, after which the version no longer shows that deletions were missed."""
        self._has_gap |= max(self.version, self._floor) < state.catalog_floor

    def is_usable(self, state: BanditState, settings: Settings) -> bool:
        """It is not if it encodes items differently, may have missed deletions, or predates a failover or a base."""
        self.notice_floor(state)
        is_in_step = self.server_start == state.server_start and not self._has_gap
        has_length = not state.fixed_item_length or self._item_length in (0, state.fixed_item_length)
        is_in_step &= usable_number(state, settings) in (None, self._base)
        return is_in_step and has_length and not self._settings.needs_new_catalog(settings)

    def twin(self) -> Self:
        twin = copy(self)
        twin.catalog = self.catalog.twin()
        return twin

    def apply(self, changes: stored.Changes) -> None:
        self.catalog.remove(changes.deleted)
        self.catalog.upsert(list(map(self._fitted, changes.stored)))
        self.catalog.note_added(changes.added)
        self.catalog.mark_arrivals(changes.arrivals)
        self.version = changes.version

    def catch_up(self, database: Database) -> None:
        """For the thread that owns the copy."""
        complete = False
        while not complete:
            changes = database.read(stored.read_changes, self.bandit_id, self.version, _LOAD_PAGE)
            self.apply(changes)
            complete = changes.complete
        if len(self.catalog):
            self.catalog.view()

    def _fitted(self, item: Item) -> Item:
        """After `vector_lengths` has changed, an item does without a vector until it is sent one of the new length."""
        if (vector := embedding_of(item)) is None:
            return item
        self._item_length = self._item_length or len(vector)
        if len(vector) == self._item_length:
            return item
        return replace(item, features=None) if item.vector is None else replace(item, vector=None)


def _map_base(database: Database, state: BanditState, settings: Settings, device: torch.device) -> Catalog | None:
    files, number = MappedFiles(database.folder), state.catalog_base.number
    name = f"{state.id}-{state.server_start}-items-{number}"
    try:
        data = files.open(name, lambda file: database.read(CATALOG_BASES.copy, state.id, number, file))
        return read_catalog(data, settings, device)
    except DamagedModel as error:
        files.discard(name)
        log.warning(
            "The catalogue's base is damaged, and is built again", extra={"bandit": state.name, "cause": str(error)}
        )
        with suppress(DatabaseUnavailable):
            database.write(CATALOG_BASES.amend, state.id, state.catalog_base, basis="", failed=True)
        return None
