"""CSV and TSV, as spreadsheets, databases and people write them."""

import csv
import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from statistics import mode
from typing import NamedTuple

import duckdb

from h2n_common.roles import fold
from h2n_service.files.dialect import Dialect
from h2n_service.files.formats.source import LONGEST_ROW, Source
from h2n_service.files.formats.table import Table, check_width
from h2n_service.files.rows import UnreadableFile, counted, shown

DELIMITERS = {"\t": "tabs", ";": "semicolons", "::": "double colons", ",": "commas", "|": "bars"}
FIRST_LINES = 200
MAX_TITLE_ROWS = 30

_NUMERIC = re.compile(r"[-+]?[\d.,]+([eE][-+]\d+)?")
_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt):?", re.IGNORECASE)
_SEP_LINE = re.compile(r'"?sep=(.)"?\W*', re.IGNORECASE)
# Exports leave these off the end of a row that has fewer, as with `Attribute 2 name`.
_OPTIONAL = re.compile(r".*\D ?\d+\b.*|meta:.*|Unnamed: .*", re.IGNORECASE)
_UNDECODED = re.compile("[\udc80-\udcff]")


class _Record(NamedTuple):
    line: int
    cells: list[str]
    problem: str | None = None

    @property
    def filled(self) -> set[str]:
        return {cell.strip() for cell in self.cells} - {""}


def _records(lines: Iterable[str], delimiter: str, line: int, least: int = 0, most: int = 0) -> Iterator[_Record]:
    """Those that are not blank, each with the line it starts on. A stray quote costs only its own line."""
    taken, again, rest = list[str](), deque[str](), iter(lines)

    def feed() -> str:
        taken.append(again.popleft() if again else next(rest, ""))
        return _one_mark(taken[-1], delimiter)

    reader = _reader(iter(feed, ""), delimiter)
    while True:
        problem = None
        try:
            if (cells := next(reader, None)) is None:
                return
            if len(taken) > 1 and most and (len(cells) < least or any(cells[most:])):
                raise csv.Error
        except csv.Error:
            again.extendleft(filter(None, reversed(taken[1:])))
            del taken[1:]
            cells, reader = taken[0].rstrip("\r\n").split(delimiter), _reader(iter(feed, ""), delimiter)
            if delimiter not in ("\t", "::"):  # these are often written with no quoting at all
                problem = 'a quote is not closed, or a quote inside a quoted cell is not doubled ("")'
        if not (text := "".join(cells)).isascii() and _UNDECODED.search(text):
            problem = "it has bytes that are not text in the file's encoding; name that with --encoding"
        if text.strip():
            yield _Record(line, cells, problem)
        line += len(taken)
        taken.clear()


def _reader(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=_one_mark(delimiter, delimiter), skipinitialspace=True, strict=True)


def _one_mark(text: str, delimiter: str) -> str:
    """The csv module splits at one character."""
    return text.replace("::", "\x1f") if delimiter == "::" else text


def load(source: Source, dialect: Dialect, expected: Callable[[str], bool]) -> Table:
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_ROW))
    given = dialect.columns.split(",") if dialect.columns else []
    delimiter, top, below = _find_layout(source, dialect, given, expected)
    names = _given_names(top, given) if given else _header_names(top, expected, bool(dialect.header_line))
    check_width(len(top.cells))
    has_header = not given or bool(dialect.header_line) or [*map(fold, top.cells[: len(given)])] == [*map(fold, given)]
    start = top.line + has_header * (1 + len(re.findall(r"\r\n?|\n", ",".join(top.cells))))
    if not _load_regular(source, delimiter, start, len(names), len(top.cells)):
        _load_records(source, delimiter, start, len(names), _fewest_cells(names, below), has_header)
    table = Table(source, f"text separated by {DELIMITERS.get(delimiter, repr(delimiter))}", names, False, delimiter)
    _drop_what_is_no_data(table, top.cells[: len(names)] if has_header else None)
    return table


def _find_layout(
    source: Source, dialect: Dialect, given: list[str], expected: Callable[[str], bool]
) -> tuple[str, _Record, list[_Record]]:
    """The delimiter, the table's first row, and some of the next. DuckDB's own sniffer is too often silently wrong."""
    stated = "," if source.is_sheet else "\t" if dialect.delimiter in ("tab", "\\t") else dialect.delimiter
    if stated not in (None, "::") and (len(stated) != 1 or stated in '"\r\n'):
        raise UnreadableFile(f"--delimiter takes one character, :: or the word tab, not {shown(stated)}.")
    with source.text() as text:
        lines = list(islice(source.lines(text), FIRST_LINES + (dialect.header_line or 0)))
    if sep_line := _SEP_LINE.fullmatch(lines[0]):
        stated = stated or sep_line[1]
    start = dialect.header_line or (2 if sep_line else 1)

    def layout(delimiter: str) -> tuple[tuple[bool, bool, float], tuple[str, _Record, list[_Record]]]:
        """With how well the delimiter explains the first lines."""
        if not (records := list(_records(lines[start - 1 :], delimiter, start))):
            raise UnreadableFile(f"The file has nothing on line {start} or below it.")
        top = records[0] if dialect.header_line or given else _find_header(records, expected)
        rows = [each for each in records if each.line >= top.line]
        fit = sum(len(each.cells) == len(top.cells) and not each.problem for each in rows) / len(rows)
        is_named = len(top.cells) >= len(given) if given else any(map(expected, top.filled))
        # With one column any delimiter fits, and a comma is the one that the file was most likely written with.
        several = len(top.cells) > 1
        return (is_named, several, fit if several else delimiter == ","), (delimiter, top, rows[1:])

    may_be_spaces = len(given) > 1 and not re.search("[\t;,|:]", lines[0])
    _, found = max(map(layout, [stated] if stated else [*DELIMITERS, *[" "] * may_be_spaces]), key=lambda each: each[0])
    if any(line.strip() for line in lines[bool(sep_line) : found[1].line - 1]):
        source.notes[f"The header is on line {found[1].line}. What stands above it is not data."] = None
    return found


