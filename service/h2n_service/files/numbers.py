"""Numbers and booleans as people write them."""

import math
import re
import sys
import unicodedata
from dataclasses import dataclass

from h2n.schema.checks import LARGEST_NUMBER
from h2n_service.files.rows import BadValue, shown

POINT, COMMA = "point", "comma"

_MISSING = frozenset({"", "-", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n"})
_BOOLEANS = {
    **dict.fromkeys(["true", "yes", "wahr", "vrai", "verdadero", "vero", "waar"], True),
    **dict.fromkeys(["false", "no", "falsch", "faux", "falso", "onwaar"], False),
}
_SHORT_BOOLEANS = {"t": True, "y": True, "1": True, "1.0": True, "f": False, "n": False, "0": False, "0.0": False}
_PATTERNS = {
    POINT: re.compile(r"[-+]?(?=\.?\d)([1-9]\d{0,2}([, ']\d{3})+|\d*)(\.\d+)?([eE][-+]?\d+)?", re.ASCII),
    COMMA: re.compile(r"[-+]?(?=,?\d)([1-9]\d{0,2}([. ']\d{3})+|\d*)(,\d+)?([eE][-+]?\d+)?", re.ASCII),
}
_TO_PYTHON = {POINT: str.maketrans("", "", ", '"), COMMA: str.maketrans(",", ".", ". '")}
_PLAIN = re.compile(r"-?\d+(\.\d+)?", re.ASCII)
_WITH_UNIT = re.compile(r"([-+]?)([$€£¥₹] ?)?([-+]?[\d.,' ]*\d)( ?[%$€£¥₹]| [^\W\d_][\w/]{0,7})?")
PLAIN = "regexp_full_match({0}, '-?[0-9]{1,15}([.][0-9]+)?')", "try_cast({0} AS DOUBLE)"


def is_missing(value: object) -> bool:
    """Whether a cell of a column of numbers, times or booleans stands for no value."""
    if isinstance(value, str):
        return value.strip().lower() in _MISSING
    return value is None or (isinstance(value, float) and math.isnan(value))


def split_unit(text: str) -> tuple[str, str]:
    """`$3.50` gives ("3.50", "$"), and `12 kg` gives ("12", "kg")."""
    text = text.strip()
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("−", "-").replace("’", "'")
    if found := _WITH_UNIT.fullmatch(text):
        return found[1] + found[3], "".join(part.strip() for part in (found[2], found[4]) if part)
    return text, ""


def readings(digits: str) -> dict[str, float]:
    """The value under each decimal mark that can explain the text. `1,234` has two, and they differ."""
    return {
        mark: float(digits.translate(_TO_PYTHON[mark]))
        for mark, pattern in _PATTERNS.items()
        if pattern.fullmatch(digits)
    }


def unit_of(text: str) -> str | None:
    """Empty for a bare number; None if the text is no number."""
    digits, unit = split_unit(text)
    return unit if readings(digits) else None


@dataclass(frozen=True)
class NumberFormat:
    """How one column writes its numbers."""

    decimal: str = POINT
    unit: str = ""

    def read(self, value: object) -> float | None:
        """Whole numbers come back as int, so that `12`, `12.0` and `1.2E+01` are one value."""
        if isinstance(value, str) and self.decimal == POINT and not self.unit and _PLAIN.fullmatch(value):
            number = float(value)
        elif is_missing(value):
            return None
        elif isinstance(value, str):
            number = self._from_text(value)
        elif isinstance(value, int) and not isinstance(value, bool):
            if abs(value) <= sys.float_info.max:
                return value
            number = math.inf
        elif isinstance(value, float):
            number = value
        else:
            raise BadValue(f"{shown(value)} is not a number")
        if not math.isfinite(number):
            raise BadValue(f"{shown(value)} is not a finite number")
        return int(number) if number.is_integer() and abs(number) < 2**53 else number

    def read_if_number(self, value: object) -> float | None:
        """In whatever unit. None for anything else."""
        try:
            number = self.read(split_unit(value)[0] if isinstance(value, str) and not self.unit else value)
        except BadValue:
            return None
        return number if number is None or abs(number) <= LARGEST_NUMBER else None

    def _from_text(self, text: str) -> float:
        digits, unit = split_unit(text)
        found = readings(digits)
        if found and self.decimal not in found:
            raise BadValue(f"{shown(text)} is not written with a decimal {self.decimal}, as the other numbers are")
        if not found:
            raise BadValue(f"{shown(text)} is not a number")
        number = found[self.decimal]
        if unit != self.unit and (unit or (self.unit == "%" and number)):
            raise BadValue(f"{shown(text)} is not in the unit of the other numbers ({self.unit or 'none'})")
        return number / 100 if unit == "%" else number

    def __str__(self) -> str:
        unit = {"": "", "%": ", percentages as fractions"}.get(self.unit, f", in {self.unit}")
        return f"{unit}{', with a decimal comma' if self.decimal == COMMA else ''}"


def is_boolean_word(value: object) -> bool:
    return isinstance(value, bool) or (isinstance(value, str) and value.strip().lower() in _BOOLEANS)


def read_boolean(value: object) -> bool | None:
    if is_missing(value):
        return None
    word = str(value).strip().lower()
    answer = _BOOLEANS.get(word, _SHORT_BOOLEANS.get(word))
    if answer is None:
        raise BadValue(f"{shown(value)} is not true or false")
    return answer
