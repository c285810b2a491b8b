"""A child process that has the database open, and runs functions of it for its parent.

As a thread, long work would hold the GIL against the parent's urgent work, and its memory would stay with the parent.
"""

from __future__ import annotations

import logging
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import NoReturn, TypeVar, cast

from h2n.errors import H2NError
from h2n_service import clock
from h2n_service.config import Config
from h2n_service.errors import DatabaseUnavailable, HelperEnded, InternalError
from h2n_service.logs import configure_logging
from h2n_service.process import ignore_stop_signals, leave, take_standard_input
from h2n_service.storage.backend import Trouble
from h2n_service.storage.database import Database, hold_database

log = logging.getLogger(__name__)
T = TypeVar("T")

# At the default threshold, collecting takes a fifth of the time that imports do.
_PROGRAM = f"import gc; gc.set_threshold(50_000); from {__name__} import serve; serve()"
_IDLE_SECONDS = 60.0  # it is kept for a while, since starting one takes longer than most jobs


class Helper:
    """Takes one call at a time. `prepare` runs in each new process. Functions, results and errors travel pickled."""

    def __init__(self, database: Database, prepare: Callable[[Config], object] | None = None) -> None:
        self._database, self._set_up = database, (dict(database.config), database.engine.url, prepare)
        self._child: subprocess.Popen[bytes] | None = None
        self._calling, self._used_at = threading.Lock(), 0.0

    def start(self) -> subprocess.Popen[bytes]:
        """Ahead of a call, so that its imports are done by then."""
        if (child := self._child) is None or child.poll() is not None:
            self.stop()
            command = [sys.executable, "-P", "-c", _PROGRAM]
            child = self._child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            _send(child, self._set_up)
        self._used_at = time.monotonic()
        return child

    def call(self, job: Callable[[Database], T]) -> T:
        with self._calling:
            try:
                child = self.start()
                assert child.stdout is not None
                _send(child, (clock.reading(), job))
                result = pickle.load(child.stdout)
            except (OSError, EOFError, ValueError, pickle.UnpicklingError) as error:
                self.stop()
                raise HelperEnded(error) from None
            self._used_at = time.monotonic()
        if isinstance(result, DatabaseUnavailable):
            self._database.count(Trouble(result.cause))  # the child's metrics are read by nobody
        if isinstance(result, H2NError):
            raise result
        return cast(T, result)

    def abort(self) -> None:
        """Makes a call that is under way raise `HelperEnded`. This never waits."""
        if self._calling.locked() and (child := self._child):
            child.kill()

    def stop_if_idle(self) -> None:
        if time.monotonic() > self._used_at + _IDLE_SECONDS and self._calling.acquire(blocking=False):
            self.stop()
            self._calling.release()

    def stop(self) -> None:
        child, self._child = self._child, None
        if child is not None:
            child.kill()
            with suppress(OSError), child:  # which closes its pipes, and waits for it
                pass


def _send(child: subprocess.Popen[bytes], message: object) -> None:
    assert child.stdin is not None
    pickle.dump(pickle.dumps(message), child.stdin)  # twice, so that the thread which reads it imports nothing
    child.stdin.flush()


def serve() -> NoReturn:
    """The child. It ends when its input closes, as that does when the parent ends in any way."""
    asked: SimpleQueue[bytes] = SimpleQueue()

    def follow_parent(lifeline: int) -> None:
        with open(lifeline, "rb") as messages, suppress(EOFError, pickle.UnpicklingError):
            while True:
                asked.put(pickle.load(messages))
        leave(0)

    ignore_stop_signals()
    threading.Thread(target=follow_parent, args=[take_standard_input()], daemon=True).start()
    try:
        fields, url, prepare = pickle.loads(asked.get())
        configure_logging(config := Config.model_construct(**fields))
        if prepare:
            prepare(config)
        with hold_database(config, url) as database:
            while True:
                sys.stdout.buffer.write(_answer(asked.get(), database))
                sys.stdout.flush()
    except Exception as error:
        log.exception("A helper process failed: %s", error)
    leave(1)


def _answer(message: bytes, database: Database) -> bytes:
    reading, job = pickle.loads(message)
    clock.follow(reading)
    try:
        return pickle.dumps(job(database))
    except H2NError as error:
        return pickle.dumps(error)
    except Exception:
        log.exception("A job of a helper process failed")
        return pickle.dumps(InternalError())
