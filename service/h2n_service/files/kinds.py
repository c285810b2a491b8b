"""What kind of value a column holds, where no role says: a number, a label, a list, text."""

import ast
import json
import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from h2n_common.roles import TITLE, fold, untyped
from h2n_service.files import numbers, times
from h2n_service.files.columns import Columns, Field, Read
from h2n_service.files.ids import names_an_id
from h2n_service.files.rows import BadValue, UnreadableFile, shown

# The share of a column's values that must be of one kind for the others to count as mistakes.
CLEAR_MAJORITY = 0.95
NUMBER = "a number"

_MOST_KEYS = 200
_DATE_NAME = re.compile(r"(^|_)(date|datum|released)($|_)|_(at|on)$|[a-z]Date$")
_TAG_NAMES = ("tags", "producttags", "keywords", "labels")
_CODE_NAME = re.compile(r"(^|_)(zip|zipcode|postcode|code|sku|ean|upc|gtin|isbn|barcode|phone)$")
_CODE_VALUE = re.compile(r"0\d+|\d{16,}")
_FAILED_NUMBER = re.compile(r"[-+]?inf(inity)?|#[A-Z/0]+[!?]|#{3,}", re.IGNORECASE)
_NO_TEXT = frozenset({"", "NULL", "\\N"})
_BAR_LIST = re.compile(r"\S\|\S")


def key_of(column: str) -> str:
    """`Unit Price` and `UNIT_PRICE` give `unit_price`. A name written as in a program, such as `unitPrice`, stays."""
    name = unicodedata.normalize("NFC", untyped(column.strip())).replace("s[].", "_")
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


def structure_in(value: Any) -> list[Any] | dict[Any, Any] | None:
    try:
        found = read_structure(value)
    except BadValue:
        return None
    return found if isinstance(found, list | dict) else None


def keys_within(values: Sequence[Any]) -> tuple[list[str], bool]:
    """Those of a column's objects, and whether these come in lists."""
    found = [structure_in(value) for value in values if not isinstance(value, str) or value[:1] in "[{"]
    listed = [member for each in found if isinstance(each, list) for member in each if isinstance(member, dict)]
    objects = listed or [each for each in found if isinstance(each, dict)]
    return list(dict.fromkeys(key for each in objects for key in each if isinstance(key, str)))[:_MOST_KEYS], bool(
        listed
    )


def share(values: Sequence[Any], test: Callable[[Any], object]) -> float:
    return sum(bool(test(value)) for value in values) / max(len(values), 1)


def read_text(value: Any) -> Any:
    if isinstance(value, str):
        return None if value in _NO_TEXT else clean_text(value) or None
    return None if numbers.is_missing(value) else value


def read_label(value: Any) -> Any:
    value = read_text(value)
    if isinstance(value, list):
        return [read_label(member) for member in value]
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return value if value is None or isinstance(value, dict) else str(value)


def _split_at(mark: str) -> tuple[str, Read]:
    def read(value: Any) -> list[str] | None:
        parts = value if isinstance(value, list) else str(read_text(value) or "").split(mark)
        return [part for part in map(clean_text, map(str, parts)) if part] or None

    return f"a list, split at {mark!r}", read


