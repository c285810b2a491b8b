"""JSON Lines, a JSON list of objects, or an object that holds such a list. None is read into memory whole."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any, NoReturn, TextIO

from h2n_service.files.rows import BadRow, Row, UnreadableFile, shown
from h2n_service.files.source import CHUNK_BYTES, Source

MAX_COLUMNS = 10_000
MAX_ROW_CHARACTERS = 2**25

_NOT_SPACE = re.compile(r"\S")
_DECODER = json.JSONDecoder()


class _Scanner:
    """Takes one JSON value or punctuation mark at a time from a stream, counting lines."""

    def __init__(self, text: TextIO) -> None:
        self._text = text
        self._buffer = ""
        self._position = 0
        self.line = 1

    def _read_more(self) -> bool:
        if chunk := self._text.read(CHUNK_BYTES):
            self._buffer = self._buffer[self._position :] + chunk
            self._position = 0
        return bool(chunk)

    def _advance(self, position: int) -> None:
        self.line += self._buffer.count("\n", self._position, position)
        self._position = position

    def peek(self) -> str:
        """The next character that is not a space; empty at the end."""
        while not (found := _NOT_SPACE.search(self._buffer, self._position)):
            self._advance(len(self._buffer))
            if not self._read_more():
                return ""
        self._advance(found.start())
        return found[0]

    def take(self, mark: str) -> bool:
        if present := self.peek() == mark:
            self._position += 1
        return present

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._buffer, self._position)
            except json.JSONDecodeError as error:
                if len(self._buffer) - self._position < MAX_ROW_CHARACTERS and self._read_more():
                    continue
                self._advance(error.pos)
                self.fail(error.msg)
            except (RecursionError, ValueError):
                self.fail("A value is too deep or too long")
            # A number such as 1.5e+3 that ends with the buffer may go on in the next chunk.
            if len(self._buffer) - end > len("e+") or not self._read_more():
                self._advance(end)
                return value

    def members(self, closing: str) -> Iterator[None]:
        """Stops at the start of each member of a list or object whose opening mark was taken."""
        while not self.take(closing):
            yield
            if not self.take(",") and self.peek() != closing:
                self.fail(f"Expecting ',' or '{closing}'" if self.peek() else "The file is cut short")

    def fail(self, problem: str) -> NoReturn:
        raise UnreadableFile(f"Line {self.line} is not valid JSON: {problem}.")


def _listed(scanner: _Scanner) -> Iterator[Row | BadRow]:
    for _ in scanner.members("]"):
        scanner.peek()
        yield _row(scanner.line, scanner.value())


def _wrapped(scanner: _Scanner) -> Iterator[Row | BadRow]:
    """The rows of `{"items": [{...}], "count": 2}`, whatever the key."""
    found = None
    for _ in scanner.members("}"):
        key = scanner.value()
        if not scanner.take(":"):
            scanner.fail("Expecting ':'")
        if not scanner.take("["):
            scanner.value()
        elif scanner.peek() != "{":
            for _ in scanner.members("]"):
                scanner.value()
        elif found is None:
            found = key
            yield from _listed(scanner)
        else:
            raise UnreadableFile(f"Both {shown(found)} and {shown(key)} hold a list of objects. Save the one to read.")
    if found is None:
        raise UnreadableFile("The JSON holds no list of objects. Save a list with an object for each row.")


def _document(text: TextIO) -> Iterator[Row | BadRow]:
    scanner = _Scanner(text)
    if scanner.take("["):
        yield from _listed(scanner)
    elif scanner.take("{"):
        yield from _wrapped(scanner)
    if scanner.peek():
        scanner.fail("There is more after the end. Save one list, or JSON Lines with one whole object on each line")


def _lines(text: TextIO) -> Iterator[Row | BadRow]:
    for number, line in enumerate(text, 1):
        if not line.isspace():
            try:
                yield _row(number, json.loads(line))
            except json.JSONDecodeError as error:
                yield BadRow(number, f"it is not valid JSON: {error.msg} at character {error.pos + 1}")
            except (RecursionError, ValueError):
                yield BadRow(number, "it has a value that is too deep or too long")


def _row(line: int, value: object) -> Row | BadRow:
    return Row(line, value) if isinstance(value, dict) else BadRow(line, f"{shown(value)} is not a JSON object")


def _has_object_per_line(text: TextIO, name: str) -> bool:
    lines = (line.strip() for line in iter(lambda: text.readline(MAX_ROW_CHARACTERS), ""))
    first, *second = islice(filter(None, lines), 2)
    if not first.startswith("{") or first.endswith(("{", "[")):
        return False
    if name.lower().removesuffix(".gz").endswith((".jsonl", ".ndjson")) or (second and second[0].startswith("{")):
        return True
    try:
        values = json.loads(first).values()
    except (RecursionError, ValueError):
        return False
    return bool(second) or not any(isinstance(value, list) and value and isinstance(value[0], dict) for value in values)


class JsonTable:
    unit = "line"
    typed = True
    delimiter: str | None = None

    def __init__(self, source: Source, encoding: str) -> None:
        self._source = source
        self._encoding = encoding
        self.progress = source.progress
        self.notes: list[str] = []
        with source.text(encoding) as text:
            self._read = _lines if _has_object_per_line(text, source.name) else _document
        self.description = source.describe("JSON Lines" if self._read is _lines else "JSON", encoding)
        # A key that matters, such as `active`, may first appear in the last row.
        keys: dict[str, Any] = {}
        for row in self:
            if isinstance(row, Row):
                keys.update(row.values)
            if len(keys) > MAX_COLUMNS:
                raise UnreadableFile(f"By line {row.line} the rows have over {MAX_COLUMNS:,} different keys.")
        self.columns = list(keys)

    def __iter__(self) -> Iterator[Row | BadRow]:
        with self._source.text(self._encoding) as text:
            yield from self._read(text)
