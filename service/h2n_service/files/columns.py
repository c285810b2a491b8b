"""Which column plays which role, and how its values are written, judged from a sample of the file."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from h2n.errors import InvalidInput
from h2n_common.column_names import fold
from h2n_service.files import ids, numbers, times
from h2n_service.files.dialect import Dialect
from h2n_service.files.numbers import COMMA, POINT, NumberFormat
from h2n_service.files.rows import BadRow, BadValue, Batch, UnreadableFile, shown
from h2n_service.files.source import Source
from h2n_service.files.table import open_table
from h2n_service.files.times import TimeFormat

SAMPLE_VALUES = 2000

T = TypeVar("T")
Read = Callable[[Any], Any]
ReadPlain = Callable[[Sequence[Any]], Sequence[Any] | None]
Names = Sequence[str]
"""Tiers of folded column names, each tier a string of them with spaces between. An earlier tier wins."""


class Field(NamedTuple):
    """A column, and how its cells are read. With no column, every value is None."""

    column: str | None = None
    read: Read = str
    if_empty: str | None = None
    """The problem of a row that has no value, if it needs one."""
    read_plain: ReadPlain | None = None
    """Reads a whole column at once, or gives None if some cell is empty or needs `read`."""


class Columns:
    def __init__(self, file: str | Path | Source, dialect: Dialect, usual_names: Iterable[str]) -> None:
        usual = {fold(name) for names in usual_names for name in [names, *names.split()]} - {""}
        source = file if isinstance(file, Source) else Source(file, dialect.encoding)
        self.table = open_table(source, dialect, lambda name: fold(name) in usual or ids.names_an_id(name))
        self._dialect = dialect
        self._zone = times.zone_named(dialect.timezone)
        self.sample = self._take_sample()
        self.readings: dict[str, str] = {}
        """How each claimed column is read, in words."""
        self.notes: list[str] = []
        self.blanks: Counter[str] = Counter()
        """By column, the cells such as `n/a` that were read as empty."""

    def _take_sample(self) -> dict[str, list[Any]]:
        """The first values of each column. A sparse column's may lie anywhere in the file."""
        sample: dict[str, list[Any]] = {column: [] for column in self.table.columns}
        first_bad = None
        for batch in self.table:
            for position, problem in islice(batch.problems.items(), not first_bad):
                first_bad = BadRow(batch.lines[position], problem, self.table.unit)
            for column, values in sample.items():
                values += islice(
                    (cell for cell in batch.cells[column] if cell is not None), SAMPLE_VALUES - len(values)
                )
            if all(len(values) == SAMPLE_VALUES for values in sample.values()):
                break
        if not any(sample.values()):
            raise UnreadableFile(f"No row can be read; {first_bad}." if first_bad else "The file has no rows of data.")
        return sample

    def all_values(self, column: str) -> Iterator[Any]:
        if len(self.sample[column]) < SAMPLE_VALUES:
            return iter(self.sample[column])
        return (cell for batch in self.table for cell in batch.cells[column] if cell is not None)

    # Roles

    @property
    def free(self) -> list[str]:
        return [column for column in self.table.columns if column not in self.readings]

    def named(self, *tiers: str, among: Iterable[str] | None = None) -> list[str]:
        """The free columns, or those `among`, that have one of these names, best first."""
        names = " ".join(tiers).split()
        found = [column for column in (self.free if among is None else among) if fold(column) in names]
        return sorted(found, key=lambda column: names.index(fold(column)))

    def missing(self, role: str, flag: str) -> UnreadableFile:
        headless = "" if self.table.typed else " If those are data and the file has no header, pass --columns A,B,C."
        return UnreadableFile(f"No column looks like {role}. Name it with {flag} COLUMN. {self._listing()}{headless}")

    def _listing(self) -> str:
        columns = self.table.columns
        return f"The columns are {', '.join(map(shown, columns[:30]))}{' and more' if columns[30:] else ''}."

    def resolve(self, name: str, flag: str) -> str:
        """The column that a flag names, in whatever case."""
        matches = [name] if name in self.sample else [column for column in self.sample if fold(column) == fold(name)]
        if len(matches) != 1:
            raise UnreadableFile(f"{flag} names {shown(name)}, which is not one of the columns. {self._listing()}")
        return matches[0]

    def resolve_all(self, names: Iterable[str], flag: str) -> list[str]:
        """Each of `names` is a column, or several with commas between."""
        lists = ([name] if name in self.sample else name.split(",") for name in names)
        return [self.resolve(name.strip(), flag) for listed in lists for name in listed]

    def reserve(self, name: str | None, flag: str) -> str | None:
        """Set aside the column that a flag names, before detection can give it another role."""
        return None if name is None else self.choose([self.resolve(name, flag)], "", flag)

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
        self.readings.update(dict.fromkeys(self.resolve_all(names, "--ignore"), "not used: --ignore"))
        for column in self.free:
            if re.fullmatch(r"Unnamed: \d+|__index_level_\d+__", column):
                self.readings[column] = "not used: it has no name"

    def detect(self, role: str, flag: str, names: Names, plausible: Callable[[str], bool] | None = None) -> str | None:
        """Claim the free column with one of the usual names. `plausible` settles a choice among several."""
        found = next(filter(None, map(self.named, names)), None)
        return self.choose(found, role, flag, plausible) if found else None

    def choose(self, found: list[str], role: str, flag: str, plausible: Callable[[str], bool] | None = None) -> str:
        if len(found) > 1 and plausible:
            found = list(filter(plausible, found)) or found
        if len(found) > 1:
            raise UnreadableFile(f"{' or '.join(map(shown, found))} could be {role}. Choose one with {flag} COLUMN.")
        self.readings[found[0]] = ""
        return found[0]

    def also(self, column: str, reading: str) -> None:
        """Add to how a column is read."""
        before = self.readings.get(column, "")
        self.readings[column] = reading if not before or before.startswith("not used") else f"{before}; also {reading}"

    def is_unique(self, column: str) -> bool:
        return (
            len(set(map(str, self.sample[column]))) == len(self.sample[column]) == max(map(len, self.sample.values()))
        )

    # Values

    def field(self, column: str | None, reading: str, read: Read, if_empty: str | None = None) -> Field:
        if column:
            self.readings[column] = reading
        return Field(column, read, if_empty)

    def id_field(self, column: str | None, reading: str, if_empty: str | None = None) -> Field:
        from_floats = column is not None and not self.table.typed and ids.saved_as_floats(self.sample[column])
        if from_floats:
            self.notes.append(f"The ids in {shown(column)} were saved as floats, and are read as whole numbers.")
        field = self.field(column, reading, ids.id_reader(shown(column), self.table.typed, from_floats), if_empty)
        return field if from_floats else field._replace(read_plain=partial(ids.plain_ids, typed=self.table.typed))

    def time_field(self, column: str | None, role: str) -> Field:
        """The reading has the first value as an example, since a misread time is hard to spot."""
        if column is None:
            return Field()
        spelling, reading = self.time_format(column), role
        for value in self.sample[column]:
            with suppress(BadValue):
                if (seconds := spelling.read(value)) is not None:
                    reading = f"{role}: {value} is {times.iso_time(seconds)}"
                    break
        return self.field(column, reading, spelling.read)._replace(read_plain=spelling.read_plain)

    def number_format(self, column: str) -> NumberFormat:
        texts = [numbers.split_unit(value) for value in self.sample[column] if isinstance(value, str)]
        units = Counter(unit for digits, unit in texts if numbers.readings(digits))
        unit = units.most_common(1)[0][0] if units else ""
        return NumberFormat(self._dialect.decimal or self._decimal_mark(column), unit)

    def lenient_numbers(self, column: str) -> Read | None:
        """For a column's second role, which must stop no file and make no row bad. None if the mark is in doubt."""
        try:
            return NumberFormat(self.number_format(column).decimal).read_if_number
        except UnreadableFile as doubt:
            self.notes.append(str(doubt))
            return None

    def _decimal_mark(self, column: str) -> str:
        mark, doubt = _settle(self.sample[column], _possible_marks)
        if mark or not doubt:
            return mark or self._usual_mark or POINT
        # A program that separates cells with commas or tabs, or writes JSON, means 1.234 as Python does.
        by_custom = POINT if "," not in doubt and self.table.delimiter != ";" else None
        mark = self._usual_mark or by_custom or _settle(self.all_values(column), _possible_marks)[0]
        if mark is None:
            point, comma = numbers.readings(numbers.split_unit(doubt)[0]).values()
            raise UnreadableFile(
                f"{self._place(column, doubt)} could be {point:g} or {comma:g}. Pass --decimal point for the first, or "
                "--decimal comma for the second."
            )
        return mark

    @cached_property
    def _usual_mark(self) -> str | None:
        """The decimal mark that every column which shows one agrees on."""
        numeric = (values for values in self.sample.values() if all(map(_could_be_number, values)))
        marks = {_settle(values, _possible_marks)[0] for values in numeric} - {None}
        return marks.pop() if len(marks) == 1 else None

    def time_format(self, column: str) -> TimeFormat:
        values = [value for value in self.sample[column] if not numbers.is_missing(value)]
        if 2 * sum(map(times.looks_like_date, values)) > len(values):
            return TimeFormat(self._zone, self._dialect.dates or self._date_order(column))
        spelling = self.number_format(column)
        days = list(map(spelling.read_if_number, values))
        low, high = times.SPREADSHEET_DAYS
        spreadsheet_days = any(days) and all(low < day < high for day in days if day is not None)
        if spreadsheet_days:
            self.notes.append(f"The numbers in {shown(column)} are read as a spreadsheet's day numbers.")
        return TimeFormat(self._zone, self._dialect.dates or times.DAY_FIRST, spelling, spreadsheet_days)

    def _date_order(self, column: str) -> str:
        order, doubt = _settle(self.sample[column], times.possible_orders)
        if order is None and any(re.match(r"\d\d?[/-]", str(value)) for value in self.sample[column]):
            # A log in order of time can fill the whole sample with one day.
            order, doubt = _settle(self.all_values(column), times.possible_orders)
        if order is None and doubt:
            raise UnreadableFile(
                f"{self._place(column, doubt)} could have the day or the month first, and no other date settles it. "
                "Pass --dates day-first or --dates month-first."
            )
        return order or times.DAY_FIRST

    def line_of(self, column: str, value: Any) -> int:
        return next(b.lines[b.cells[column].index(value)] for b in self.table if value in b.cells[column])

    def _place(self, column: str, value: Any) -> str:
        return f"{self.table.unit.capitalize()} {self.line_of(column, value)}, column {shown(column)}: {shown(value)}"

    # Rows

    def read(self, batch: Batch, field: Field, tally: bool = True) -> list[Any]:
        """A column's values. One that cannot be read makes its row bad."""
        column, read, if_empty, read_plain = field
        values: list[Any] = [None] * len(batch.lines)
        if column is None:
            return values
        cells = batch.cells[column]
        if plain := (read_plain and read_plain(cells)) or _read_repeated(cells, read):
            return list(plain)
        for position, cell in enumerate(cells):
            try:
                if cell is not None:
                    values[position] = read(cell)
                if values[position] is None:
                    if tally and cell is not None and cell != "":
                        self.blanks[column] += 1
                    if if_empty:
                        raise BadValue(if_empty)
            except (BadValue, InvalidInput) as error:
                problem = error.problem if isinstance(error, InvalidInput) else error
                batch.problems.setdefault(position, f"{shown(column)}: {problem}")
        return values

    def batches(self) -> Iterator[Batch]:
        self.blanks.clear()
        return iter(self.table)

    def rows(self, convert: Callable[[Batch], Sequence[T | None]]) -> Iterator[T | BadRow]:
        """The whole file, converted a batch at a time. A row that is None and not bad is left out."""
        for batch in self.batches():
            for position, row in enumerate(convert(batch)):
                if position in batch.problems:
                    yield BadRow(batch.lines[position], batch.problems[position], self.table.unit)
                elif row is not None:
                    yield row


