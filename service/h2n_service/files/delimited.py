"""CSV and TSV, as spreadsheets, databases and people write them."""

import csv
import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple, Self

from h2n_service.files.rows import BadRow, Row, UnreadableFile, counted, shown
from h2n_service.files.source import Source, undecodable
from h2n_service.files.spreadsheet import restore

DELIMITERS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars"}
SNIFFED_LINES = 200
MAX_TITLE_ROWS = 30
MAX_CELL_CHARACTERS = 2**24

_NUMERIC = re.compile(r"[-+]?[\d.,]+")
_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt):?", re.IGNORECASE)
_SEP_LINE = re.compile(r'"?sep=(.)"?\W*', re.IGNORECASE)


class _Record(NamedTuple):
    line: int
    cells: list[str]
    problem: str | None = None

    @property
    def filled(self) -> set[str]:
        return {cell.strip() for cell in self.cells} - {""}


class _Lines:
    """Feeds csv.reader, and can hand back the lines that a stray quote swallowed."""

    def __init__(self, lines: Iterable[str]) -> None:
        self._lines = iter(lines)
        self._again: deque[str] = deque()
        self.taken: list[str] = []

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> str:
        line = self._again.popleft() if self._again else next(self._lines)
        self.taken.append(line)
        return line

    def keep_first(self) -> None:
        self._again.extendleft(reversed(self.taken[1:]))
        del self.taken[1:]


def _records(lines: Iterable[str], delimiter: str, line: int = 1, width: int = 0) -> Iterator[_Record]:
    """The records that are not blank, each with the line it starts on."""
    feed = _Lines(lines)
    reader = csv.reader(feed, delimiter=delimiter, skipinitialspace=True, strict=True)
    while True:
        feed.taken.clear()
        problem = None
        try:
            cells = next(reader)
            if len(feed.taken) > 1 and width and (len(cells) < width or any(cells[width:])):
                raise csv.Error
        except StopIteration:
            return
        except csv.Error:
            feed.keep_first()
            cells = feed.taken[0].rstrip("\r\n").split(delimiter)
            # Many programs write tab-separated files with no quoting at all.
            if delimiter != "\t":
                problem = 'a quote is not closed, or a quote inside a quoted cell is not doubled ("")'
        if any(map(undecodable, feed.taken)):
            problem = "it has bytes that are not text in the file's encoding"
        if "".join(cells).strip():
            yield _Record(line, cells, problem)
        line += len(feed.taken)


def _find_header(records: list[_Record], expected: Callable[[str], bool]) -> _Record:
    """The first row that is about as full as the table, unless a later one clearly names its columns."""
    fullest = max(len(record.filled) for record in records)
    width = Counter(len(record.cells) for record in reversed(records)).most_common(1)[0][0]
    top = records[:MAX_TITLE_ROWS]
    first = next((r for r in top if len(r.cells) >= width - 1 and 2 * len(r.filled) > min(fullest, width)), top[0])
    for before, record in zip([None, *top], top, strict=False):
        names = record.filled
        if not any(map(expected, names)) or (len(names) == 1 and len(first.filled) > 1):
            continue
        if record.line <= first.line:
            if record is first or len(names) > 1:
                return record
        elif not any(map(_NUMERIC.fullmatch, names)):
            after_gap = before is not None and record.line > before.line + 1
            if after_gap or len(names) > len(first.filled):
                return record
    return first