def _load_regular(source: Source, delimiter: str, start: int, width: int, written: int) -> bool:
    """Only if each line is one whole row, since DuckDB does not say on which line a row starts."""
    db, path, lines, last = source.db, source.db.folder / "rows.csv", 0, "\n"
    with source.text() as text, path.open("w", encoding="utf-8", errors="surrogateescape", newline="") as copy:
        deque(islice(text, start - 1), 0)
        while block := text.read(2**20):
            copy.write(last := block)
            lines += block.count("\n")
            if "\0" in block or (delimiter + '  "') in block or delimiter == " ":  # which the two read differently
                return False
    lines += 1 - last[len(last.rstrip("\r\n")) :].count("\n")
    options = "delim = ?, quote = '\"', escape = '\"', auto_detect = false, header = false, comment = '', columns = ?"
    query = f"SELECT row_number() OVER () + {start - 1} line, * FROM read_csv(?, {options})"
    try:
        db.run(f"CREATE TABLE cells AS {query}", str(path), delimiter, {f"c{n}": "TEXT" for n in range(written)})
    except duckdb.InvalidInputException:
        return False
    finally:
        path.unlink()
    beyond = "".join(f", c{place}" for place in range(width, written))
    return bool(db.one(f"SELECT count(*) = {lines} AND max(concat(''{beyond})) = '' FROM cells"))


def _load_records(source: Source, delimiter: str, start: int, width: int, least: int, has_header: bool) -> None:
    db, bad = source.db, list[tuple[int, str]]()

    def rows(records: Iterable[_Record]) -> Iterator[list[object]]:
        for line, cells, problem in records:
            if not problem and ((len(cells) < least and not _is_total(cells)) or "".join(cells[width:]).strip()):
                advice = f"; put quotes around a cell that holds {delimiter!r}" * (len(cells) > width)
                first = "header" if has_header else "first row"
                problem = f"it has {counted(len(cells), 'cell')} and the {first} has {width}{advice}"
            if problem:
                bad.append((line, problem))
            else:
                yield [line, *cells[:width]]

    db.run(f"CREATE OR REPLACE TABLE cells (line BIGINT, {', '.join(f'c{n} TEXT' for n in range(width))})")
    with source.text() as text:
        records = _records(islice(source.lines(text), start - 1, None), delimiter, start, least, width)
        while some := list(islice(records, 5000)):
            db.append("cells", rows(some))
            db.reject(bad)
            bad.clear()


def _fewest_cells(names: list[str], first: list[_Record]) -> int:
    """A lone short row has lost something. Many are how the file is written."""
    least = 1 + max((place for place, name in enumerate(names) if not _OPTIONAL.fullmatch(name)), default=0)
    short = [len(each.cells) for each in first if 1 < len(each.cells) < least and not each.problem]
    return min(short) if len(short) >= max(3, len(first) / 10) else least


def _drop_what_is_no_data(table: Table, header: list[str] | None) -> None:
    db, cells = table.db, list(table.sql.values())
    db.run(
        f"DELETE FROM cells WHERE coalesce(trim(c0), '') = '' AND trim(concat({', '.join(cells)}), ?) = ''", " \t\xa0"
    )
    is_header = f"coalesce(c0, '') = $1[1] AND [{', '.join(f'coalesce({cell}, $2)' for cell in cells)}] = $1"
    if header and db.one(f"DELETE FROM cells WHERE {is_header}", header, ""):
        table.notes["The header is repeated further down, as in joined files. That is not data."] = None
    for line, *last in db.run(f"SELECT line, {', '.join(cells)} FROM cells WHERE line = (SELECT max(line) FROM cells)"):
        if _is_total(filter(None, last)):
            db.run("DELETE FROM cells WHERE line = ?", line)
            table.notes[f"Line {line} is a row of totals, not data."] = None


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


def _is_total(cells: Iterable[str]) -> bool:
    """The word and then numbers. After an id, it is a product's name."""
    first, *others = [*filter(None, map(str.strip, cells))] or [""]
    return _TOTAL.fullmatch(first) is not None and all(map(_NUMERIC.fullmatch, others))
