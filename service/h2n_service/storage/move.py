"""Copying a bandit from the embedded database to Postgres."""

from __future__ import annotations

from sqlalchemy import Connection, Table, insert, select

from h2n_service.config import Config
from h2n_service.domain.keys import covers
from h2n_service.errors import StartupError
from h2n_service.storage import bandits, keys, summaries, tables
from h2n_service.storage.database import FILE_NAME, embedded_url, open_database
from h2n_service.storage.statements import insert_rows


def move_bandit(config: Config, name: str) -> dict[str, int]:
    """All or nothing, from one consistent view of the source. Returns the rows copied, by table."""
    if config.database_url is None:
        raise StartupError("set H2N_DATABASE_URL to the Postgres database to move to")
    if not (config.data_dir / FILE_NAME).is_file():
        raise StartupError(f"there is no embedded database in {config.data_dir}; name its folder with --data-dir")
    with open_database(config, embedded_url(config.data_dir)) as source, open_database(config) as target:
        # Holding the source's write lock means that nothing is acknowledged there during the copy.
        return source.write(lambda reader: target.write(_copy, reader, name))


def _copy(writer: Connection, reader: Connection, name: str) -> dict[str, int]:
    bandit_id = bandits.find(reader, name)
    if bandit_id is None:
        names = ", ".join(state.name for state in bandits.read_all(reader))
        raise StartupError(f"the embedded database has no bandit {name!r}; it has: {names}")
    writer.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
    _make_room(writer, name, bandit_id)
    row = reader.execute(select(tables.bandits).where(tables.bandits.c.id == bandit_id)).one()
    writer.execute(insert(tables.bandits), row._asdict())
    row = reader.execute(select(tables.training).where(tables.training.c.bandit_id == bandit_id)).one()
    writer.execute(insert(tables.training), row._asdict() | {"owner": None, "lease_until": 0})
    _copy_keys(writer, reader, name)
    return {table.name: _copy_table(writer, reader, table, bandit_id) for table in tables.BANDIT_DATA}


def _make_room(writer: Connection, name: str, bandit_id: int) -> None:
    """An unused bandit of that name, such as the `default` that every server creates, gives way."""
    existing = bandits.find(writer, name)
    if existing is not None:
        counts = summaries.read_counts(writer, existing)
        if (
            bandits.read(writer, existing, lock=True).item_count
            or counts["rounds"]
            or counts["imported"]
            or counts["events"]
        ):
            raise StartupError(f"Postgres already has a bandit {name!r} with data; nothing was copied")
        bandits.delete(writer, existing)
    # What is left of an earlier copy that was deleted since.
    for table in tables.OWNED:
        writer.execute(table.delete().where(tables.rows_of(table, bandit_id)))
    writer.execute(tables.bandits.delete().where(tables.bandits.c.id == bandit_id))


def _copy_keys(writer: Connection, reader: Connection, name: str) -> None:
    """Pages and visitors' tokens go on working. There, a key opens only the bandits that were moved."""
    opened = {key.id: key.bandits or () for key in keys.read_all(writer)}
    for key in keys.read_all(reader):
        if covers(key.bandits, [name]):
            keys.write(writer, key._replace(bandits=sorted({name, *opened.get(key.id, ())})))


def _copy_table(writer: Connection, reader: Connection, table: Table, bandit_id: int) -> int:
    columns = [column for column in table.columns if column is not table.autoincrement_column]
    rows = reader.execute(select(*columns).where(table.c.bandit_id == bandit_id))
    count = 0
    for page in rows.partitions(1 if "data" in table.c else 200):
        insert_rows(writer, table, page)
        count += len(page)
    return count
