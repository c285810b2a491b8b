"""Which column plays which role, and how its values are written, judged from a sample of the file."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar
from uuid import UUID

from h2n.checks import check_id
from h2n.column_names import fold
from h2n.errors import InvalidInput
from h2n_service.files import numbers, times
from h2n_service.files.numbers import COMMA, POINT, NumberFormat
from h2n_service.files.rows import BadRow, BadValue, Row, UnreadableFile, shown
from h2n_service.files.spreadsheet import MISSING_IDS, Verbatim
from h2n_service.files.table import Dialect, open_table
from h2n_service.files.times import TimeFormat

SAMPLE_VALUES = 2000

T = TypeVar("T")
Cells = list[tuple[int, Any]]
Names = Sequence[str]
"""Tiers of folded column names, each tier a string of them with spaces between. An earlier tier wins."""

_ID_NAME = re.compile(r"(?:^|[\W_])(?i:ids?)$|[a-z0-9](Ids?|IDs?)$")
_ROUNDED_ID = re.compile(r"\d([.,]\d+)?E\+\d\d")
_WHOLE_WITH_POINT = re.compile(r"\d+\.0")


def names_an_id(column: str) -> bool:
    return _ID_NAME.search(column) is not None


class Columns:
    def __init__(self, path: str | Path, dialect: Dialect, usual_names: Iterable[str]) -> None:
        usual = {fold(name) for names in usual_names for name in [names, *names.split()]}
        self.table = open_table(path, dialect, lambda name: fold(name) in usual)
        self._dialect = dialect
        self._zone = times.zone_named(dialect.timezone)
        self.sample = self._take_sample()
        self.readings: dict[str, str] = {}
        """How each claimed column is read, in words."""
        self.notes: list[str] = []
        self.blanks: Counter[str] = Counter()
        """By column, the cells such as `n/a` that were read as empty."""

    def _take_sample(self) -> dict[str, Cells]:
        """The first values of each column. A sparse column's may lie anywhere in the file."""
        sample: dict[str, Cells] = {column: [] for column in self.table.columns}
        wanting = dict(sample)
        first_bad = None
        for row in self.table:
            if isinstance(row, BadRow):
                first_bad = first_bad or row
                continue
            for column, cells in list(wanting.items()):
                if (value := row.values.get(column)) is not None:
                    cells.append((row.line, value))
                    if len(cells) == SAMPLE_VALUES:
                        del wanting[column]
            if not wanting:
                break
        if not any(sample.values()):
            raise UnreadableFile(f"No row can be read; {first_bad}." if first_bad else "The file has no rows of data.")
        return sample

    # Roles

    @property
    def free(self) -> list[str]:
        return [column for column in self.table.columns if column not in self.readings]

    def listing(self) -> str:
        columns = self.table.columns
        return f"The columns are {', '.join(map(shown, columns[:30]))}{' and more' if columns[30:] else ''}."

    def resolve(self, name: str, flag: str) -> str:
        """The column that a flag names, in whatever case."""
        matches = [name] if name in self.sample else [column for column in self.sample if fold(column) == fold(name)]
        if len(matches) != 1:
            raise UnreadableFile(f"{flag} names {shown(name)}, which is not one of the columns. {self.listing()}")
        return matches[0]

    def resolve_all(self, names: Iterable[str], flag: str) -> list[str]:
        """Each of `names` is a column, or several with commas between."""
        lists = ([name] if name in self.sample else name.split(",") for name in names)
        return [self.resolve(name.strip(), flag) for listed in lists for name in listed]

    def reserve(self, name: str | None, flag: str) -> str | None:
        """Set aside the column that a flag names, before detection can give it another role."""
        if name is None:
            return None
        column = self.resolve(name, flag)
        self.readings[column] = ""
        return column

    @contextmanager
    def set_aside(self, names: Iterable[str]) -> Iterator[None]:
        """For a look at the columns that no flag names. A name that fits no column is left for a reader to report."""
        named = {fold(part) for name in names for part in (name, *name.split(","))}
        before = self.readings
        self.readings = before | {column: "" for column in self.free if fold(column) in named}
        try:
            yield
        finally:
            self.readings = before

    def ignore(self, names: Iterable[str]) -> None:
        for column in self.resolve_all(names, "--ignore"):
            self.readings[column] = "not used: --ignore"
        for column in self.free:
            if re.fullmatch(r"Unnamed: \d+|__index_level_\d+__", column):
                self.readings[column] = "not used: it has no name"

    def detect(self, role: str, flag: str, names: Names, plausible: Callable[[str], bool] | None = None) -> str | None:
        """Claim the free column with one of the usual names. `plausible` settles a choice among several."""
        for tier in names:
            if found := [column for column in self.free if fold(column) in tier.split()]:
                return self.choose(found, role, flag, plausible)
        return None

    def choose(self, found: list[str], role: str, flag: str, plausible: Callable[[str], bool] | None = None) -> str:
        if len(found) > 1 and plausible:
            found = list(filter(plausible, found)) or found
        if len(found) > 1:
            raise UnreadableFile(f"{' or '.join(map(shown, found))} could be {role}. Choose one with {flag} COLUMN.")
        self.readings[found[0]] = ""
        return found[0]

    def is_unique(self, column: str) -> bool:
        values = [str(value) for _, value in self.sample[column]]
        return len(set(values)) == len(values) == max(map(len, self.sample.values()))

    # Values

    def id_reader(self, column: str) -> Callable[[Any], str | None]:
        """Ids are kept as they are: `007` is not `7`."""
        texts = [] if self.table.typed else [value for _, value in self.sample[column] if value not in MISSING_IDS]
        from_floats = bool(texts) and all(type(text) is str and _WHOLE_WITH_POINT.fullmatch(text) for text in texts)
        if from_floats:
            self.notes.append(f"Every id in {shown(column)} ends in .0, as pandas writes integers. That is taken off.")

        name = shown(column)

        def read(value: Any) -> str | None:
            if type(value) is int:
                value = str(value)
            elif isinstance(value, str):
                if not self.table.typed and not isinstance(value, Verbatim):
                    if value in MISSING_IDS:
                        return None
                    if "E+" in value and _ROUNDED_ID.fullmatch(value):
                        raise BadValue(f"{shown(value)} is an id that a spreadsheet has rounded; export it as text")
                    value = value.removesuffix(".0") if from_floats else value
            elif numbers.is_missing(value):
                return None
            elif isinstance(value, UUID):
                value = str(value)
            elif isinstance(value, float | Decimal) and abs(float(value)) < 2**53 and value == int(value):
                value = int(value)
            return check_id(value, name) if value != "" else None

        return read

    def number_format(self, column: str) -> NumberFormat:
        texts = [numbers.split_unit(value) for _, value in self.sample[column] if isinstance(value, str)]
        units = Counter(unit for digits, unit in texts if numbers.readings(digits))
        unit = units.most_common(1)[0][0] if units else ""
        return NumberFormat(self._dialect.decimal or self._decimal_mark(column), unit)

    def _decimal_mark(self, column: str) -> str:
        mark, doubt = _settle(self.sample[column], _possible_marks)
        if mark or not doubt:
            return mark or self._usual_mark or POINT
        line, value = doubt
        # A program that separates cells with commas or tabs, or writes JSON, means 1.234 as Python does.
        by_custom = POINT if "," not in value and self.table.delimiter != ";" else None
        mark = self._usual_mark or by_custom or _settle(self.all_cells(column), _possible_marks)[0]
        if mark is None:
            point, comma = numbers.readings(numbers.split_unit(value)[0]).values()
            raise UnreadableFile(
                f"{self._place(line, column)}: {shown(value)} could be {point:g} or {comma:g}. Pass --decimal point "
                "for the first, or --decimal comma for the second."
            )
        return mark

    @cached_property
    def _usual_mark(self) -> str | None:
        """The decimal mark that every column which shows one agrees on."""
        numeric = (cells for cells in self.sample.values() if all(_could_be_number(value) for _, value in cells))
        marks = {_settle(cells, _possible_marks)[0] for cells in numeric} - {None}
        return marks.pop() if len(marks) == 1 else None

    def time_format(self, column: str) -> TimeFormat:
        values = [value for _, value in self.sample[column] if not numbers.is_missing(value)]
        if 2 * sum(map(times.looks_like_date, values)) > len(values):
            return TimeFormat(self._zone, self._dialect.dates or self._date_order(column))
        spelling = self.number_format(column)
        days = [_number_or_none(spelling, value) for value in values]
        low, high = times.SPREADSHEET_DAYS
        spreadsheet_days = any(days) and all(low < day < high for day in days if day is not None)
        if spreadsheet_days:
            self.notes.append(f"The numbers in {shown(column)} are read as a spreadsheet's day numbers.")
        return TimeFormat(self._zone, self._dialect.dates or times.DAY_FIRST, spelling, spreadsheet_days)

    def _date_order(self, column: str) -> str:
        order, doubt = _settle(self.sample[column], times.possible_orders)
        if order is None and any(re.match(r"\d\d?[/-]", str(value)) for _, value in self.sample[column]):
            # A log in order of time can fill the whole sample with one day.
            order, doubt = _settle(self.all_cells(column), times.possible_orders)
        if order is None and doubt:
            raise UnreadableFile(
                f"{self._place(doubt[0], column)}: {shown(doubt[1])} could have the day or the month first, and no "
                "other date settles it. Pass --dates day-first or --dates month-first."
            )
        return order or times.DAY_FIRST

    def time_reader(self, column: str, role: str) -> Callable[[Any], float | None]:
        """Also records the reading, with the first value as an example, since a misread time is hard to spot."""
        spelling = self.time_format(column)
        self.readings[column] = role
        for _, value in self.sample[column]:
            try:
                seconds = spelling.read(value)
            except BadValue:
                continue
            if seconds is not None:
                self.readings[column] = f"{role}: {value} is {times.iso_time(seconds)}"
                break
        return spelling.read

    def all_cells(self, column: str) -> Iterator[tuple[int, Any]]:
        return ((row.line, row.values.get(column)) for row in self.table if isinstance(row, Row))

    def _place(self, line: int, column: str) -> str:
        return f"{self.table.unit.capitalize()} {line}, column {shown(column)}"

    # Rows

    def cell(self, row: Row, column: str | None, read: Callable[[Any], T | None]) -> T | None:
        value = None if column is None else row.values.get(column)
        if value is None:
            return None
        try:
            result = read(value)
        except BadValue as error:
            raise InvalidInput(shown(column), str(error)) from None
        if result is None and value != "":
            self.blanks[str(column)] += 1
        return result

    def convert(self, convert: Callable[[Row], T]) -> Iterator[T | BadRow]:
        """Each row converted, or reported if `convert` raises InvalidInput."""
        self.blanks.clear()
        for row in self.table:
            try:
                yield row if isinstance(row, BadRow) else convert(row)
            except InvalidInput as error:
                yield BadRow(row.line, f"{error.field}: {error.problem}", self.table.unit)


def _settle(
    cells: Iterable[tuple[int, Any]], possible: Callable[[Any], set[str]]
) -> tuple[str | None, tuple[int, Any] | None]:
    """The convention that most values prove, if any does, and the first value that two conventions could explain."""
    votes: Counter[str] = Counter()
    doubt = None
    for line, value in cells:
        conventions = possible(value)
        if len(conventions) == 1:
            votes.update(conventions)
            if votes.total() == SAMPLE_VALUES:
                break
        elif conventions and doubt is None:
            doubt = line, value
    return (votes.most_common(1)[0][0] if votes else None), doubt


def _possible_marks(value: object) -> set[str]:
    if not isinstance(value, str) or ("." not in value and "," not in value):
        return set()
    return {POINT, COMMA} & numbers.readings(numbers.split_unit(value)[0]).keys()


def _could_be_number(value: object) -> bool:
    return (
        not isinstance(value, str) or bool(numbers.readings(numbers.split_unit(value)[0])) or numbers.is_missing(value)
    )


def _number_or_none(spelling: NumberFormat, value: object) -> float | None:
    try:
        return spelling.read(value)
    except BadValue:
        return None
