"""One bandit on one replica: its copy of the catalogue and its model, each following SQL."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache, partial

import torch

from h2n.catalog import CatalogView
from h2n.history.values import PRICE
from h2n.model.snapshot import Snapshot
from h2n.policy.decisions import Policy
from h2n.schema.records import Decision, Request
from h2n.schema.settings import Settings
from h2n_service import metrics
from h2n_service.domain.bandits import BanditState
from h2n_service.domain.experiments import Running
from h2n_service.domain.feedback import DUPLICATE, LATE, RECORDED, UNMATCHED
from h2n_service.domain.holdouts import RANKED, rank_bestsellers
from h2n_service.domain.placements import Placement
from h2n_service.serving.follower import Follower
from h2n_service.serving.insights import Answers, Stock, take_stock
from h2n_service.serving.item_search import ItemSearch
from h2n_service.serving.live_history import LiveHistory
from h2n_service.serving.served_catalog import ServedCatalog, Warm
from h2n_service.serving.sql import Sql
from h2n_service.serving.worker import ModelWorker, ServedModel
from h2n_service.storage import experiments, placements, summaries
from h2n_service.storage.catalog_copy import CatalogCopy
from h2n_service.storage.snapshots import SnapshotLoader

_MOST_NAMED_KEYS, _NAMED_SECONDS = 200, 3600
_RANKING_SECONDS = 1.0


@dataclass(frozen=True)
class Resources:
    sql: Sql
    worker: ModelWorker
    loader: SnapshotLoader
    follower: Follower
    device: torch.device


class ServedBandit:
    """`model` and `catalog` exist once `loaded` is true."""

    model: ServedModel
    catalog: ServedCatalog

    def __init__(self, state: BanditState, resources: Resources) -> None:
        self.state = state
        self.loaded = False
        self.live: LiveHistory | None = None
        self._live_inputs: tuple[object, ...] = ()
        self._neighbours_version: int | None = None
        self.bestsellers: list[str] = []
        self.placements: dict[str, Placement] = {}
        self.experiments: dict[str, Running] = {}  # by placement
        self.published_at = state.created_at
        self.search, self.answers = ItemSearch(resources.sql, state.id), Answers()
        self._stock: Stock | None = None
        self._placements_lock, self._placements_version = asyncio.Lock(), (state.server_start, 0)
        self._named_keys: dict[str, float] = {}
        self._resources = resources
        self._catalog_lock, self._model_lock = asyncio.Lock(), asyncio.Lock()
        self._followed: tuple[object, ...] = ()
        self._wanted_version, self._synced_version = (state.server_start, 0), 0
        self._ranked_version, self._ranked_at = (state.server_start, 0), 0.0
        self.arms_scored = metrics.ARMS_SCORED.labels(state.name)
        self.rounds = cache(partial(metrics.ROUNDS.labels, state.name))  # by variant
        self.events = cache(partial(metrics.EVENTS.labels, state.name))  # by status
        statuses = (RECORDED, DUPLICATE, LATE, UNMATCHED)
        self.rewards = {status: metrics.REWARDS.labels(state.name, status) for status in statuses}
        metrics.MODELS_REJECTED.labels(state.name)

    @property
    def copy(self) -> CatalogCopy:
        return self.catalog.copy

    @property
    def catalog_is_behind(self) -> bool:
        return self.loaded and self._synced_version < self.state.catalog_version

    @property
    def placements_are_behind(self) -> bool:
        return self._placements_version != (self.state.server_start, self.state.placements_version)

    @property
    def model_is_behind(self) -> bool:
        return self._followed != self._inputs(self.state) or self._bestsellers_are_stale

    async def decide(self, request: Request, *, is_steady: bool = False) -> Decision:
        """A steady decision has no uniform draw, and is the same each time."""
        model, catalog = self.model, self.catalog
        if is_steady:
            settings = replace(model.settings, epsilon=0.0)
            model = replace(model, policy=Policy(settings, 0), settings=settings)
        catalog.deciding += 1
        try:
            if not catalog.is_ready:
                await catalog.make_ready(self._warm)
            keys = request.keys | {PRICE} if request.objective else request.keys
            keys = keys if request.candidates is None else set()
            if keys and catalog.copy.catalog.store.attributes.lacks_columns(keys):
                # That reads every item, and on the model worker all other requests would wait for it.
                await catalog.warm_up(lambda view: view.matcher.columns(keys))
            if request.seed_items and not catalog.copy.catalog.store.has_terms:  # likewise
                await catalog.warm_up(lambda view: view.items.terms())
            return await self._resources.worker.decide(model, request)
        finally:
            catalog.deciding -= 1
            catalog.decided_at = time.monotonic()

    async def stock(self) -> Stock | None:
        """While the catalogue is changing, the last that was taken."""
        model, catalog = self.model, self.catalog
        self._stock = await catalog.inspect(lambda: take_stock(model, catalog.copy.catalog)) or self._stock
        return self._stock

    async def build_tree(self) -> None:
        """After a bulk load that met no traffic. Otherwise the first request would wait for it."""
        await self.catalog.make_ready(self._warm)

    async def sync_catalog(self) -> None:
        if self.loaded and self.copy.server_start != self.state.server_start:
            await self.sync_model()  # which loads the catalogue afresh
        async with self._catalog_lock:
            if self.loaded:
                polled = self.state.catalog_version
                self.copy.notice_floor(self.state)
                await self.catalog.catch_up(self._warm)
                self._synced_version = max(polled, self.copy.version)

    async def sync_model(self) -> None:
        async with self._model_lock:
            state = self.state
            if not self.loaded:
                await self.sync_placements()
            if self._followed != (inputs := self._inputs(state)):
                await self._follow(state)
                self._followed, self._wanted_version = inputs, (state.server_start, state.serving_version)
            if self._bestsellers_are_stale:
                rewards = await self._resources.sql.read(summaries.read_most_rewarded, state.id, RANKED)
                self.bestsellers = rank_bestsellers(rewards, self.model.snapshot.history)
                self._ranked_version, self._ranked_at = (state.server_start, state.model_version), time.monotonic()

    async def sync_placements(self) -> None:
        async with self._placements_lock:
            if self.placements_are_behind:
                polled = self.state.server_start, self.state.placements_version
                stored = await self._resources.sql.read(placements.read_all, self.state.id)
                started = await self._resources.sql.read(experiments.read_all, self.state.id)
                self.experiments = {
                    each.placement: Running.of(each, stored.get(each.placement, {}))
                    for each in started
                    if each.is_running
                }
                self.placements = {name: Placement.from_stored(fields) for name, fields in stored.items()}
                self._placements_version = polled

    def note_keys(self, keys: Iterable[str]) -> None:
        """Remembers the attributes that requests have named lately."""
        for key in keys:
            self._named_keys.pop(key, None)
            self._named_keys[key] = time.monotonic()
        while len(self._named_keys) > _MOST_NAMED_KEYS:
            del self._named_keys[next(iter(self._named_keys))]

    def unknown_keys(self) -> list[str]:
        """Those of them, and of the saved placements, that no item has."""
        keys = {key for key, named_at in self._named_keys.items() if time.monotonic() < named_at + _NAMED_SECONDS}
        keys.update(*(each.rules.keys for each in self.placements.values() if each.rules))
        return sorted(key for key in keys if not self.copy.catalog.store.attributes.has_key(key))

    @property
    def _warm(self) -> Warm:
        return partial(_decide_once, self.model.snapshot, self.model.settings)

    @property
    def _bestsellers_are_stale(self) -> bool:
        has_changed = self._ranked_version != (self.state.server_start, self.state.model_version)
        due = has_changed and time.monotonic() > self._ranked_at + _RANKING_SECONDS
        return due and self.state.settings.holdout is not None

    async def _follow(self, state: BanditState) -> None:
        inputs = self._history_inputs(state)
        snapshot, published_at, neighbours_version = await asyncio.to_thread(self._choose_snapshot, state)
        settings = state.settings.for_model(snapshot.settings)
        keeps_copy = self.loaded and self.copy.is_usable(state, settings)
        catalog = self.catalog if keeps_copy else await self._load_catalog(state, settings)
        live = await self._live_history(state, snapshot, catalog, neighbours_version, inputs)
        snapshot, refresh = (snapshot.with_history(live.model), live.count_own) if live else (snapshot, lambda: None)
        warm = partial(_decide_once, snapshot, settings)
        has_seed = self.loaded and settings.seed == self.model.settings.seed
        policy = self.model.policy if has_seed else Policy(settings, settings.seed)
        if keeps_copy:
            if snapshot.history is not self.model.snapshot.history:
                await catalog.warm_up(warm)
            self.model = ServedModel(policy, catalog.view, snapshot, settings, refresh)
        else:
            async with self._catalog_lock:
                await catalog.catch_up(warm)
                await catalog.make_ready(warm)
                self.catalog, self.model = catalog, ServedModel(policy, catalog.view, snapshot, settings, refresh)
                self._synced_version = catalog.copy.version
        self.loaded, self.published_at = True, published_at
        self.live, self._live_inputs, self._neighbours_version = live, inputs, neighbours_version

    async def _load_catalog(self, state: BanditState, settings: Settings) -> ServedCatalog:
        """Aside, on another thread, while the old copy serves and goes on following changes."""
        sql = self._resources.sql
        copy = await asyncio.to_thread(CatalogCopy.load, sql.database, state, settings, self._resources.device)
        # Or the requests that name these would wait for their columns again.
        if keys := [key for key in self._named_keys if not self.copy.catalog.store.attributes.lacks_columns([key])]:
            await asyncio.to_thread(lambda: copy.catalog.view().matcher.columns(keys))
        return ServedCatalog(copy, sql, self._resources.worker)

    async def _live_history(
        self,
        state: BanditState,
        snapshot: Snapshot,
        catalog: ServedCatalog,
        version: int | None,
        inputs: tuple[object, ...],
    ) -> LiveHistory | None:
        if snapshot.history is None or version is None:
            return None
        if self.live and (version, inputs) == (self._neighbours_version, self._live_inputs):
            self.live.catalog = catalog
            return self.live
        model = await asyncio.to_thread(self._resources.loader.neighbours_to_change, state, version)
        await self._resources.follower.follow(
            live := LiveHistory(model, state, catalog, self._resources.worker), version
        )
        return live

    def _history_inputs(self, state: BanditState) -> tuple[object, ...]:
        """When one of these changes, the pulses are worked out again from the neighbours and the stored events."""
        weights = state.settings.learning.event_weights
        return state.server_start, state.pinned_at, state.excluded, weights, self._resources.follower.breaks

    def _inputs(self, state: BanditState) -> tuple[object, ...]:
        of_catalog = state.catalog_floor, state.fixed_item_length, state.catalog_base.number
        return state.serving_version, state.settings, *of_catalog, *self._history_inputs(state)

    def _choose_snapshot(self, state: BanditState) -> tuple[Snapshot, float, int | None]:
        """With when it was published, and the version of its neighbours."""
        current = self.model.snapshot if self.loaded else None
        if current and current.version and self._wanted_version[0] != state.server_start:
            current = None  # this server may never have received it
        if self._wanted_version != (state.server_start, state.serving_version):
            found = self._resources.loader.last_good(
                state, state.serving_version, keep=lambda version: current is not None and version == current.version
            )
            if found:
                return found[0], found[1].created_at, found[1].neighbours_version
        if current and (current.version or not current.settings.needs_new_network(state.settings.learning)):
            return current, self.published_at, self._neighbours_version
        return Snapshot.initial(state.settings.learning, self._resources.device), state.created_at, None


def _decide_once(snapshot: Snapshot, settings: Settings, view: CatalogView) -> None:
    """A first decision lays out tables of the catalogue and of the neighbours, which the next ones share."""
    Policy(settings).decide(snapshot, view, [Request()])
