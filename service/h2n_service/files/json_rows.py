"""JSON Lines, a JSON list of objects, or an object that holds such a list."""

import json
import marshal
import tempfile
import weakref
from collections.abc import Iterator
from itertools import islice
from typing import IO, Any

import rapidjson

from h2n_service.files.rows import BATCH_ROWS, BadValue, Batch, Table, UnreadableFile, shown
from h2n_service.files.source import Source

MAX_COLUMNS = 10_000
MAX_FIRST_LINE_CHARACTERS = 2**25


class _RowsToDisk(rapidjson.Decoder):
    """Puts each object at the depth of a row in a file, and leaves its place there, as bytes, in the document.

    ijson streams too, but refuses what Python's own `json.dump` writes: NaN, and integers past 64 bits.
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
        place, packed = self.file.tell(), marshal.dumps(value)
        self.file.write(packed)
        return marshal.dumps((place, len(packed)))


class JsonTable(Table):
    def __init__(self, source: Source) -> None:
        self._source, self._done = source, 0
        self._listed = self._read_document()
        self.unit = "row" if self._listed is not None else "line"
        super().__init__(source.describe("JSON Lines" if self._listed is None else "JSON"), source.notes)
        # A key that matters, such as `active`, may first appear in the last row.
        keys: dict[str, Any] = {}
        for line, row in self._rows():
            keys.update(row if isinstance(row, dict) else ())
            if len(keys) > MAX_COLUMNS:
                raise UnreadableFile(f"By {self.unit} {line} the rows have over {MAX_COLUMNS:,} different keys.")
        self.columns = list(keys)

    def _read_document(self) -> list[Any] | None:
        """The list of `[{...}]` or `{"items": [{...}], "count": 2}`, whatever the key. None for JSON Lines."""
        with self._source.text() as text:
            first, *second = islice(filter(str.strip, iter(lambda: text.readline(MAX_FIRST_LINE_CHARACTERS), "")), 2)
        is_object, is_whole = first.lstrip().startswith("{"), first.rstrip().endswith("}")
        has_more = bool(second) and first[-1] in "\r\n" and (is_whole or second[0].startswith("{"))
        is_named_so = self._source.name.lower().removesuffix(".gz").endswith((".jsonl", ".ndjson"))
        if is_object and (has_more or is_named_so) and not first.rstrip().endswith(("{", "[")):
            return None
        decoder = _RowsToDisk(parse_mode=rapidjson.PM_TRAILING_COMMAS)
        decoder.file = self._file = tempfile.TemporaryFile()  # noqa: SIM115
        decoder.levels_above_rows = int(is_object)
        weakref.finalize(self, self._file.close)
        with self._source.text() as text:
            try:
                document = decoder(text)
            except (rapidjson.JSONDecodeError, RecursionError) as error:
                raise UnreadableFile(f"The file is not valid JSON, or is cut short. {error}") from error
        if isinstance(document, list):
            return document
        lists = [key for key, value in document.items() if value and type(value) is list and type(value[0]) is bytes]
        if len(lists) > 1:
            raise UnreadableFile(f"Both {' and '.join(map(shown, lists[:2]))} hold a list of objects. Save just one.")
        if not lists and second:
            raise UnreadableFile("The JSON holds no list of objects. Save a list with an object for each row.")
        return document[lists[0]] if lists else None

    def _rows(self) -> Iterator[tuple[int, Any]]:
        if self._listed is None:
            with self._source.text() as text:
                yield from ((number, _parsed(line)) for number, line in enumerate(text, 1) if not line.isspace())
        for number, row in enumerate(self._listed or (), 1):
            self._done = number
            if type(row) is bytes:
                place, length = marshal.loads(row)
                self._file.seek(place)
                row = marshal.loads(self._file.read(length))
            yield number, row

    def __iter__(self) -> Iterator[Batch]:
        rows = self._rows()
        while part := list(islice(rows, BATCH_ROWS)):
            lines, values = zip(*part, strict=True)
            problems = {
                position: str(value) if isinstance(value, BadValue) else "it is not a JSON object"
                for position, value in enumerate(values)
                if type(value) is not dict
            }
            objects = [value if type(value) is dict else {} for value in values]
            yield Batch(lines, {column: [row.get(column) for row in objects] for column in self.columns}, problems)

    def progress(self) -> float:
        return self._done / len(self._listed) if self._listed else self._source.progress()


def _parsed(line: str) -> Any:
    try:
        return json.loads(line)
    except json.JSONDecodeError as error:
        return BadValue(f"it is not valid JSON: {error.msg} at character {error.pos + 1}")
    except (RecursionError, ValueError):
        return BadValue("it has a value that is too deep or too long")
