"""The process that builds neighbours. It reads a bandit's id from each line of its input, and answers with the build.

As a thread, a build would hold the GIL against live learning, and its memory would stay with the trainer.
"""

from __future__ import annotations

import logging
import os
import signal
import sys
import threading
import time
from dataclasses import replace
from itertools import chain, islice
from queue import SimpleQueue
from typing import NoReturn

import numpy as np
import torch

from h2n.history.events import latest, new_events
from h2n.history.store import split_by_user
from h2n.runtime.arrays import Array
from h2n.storage.models import history_bytes
from h2n.training.affinity import fit_history
from h2n_service import clock
from h2n_service.codec import dumps
from h2n_service.config import load_config
from h2n_service.domain.bandits import BanditState, Build
from h2n_service.domain.neighbours import begin_build
from h2n_service.logs import configure_logging
from h2n_service.process import leave, start_torch, take_standard_input
from h2n_service.storage import bandits, history, neighbours, summaries
from h2n_service.storage.catalog_copy import CatalogCopy
from h2n_service.storage.database import Database, open_database

log = logging.getLogger("h2n_service.training")

# The entries stored last, which bounds a build's memory.
MOST_ENTRIES = 5_000_000
_USERS_AT_ONCE = 500


def build(database: Database, state: BanditState, device: torch.device) -> Build:
    settings, begun, started = state.settings.learning, begin_build(state, clock.now()), time.monotonic()
    low, high = settings.reward_range
    imported, live = (
        0.0 if mean is None else round((mean - low) / (high - low), 2)
        for mean in (database.read(history.read_imported_mean, state), database.read(summaries.read_mean_reward, state))
    )
    state = replace(state, last_build=begun._replace(imported_mean=imported, live_mean=live))
    histories, has_events = _read_histories(database, state)
    copy = CatalogCopy(state, settings, device)
    copy.catch_up(database)
    model = fit_history(
        histories, copy.catalog.view(), clock.now(), np.random.default_rng([settings.seed or 0, state.events])
    )
    # Earlier versions outlive an erasure.
    model.activity.forget_users()
    version = None
    if model.is_worth_using(has_events=has_events, has_forerunner=state.neighbours_version is not None):
        version = max(int(1000 * begun.started_at), (begun.version or 0) + 1)
        neighbours.write(database, state.id, version, history_bytes(model))
    seconds = time.monotonic() - started
    return state.last_build._replace(version=version, entries=sum(map(len, histories.values())), seconds=seconds)


def _read_histories(database: Database, state: BanditState) -> tuple[dict[str, Array], bool]:
    """Also says whether any has an event."""
    histories, has_events = dict[str, Array](), False
    everyone = (each for each in history.read_everyone(database, state, MOST_ENTRIES) if each[1].item_ids)
    while some := list(islice(everyone, _USERS_AT_ONCE)):
        user_ids, owns, flags = zip(*some, strict=True)
        columns = [(own.item_ids, own.weights, own.times, own.basket_ids) for own in owns]
        events = new_events("", *(list(chain.from_iterable(column)) for column in zip(*columns, strict=True)))
        parts = split_by_user(events, user_ids, [len(own.item_ids) for own in owns])
        histories.update(zip(user_ids, map(latest, parts), strict=True))
        has_events |= any(flags)
    return histories, has_events


def run() -> NoReturn:
    asked: SimpleQueue[int] = SimpleQueue()

    def follow_parent(lifeline: int) -> None:
        with open(lifeline, "rb") as lines:
            for line in lines:
                asked.put(int(line))
        leave(0)

    # It ends when its input closes, as that does when the trainer ends in any way.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=follow_parent, args=[take_standard_input()], daemon=True).start()
    config = load_config().model_copy(update={"device": "cpu"})
    configure_logging(config)
    try:
        device = start_torch(config)
        with open_database(config) as database:
            while True:
                built = build(database, database.read(bandits.read, asked.get()), device)
                os.write(sys.stdout.fileno(), dumps(built._asdict()) + b"\n")
    except Exception as error:
        log.exception("Building the neighbours failed: %s", error)
    leave(1)
