"""What `Database` needs of SQLite or Postgres."""

from __future__ import annotations

from contextlib import AbstractContextManager
from enum import Enum
from typing import Any, Protocol

from sqlalchemy import URL, Connection, Engine, create_engine

from h2n_service.config import Config


class Trouble(Enum):
    """Why a call failed. The name, in lower case, is a label of the metrics."""

    DISK_FULL = "The database's disk is full"
    READ_ONLY = "The database is read-only"
    OTHER = "The database cannot be reached or is too slow"


class Backend(Protocol):
    engine: Engine

    def connect(self, writes: bool) -> AbstractContextManager[Connection]:
        """What it leaves uncommitted is rolled back."""

    def begin(self, connection: Connection, writes: bool) -> bool:
        """Says whether it began a transaction, which a write always needs."""

    def checkpoint(self) -> None:
        """Only for a caller that is in a write transaction and has not written yet."""

    def trouble(self, error: BaseException | None) -> Trouble:
        """Of a driver's error."""

    def finds_writable_server(self) -> bool: ...
    def prepare_migration(self, connection: Connection) -> None: ...
    def close(self) -> None: ...


def new_engine(url: URL, config: Config, **connect_args: Any) -> Engine:
    # Reads run outside transactions and writes say BEGIN themselves, which spares each read two round trips.
    return create_engine(
        url,
        isolation_level="AUTOCOMMIT",
        hide_parameters=True,
        pool_size=8,
        max_overflow=8,
        pool_timeout=config.database_timeout_seconds,
        connect_args=connect_args,
    )
