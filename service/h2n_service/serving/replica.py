"""A replica: the bandits it serves, kept in step with SQL by polling. It holds no state of its own."""

from __future__ import annotations

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

import torch

from h2n.runtime.device import is_host
from h2n.scoring.loading import load_compiled_soon
from h2n_service import clock, metrics
from h2n_service.config import Config
from h2n_service.domain.bandits import BanditState
from h2n_service.errors import DatabaseUnavailable, Problem
from h2n_service.serving import keyring
from h2n_service.serving.allowances import Allowances
from h2n_service.serving.bulk_writer import BulkWriter
from h2n_service.serving.follower import Follower
from h2n_service.serving.histories import HistoryReader
from h2n_service.serving.journal import Journal
from h2n_service.serving.served import Resources, ServedBandit
from h2n_service.serving.siblings import Siblings
from h2n_service.serving.sql import Sql
from h2n_service.serving.traffic import TRAFFIC
from h2n_service.serving.worker import ModelWorker
from h2n_service.storage import bandits
from h2n_service.storage.cache import Cache
from h2n_service.storage.database import Database
from h2n_service.storage.history_cache import HistoryCache, void_all
from h2n_service.storage.snapshots import SnapshotLoader

log = logging.getLogger(__name__)
T = TypeVar("T")
Chore = Callable[[], Awaitable[None]]

_LOADING_SECONDS = 5.0
_ABANDONED_SECONDS = 2.0
_SWAP_SECONDS = 2.0  # how long a request waits for its change to apply here; a new catalogue may take longer