def _read_repeated(cells: Sequence[Any], read: Read) -> list[Any] | None:
    """Reads each distinct text once, as of ratings or devices. None unless they repeat and each is one value."""
    if set(map(type, cells)) != {str} or 2 * len(distinct := set(cells)) > len(cells):
        return None
    try:
        values = {cell: read(cell) for cell in distinct}
    except (BadValue, InvalidInput):
        return None
    is_plain = all(isinstance(value, str | int | float) for value in values.values())
    return list(map(values.__getitem__, cells)) if is_plain else None


def _settle(values: Iterable[Any], possible: Callable[[Any], set[str]]) -> tuple[str | None, Any]:
    """The convention that most values prove, if any does, and the first value that two conventions could explain."""
    votes: Counter[str] = Counter()
    doubt = None
    for value in values:
        conventions = possible(value)
        if len(conventions) == 1:
            votes.update(conventions)
            if votes.total() == SAMPLE_VALUES:
                break
        elif conventions and doubt is None:
            doubt = value
    return (votes.most_common(1)[0][0] if votes else None), doubt


def _possible_marks(value: object) -> set[str]:
    if not isinstance(value, str) or ("." not in value and "," not in value):
        return set()
    return {POINT, COMMA} & numbers.readings(numbers.split_unit(value)[0]).keys()


def _could_be_number(value: object) -> bool:
    return not isinstance(value, str) or numbers.unit_of(value) is not None or numbers.is_missing(value)
