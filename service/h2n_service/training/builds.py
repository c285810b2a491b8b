"""The two builds: of a bandit's neighbours, and of its catalogue's base. Each stores a file and returns its record."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from h2n.history.names import take_names
from h2n.history.values import PRICE
from h2n.runtime.device import CPU
from h2n.storage.catalogs import catalog_bytes
from h2n.storage.models import history_bytes
from h2n.training.affinity import fit_history
from h2n_service import clock
from h2n_service.config import Config
from h2n_service.domain import catalog_base
from h2n_service.domain.bandits import BanditState, Build, CatalogBase
from h2n_service.domain.neighbours import begin_build
from h2n_service.domain.placements import Placement
from h2n_service.process import start_torch
from h2n_service.storage import bandits, event_senders, history, placements, summaries
from h2n_service.storage.built_files import CATALOG_BASES, NEIGHBOURS, BuiltFiles
from h2n_service.storage.catalog_copy import CatalogCopy
from h2n_service.storage.database import Database
from h2n_service.training.build_input import read_input

_NICENESS = 10  # a build may wait for a core, and a request may not


def build_neighbours(database: Database, state: BanditState) -> Build:
    settings, begun, started = state.settings.learning, begin_build(state, clock.now()), time.monotonic()
    low, high = settings.reward_range
    imported, live = (
        0.0 if mean is None else round((mean - low) / (high - low), 2)
        for mean in (database.read(history.read_imported_mean, state), database.read(summaries.read_mean_reward, state))
    )
    state = replace(state, last_build=begun._replace(imported_mean=imported, live_mean=live))
    given, copy = read_input(database, state), CatalogCopy.load(database, state, settings, CPU)
    random = np.random.default_rng([settings.seed or 0, state.events])
    model = replace(
        fit_history(given.log, copy.catalog.view(), clock.now(), random, given.senders), built_at=begun.started_at
    )
    version = None
    if model.is_worth_using(has_events=given.has_events, has_forerunner=state.neighbours_version is not None):
        version, names = max(int(1000 * begun.started_at), (begun.version or 0) + 1), take_names(model.activity)
        NEIGHBOURS.write(database, state.id, version, history_bytes(model))
        database.write_in_turn(event_senders.write, state.id, version, names.astype("<i4").tobytes())
    return state.last_build._replace(
        version=version,
        entries=len(given.senders),
        left_out=given.left_out,
        left_out_until=given.left_out_until,
        seconds=time.monotonic() - started,
    )


def build_catalog_base(database: Database, state: BanditState) -> CatalogBase:
    """From the items and not from the last base, so that all of them are clustered afresh."""
    settings, number = state.settings.learning, max(int(1000 * clock.now()), state.catalog_base.number + 1)
    if not catalog_base.is_wanted(state):
        return CatalogBase(number)
    copy, started = CatalogCopy(state, settings, CPU), time.monotonic()
    copy.catalog.reserve(state.item_count + state.item_count // 8)  # so that new items leave the arrays shared
    copy.catch_up(database)
    saved = map(Placement.from_stored, database.read(placements.read_all, state.id).values())
    keys = {PRICE}.union(*(each.rules.keys for each in saved if each.rules))
    CATALOG_BASES.write(database, state.id, number, catalog_bytes(copy.catalog, keys))
    # The latest changes may have been deletions that have left no row.
    basis, version = catalog_base.basis_of(state, settings), max(copy.version, state.catalog_version)
    return CatalogBase(number, version, basis, clock.now(), time.monotonic() - started)


# By their names in the log and in metrics.
BUILDS: dict[str, tuple[Callable[[Database, BanditState], Build | CatalogBase], BuiltFiles]] = {
    "neighbours": (build_neighbours, NEIGHBOURS),
    "catalogue": (build_catalog_base, CATALOG_BASES),
}


def prepare_process(config: Config) -> None:
    if sys.platform != "win32":
        os.nice(_NICENESS)
    start_torch(config.model_copy(update={"device": "cpu"}))


def run_build(kind: str, bandit_id: int, database: Database) -> Build | CatalogBase:
    return BUILDS[kind][0](database, database.read(bandits.read, bandit_id))
