"""Which column plays which role, and how its values are written, judged from a sample of the file."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from h2n.errors import InvalidInput
from h2n_common.roles import ID, Role, bare, fold
from h2n_service.files import ids, numbers, times
from h2n_service.files.dialect import Dialect
from h2n_service.files.formats import open_table
from h2n_service.files.formats.source import Source
from h2n_service.files.numbers import COMMA, POINT, NumberFormat
from h2n_service.files.rows import BadValue, Batch, Doubt, UnreadableFile, shown
from h2n_service.files.times import TimeFormat

SAMPLE_VALUES = 2000
NONE = "none"  # as a flag's column: the file has no such thing

Read = Callable[[Any], Any]


class Field(NamedTuple):
    """A column, and how its cells are read. With no column, every value is None."""

    column: str | None = None
    read: Read = str
    if_empty: str | None = None
    """The problem of a row that has no value, if it needs one."""
    plain: tuple[str, str] | None = None
    """SQL on a cell's text, `{0}`: whether it is plainly written, and then what `read` would give."""
    type: str = "TEXT"
    is_lenient: bool = False  # a cell that gives no value is not counted


class Columns:
    def __init__(self, file: str | Path | Source, dialect: Dialect, usual_names: Iterable[str]) -> None:
        usual = {fold(name) for names in usual_names for name in [names, *names.split()]} - {""}
        source = file if isinstance(file, Source) else Source(file, dialect)
        self.table = table = open_table(source, dialect, lambda name: fold(name) in usual or ids.names_an_id(name))
        self.db, self._dialect, self.zone = table.db, dialect, times.zone_named(dialect.timezone)
        self.name_of = bare
        self.sample = {column: table.first(column, SAMPLE_VALUES) for column in table.columns}
        if not any(self.sample.values()):
            first_bad = next(self.db.bad_rows(), None)
            raise UnreadableFile(f"No row can be read; {first_bad}." if first_bad else "The file has no rows of data.")
        self.readings: dict[str, str] = {}
        """How each claimed column is read, in words."""
        self.notes: list[str] = []
        self.blanks: Counter[str] = Counter()
        """By column, the cells such as `n/a` that were read as empty."""

    def all_values(self, column: str) -> Iterator[Any]:
        """Each once."""
        return (value for value, *_ in self.table.distinct(column))

    def unfold(self, column: str, keys: Sequence[str], is_list: bool) -> list[str]:
        added = self.table.unfold(column, keys, is_list)
        self.sample = {name: self.table.first(name, SAMPLE_VALUES) for name in self.table.columns}
        return added

    # Roles

    @property
    def free(self) -> list[str]:
        return [column for column in self.table.columns if column not in self.readings]

    @property
    def filled(self) -> list[str]:
        return [column for column in self.free if self.sample[column]]

    def named(self, *tiers: str, among: Iterable[str] | None = None) -> list[str]:
        """The free columns, or those `among`, that have one of these names, best first."""
        names = " ".join(tiers).split()
        found = [column for column in (self.free if among is None else among) if self.name_of(column) in names]
        return sorted(found, key=lambda column: (fold(column) not in names, names.index(self.name_of(column))))

    def has(self, names: str) -> bool:
        """For telling one system's export."""
        return bool(self.named(names, among=self.table.columns))

    def doubt(self, question: str, flag: str, candidates: Iterable[str], *others: tuple[str, list[str]]) -> Doubt:
        def described(column: str) -> str:
            values = list(dict.fromkeys(map(shown, self.sample[column])))
            return f"{shown(column)}, which has {', '.join(values[:3])}{' and more' * bool(values[3:])}"

        return Doubt(question, [*((described(column), [flag, column]) for column in candidates), *others])

    def missing(self, role: Role) -> Doubt:
        headless = "" if self.table.typed else " If those are data and the file has no header, pass --columns A,B,C."
        question = f"No column looks like {role.noun}. Name it with {role.flag} COLUMN. {self._listing()}{headless}"
        return self.doubt(question, role.flag, self.filled[:30])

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

    def means_none(self, name: str | None) -> bool:
        return name == NONE and name not in self.sample

    def reserve(self, name: str | None, flag: str) -> str | None:
        """Set aside the column that a flag names, before detection can give it another role."""
        if name is not None:
            self.readings[name := self.resolve(name, flag)] = ""
        return name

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

    def detect(self, role: Role, plausible: Callable[[str], object] | None = None) -> str | None:
        """Claim the free column with one of its names, or else with one and a hint. `plausible` settles a choice."""
        exact = [column for column in self.free if fold(column) == self.name_of(column)]
        found = (self.named(tier, among=among) for among in (exact, self.free) for tier in role.tiers)
        return self.choose(best, role, plausible) if (best := next(filter(None, found), None)) else None

    def choose(self, found: list[str], role: Role, plausible: Callable[[str], object] | None = None) -> str:
        if len(found) > 1 and plausible:
            found = list(filter(plausible, found)) or found
        if len(found) > 1:
            question = f"{' or '.join(map(shown, found))} could be {role.noun}. Choose one with {role.flag} COLUMN."
            raise self.doubt(question, role.flag, found)
        self.readings[found[0]] = ""
        return found[0]

    def also(self, column: str, reading: str) -> None:
        """Add to how a column is read."""
        before = self.readings.get(column, "")
        self.readings[column] = reading if not before or before.startswith("not used") else f"{before}; also {reading}"

    def is_unique(self, column: str) -> bool:
        values = self.sample[column]
        return len(set(map(str, values))) == len(values) == max(map(len, self.sample.values()))

    def lists_ids(self, column: str) -> bool:
        """`102,103,104` is no number if those are the ids of other rows."""
        lists = [value for value in self.sample[column] if isinstance(value, str) and "," in value]
        if not lists or not all(re.fullmatch(r"\d+(, ?\d+)+", value) for value in lists):
            return False
        parts = {part.strip() for value in lists for part in value.split(",")}
        own = (parts.intersection(map(str, self.all_values(each))) for each in self.named(*ID.tiers, among=self.sample))
        is_named = re.search("related|sells|accessor|similar|children|grouped", fold(column))
        # With a decimal comma, `3,5` is in most files whose ids count from 1.
        return bool(is_named) or (min(map(len, parts)) > 2 and any(len(each) >= 0.9 * len(parts) for each in own))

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
        return field if from_floats else field._replace(plain=ids.PLAIN)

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
        return self.field(column, reading, spelling.read)._replace(
            plain=spelling.plain(self.sample[column]), type="DOUBLE"
        )

    def number_format(self, column: str) -> NumberFormat:
        texts = [numbers.split_unit(value) for value in self.sample[column] if isinstance(value, str)]
        units = Counter(unit for digits, unit in texts if numbers.readings(digits))
        unit = units.most_common(1)[0][0] if units else ""
        return NumberFormat(self._dialect.decimal or self._decimal_mark(column), unit)

    def number_field(self, field: Field) -> Field:
        """For one whose `read` takes a plain number as it is."""
        is_plain = field.column and self.number_format(field.column) == NumberFormat()
        return field._replace(plain=numbers.PLAIN if is_plain else None, type="DOUBLE")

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
            raise Doubt(
                f"{self._place(column, doubt)} could be {point:g} or {comma:g}.",
                [(f"{point:g}", ["--decimal", POINT]), (f"{comma:g}", ["--decimal", COMMA])],
            )
        return mark

    @cached_property
    def _usual_mark(self) -> str | None:
        """The decimal mark that every column which shows one agrees on."""
        numeric = (column for column, values in self.sample.items() if all(map(_could_be_number, values)))
        marks = {_settle(self.sample[each], _possible_marks)[0] for each in numeric if not self.lists_ids(each)} - {
            None
        }
        return marks.pop() if len(marks) == 1 else None

    def time_format(self, column: str) -> TimeFormat:
        values = [value for value in self.sample[column] if not numbers.is_missing(value)]
        if 2 * sum(map(times.looks_like_date, values)) > len(values):
            return TimeFormat(self.zone, self._dialect.dates or self._date_order(column))
        spelling, spreadsheet_days = self.number_format(column), self.holds_day_numbers(column)
        if spreadsheet_days:
            self.notes.append(f"The numbers in {shown(column)} are read as a spreadsheet's day numbers.")
        return TimeFormat(self.zone, self._dialect.dates or times.DAY_FIRST, spelling, spreadsheet_days)

    def holds_day_numbers(self, column: str) -> bool:
        days = list(map(self.number_format(column).read_if_number, self.sample[column]))
        low, high = times.SPREADSHEET_DAYS
        return any(days) and all(low < day < high for day in days if day is not None)

    def _date_order(self, column: str) -> str:
        order, doubt = _settle(self.sample[column], times.possible_orders)
        if order is None and any(re.match(r"\d\d?[/-]", str(value)) for value in self.sample[column]):
            # A log in order of time can fill the whole sample with one day.
            order, doubt = _settle(self.all_values(column), times.possible_orders)
        if order is None and doubt:
            raise Doubt(
                f"{self._place(column, doubt)} could have the day or the month first, and no other date settles it.",
                [(f"the {each.replace('-', ' ')}", ["--dates", each]) for each in (times.DAY_FIRST, times.MONTH_FIRST)],
            )
        return order or times.DAY_FIRST

    def line_of(self, column: str, value: Any) -> int:
        return next(line for each, _, line in self.table.distinct(column) if each == value)

    def _place(self, column: str, value: Any) -> str:
        return f"{self.table.unit.capitalize()} {self.line_of(column, value)}, column {shown(column)}: {shown(value)}"

    # Rows

    def read(self, batch: Batch, field: Field) -> list[Any]:
        """A column's values. One that cannot be read makes its row bad."""
        if field.column is None:
            return [None] * len(batch.lines)
        values, problems = zip(*(self._read_cell(field, cell) for cell in batch.cells[field.column]), strict=True)
        for position, problem in enumerate(problems if any(problems) else ()):
            if problem:
                batch.problems.setdefault(position, problem)
        return list(values)

    def cast(self, fields: Mapping[str, Field]) -> str:
        """A query for `n`, `line`, each field under its key, and the row's first `problem`.

        SQL reads the plain cells. Each distinct other one is read once, by the field's own function, and joined.
        """
        values, problems, joins = [], ["NULL::TEXT"], []
        for name, field in fields.items():
            is_plain, value = "false", f"NULL::{field.type}"
            if field.column and field.plain:
                is_plain, value = (part.replace("{0}", self.table.text(field.column)) for part in field.plain)
            if field.column and self._read_distinct(
                f"of_{name}", field, cell := self.table.sql[field.column], is_plain
            ):
                value = f"if(of_{name}.is_read, of_{name}.value, {value})"
                problems.append(f"of_{name}.problem")
                joins.append(f"LEFT JOIN of_{name} ON of_{name}.cell IS NOT DISTINCT FROM {cell}")
            values.append(f"{value} AS {name}")
        listed = ", ".join([*values, f"coalesce({', '.join(problems)}) problem"])
        return f"SELECT cells.rowid n, line, {listed} FROM cells {' '.join(joins)}"

    def _read_distinct(self, table: str, field: Field, cell: str, is_plain: str) -> bool:
        """Says whether there were any."""
        is_needed = f"NOT coalesce({is_plain}, false)" + ("" if field.if_empty else f" AND {cell} NOT NULL")
        found = self.db.rows(f"SELECT {cell}, count(*) FROM cells WHERE {is_needed} GROUP BY 1")
        self.db.run(f"CREATE TABLE {table} (cell TEXT, is_read BOOLEAN, value {field.type}, problem TEXT)")
        self.db.append(
            table, ((text, True, *self._read_cell(field, self.table.value_of(text), rows)) for text, rows in found)
        )
        return bool(self.db.one(f"SELECT count(*) FROM {table}"))

    def _read_cell(self, field: Field, cell: Any, rows: int = 1) -> tuple[Any, str | None]:
        """Its value, or its problem."""
        try:
            value = None if cell is None else field.read(cell)
        except (BadValue, InvalidInput) as error:
            return None, f"{shown(field.column)}: {error.problem if isinstance(error, InvalidInput) else error}"
        if value is not None:
            return value, None
        if cell not in (None, "") and not field.is_lenient:
            self.blanks[field.column or ""] += rows
        return None, field.if_empty and f"{shown(field.column)}: {field.if_empty}"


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
