"""The columns that have no other role become an item's features, or a request's context."""

import ast
import json
import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from typing import Any

from h2n.checks import DEFAULT_LIMITS, check_length, check_vector_beside
from h2n.column_names import fold
from h2n.errors import InvalidInput
from h2n_service.files import numbers, times
from h2n_service.files.columns import Columns, names_an_id
from h2n_service.files.rows import BadValue, Row, UnreadableFile, shown

Reader = Callable[[Any], Any]

# The share of a column's values that must be of one kind for the others to count as mistakes.
CLEAR_MAJORITY = 0.95

_CODE_NAME = re.compile(r"(^|_)(zip|zipcode|postcode|code|sku|ean|upc|gtin|isbn|barcode|phone)$")
_CODE_VALUE = re.compile(r"0\d+|\d{16,}")
_FAILED_NUMBER = re.compile(r"[-+]?inf(inity)?|#[A-Z/0]+[!?]|#{3,}", re.IGNORECASE)
_NO_TEXT = frozenset({"", "NULL", "\\N"})
_BAR_LIST = re.compile(r"\S\|\S")


def feature_key(column: str) -> str:
    """`Unit Price` and `UNIT_PRICE` give `unit_price`. A name written as in a program, such as `unitPrice`, stays."""
    name = unicodedata.normalize("NFC", column.strip())
    return name if name[:1].islower() and " " not in name else "_".join(name.lower().split())


def clean_text(text: str) -> str:
    """One spelling for text that looks the same: composed accents, plain spaces, none at the ends."""
    return text.strip() if text.isascii() else unicodedata.normalize("NFC", text).replace("\xa0", " ").strip()


def read_structure(value: Any) -> Any:
    """A list or an object, from itself or from its text as JSON or as Python prints it."""
    if numbers.is_missing(value):
        return None
    if not isinstance(value, str):
        return value
    if value[0] + value[-1] in ("[]", "{}"):
        for parse in (json.loads, _python_literal):
            try:
                return parse(value)
            except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                continue
    raise BadValue(f"{shown(value)} is not a JSON list or object")


def _python_literal(text: str) -> Any:
    if re.search(r"'\s+'", text):
        raise ValueError("numpy prints lists without commas, and Python would join the strings")
    with warnings.catch_warnings(action="ignore"):
        return ast.literal_eval(text)


def is_structure(value: Any) -> bool:
    try:
        return isinstance(read_structure(value), list | dict)
    except BadValue:
        return False


def _share(values: Sequence[Any], test: Callable[[Any], object]) -> float:
    return sum(bool(test(value)) for value in values) / max(len(values), 1)


def _text(value: Any) -> Any:
    if isinstance(value, str):
        return None if value in _NO_TEXT else clean_text(value) or None
    return None if numbers.is_missing(value) else value


def _label(value: Any) -> Any:
    value = _text(value)
    if isinstance(value, list):
        return [_label(member) for member in value]
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return value if value is None or isinstance(value, dict) else str(value)


def _bar_list(value: Any) -> list[str] | None:
    return [part for part in map(clean_text, str(_text(value) or "").split("|")) if part] or None


