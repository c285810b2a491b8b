"""Connections, transactions and migrations, for SQLite and Postgres alike."""

from __future__ import annotations

import logging
import math
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

from alembic import command
from alembic.config import Config as AlembicConfig
from alembic.util import CommandError
from sqlalchemy import URL, Connection, exc, make_url

from h2n_service import metrics
from h2n_service.config import Config
from h2n_service.errors import ConstraintViolated, DatabaseUnavailable, StartupError
from h2n_service.storage.backend import Backend, Trouble
from h2n_service.storage.data_folder import using_folder_of
from h2n_service.storage.sqlite import Sqlite

log = logging.getLogger(__name__)
P = ParamSpec("P")
T = TypeVar("T")
Work = Callable[Concatenate[Connection, P], T]

FILE_NAME = "h2n.db"
_ATTEMPTS = 8
_STARTUP_SECONDS = 30
_DEADLOCK = "40P01"
_LOGGING_SECONDS = 60
_OTHERS_TURN_SECONDS = 0.01
# Libpq's way to list hosts, which SQLAlchemy only knows as parameters.
_SEVERAL_HOSTS = re.compile(r"([^/]*//(?:[^@]*@)?+)([^/?]*,[^/?]*)(.*)")


class Database:
    """Runs functions of a connection. Both `read` and `write` may call theirs again, so it must only touch SQL."""

    def __init__(self, url: URL, config: Config) -> None:
        self.embedded = url.get_backend_name() == "sqlite"
        self.name = str(url.database) if self.embedded else url.set(query={}).render_as_string()
        self.folder = Path(self.name).parent if self.embedded else None
        self.cause = ""  # why the last call that failed did
        self.config, self._timeout = config, config.database_timeout_seconds
        self._backend = _backend(url, config)
        self.engine = self._backend.engine
        # Threads that queue here are woken at once; in SQLite's own busy handler they would sleep.
        self._turn: AbstractContextManager[object] = threading.Lock() if self.embedded else nullcontext()
        self._refused_at, self._logged_at = -math.inf, dict.fromkeys(Trouble, -math.inf)
        self._errors = {trouble: metrics.DATABASE_ERRORS.labels(trouble.name.lower()) for trouble in Trouble}

    @property
    def refuses_writes(self) -> bool:
        """As of late. On a full disk reads go on, and now and then a write that needs no new page."""
        return time.monotonic() < self._refused_at + self._timeout

    def read(self, work: Work[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        return self._run(lambda connection: work(connection, *args, **kwargs), writes=False)

    def write(self, work: Work[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """One transaction. It starts over after losing a race for a key, but never once COMMIT was sent."""
        with self._turn:
            return self._run(lambda connection: work(connection, *args, **kwargs), writes=True)

    def write_in_turn(self, work: Work[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """One of a series. SQLite keeps no queue, so without a pause another process would seldom get its lock."""
        began = time.monotonic()
        result = self.write(work, *args, **kwargs)
        if self.embedded:
            time.sleep(min(time.monotonic() - began, _OTHERS_TURN_SECONDS))
        return result

    def checkpoint(self) -> None:
        """Copies SQLite's log into its file now. Otherwise the next write that finds the log long does."""
        if self.embedded:
            self.write(lambda _: self._backend.checkpoint())

    def count(self, trouble: Trouble) -> None:
        self._errors[trouble].inc()
        if trouble is not Trouble.OTHER:
            self._refused_at = time.monotonic()

    def migrate(self) -> None:
        def upgrade(connection: Connection) -> None:
            self._backend.prepare_migration(connection)
            command.upgrade(alembic_config(connection), "head")

        try:
            self.write(upgrade)
        except CommandError as error:
            raise StartupError(f"{self.name} was written by a newer release of H2N: {error}") from None

    def close(self) -> None:
        with self._turn:
            self._backend.close()

    def _run(self, work: Callable[[Connection], T], writes: bool) -> T:
        attempts, deadline = _ATTEMPTS, time.monotonic() + self._timeout
        try:
            while True:
                with self._backend.connect(writes) as connection:
                    try:
                        in_transaction = self._backend.begin(connection, writes)
                        result = work(connection)
                    except exc.DBAPIError as error:
                        attempts -= 1
                        if attempts and self._worth_retrying(connection, error, deadline):
                            continue
                        raise
                    if in_transaction:
                        connection.commit()
                    return result
        except (exc.OperationalError, exc.InterfaceError, exc.InternalError, exc.TimeoutError) as error:
            raise self._unavailable(getattr(error, "orig", error)) from error
        except exc.IntegrityError as error:
            raise ConstraintViolated(str(error.orig)) from error

    def _worth_retrying(self, connection: Connection, error: exc.DBAPIError, deadline: float) -> bool:
        if isinstance(error, exc.IntegrityError) or getattr(error.orig, "sqlstate", None) == _DEADLOCK:
            return True
        may_reconnect = error.connection_invalidated
        if self._backend.trouble(error.orig) is Trouble.READ_ONLY:
            connection.invalidate()
            may_reconnect = self._backend.finds_writable_server()
        # Later, its caller has been told 503 and has moved on. The write might then undo an erasure that followed it.
        return may_reconnect and time.monotonic() < deadline

    def _unavailable(self, error: BaseException) -> DatabaseUnavailable:
        trouble, now = self._backend.trouble(error), time.monotonic()
        self.cause = " ".join(str(error).split())
        self.count(trouble)
        if now > self._logged_at[trouble] + _LOGGING_SECONDS:
            self._logged_at[trouble] = now
            log.error(trouble.value, extra={"cause": self.cause})
        return DatabaseUnavailable(trouble.value)


@contextmanager
def open_database(config: Config, url: URL | None = None) -> Iterator[Database]:
    """The configured database, migrated."""
    with hold_database(config, url) as database:
        migrate_when_up(database)
        yield database


@contextmanager
def hold_database(config: Config, url: URL | None = None) -> Iterator[Database]:
    """The configured database, not yet connected to."""
    database = Database(url or database_url(config), config)
    with using_folder_of(Path(database.name)) if database.embedded else nullcontext(), closing(database):
        yield database


def migrate_when_up(database: Database) -> None:
    """A Postgres that is still starting is waited for."""
    deadline = time.monotonic() + (0 if database.embedded else _STARTUP_SECONDS)
    while True:
        try:
            return database.migrate()
        except (exc.DatabaseError, ConstraintViolated) as error:
            raise StartupError(f"cannot migrate {database.name}: {getattr(error, 'orig', error)}") from None
        except DatabaseUnavailable:
            if time.monotonic() > deadline or "FATAL" in database.cause.replace("FATAL: the database system", ""):
                raise StartupError(f"cannot open {database.name}: {database.cause}") from None
            log.warning("Waiting for the database", extra={"cause": database.cause})
            time.sleep(1)


def database_url(config: Config) -> URL:
    if config.database_url is None:
        return embedded_url(config.data_dir)
    try:
        url = _parse_url(config.database_url.get_secret_value())
    except (exc.ArgumentError, ValueError):
        url = None
    if url is None or url.get_backend_name() not in ("postgres", "postgresql"):
        raise StartupError("H2N_DATABASE_URL must look like postgresql://user:password@host/name; unset it for SQLite")
    return url.set(drivername="postgresql+psycopg")


def embedded_url(data_dir: Path) -> URL:
    return URL.create("sqlite", database=str(data_dir.resolve() / FILE_NAME))


@contextmanager
def without_overwriting(connection: Connection) -> Iterator[None]:
    """For deleting megabytes. Debian's SQLite fills them with zeros, while every other writer waits."""
    is_sqlite = connection.dialect.name == "sqlite"
    was_secure = is_sqlite and connection.exec_driver_sql("PRAGMA secure_delete").scalar() == 1
    if was_secure:
        connection.exec_driver_sql("PRAGMA secure_delete = FAST").all()
    try:
        yield
    finally:
        if was_secure:
            connection.exec_driver_sql("PRAGMA secure_delete = ON").all()


def _backend(url: URL, config: Config) -> Backend:
    if url.get_backend_name() == "sqlite":
        return Sqlite(url, config)
    from h2n_service.storage.postgres import Postgres  # its driver is slow to import

    return Postgres(url, config)


def _parse_url(text: str) -> URL:
    if not (several := _SEVERAL_HOSTS.fullmatch(text)):
        return make_url(text)
    before, listed, after = several.groups()
    places = [make_url(f"postgresql://{place}") for place in listed.split(",")]
    hosts, ports = ",".join(each.host or "" for each in places), ",".join(str(each.port or "") for each in places)
    return make_url(before + after).update_query_dict({"host": hosts, "port": ports})


def alembic_config(connection: Connection) -> AlembicConfig:
    config = AlembicConfig(attributes={"connection": connection})
    config.set_main_option("script_location", "h2n_migrations:")
    return config