class DelimitedTable:
    unit = "line"
    typed = False
    delimiter: str | None

    def __init__(
        self,
        source: Source,
        encoding: str,
        expected: Callable[[str], bool],
        delimiter: str | None,
        header_line: int | None,
    ) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
        self._source = source
        self._encoding = encoding
        self.progress = source.progress
        with source.text(encoding) as text:
            lines = list(islice(text, SNIFFED_LINES + (header_line or 0)))
            if stated := _SEP_LINE.fullmatch(lines[0]):
                delimiter = delimiter or stated[1]
            start = header_line or (2 if stated else 1)
            candidates = [
                _sniff(lines, start, candidate, expected, header_line is not None)
                for candidate in ([delimiter] if delimiter else DELIMITERS)
            ]
        _, self._delimiter, header = max(candidates, key=lambda candidate: candidate[0])
        self.delimiter = self._delimiter
        self._header = header
        self.columns = _column_names(header, expected, header_line is not None)
        separators = DELIMITERS.get(self._delimiter, repr(self._delimiter))
        self.description = source.describe(f"text separated by {separators}", encoding)
        self.notes: list[str] = []
        if any(line.strip() for line in lines[bool(stated) : header.line - 1]):
            self.notes.append(f"The header is on line {header.line}. What stands above it is not data.")

    def __iter__(self) -> Iterator[Row | BadRow]:
        width = len(self.columns)
        with self._source.text(self._encoding) as text:
            lines = islice(text, self._header.line - 1, None)
            records = _records(lines, self._delimiter, self._header.line, width)
            next(records)
            record = next(records, None)
            for following in chain(records, [None]):
                if record is None:
                    return
                if record.cells == self._header.cells:
                    self._note("The header is repeated further down, as in joined files. The repeats are not data.")
                elif following is None and _is_total(record):
                    self._note(f"Line {record.line} is a row of totals, not data.")
                else:
                    yield self._row(record)
                record = following

    def _row(self, record: _Record) -> Row | BadRow:
        line, cells, problem = record
        if problem:
            return BadRow(line, problem)
        width = len(self.columns)
        if len(cells) < width or (len(cells) > width and "".join(cells[width:]).strip()):
            advice = f"; put quotes around a cell that holds {self._delimiter!r}" if len(cells) > width else ""
            return BadRow(line, f"it has {counted(len(cells), 'cell')} and the header has {width}{advice}")
        values = [restore(cell) if cell[:1] == "'" else cell.strip() or None for cell in cells]
        return Row(line, dict(zip(self.columns, values, strict=False)))

    def _note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)


def _sniff(
    lines: list[str], start: int, delimiter: str, expected: Callable[[str], bool], header_is_first: bool
) -> tuple[tuple[bool, bool, float], str, _Record]:
    """How well a delimiter explains the first lines, and the header that it gives."""
    records = list(_records(lines[start - 1 :], delimiter, start))
    if not records:
        raise UnreadableFile(f"The file has no header on line {start} or below it.")
    header = records[0] if header_is_first else _find_header(records, expected)
    below = [record for record in records if record.line >= header.line]
    agreement = sum(len(record.cells) == len(header.cells) and not record.problem for record in below) / len(below)
    several = len(header.cells) > 1
    # With one column any delimiter fits, and a comma is the one that the file was most likely written with.
    return (any(map(expected, header.filled)), several, agreement if several else delimiter == ","), delimiter, header


def _column_names(header: _Record, expected: Callable[[str], bool], stated: bool) -> list[str]:
    if header.problem:
        raise UnreadableFile(f"The header on line {header.line} cannot be read: {header.problem}.")
    names = [cell.strip() for cell in header.cells]
    while not names[-1]:
        names.pop()
    number = next(filter(_NUMERIC.fullmatch, names), None)
    if number and not stated and not any(map(expected, names)):
        raise UnreadableFile(
            f"The file seems to have no header: line {header.line} holds the number {shown(number)}. Add a line that "
            f"names the columns, or pass --header-line {header.line} if this is one."
        )
    names = [name or f"Unnamed: {position}" for position, name in enumerate(names)]
    name, times = Counter(names).most_common(1)[0]
    if times > 1:
        raise UnreadableFile(
            f"Line {header.line} names {times} columns {shown(name)}. Rename them, or pass --header-line if the "
            "header is on another line."
        )
    return names


def _is_total(record: _Record) -> bool:
    words = [cell for cell in record.filled if not _NUMERIC.fullmatch(cell)]
    return len(words) == 1 and _TOTAL.fullmatch(words[0]) is not None and not record.problem