class Features:
    """Claims the columns that are still free, and builds each row's features from them.

    A column with one of `whole_names` that holds objects or vectors is taken as it stands. `noun` names the result.
    """

    def __init__(
        self,
        columns: Columns,
        noun: str,
        whole_names: str,
        only: Sequence[str] | None,
        text: Iterable[str],
        number: Iterable[str],
    ) -> None:
        self._columns = columns
        self._noun = noun
        self._vector_length = 0
        self._text = set(columns.resolve_all(text, "--text"))
        self._number = set(columns.resolve_all(number, "--number"))
        chosen = columns.free if only is None else list(only)
        for column in columns.free:
            columns.readings[column] = "not used: it is empty" if column in chosen else f"not used: not in --{noun}"
        chosen = [column for column in chosen if columns.sample[column]]
        whole = [column for column in chosen if fold(column) in whole_names.split() and self._is_whole(column)]
        self._whole = columns.choose(whole, f"the {noun}", f"--{noun}") if whole else None
        rest = [column for column in chosen if column != self._whole]
        if self._whole:
            columns.readings[self._whole] = f"the {noun}, unchanged"
            if any(str(value).startswith("[") for _, value in columns.sample[self._whole]):
                for column in rest:
                    columns.readings[column] = f"not used: {shown(self._whole)} holds a vector, which stands alone"
                rest = []
            self._note_numbers_as_text(self._whole)
        self._keys = {column: feature_key(column) for column in rest}
        for key, times_used in Counter(self._keys.values()).items():
            if times_used > 1:
                raise UnreadableFile(f"Two columns would both be the feature {shown(key)}. Rename one, or --ignore it.")
        self._readers = {column: self._claim(column) for column in rest}

    @property
    def keys(self) -> list[str]:
        return list(self._keys.values())

    def _is_whole(self, column: str) -> bool:
        def holds_features(value: Any) -> bool:
            found = read_structure(value) if is_structure(value) else None
            return isinstance(found, dict) or (isinstance(found, list) and not any(isinstance(x, str) for x in found))

        return _share([value for _, value in self._columns.sample[column][:50]], holds_features) >= 0.5

    def _note_numbers_as_text(self, column: str) -> None:
        first = self._columns.sample[column][0][1]
        found = read_structure(first) if is_structure(first) else None
        for key, value in found.items() if isinstance(found, dict) else ():
            if isinstance(value, str) and "." in value and _numeric_unit(value) == "":
                self._columns.notes.append(
                    f"{shown(key)} in {shown(column)} holds numbers as text, such as {shown(value)}, which are learned "
                    'as labels. If they are magnitudes, give the key the type "number" in the setting feature_types.'
                )

    def _claim(self, column: str) -> Reader:
        kind, reader = self._infer(column)
        owner = self._columns.readings[column]
        prefix = "" if not owner or owner.startswith("not used") else f"{owner}; also "
        self._columns.readings[column] = f"{prefix}{self._noun.removesuffix('s')} {self._keys[column]}: {kind}"
        return reader

    def _infer(self, column: str) -> tuple[str, Reader]:
        values = [value for _, value in self._columns.sample[column] if not numbers.is_missing(value)]
        if column in self._number:
            return self._as_number(column)
        if column in self._text:
            return "text", _label
        if not self._columns.table.typed and _share(values, is_structure) >= CLEAR_MAJORITY:
            return "a list or an object", read_structure
        if names_an_id(column) or _CODE_NAME.search(self._keys[column].lower()):
            return "a label", _label
        if _share(values, times.looks_like_date) >= CLEAR_MAJORITY:
            return "a time, in Unix seconds", self._columns.time_format(column).read
        if _share(values, lambda value: isinstance(value, str) and _BAR_LIST.search(value)) >= 0.1:
            return "a list, split at |", _bar_list
        return self._infer_typed(column, values) if self._columns.table.typed else self._infer_from_text(column, values)

    def _infer_typed(self, column: str, values: list[Any]) -> tuple[str, Reader]:
        if _share(values, lambda value: type(value) in (int, float, Decimal)) >= CLEAR_MAJORITY:
            return self._as_number(column)
        if _share(values, lambda value: isinstance(value, str) and _numeric_unit(value) == "") == 1:
            self._columns.notes.append(
                f"{shown(column)} holds numbers as text, which are learned as labels. If they are magnitudes, pass "
                f"--number {shown(column)}."
            )
        kinds = {str: "text", bool: "true or false", list: "a list", dict: "an object"}
        return " or ".join(sorted({kinds.get(type(value), "a number") for value in values})) or "text", _text

    def _infer_from_text(self, column: str, values: list[str]) -> tuple[str, Reader]:
        if _share(values, numbers.is_boolean_word) == 1:
            return "true or false", numbers.read_boolean
        if code := next(filter(_CODE_VALUE.fullmatch, values), None):
            return f"text, since it has values such as {shown(code)}", _text
        # A bare zero needs no unit, and a formula that failed was meant to give a number.
        values = [value for value in values if value != "0" and not _FAILED_NUMBER.fullmatch(value)] or values
        units = Counter(map(_numeric_unit, values))
        units.pop(None, 0)
        share = max(units.values(), default=0) / max(len(values), 1)
        if share >= CLEAR_MAJORITY:
            return self._as_number(column)
        if share > 0.5:
            usual = units.most_common(1)[0][0]
            cells = self._columns.sample[column]
            line, odd = next(cell for cell in cells if cell[1] in values and _numeric_unit(cell[1]) != usual)
            self._columns.notes.append(
                f"{shown(column)} is mostly numbers, but is read as text because of values such as {shown(odd)} on "
                f"line {line}. Pass --number {shown(column)} to read it as numbers and report the others."
            )
        return "text", _text

    def _as_number(self, column: str) -> tuple[str, Reader]:
        spelling = self._columns.number_format(column)
        detected = column not in self._number

        def read(value: Any) -> float | None:
            try:
                if detected and isinstance(value, str) and value[:1] == "0" and _CODE_VALUE.fullmatch(value):
                    raise BadValue(f"{shown(value)} has a leading zero")
                return spelling.read(value)
            except BadValue as error:
                raise BadValue(f"{error}; if the column is text, pass --text {shown(column)}") from None

        return f"a number{spelling}", read

    def of(self, row: Row) -> Any:
        cell = self._columns.cell
        whole = cell(row, self._whole, read_structure)
        if isinstance(whole, list) and whole:
            self._vector_length = self._vector_length or len(whole)
            if len(whole) != self._vector_length:
                problem = f"has {len(whole)} numbers, and the first vector has {self._vector_length}"
                raise InvalidInput(shown(self._whole), problem)
        values = {key: cell(row, column, self._readers[column]) for column, key in self._keys.items()}
        values = {key: value for key, value in values.items() if value is not None}
        if not values:
            return whole
        if whole is not None and not isinstance(whole, dict):
            raise InvalidInput(shown(self._whole), "must be an object, as in the other rows")
        return values | (whole or {})


class Vectors:
    """Claims the column, if any, that holds an embedding beside an object of features."""

    def __init__(self, columns: Columns, column: str | None, reading: str) -> None:
        self._columns, self._column, self._length = columns, column, 0
        if column:
            columns.readings[column] = reading if columns.sample[column] else "not used: it is empty"

    def of(self, row: Row, features: Any) -> list[float] | None:
        if (cell := self._columns.cell(row, self._column, read_structure)) is None:
            return None
        name = shown(self._column)
        vector = check_vector_beside(features, cell, name, DEFAULT_LIMITS)
        self._length = check_length(vector, self._length, name)
        return vector


def _numeric_unit(text: str) -> str | None:
    """The unit of a number, empty if it has none; None if the text is no number."""
    digits, unit = numbers.split_unit(text)
    return unit if numbers.readings(digits) else None
