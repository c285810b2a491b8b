"""A file's cells, whatever its format, as the table `cells`: a `line`, and a column of text for each of the file's."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from h2n_service.files.formats.source import Source
from h2n_service.files.rows import BadValue, Batch, UnreadableFile
from h2n_service.files.spreadsheet import restore
from h2n_service.files.workspace import Workspace

MOST_COLUMNS = 10_000


class Table:
    """In a `typed` one a cell holds JSON, so that a number can be told from a label. Otherwise it is the text."""

    def __init__(self, source: Source, kind: str, columns: Sequence[str], typed: bool, delimiter: str = "") -> None:
        self.db, self.description, self.notes = source.db, source.describe(kind), source.notes
        self.typed, self.delimiter, self.unit = typed, delimiter, source.db.unit
        self.sql = {name: f"c{place}" for place, name in enumerate(columns)}
        self._width = len(columns)

    @property
    def columns(self) -> list[str]:
        return list(self.sql)

    def __len__(self) -> int:
        return int(self.db.one("SELECT count(*) FROM cells"))

    def value_of(self, cell: str | None) -> Any:
        """An empty cell is None."""
        if not cell:
            return None
        if not self.typed:
            return restore(cell) if cell[0] in "'=" else cell.strip() or None
        try:
            return json.loads(cell)
        except (RecursionError, ValueError):
            return BadValue("a value that is too deep or too long")

    def text(self, column: str) -> str:
        """SQL for the cell as it is written. In JSON, that is only for a whole number, or a string without escapes."""
        cell = self.sql[column]
        string = f"if(contains({cell}, chr(92)), NULL, {cell}[2:-2])"
        of_json = f"""if({cell}[1] = '"', {string}, nullif(regexp_extract({cell}, '^[0-9]+$'), ''))"""
        return of_json if self.typed else cell

    def first(self, column: str, count: int) -> list[Any]:
        """A sparse column's values may lie anywhere in the file."""
        cells = self.db.run(f"SELECT {self.sql[column]} c FROM cells WHERE trim(c) != '' LIMIT {count}")
        return [value for (cell,) in cells if (value := self.value_of(cell)) is not None]

    def distinct(self, column: str) -> Iterator[tuple[Any, int, int]]:
        """Each value, how many rows have it, and the line of the first."""
        query = f"SELECT {self.sql[column]}, count(*), min(line) FROM cells GROUP BY 1 ORDER BY 3"
        return ((value, *rest) for cell, *rest in self.db.rows(query) if (value := self.value_of(cell)) is not None)

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[Batch]:
        columns = self.columns if columns is None else columns
        for rows in self.db.batches(
            f"SELECT {', '.join(['rowid', 'line', *map(self.sql.__getitem__, columns)])} FROM cells"
        ):
            numbers, lines, *cells = zip(*rows, strict=True)
            values = {name: list(map(self.value_of, own)) for name, own in zip(columns, cells, strict=True)}
            yield Batch(numbers, lines, values)

    def join(self, column: str, other: str) -> None:
        """Appends the other's text to its own."""
        own, added = (self.sql[name] + " ->> '$'" * self.typed for name in (column, other))
        joined = f"concat_ws(' ', {own}, {added})"
        self.db.run(f"UPDATE cells SET {self.sql[column]} = {f'to_json({joined})' if self.typed else joined}")

    def unfold(self, column: str, keys: Sequence[str], is_list: bool) -> list[str]:
        """Gives keys of its objects columns of their own, and each object of a list a row. Returns their names."""
        cell, names = self.sql[column], [f"{column}{'[]' * is_list}.{key}" for key in keys]
        whole = f"if(json_valid({cell}), {cell}, NULL)"
        objects = f"json_extract({whole}, '$[*]')"
        each = f"unnest(if(len({objects}) > 0, {objects}, [NULL]))" if is_list else whole
        extract(self.db, f"SELECT *, {each} o FROM cells", keys, self.typed, self._width)
        self.sql |= {name: f"c{self._width + place}" for place, name in enumerate(names)}
        self._width += len(keys)
        if is_list:
            del self.sql[column]
        return names


def check_width(count: int) -> None:
    if count > MOST_COLUMNS:
        raise UnreadableFile(f"The rows have {count:,} different columns or keys; the limit is {MOST_COLUMNS:,}.")


def extract(db: Workspace, query: str, keys: Sequence[str], typed: bool, start: int = 0) -> None:
    """Makes `cells` from the query, with a column for each of those keys in place of its JSON objects `o`."""
    pointers = ["/" + key.replace("~", "~0").replace("/", "~1") for key in keys]
    found = f"SELECT * REPLACE (json_extract{'' if typed else '_string'}(o, ?::TEXT[]) AS o) FROM ({query})"
    cells = "".join(f", nullif(o[{place + 1}]::TEXT, 'null') c{start + place}" for place in range(len(keys)))
    db.run(f"CREATE OR REPLACE TABLE cells AS SELECT * EXCLUDE (o){cells} FROM ({found})", pointers)
