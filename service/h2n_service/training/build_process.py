"""The process of builds. A line of its input names a kind of build and a bandit's id, and it answers with a record.

As a thread, a build would hold the GIL against live learning, and its memory would stay with the trainer.
"""

from __future__ import annotations

import logging
import os
import signal
import sys
import threading
from queue import SimpleQueue
from typing import NoReturn

from h2n_service.codec import dumps
from h2n_service.config import load_config
from h2n_service.logs import configure_logging
from h2n_service.process import leave, start_torch, take_standard_input
from h2n_service.storage import bandits
from h2n_service.storage.database import open_database
from h2n_service.training.builds import BUILDS

log = logging.getLogger("h2n_service.training")

_NICENESS = 10  # a build may wait for a core, and a request may not


def run() -> NoReturn:
    asked: SimpleQueue[list[str]] = SimpleQueue()

    def follow_parent(lifeline: int) -> None:
        with open(lifeline) as lines:
            for line in lines:
                asked.put(line.split())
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
        start_torch(config)
        with open_database(config) as database:
            while True:
                kind, bandit_id = asked.get()
                built = BUILDS[kind][0](database, database.read(bandits.read, int(bandit_id)))
                os.write(sys.stdout.fileno(), dumps(built._asdict()) + b"\n")
    except Exception as error:
        log.exception("A build failed: %s", error)
    leave(1)
