"""Statements that go straight to the driver. SQLAlchemy's own way there costs more than a small one does."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from functools import lru_cache
from itertools import chain
from typing import Any, TypeVar

from sqlalchemy import ClauseElement, Connection, Dialect, Table, exc

T = TypeVar("T")

_ROWS_PER_INSERT = 500


def insert_rows(connection: Connection, table: Table, rows: Sequence[Sequence[Any]], suffix: str = "") -> list[Any]:
    """Inserts tuples in the table's column order, and returns the rows of a RETURNING in `suffix`.

    One statement carries many rows: executemany would give up the GIL for each, and wait to get it back.
    """
    returned: list[Any] = []
    for chunk in chunks(rows, _ROWS_PER_INSERT):
        statement = _insert_statement(table, len(chunk), connection.dialect.name, suffix)
        returned += execute(connection, statement, tuple(chain.from_iterable(chunk)))
    return returned


def fetch(connection: Connection, query: ClauseElement, values: Mapping[str, Any]) -> list[Any]:
    """The driver's own tuples, so SQLite's booleans are numbers. A list among the values is for an IN."""
    lists = [(name, value) for name, value in values.items() if type(value) is list]
    statement, names, given = _compiled(query, connection.dialect, *((name, len(each)) for name, each in lists))
    given = {**given, **values}
    for name, members in lists:
        given |= {f"{name}_{place}": member for place, member in enumerate(members, 1)}
    return execute(connection, statement, [given[name] for name in names])


def execute(connection: Connection, statement: str, values: Sequence[Any] = ()) -> list[Any]:
    """It raises SQLAlchemy's errors."""
    dialect, link = connection.dialect, connection.connection
    driver: Any = dialect.loaded_dbapi
    try:
        if dialect.name == "sqlite":
            return list(link.cursor().execute(statement, values))
        # Psycopg's usual cursor would search a long statement for placeholders at every call.
        with closing(driver.RawCursor(link.driver_connection)) as cursor:
            return list(cursor.fetchall()) if cursor.execute(statement, values).pgresult.nfields else []
    except driver.Error as error:
        if is_lost := dialect.is_disconnect(error, link, None):
            with suppress(exc.DBAPIError):  # once SQLAlchemy has seen it fail, it renews its whole pool
                connection.exec_driver_sql("SELECT 1")
        raise exc.DBAPIError.instance(
            statement[:200], None, error, driver.Error, connection_invalidated=is_lost, dialect=dialect
        ) from error


def chunks(values: Sequence[T], size: int = 5000) -> Iterator[Sequence[T]]:
    """The default size keeps an IN list within both databases' limits on parameters."""
    return (values[start : start + size] for start in range(0, len(values), size))


@lru_cache(maxsize=512)
def _insert_statement(table: Table, count: int, dialect: str, suffix: str) -> str:
    given = (
        each for each in table.columns if each is not table.autoincrement_column and "is_automatic" not in each.info
    )
    columns = [f'"{column.name}"' for column in given]
    marks = ["?" if dialect == "sqlite" else f"${number + 1}" for number in range(count * len(columns))]
    rows = (f"({','.join(row)})" for row in chunks(marks, len(columns)))
    return f"INSERT INTO {table.name} ({','.join(columns)}) VALUES {','.join(rows)} {suffix}"


@lru_cache(maxsize=512)
def _compiled(query: Any, dialect: Dialect, *lengths: tuple[str, int]) -> tuple[str, Sequence[str], dict[str, Any]]:
    """Its text, the names of its parameters in order, and the values that it holds itself."""
    kind: Any = type(dialect)
    compiled = query.compile(dialect=kind(paramstyle="qmark" if dialect.name == "sqlite" else "numeric_dollar"))
    state = compiled.construct_expanded_state(compiled.params | {name: [None] * length for name, length in lengths})
    return state.statement, state.positiontup, state.parameters
