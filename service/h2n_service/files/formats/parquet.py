"""Parquet. Its values are held as JSON, which keeps their types."""

import duckdb

from h2n_service.files.formats.source import Source
from h2n_service.files.formats.table import Table, check_width
from h2n_service.files.rows import UnreadableFile

_FILE = "read_parquet(?, hive_partitioning = false)"


def load(source: Source) -> Table:
    db, path = source.db, str(source.path)
    db.unit = "row"
    try:
        names = [column[0] for column in db.run(f"DESCRIBE FROM {_FILE}", path)]
        check_width(len(names))
        cells = ", ".join(f"to_json(#{place + 1})::TEXT c{place}" for place in range(len(names)))
        db.run(f"CREATE TABLE cells AS SELECT row_number() OVER () line, {cells} FROM {_FILE}", path)
    except duckdb.Error as error:
        raise UnreadableFile(f"The Parquet file is damaged or cut short: {str(error).splitlines()[0]}") from error
    return Table(source, "Parquet", names, typed=True)
