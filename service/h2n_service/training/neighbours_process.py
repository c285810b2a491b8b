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
from queue import SimpleQueue
from typing import NoReturn

import numpy as np
import torch

from h2n.history.names import take_names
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
from h2n_service.training.build_input import read_input

log = logging.getLogger("h2n_service.training")

_NICENESS = 10  # a build may wait for a core, and a request may not


def build(database: Database, state: BanditState, device: torch.device) -> Build:
    settings, begun, started = state.settings.learning, begin_build(state, clock.now()), time.monotonic()
    low, high = settings.reward_range
    imported, live = (
        0.0 if mean is None else round((mean - low) / (high - low), 2)
        for mean in (database.read(history.read_imported_mean, state), database.read(summaries.read_mean_reward, state))
    )
    state = replace(state, last_build=begun._replace(imported_mean=imported, live_mean=live))
    given, copy = read_input(database, state), CatalogCopy(state, settings, device)
    copy.catch_up(database)
    random = np.random.default_rng([settings.seed or 0, state.events])
    model = replace(
        fit_history(given.log, copy.catalog.view(), clock.now(), random, given.senders), built_at=begun.started_at
    )
    version = None
    if model.is_worth_using(has_events=given.has_events, has_forerunner=state.neighbours_version is not None):
        version, names = max(int(1000 * begun.started_at), (begun.version or 0) + 1), take_names(model.activity)
        neighbours.write(database, state.id, version, history_bytes(model), names.astype("<i4").tobytes())
    return state.last_build._replace(
        version=version,
        entries=len(given.senders),
        left_out=given.left_out,
        left_out_until=given.left_out_until,
        seconds=time.monotonic() - started,
    )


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
    if sys.platform != "win32":
        os.nice(_NICENESS)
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
