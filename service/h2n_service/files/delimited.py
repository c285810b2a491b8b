"""CSV and TSV, as spreadsheets, databases and people write them."""

import csv
import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from statistics import mode
from typing import NamedTuple

from h2n_common.column_names import fold
from h2n_service.files.dialect import Dialect
from h2n_service.files.rows import Batch, Table, UnreadableFile, counted, shown
from h2n_service.files.source import Source
from h2n_service.files.spreadsheet import restore

DELIMITERS = {"\t": "tabs", ";": "semicolons", "::": "double colons", ",": "commas", "|": "bars"}
FIRST_LINES = 200
MAX_TITLE_ROWS = 30
MAX_CELL_CHARACTERS = 2**24
BLOCK_CHARACTERS = 2**16

_NUMERIC = re.compile(r"[-+]?[\d.,]+([eE][-+]\d+)?")
_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt):?", re.IGNORECASE)
_SEP_LINE = re.compile(r'"?sep=(.)"?\W*', re.IGNORECASE)
_UNDECODED = re.compile("[\udc80-\udcff]")


class _Record(NamedTuple):
    line: int
    cells: list[str]
    problem: str | None = None
    lines: int = 1

    @property
    def filled(self) -> set[str]:
        return {cell.strip() for cell in self.cells} - {""}


def _records(
    lines: Iterable[str], delimiter: str, line: int, width: int = 0, more: Iterator[str] | None = None
) -> Iterator[_Record]:
    """Each record with the line it starts on, and without cells if it is blank. A stray quote costs only its own line.

    The last one may run on into `more`.
    """
    taken: list[str] = []
    again = deque(lines)

    def feed() -> str:
        taken.append(again.popleft() if again else next(more, "") if more else "")
        return _one_mark(taken[-1], delimiter)

    reader = _reader(iter(feed, ""), delimiter)
    while again:
        problem = None
        try:
            if (cells := next(reader, None)) is None:
                return
            if len(taken) > 1 and width and (len(cells) < width or any(cells[width:])):
                raise csv.Error
        except csv.Error:
            again.extendleft(reversed(taken[1:]))
            del taken[1:]
            cells, reader = taken[0].rstrip("\r\n").split(delimiter), _reader(iter(feed, ""), delimiter)
            if delimiter not in ("\t", "::"):  # these are often written with no quoting at all
                problem = 'a quote is not closed, or a quote inside a quoted cell is not doubled ("")'
        if _has_undecoded(text := "".join(cells)):
            problem = "it has bytes that are not text in the file's encoding; name that with --encoding"
        yield _Record(line, cells if text.strip() else [], problem, len(taken))
        line += len(taken)
        taken.clear()


def _reader(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=_one_mark(delimiter, delimiter), skipinitialspace=True, strict=True)


def _one_mark(text: str, delimiter: str) -> str:
    """The csv module splits at one character."""
    return text.replace("::", "\x1f") if delimiter == "::" else text


