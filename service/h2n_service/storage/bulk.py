"""Writing and finding thousands of rows at a time."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import chain
from typing import Any

from sqlalchemy import BigInteger, Column, ColumnElement, Connection, Table, Text, cast, exc, func, literal, select
from sqlalchemy.dialects.postgresql import JSON

from h2n_service.codec import dumps, loads
from h2n_service.storage.statements import chunks

Columns = Mapping[str, Sequence[Any]]

_ROWS_PER_INSERT = 500
_CACHE_KIB = 64 * 1024


@contextmanager
def room_for_pages(connection: Connection) -> Iterator[None]:
    """SQLite's own cache is small, and a large transaction would read and write many pages twice."""
    if connection.dialect.name != "sqlite":
        yield
        return
    usual = connection.exec_driver_sql("PRAGMA cache_size").scalar()
    connection.exec_driver_sql(f"PRAGMA cache_size = -{_CACHE_KIB}")
    try:
        yield
    finally:
        connection.exec_driver_sql(f"PRAGMA cache_size = {usual}")


def insert(connection: Connection, table: Table, columns: Columns) -> None:
    """Columns that are not named are null."""
    if connection.dialect.name == "sqlite":
        _insert_values(connection, table, columns, "")
    else:
        _copy(connection, table.name, table, columns)


def insert_new(connection: Connection, table: Table, columns: Columns) -> int:
    """Passes over rows whose keys are taken, also by an earlier row of these. Returns how many it added."""
    if connection.dialect.name == "sqlite":
        return _insert_values(connection, table, columns, "ON CONFLICT DO NOTHING")
    # COPY itself cannot pass over a row.
    connection.exec_driver_sql(f"CREATE TEMPORARY TABLE incoming (LIKE {table.name}) ON COMMIT DROP")
    _copy(connection, "incoming", table, columns)
    return connection.exec_driver_sql(f"INSERT INTO {table.name} TABLE incoming ON CONFLICT DO NOTHING").rowcount


def is_among(connection: Connection, column: Column[Any], values: Collection[Any]) -> ColumnElement[bool]:
    """`IN` for any number of values, which travel as one parameter."""
    listed = select(_each(connection, column, values))
    if connection.dialect.name == "sqlite":
        return column.in_(listed)
    return column == func.any(func.array(listed.scalar_subquery()))


def look_up(
    connection: Connection, wanted: Column[Any], key: Column[Any], values: Collection[Any], *terms: ColumnElement[bool]
) -> dict[Any, Any]:
    """The `wanted` cell of each row that has one of these keys. No planner can turn a look-up each into a scan."""
    if not values:
        return {}
    value = _each(connection, key, values)
    found = select(wanted).where(key == value, *terms).correlate_except(key.table).scalar_subquery()
    if wanted.type.python_type is int:  # as one value, since fetching a row costs more than finding it
        gather = func.json_group_object if connection.dialect.name == "sqlite" else func.json_object_agg
        cells = loads(connection.scalar(select(cast(gather(cast(value, Text), found), Text))) or "{}")
        return {each: cell for each in values if (cell := cells[str(each)]) is not None}
    return {each: cell for each, cell in connection.execute(select(value, found)).all() if cell is not None}


def _each(connection: Connection, like: Column[Any], values: Collection[Any]) -> ColumnElement[Any]:
    document = literal(dumps(list(values)).decode())
    if connection.dialect.name == "sqlite":
        return func.json_each(document).table_valued("value").c.value
    texts = func.json_array_elements_text(cast(document, JSON)).column_valued("value")
    return cast(texts, BigInteger if isinstance(like.type, BigInteger) else Text)


def _insert_values(connection: Connection, table: Table, columns: Columns, suffix: str) -> int:
    # The driver looks for an adapter for each boolean, but not for an integer.
    cells = (map(int, column) if table.c[name].type.python_type is bool else column for name, column in columns.items())
    names, rows = tuple(columns), list(zip(*cells, strict=True))
    added = 0
    for part in chunks(rows, _ROWS_PER_INSERT):
        statement = _statement(table, names, len(part), suffix)
        added += connection.exec_driver_sql(statement, tuple(chain.from_iterable(part))).rowcount
    return added


@lru_cache(maxsize=64)
def _statement(table: Table, names: Sequence[str], count: int, suffix: str) -> str:
    row = f"({','.join('?' * len(names))})"
    # A failure ends the transaction anyway, and undoing just this statement would take a journal of each page.
    return f"INSERT OR FAIL INTO {table.name} ({','.join(names)}) VALUES {','.join([row] * count)} {suffix}"


def _copy(connection: Connection, target: str, like: Table, columns: Columns) -> None:
    driver: Any = connection.connection.driver_connection
    statement = f"COPY {target} ({','.join(columns)}) FROM STDIN (FORMAT BINARY)"
    failure = connection.dialect.loaded_dbapi.Error
    kinds = {float: "float8", int: "int8", str: "text", bool: "bool", bytes: "bytea"}
    try:
        with driver.cursor() as cursor, cursor.copy(statement) as copy:
            copy.set_types([kinds[like.c[name].type.python_type] for name in columns])
            for row in zip(*columns.values(), strict=True):
                copy.write_row(row)
    except failure as error:
        # SQLAlchemy has no COPY, and so has not seen this error.
        is_lost = driver.broken
        if is_lost:
            connection.invalidate()
        raise exc.DBAPIError.instance(statement, None, error, failure, connection_invalidated=is_lost) from error
