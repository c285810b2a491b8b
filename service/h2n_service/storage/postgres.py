"""Sessions on Postgres, directly or through a pooler."""

from __future__ import annotations

import logging
import math
import threading
import time
from typing import Any, cast

from sqlalchemy import URL, Connection, QueuePool, event, exc, inspect
from sqlalchemy.pool import ConnectionPoolEntry

from h2n_service.config import Config
from h2n_service.errors import StartupError
from h2n_service.storage.backend import Trouble, new_engine
from h2n_service.storage.primary import Link, Primary
from h2n_service.storage.statements import execute

log = logging.getLogger(__name__)

_MIGRATION_LOCK = 0x68326E
_TROUBLES = {"53100": Trouble.DISK_FULL, "25006": Trouble.READ_ONLY}
_ENCODINGS = "UTF8", "SQL_ASCII"  # the second keeps whatever bytes it is given


class Postgres:
    def __init__(self, url: URL, config: Config) -> None:
        self._timeout = config.database_timeout_seconds
        try:
            self.engine = new_engine(url, config)
        except exc.ArgumentError as error:
            raise StartupError(f"H2N_DATABASE_URL: {error}") from None
        defaults = {
            "connect_timeout": math.ceil(self._timeout),
            "tcp_user_timeout": 4000 * math.ceil(self._timeout),
            "keepalives_idle": 10,
            "keepalives_interval": 5,
            "application_name": "h2n",
        }
        given = self.engine.dialect.create_connect_args(url)[1]
        self._primary = Primary({**defaults, **given, "client_encoding": "UTF8"})
        settings = (
            # A process paused inside a transaction must not hold its locks for longer than a lease.
            f"idle_in_transaction_session_timeout = {round(1000 * max(config.lease_seconds, self._timeout))}",
            # Every query has an index. A plan made while a table was empty would go on scanning it as it grows.
            "enable_seqscan = off",
            "enable_bitmapscan = off",
            "jit = off",
        )
        self._for_session = "; ".join(f"SET {each}" for each in settings)
        self._begin_pooled = "; ".join(["BEGIN", *(f"SET LOCAL {each}" for each in settings)])
        self._answered_at = 0.0
        self._watcher: threading.Thread | None = None
        self._closing, self._lock = threading.Event(), threading.Lock()
        event.listen(self.engine, "do_connect", self._connect)
        event.listen(self.engine, "checkin", self._note_answer)
        event.listen(self.engine, "close", lambda link, _record: self._primary.forget(link))

    def connect(self, writes: bool) -> Connection:
        return self.engine.connect()

    def begin(self, connection: Connection, writes: bool) -> bool:
        """A pooler lends its sessions to other clients between transactions, so there nothing may outlast one."""
        is_pooled: bool = connection.info["is_pooled"]
        if is_pooled or writes:
            connection.begin()
            execute(connection, self._begin_pooled if is_pooled else "BEGIN")
        return is_pooled or writes

    def checkpoint(self) -> None:
        """Postgres makes its own."""

    def trouble(self, error: BaseException | None) -> Trouble:
        return _TROUBLES.get(getattr(error, "sqlstate", ""), Trouble.OTHER)

    def finds_writable_server(self) -> bool:
        return self._primary.look_again()

    def prepare_migration(self, connection: Connection) -> None:
        connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '60s'")
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})")  # Alembic takes no lock
        if (encoding := connection.exec_driver_sql("SHOW server_encoding").scalar()) not in _ENCODINGS:
            problem = f"the database's encoding is {encoding}, which cannot hold every id"
            if not inspect(connection).has_table("alembic_version"):
                raise StartupError(f"{problem}; create it with ENCODING 'UTF8'")
            log.warning("Restore a dump into a database with ENCODING 'UTF8': %s", problem)

    def close(self) -> None:
        """Leaves no thread, so the process may fork. The next call connects again."""
        self.engine.dispose()
        with self._lock:
            if self._watcher:
                self._closing.set()
                self._watcher.join(1)
                self._watcher, self._closing = None, threading.Event()

    def _connect(self, _dialect: object, record: ConnectionPoolEntry, *_arguments: Any) -> Link:
        # Detected, since a forgotten option would silently change the sessions of the pooler's other clients.
        link, is_pooled = self._primary.connect()
        record.info["is_pooled"] = is_pooled
        try:
            if is_pooled:  # only there, as unprepared statements and reads in transactions slow every request
                link.prepare_threshold = None
            else:
                link.execute(self._for_session)
        except BaseException:
            self._primary.forget(link)
            link.close()
            raise
        self._note_answer()
        with self._lock:
            if self._watcher is None:
                self._watcher = threading.Thread(target=self._watch, args=[self._closing], name="primary", daemon=True)
                self._watcher.start()
        return link

    def _note_answer(self, *_arguments: Any) -> None:
        self._answered_at = time.monotonic()

    def _watch(self, closing: threading.Event) -> None:
        """A frozen server keeps its connections open, so no error would tell of the failover that replaced it."""
        while not closing.wait(self._timeout / 4):
            if cast(QueuePool, self.engine.pool).checkedout() and time.monotonic() > self._answered_at + self._timeout:
                self._primary.look_again()
                self._note_answer()