class DelimitedTable(Table):
    typed = False
    delimiter: str

    def __init__(self, source: Source, dialect: Dialect, expected: Callable[[str], bool]) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
        stated = "\t" if dialect.delimiter in ("tab", "\\t") else dialect.delimiter
        if stated not in (None, "::") and (len(stated) != 1 or stated in '"\r\n'):
            raise UnreadableFile(f"--delimiter takes one character, :: or the word tab, not {shown(stated)}.")
        with source.text() as text:
            lines = list(islice(text, FIRST_LINES + (dialect.header_line or 0)))
        if sep_line := _SEP_LINE.fullmatch(lines[0]):
            stated = stated or sep_line[1]
        start = dialect.header_line or (2 if sep_line else 1)
        given = dialect.columns.split(",") if dialect.columns else []

        def layout(delimiter: str) -> tuple[tuple[bool, bool, float], str, _Record]:
            """How well a delimiter explains the first lines, and the table's first row."""
            if not (records := [each for each in _records(lines[start - 1 :], delimiter, start) if each.cells]):
                raise UnreadableFile(f"The file has nothing on line {start} or below it.")
            top = records[0] if dialect.header_line or given else _find_header(records, expected)
            fit = [len(r.cells) == len(top.cells) and not r.problem for r in records if r.line >= top.line]
            is_named = len(top.cells) >= len(given) if given else any(map(expected, top.filled))
            # With one column any delimiter fits, and a comma is the one that the file was most likely written with.
            several = len(top.cells) > 1
            return (is_named, several, sum(fit) / len(fit) if several else delimiter == ","), delimiter, top

        candidates = (
            [stated] if stated else [*DELIMITERS, *[" "] * (len(given) > 1 and not re.search("[\t;,|:]", lines[0]))]
        )
        _, self.delimiter, top = max(map(layout, candidates), key=lambda found: found[0])
        kind = f"text separated by {DELIMITERS.get(self.delimiter, repr(self.delimiter))}"
        super().__init__(source.describe(kind), source.notes)
        self._source, self._start = source, top.line
        self.columns = _given_names(top, given) if given else _header_names(top, expected, bool(dialect.header_line))
        has_header = not given or dialect.header_line or [*map(fold, top.cells[: len(given)])] == [*map(fold, given)]
        self._header = top.cells if has_header else None
        if any(line.strip() for line in lines[bool(sep_line) : top.line - 1]):
            self.notes[f"The header is on line {top.line}. What stands above it is not data."] = None

    def progress(self) -> float:
        return self._source.progress()

    def __iter__(self) -> Iterator[Batch]:
        """A block of plain rows is parsed in one call, and any other record by record."""
        with self._source.text() as text:
            deque(islice(text, self._start - 1), 0)
            line, has_header = self._start, bool(self._header)
            # What looks like a row of totals is one only if nothing follows it.
            totals: list[_Record] = []
            while block := text.readlines(1 if has_header else BLOCK_CHARACTERS):
                if not (has_header or totals) and (rows := self._plain_rows(block)):
                    yield Batch(range(line, line + len(rows)), self._cells(rows))
                    line += len(rows)
                    continue
                found = list(_records(block, self.delimiter, line, len(self.columns), text))
                line = found[-1].line + found[-1].lines
                records = totals + [record for record in found[has_header:] if record.cells]
                has_header, totals = False, [last for last in records[-1:] if _is_total(last)]
                if data := self._without_headers(records[: len(records) - len(totals)]):
                    yield self._batch(data)
            for record in self._without_headers(totals):
                self.notes[f"Line {record.line} is a row of totals, not data."] = None

    def _plain_rows(self, lines: list[str]) -> list[list[str]] | None:
        """None unless each line is one row of data, with a cell for each column."""
        try:
            rows = list(
                _reader((_one_mark(line, "::") for line in lines) if self.delimiter == "::" else lines, self.delimiter)
            )
        except csv.Error:
            return None
        is_table = len(rows) == len(lines) and set(map(len, rows)) == {len(self.columns)}
        if not is_table or self._header in rows or _is_total(_Record(0, rows[-1])) or _has_undecoded("".join(lines)):
            return None
        return rows if all(map(str.strip, map("".join, rows))) else None

    def _without_headers(self, records: list[_Record]) -> list[_Record]:
        data = [record for record in records if record.cells != self._header]
        if len(data) < len(records):
            self.notes["The header is repeated further down, as in joined files. That is not data."] = None
        return data

    def _batch(self, records: list[_Record]) -> Batch:
        width, rows, problems = len(self.columns), [], {}
        for position, (_, cells, problem, _) in enumerate(records):
            if not problem and len(cells) != width and (len(cells) < width or "".join(cells[width:]).strip()):
                advice = f"; put quotes around a cell that holds {self.delimiter!r}" * (len(cells) > width)
                first = "header" if self._header else "first row"
                problem = f"it has {counted(len(cells), 'cell')} and the {first} has {width}{advice}"
            if problem:
                problems[position] = problem
            rows.append([""] * width if problem else cells)
        return Batch([record.line for record in records], self._cells(rows), problems)

    def _cells(self, rows: list[list[str]]) -> dict[str, Sequence[str | None]]:
        return dict(zip(self.columns, map(_tidied, zip(*rows, strict=False)), strict=False))


def _tidied(cells: Sequence[str]) -> Sequence[str | None]:
    if "'" not in "".join(cells) and all(stripped := list(map(str.strip, cells))):
        return stripped
    return [restore(cell) if cell[:1] == "'" else cell.strip() or None for cell in cells]


def _find_header(records: list[_Record], expected: Callable[[str], bool]) -> _Record:
    """The first row that has a usual name, is about as full as the table, and has no number; or the nearest to that."""
    width = mode(len(record.cells) for record in reversed(records))
    fullest = min(width, max(len(record.filled) for record in records))

    def likeness(record: _Record) -> tuple[bool, ...]:
        names = record.filled
        is_named = any(map(expected, names)) and len(names) >= min(fullest, 2)
        is_full = len(record.cells) >= width - 1 and 2 * len(names) > fullest
        return is_named, is_full, is_named and not any(map(_NUMERIC.fullmatch, names))

    return max(records[:MAX_TITLE_ROWS], key=likeness)


def _header_names(header: _Record, expected: Callable[[str], bool], is_stated: bool) -> list[str]:
    if header.problem:
        raise UnreadableFile(f"The header on line {header.line} cannot be read: {header.problem}.")
    names = [cell.strip() for cell in header.cells]
    while not names[-1]:
        names.pop()
    number = next(filter(_NUMERIC.fullmatch, names), None)
    if number and not is_stated and not any(map(expected, names)):
        raise UnreadableFile(
            f"The file seems to have no header: line {header.line} holds the number {shown(number)}. Name its "
            f"{counted(len(names), 'column')} in order, as in --columns user_id,item_id,rating or --columns id,title."
        )
    return _distinct(names, f"Line {header.line}", "Rename them, or pass --header-line or --columns.")


def _given_names(first: _Record, names: list[str]) -> list[str]:
    if len(names) > len(first.cells):
        cells = counted(len(first.cells), "cell")
        raise UnreadableFile(f"--columns has {len(names)} names, but line {first.line} has {cells}. See --delimiter.")
    return _distinct([*map(str.strip, names), *[""] * (len(first.cells) - len(names))], "--columns", "Rename one.")


def _distinct(names: list[str], place: str, advice: str) -> list[str]:
    names = [name or f"Unnamed: {position}" for position, name in enumerate(names)]
    name, times = Counter(names).most_common(1)[0]
    if times > 1:
        raise UnreadableFile(f"{place} names {times} columns {shown(name)}. {advice}")
    return names


def _has_undecoded(text: str) -> bool:
    return not text.isascii() and _UNDECODED.search(text) is not None


def _is_total(record: _Record) -> bool:
    words = [cell for cell in record.filled if not _NUMERIC.fullmatch(cell)]
    return len(words) == 1 and _TOTAL.fullmatch(words[0]) is not None and not record.problem
