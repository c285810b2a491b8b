"""Ids, which are kept as they are: `007` is not `7`."""

import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any

from h2n.schema.checks import DEFAULT_LIMITS, check_id
from h2n_common.roles import untyped
from h2n_service.files.numbers import is_missing
from h2n_service.files.rows import BadValue, shown
from h2n_service.files.spreadsheet import MISSING_IDS

_ID_NAME = re.compile(r"(?:^|[\W_])(?i:ids?)$|[a-z0-9](Ids?|IDs?)$")
_ROUNDED = re.compile(r"\d([.,]\d+)?E\+\d\d")
_FLOAT = re.compile(r"\d+[.,]0(0{3,})?|\d(?:\.(\d+))?[eE]\+(\d\d)", re.ASCII)
# Printable ASCII that starts with a letter or a digit, has no space or plus, and is no mark for a missing id.
PLAIN = (
    f"regexp_full_match({{0}}, '[0-9A-Za-z][!-*,-~]*') AND strlen({{0}}) <= {DEFAULT_LIMITS.id_length} "
    f"AND (strlen({{0}}) > 4 OR {{0}} NOT IN {tuple(sorted(filter(str.isalpha, MISSING_IDS)))})",
    "{0}",
)


def names_an_id(column: str) -> bool:
    return _ID_NAME.search(untyped(column)) is not None


def saved_as_floats(cells: Sequence[str]) -> bool:
    """As pandas writes whole numbers (`301.0`), or numpy (`3.010e+02`), or R, which writes only some as `1e+05`."""
    texts = [cell for cell in cells if cell not in MISSING_IDS]
    others = [text for text in texts if type(text) is not str or not _FLOAT.fullmatch(text)]
    return bool(texts) and (not others or (all(map(str.isdigit, others)) and any("e+" in text for text in texts)))


def _whole(text: str) -> str:
    if not (found := _FLOAT.fullmatch(text)):
        return text
    if not found[3]:
        return re.split("[.,]", text)[0]
    number, is_cut = Decimal(text), len(found[2] or "") < int(found[3])
    if number >= 2**53 or (is_cut and (found[2] or "E" in text)):
        raise BadValue(f"{shown(text)} is an id that a spreadsheet has rounded, or another program; export it as text")
    return str(int(number)) if number == int(number) else text


def id_reader(name: str, typed: bool, from_floats: bool) -> Callable[[Any], str | None]:
    def read(value: Any) -> str | None:
        if type(value) is str and not typed:
            if value in MISSING_IDS:
                return None
            if from_floats:
                value = _whole(value)
            elif "E+" in value and _ROUNDED.fullmatch(value):
                raise BadValue(f"{shown(value)} is an id that a spreadsheet has rounded; export it as text")
        elif type(value) is int:
            value = str(value)
        elif not isinstance(value, str) and is_missing(value):
            return None
        elif isinstance(value, float) and abs(value) < 2**53 and value == int(value):
            value = int(value)
        return check_id(value, name) if value != "" else None

    return read