class Kinds:
    def __init__(self, columns: Columns, text: Iterable[str], number: Iterable[str]) -> None:
        self._columns = columns
        self.text = set(columns.resolve_all(text, "--text"))
        self.number = set(columns.resolve_all(number, "--number"))
        self.numeric: set[str] = set()
        """The columns that `fields` read as numbers."""

    def of(self, column: str) -> tuple[str, Read]:
        """The kind in words, and how to read it."""
        values = [value for value in self._columns.sample[column] if not numbers.is_missing(value)]
        typed, texts = self._columns.table.typed, [value for value in values if isinstance(value, str)]
        if column in self.number:
            return self._as_number(column)
        if column in self.text:
            return "text", read_label
        if not typed and share(values, lambda value: structure_in(value) is not None) >= CLEAR_MAJORITY:
            return "a list or an object", read_structure
        if column.endswith(":token_seq"):
            return ("text", read_text) if fold(column) in TITLE.names else _split_at(" ")
        if names_an_id(column) or column.endswith(":token") or _CODE_NAME.search(key_of(column).lower()):
            return "a label", read_label
        if share(values, times.looks_like_date) >= CLEAR_MAJORITY:
            return "a time, in Unix seconds", self._columns.time_format(column).read
        if _DATE_NAME.search(key_of(column)) and self._columns.holds_day_numbers(column):
            return "a time, in Unix seconds", self._columns.time_format(column).read
        if self._columns.lists_ids(column):
            return _split_at(",")
        if sum(map(bool, map(_BAR_LIST.search, texts))) >= 0.1 * max(len(values), 1):
            return _split_at("|")
        if fold(column) in _TAG_NAMES and any("," in text for text in texts):
            return _split_at(",")
        return self._of_typed(column, values) if typed else self._of_text(column, values)

    def _of_typed(self, column: str, values: list[Any]) -> tuple[str, Read]:
        if share(values, lambda value: type(value) in (int, float)) >= CLEAR_MAJORITY:
            return self._as_number(column)
        if share(values, lambda value: isinstance(value, str) and numbers.unit_of(value) == "") == 1:
            if "[]." in column:  # Shopify's API writes a variant's price so
                return self._as_number(column)
            self._columns.notes.append(
                f"{shown(column)} holds numbers as text, which are read as labels. If they are magnitudes, pass "
                f"--number {shown(column)}."
            )
        kinds = {str: "text", bool: "true or false", list: "a list", dict: "an object"}
        found = sorted({kinds.get(type(value), "numbers") for value in values})
        return " or ".join(found) or "text", read_text

    def _of_text(self, column: str, values: list[str]) -> tuple[str, Read]:
        if share(values, numbers.is_boolean_word) == 1:
            return "true or false", numbers.read_boolean
        if code := next(filter(_CODE_VALUE.fullmatch, values), None):
            return f"text, since it has values such as {shown(code)}", read_text
        # A bare zero needs no unit, and a formula that failed was meant to give a number.
        values = [value for value in values if value != "0" and not _FAILED_NUMBER.fullmatch(value)] or values
        units = Counter(unit for unit in map(numbers.unit_of, values) if unit is not None)
        usual, alike = units.most_common(1)[0] if units else ("", 0)
        if alike / max(len(values), 1) >= CLEAR_MAJORITY:
            return self._as_number(column)
        if 2 * alike > len(values):
            odd = next(value for value in values if numbers.unit_of(value) != usual)
            self._columns.notes.append(
                f"{shown(column)} is mostly numbers, but is read as text because of values such as {shown(odd)} on "
                f"line {self._columns.line_of(column, odd)}. Pass --number {shown(column)} to read it as numbers and "
                "report the others."
            )
        return "text", read_text

    def _as_number(self, column: str) -> tuple[str, Read]:
        spelling, detected = self._columns.number_format(column), column not in self.number

        def read(value: Any) -> Any:
            try:
                if detected and isinstance(value, str) and value[:1] == "0" and _CODE_VALUE.fullmatch(value):
                    raise BadValue(f"{shown(value)} has a leading zero")
                return spelling.read(value)
            except BadValue as error:
                # A size may be `One Size`. Rules compare prices, so a word there is a mistake.
                is_word = (
                    isinstance(value, str) and numbers.unit_of(value) is None and not _FAILED_NUMBER.fullmatch(value)
                )
                if detected and is_word and not re.search(r"price|\d[.,]\d", f"{fold(column)} {value}"):
                    return read_text(value)
                raise BadValue(f"{error}; if the column is text, pass --text {shown(column)}") from None

        return f"{NUMBER}{spelling}", read

    def fields(self, chosen: Iterable[str], noun: str) -> dict[str, Field]:
        """Claims the columns, each under its key."""
        found: dict[str, Field] = {}
        for column in chosen:
            if (key := key_of(column)) in found:
                raise UnreadableFile(f"Two columns would both be the {noun} {shown(key)}. Rename one, or --ignore it.")
            kind, read = self.of(column)
            self._columns.also(column, f"{noun} {key}: {kind}")
            found[key] = Field(column, read)
            if kind.startswith(NUMBER):
                self.numeric.add(column)
        return found