class Replica:
    def __init__(
        self, config: Config, database: Database, cache: Cache, device: torch.device, siblings: Siblings | None = None
    ) -> None:
        self.config, self.cache, self.siblings = config, cache, siblings or Siblings()
        self.sql = Sql(database, config.database_timeout_seconds)
        histories = HistoryCache(database, cache)
        self.journal = Journal(self.sql, cache, histories, config)
        self.bulk = BulkWriter(self.sql, self.journal)
        self.check_size = bandits.size_check(config)
        self.histories = HistoryReader(self.sql, histories, config)
        self.keyring, self.allowances = keyring.Keyring(self.sql), Allowances(config)
        self.worker = ModelWorker(config.max_queue_seconds)
        self.loader = SnapshotLoader(database, cache, device, keeps_last=True)
        self._follower = Follower(self.sql)
        self.bandits: dict[str, ServedBandit] = {}
        self._resources = Resources(self.sql, self.worker, self.loader, self._follower, device)
        self._poll_lock = asyncio.Lock()
        self._polled_at = 0.0
        self._chores: dict[Chore, asyncio.Task[None]] = {}

    async def start(self) -> None:
        """Returns when every catalogue and model is loaded."""
        load_compiled_soon(with_kernel=is_host(self._resources.device))
        await self.sql.write(bandits.ensure, bandits.DEFAULT)
        await _logging_failure(partial(self.bulk.finish_abandoned, 0))
        await self.adopt_everything()
        self._spawn(self._follow_database)
        self._spawn(self._follow_feed)
        self._spawn(self._follow_keys)
        self._spawn(self._tidy)
        self._spawn(self._watch_cache)

    async def close(self) -> None:
        with suppress(DatabaseUnavailable):
            await self.poll()
        await self.journal.close()
        self.bulk.helper.stop()
        for task in self._chores.values():
            task.cancel()

    async def find(self, name: str) -> ServedBandit:
        """Asks SQL before saying no, so a bandit that was just created on another replica is found."""
        if name not in self.bandits:
            self.sql.require_up()
            await self.poll()
        bandit = self._named(name)
        if not bandit.loaded:
            await asyncio.wait([self._spawn(bandit.sync_model)], timeout=_LOADING_SECONDS)
            if not bandit.loaded:
                raise Problem("not_ready", "This replica is still loading the bandit's catalogue. Retry shortly.")
        return bandit

    async def read_state(self, name: str) -> BanditState:
        """As it is in SQL now, whether or not this replica has loaded the bandit."""
        self.sql.require_up()
        await self.poll()
        return self._named(name).state

    async def poll(self) -> None:
        """Callers that wait together share one query, begun after each of them asked."""
        asked_at = time.monotonic()
        async with self._poll_lock:
            if self._polled_at > asked_at:
                return self.sql.require_up()
            self._polled_at = time.monotonic()
            states = await self.sql.poll()
            known = {bandit.state.id: bandit for bandit in self.bandits.values()}
            for name in self.bandits.keys() - {state.name for state in states}:
                metrics.forget_bandit(name)
            self.bandits = {state.name: known.get(state.id) or ServedBandit(state, self._resources) for state in states}
            for state in states:
                if state.rounds > self.bandits[state.name].state.rounds:  # perhaps served by another process
                    TRAFFIC.seen_at = time.monotonic()
                self.bandits[state.name].state = state

    async def on_every_worker(self, action: Callable[..., Awaitable[T]], *arguments: object) -> list[T]:
        """Runs one of this class's methods here and on each sibling. Arguments and answers travel as JSON."""
        own, others = await asyncio.gather(action(*arguments), self.siblings.ask(action.__name__, *arguments))
        return [own, *others]

    async def adopt_items(self, name: str) -> None:
        """Each `adopt_` makes a change that was just committed hold for this worker's next request."""
        await self.poll()
        if bandit := self.bandits.get(name):
            await bandit.sync_catalog()

    async def adopt_placements(self, name: str) -> None:
        await self.poll()
        if bandit := self.bandits.get(name):
            await bandit.sync_placements()

    async def adopt_model(self, name: str) -> None:
        with suppress(DatabaseUnavailable):
            await self.poll()
        deadline = time.monotonic() + _SWAP_SECONDS
        # Twice, as a swap that was already running began from the state before the change.
        for _ in range(2):
            if (bandit := self.bandits.get(name)) and bandit.model_is_behind:
                await asyncio.wait([self._spawn(bandit.sync_model)], timeout=max(0, deadline - time.monotonic()))

    async def adopt_events(self) -> None:
        with suppress(DatabaseUnavailable):
            await self._follower.poll()

    async def adopt_keys(self) -> None:
        await self.keyring.poll()

    async def adopt_everything(self) -> None:
        await self.poll()
        await self.adopt_keys()
        await self.adopt_events()
        for bandit in self.bandits.values():
            await bandit.sync_model()
            await bandit.sync_placements()
            if bandit.catalog_is_behind:
                await bandit.sync_catalog()

    async def merge_users(self, bandit_id: int, source: str, target: str) -> Counter[str]:
        await self.on_every_worker(self.flush_backlog)
        return Counter() if source == target else await self.bulk.merge(bandit_id, source, target)

    async def flush_backlog(self) -> None:
        await self.journal.flush_backlog()

    async def store_what_has_arrived(self) -> None:
        """Before an erasure, which that would otherwise undo."""
        await self.flush_backlog()
        await self.bulk.wait_for_large_writes()

    async def describe(self, name: str) -> tuple[int, list[str]] | None:
        """The model version that this worker serves, and the keys that rules name and no item has."""
        bandit = self.bandits.get(name)
        return (bandit.model.snapshot.version, bandit.unknown_keys()) if bandit and bandit.loaded else None

    def update_gauges(self) -> None:
        now = clock.now()
        for name, bandit in self.bandits.items():
            state = bandit.state
            metrics.NEWEST_MODEL_VERSION.labels(name).set(state.model_version)
            metrics.MODEL_PINNED.labels(name).set(state.pinned_version is not None)
            metrics.TRAINING_LAG.labels(name).set(state.training_lag)
            metrics.LIVE_LAG.labels(name).set(state.live_lag)
            metrics.LABELS_LEARNED.labels(name).set(state.learned)
            metrics.TRAINING_FAILURES.labels(name).set(state.failures)
            metrics.TRAINER_UP.labels(name).set(state.lease_until > now)
            metrics.REWARDS_COLLAPSED.labels(name).set(state.feeds.rewards.has_collapsed)
            metrics.EVENTS_COLLAPSED.labels(name).set(state.feeds.events.has_collapsed)
            metrics.BUILD_FAILED.labels(name).set(state.last_build.failed)
            metrics.BUILD_SECONDS.labels(name).set(state.last_build.seconds)
            metrics.LEFT_OUT.labels(name).set(state.last_build.left_out)
            metrics.EVENTS_SINCE_BUILD.labels(name).set(state.events - state.last_build.events)
            if bandit.loaded:
                metrics.MODEL_VERSION.labels(name).set(bandit.model.snapshot.version)
                metrics.MODEL_AGE.labels(name).set(now - bandit.published_at)
                metrics.CATALOG_ITEMS.labels(name).set(len(bandit.copy.catalog))

    def _named(self, name: str) -> ServedBandit:
        if name not in self.bandits:
            raise Problem("unknown_bandit", f"There is no bandit {name!r}. PUT /bandits/NAME creates one.", "bandit")
        return self.bandits[name]

    async def _follow_database(self) -> None:
        while True:
            await asyncio.sleep(self.config.poll_seconds_for(len(self.bandits)))
            await _logging_failure(self._sync_all)

    async def _follow_feed(self) -> None:
        while True:
            await asyncio.sleep(self.config.poll_seconds)
            await _logging_failure(self._follower.poll)

    async def _follow_keys(self) -> None:
        while True:
            await asyncio.sleep(keyring.POLL_SECONDS)
            await _logging_failure(self.keyring.poll)

    async def _sync_all(self) -> None:
        await self.poll()
        self._spawn(self.journal.flush_backlog)
        for bandit in self.bandits.values():
            if bandit.catalog_is_behind:
                self._spawn(bandit.sync_catalog)
            elif bandit.loaded and bandit.catalog.has_settled:
                self._spawn(bandit.build_tree)
            if bandit.placements_are_behind:
                self._spawn(bandit.sync_placements)
            if bandit.model_is_behind:
                self._spawn(bandit.sync_model)

    async def _tidy(self) -> None:
        while True:
            await asyncio.sleep(_ABANDONED_SECONDS)
            await asyncio.to_thread(self.loader.tidy, {bandit.state.id for bandit in self.bandits.values()})
            await _logging_failure(partial(self.bulk.finish_abandoned, _ABANDONED_SECONDS))
            await asyncio.to_thread(self.bulk.helper.stop_if_idle)

    async def _watch_cache(self) -> None:
        voided_after = 0
        while True:
            is_up = await asyncio.to_thread(self.cache.is_up)
            metrics.CACHE_UP.set(is_up and not self.cache.is_full)
            if is_up and (failures := self.cache.failures) != voided_after:
                # It may have come back from an older dump.
                with suppress(DatabaseUnavailable):
                    await self.sql.write(void_all)
                    voided_after = failures
            await asyncio.sleep(1)

    def _spawn(self, chore: Chore) -> asyncio.Task[None]:
        """Starts a chore in the background, unless it is running."""
        task = self._chores.get(chore)
        if task is None or task.done():
            task = self._chores[chore] = asyncio.create_task(_logging_failure(chore))
            task.add_done_callback(lambda done: self._chores.get(chore) is done and self._chores.pop(chore))
        return task


async def _logging_failure(chore: Chore) -> None:
    try:
        await chore()
    except DatabaseUnavailable:
        pass  # the poll reports it, and starts the chore again
    except Exception:
        log.exception("Could not follow the database; the last good state goes on serving")
        await asyncio.sleep(1)
