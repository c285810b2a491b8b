"""A temporary DuckDB database, in which a whole file is checked before anything is sent.

It spills to disk, so memory does not grow with the file. Its columns go by their places, and all that comes from a file
goes in as a parameter, so neither a name nor a cell ever becomes SQL.
"""

import tempfile
import weakref
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

import duckdb
import orjson

from h2n_service.files.rows import BATCH_ROWS, BadRow, UnreadableFile

_SETTINGS = {
    "memory_limit": "600MiB",
    "threads": "1",  # each further one takes its own buffers, and a file's rows must keep their order
    "autoinstall_known_extensions": "false",
    "autoload_known_extensions": "false",
    "python_enable_replacements": "false",
}
_APPENDED_BYTES = 2**23


class Workspace:
    def __init__(self) -> None:
        folder = tempfile.TemporaryDirectory(prefix="h2n-", ignore_cleanup_errors=True)
        self.folder, self.unit = Path(folder.name), "line"
        self._db = duckdb.connect(config={**_SETTINGS, "temp_directory": str(self.folder / "spill")})
        weakref.finalize(self, _close, self._db, folder)
        self.run("SET enable_progress_bar = false")
        self.run("SET GLOBAL TimeZone = 'UTC'")
        self.run("CREATE TABLE bad (line BIGINT, problem TEXT)")

    def run(self, statement: str, *parameters: Any) -> list[Any]:
        try:
            return self._db.execute(statement, parameters).fetchall()
        except (duckdb.OutOfMemoryException, duckdb.IOException) as error:
            cause = str(error).partition("\n")[0]
            raise UnreadableFile(f"The file's rows are too large, or there is no room under TMPDIR. {cause}") from error

    def one(self, query: str, *parameters: Any) -> Any:
        """The first value, or None."""
        return next(chain.from_iterable(self.run(query, *parameters)), None)

    def batches(self, query: str, *parameters: Any, size: int = BATCH_ROWS) -> Iterator[list[Any]]:
        with self._db.cursor() as cursor:
            cursor.execute(query, parameters)
            yield from iter(lambda: cursor.fetchmany(size), [])

    def rows(self, query: str, *parameters: Any) -> Iterator[Any]:
        return chain.from_iterable(self.batches(query, *parameters))

    def append(self, table: str, rows: Iterable[Sequence[Any]]) -> None:
        """Many rows travel as one JSON parameter, which is a hundred times as fast as `executemany`."""
        width, packed = len(self.run(f"DESCRIBE {table}")), map(orjson.dumps, rows)
        cells = ", ".join(f"r[{place + 1}]" for place in range(width))
        insert = f"""INSERT INTO {table} SELECT {cells} FROM (SELECT unnest(from_json(?, '[["TEXT"]]')) r)"""
        while first := next(packed, None):
            self.run(insert, f"[{b','.join([first, *islice(packed, _APPENDED_BYTES // (len(first) + 400))]).decode()}]")

    def reject(self, rows: Iterable[tuple[int, str]]) -> None:
        """Each is a line and its problem."""
        self.append("bad", ((line, problem.encode(errors="backslashreplace").decode()) for line, problem in rows))

    @property
    def bad_count(self) -> int:
        return int(self.one("SELECT count(*) FROM bad"))

    def bad_rows(self) -> Iterator[BadRow]:
        return (BadRow(line, problem, self.unit) for line, problem in self.rows("FROM bad ORDER BY line, rowid"))


def _close(db: duckdb.DuckDBPyConnection, folder: tempfile.TemporaryDirectory[str]) -> None:
    db.close()
    folder.cleanup()
