"""Sessions on the embedded SQLite file, which several processes share.

Before SQLite 3.51.3, a checkpoint that races another connection's commit can lose commits (the WAL-reset bug). So the
automatic ones are off, and ours hold the write lock. The one that SQLite makes on closing is safe: it is made only by
the file's last connection, under an exclusive lock.
"""

from __future__ import annotations

import math
import sqlite3
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, event, exc

from h2n_service.config import Config
from h2n_service.errors import StartupError
from h2n_service.storage.backend import Trouble, new_engine

_OLDEST = (3, 35)  # the first with RETURNING
_WAL_BYTES = 4 << 20  # a longer log is checkpointed, and its file is cut back to this when it starts over
_READ_SECONDS = 0.025  # what an ordinary read takes at most
_TROUBLES = {
    sqlite3.SQLITE_FULL: Trouble.DISK_FULL,
    sqlite3.SQLITE_IOERR_SHMSIZE: Trouble.DISK_FULL,  # the index of the write-ahead log cannot grow
    sqlite3.SQLITE_READONLY: Trouble.READ_ONLY,
}


class Sqlite:
    def __init__(self, url: URL, config: Config) -> None:
        if sqlite3.sqlite_version_info < _OLDEST:
            raise StartupError(
                f"this Python has SQLite {sqlite3.sqlite_version}, and H2N needs {'.'.join(map(str, _OLDEST))} or"
                " later; use a newer one, or set H2N_DATABASE_URL for Postgres"
            )
        self._timeout = config.database_timeout_seconds
        self._wal = Path(f"{Path(str(url.database)).resolve()}-wal")
        self._long_wal = math.inf  # its size when it was found long, if it has not started over since
        # All writes take turns on one connection, whose page cache only another process's write empties.
        self.engine, self._writing_engine = (
            new_engine(url, config, timeout=self._timeout, cached_statements=512) for _ in range(2)
        )
        event.listen(self.engine, "connect", _prepare)
        event.listen(self._writing_engine, "connect", _prepare)
        event.listen(self._writing_engine, "connect", _wait_briefly)
        self._writer: Connection | None = None

    def connect(self, writes: bool) -> AbstractContextManager[Connection]:
        return self._writing() if writes else self.engine.connect()

    @contextmanager
    def _writing(self) -> Iterator[Connection]:
        """It stays out of the pool, as taking and returning it costs as much as a small write."""
        writer, self._writer = self._writer or self._writing_engine.connect(), None
        try:
            yield writer
        finally:
            if writer.get_transaction():  # it failed, perhaps in its commit
                writer.close()
            else:
                self._writer = writer

    def begin(self, connection: Connection, writes: bool) -> bool:
        if not writes:
            return False
        connection.begin()
        link: Any = connection.connection.driver_connection
        deadline = time.monotonic() + self._timeout
        _lock(link, deadline)
        if (size := self._wal.stat().st_size) <= _WAL_BYTES:
            self._long_wal = math.inf
            return True
        if size > self._long_wal + _WAL_BYTES:
            # Reads that always overlap keep it from starting over. Those of older commits must end before the
            # checkpoint, and those of the newest after it.
            time.sleep(_READ_SECONDS)
            self.checkpoint()
            time.sleep(_READ_SECONDS)
            self._long_wal = size
        else:
            self.checkpoint()
            self._long_wal = min(self._long_wal, size)
        link.rollback()  # only a transaction that begins after the checkpoint can start the log over
        _lock(link, deadline)
        return True

    def checkpoint(self) -> None:
        # On another connection, as one in a transaction cannot. If it fails, as on a full disk, the log keeps all.
        with suppress(exc.OperationalError), self.engine.connect() as other:
            other.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)").all()

    def trouble(self, error: BaseException | None) -> Trouble:
        return _TROUBLES.get(getattr(error, "sqlite_errorcode", 0), Trouble.OTHER)

    def finds_writable_server(self) -> bool:
        return False

    def prepare_migration(self, connection: Connection) -> None:
        """The write transaction is lock enough."""

    def close(self) -> None:
        self.engine.dispose()
        if self._writer:
            self._writer.close()
        self._writer = None
        self._writing_engine.dispose()


def _lock(link: sqlite3.Connection, deadline: float) -> None:
    while True:
        try:
            link.execute("BEGIN IMMEDIATE")
            return
        except sqlite3.Error as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise exc.DBAPIError.instance("BEGIN IMMEDIATE", None, error, sqlite3.Error) from error


def _prepare(connection: Any, _record: object) -> None:
    # Turning WAL on ignores the busy timeout, and several processes may open a new file at once.
    for attempts_left in reversed(range(100)):
        try:
            connection.execute("PRAGMA journal_mode = WAL").fetchall()
            break
        except sqlite3.OperationalError as error:
            if not attempts_left or error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise
            time.sleep(0.05)
    for pragma in (
        "synchronous = FULL",
        "foreign_keys = ON",
        "wal_autocheckpoint = 0",
        f"journal_size_limit = {_WAL_BYTES}",
    ):
        connection.execute(f"PRAGMA {pragma}").fetchall()


def _wait_briefly(connection: Any, _record: object) -> None:
    """`_lock` asks again every millisecond. SQLite's own pauses grow to 100 ms, long after the lock is free."""
    connection.execute("PRAGMA busy_timeout = 1").fetchall()
