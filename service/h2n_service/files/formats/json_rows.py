"""JSON Lines, a JSON list of objects, or an object that holds such a list."""

import json
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import IO, Any

import rapidjson

from h2n_service.files.formats.source import LONGEST_ROW, Source
from h2n_service.files.formats.table import Table, check_width, extract
from h2n_service.files.rows import UnreadableFile, shown

# Stands for a blank line, so that the others keep their numbers.
_BLANK = "null"
_OBJECTS = f"read_json_objects(?, format = 'nd', ignore_errors = true, maximum_object_size = {4 * LONGEST_ROW})"


class _RowsToDisk(rapidjson.Decoder):
    """Writes each object at the depth of a row to a file, and leaves its place there, as a tuple, in the document.

    DuckDB would hold an object with a list of rows in memory whole.
    """

    file: IO[bytes]
    levels_above_rows: int

    def start_object(self) -> dict[str, Any]:
        self.levels_above_rows -= 1
        return {}

    def end_object(self, value: dict[str, Any]) -> Any:
        self.levels_above_rows += 1
        if self.levels_above_rows:
            return value
        return self.file.tell(), self.file.write(json.dumps(value).encode())


def load(source: Source) -> Table:
    if (listed := _read_document(source)) is not None:
        source.db.unit = "row"
        return load_lines(source, "JSON", listed)
    with source.text() as text:
        return load_lines(source, "JSON Lines", (line.strip() or _BLANK for line in source.lines(text)))


def load_lines(source: Source, kind: str, lines: Iterable[str], typed: bool = True) -> Table:
    """Each is the JSON of one row."""
    db, path = source.db, source.db.folder / "rows.jsonl"
    with path.open("w", encoding="utf-8", errors="surrogateescape", newline="\n") as file:
        file.writelines(f"{line}\n" for line in lines)
    numbered = f"SELECT row_number() OVER () line, json o, json_type(o) kind FROM {_OBJECTS}"
    db.run(f"CREATE TABLE objects AS {numbered}", str(path))
    problem = "if(kind IS NULL, 'it is not valid JSON', 'it is not a JSON object')"
    db.run(f"INSERT INTO bad SELECT line, {problem} FROM objects WHERE coalesce(kind, '') NOT IN ('OBJECT', 'NULL')")
    rows = "SELECT line, o FROM objects WHERE kind = 'OBJECT'"
    # A key that matters, such as `active`, may first appear in the last row.
    lists = f"SELECT line, json_keys(o) k FROM ({rows})"
    keys = f"SELECT line, unnest(k) AS name, generate_subscripts(k, 1) place FROM ({lists})"
    check_width(db.one(f"SELECT count(DISTINCT name) FROM ({keys})"))
    names = [name for (name,) in db.run(f"SELECT name FROM ({keys}) GROUP BY 1 ORDER BY min(line * 100000 + place)")]
    extract(db, rows, names, typed)
    db.run("DROP TABLE objects")
    return Table(source, kind, names, typed)


def _read_document(source: Source) -> Iterator[str] | None:
    """The rows of `[{...}]` or `{"items": [{...}], "count": 2}`, whatever the key. None for JSON Lines."""
    with source.text() as text:
        first, *second = islice(filter(str.strip, iter(lambda: text.readline(LONGEST_ROW), "")), 2)
    is_object, is_whole = first.lstrip().startswith("{"), first.rstrip().endswith("}")
    has_more = bool(second) and first[-1] in "\r\n" and (is_whole or second[0].startswith("{"))
    is_named_so = source.name.lower().removesuffix(".gz").endswith((".jsonl", ".ndjson"))
    if is_object and (has_more or is_named_so) and not first.rstrip().endswith(("{", "[")):
        return None
    decoder, path = _RowsToDisk(parse_mode=rapidjson.PM_TRAILING_COMMAS), source.db.folder / "objects"
    decoder.levels_above_rows = int(is_object)
    with source.text() as text, path.open("wb") as decoder.file:
        try:
            document = decoder(text)
        except (ValueError, RecursionError) as error:
            raise UnreadableFile(f"The file is not valid JSON, or is cut short. {error}") from error
    if isinstance(document, dict):
        lists = [key for key, value in document.items() if value and type(value) is list and type(value[0]) is tuple]
        if len(lists) > 1:
            raise UnreadableFile(f"Both {' and '.join(map(shown, lists[:2]))} hold a list of objects. Save just one.")
        # One row may have a list of its own, such as a product's variants.
        if not second and (not lists or any(key in document for key in ("id", "user_id", "item_id"))):
            return None
        if not lists:
            raise UnreadableFile("The JSON holds no list of objects. Save a list with an object for each row.")
        document = document[lists[0]]

    def rows() -> Iterator[str]:
        with path.open("rb") as file:
            for row in document:
                if is_object := type(row) is tuple:
                    file.seek(row[0])
                yield file.read(row[1]).decode() if is_object else "[]"

    return rows()
