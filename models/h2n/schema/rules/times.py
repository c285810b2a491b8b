"""Times in rules. Items and filters each write them as text or as Unix seconds, so both are compared as seconds."""

import re
from typing import Any, NamedTuple

from h2n.errors import InvalidInput
from h2n.schema.checks import check_time

# Narrower than ISO 8601, whose forms without hyphens, such as 20240101, are more often codes.
_TIME = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[-+]\d\d(:?\d\d)?)?)?", re.ASCII | re.IGNORECASE)
_RELATIVE = re.compile(r"now(?:([-+]\d{1,12}(?:\.\d{1,6})?)([smhd]))?", re.ASCII)
_MEANT_AS_TIME = re.compile(r"now\s*[-+].*|(19|20)\d\d-\d\d-\d\d([T ].*)?", re.ASCII | re.IGNORECASE)
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}


class FromNow(NamedTuple):
    seconds: float


def as_bound(value: Any) -> Any:
    """For `$lt` and the like. Elsewhere "now" stays a word."""
    if type(value) is str and (match := _RELATIVE.fullmatch(value)):
        return FromNow(float(match[1]) * _UNITS[match[2]] if match[1] else 0.0)
    return comparable(value)


def refuse_bad_time(value: Any, field: str) -> None:
    """Compared as text, it would silently match the wrong items."""
    if type(bound := as_bound(value)) is str and _MEANT_AS_TIME.fullmatch(bound):
        forms = "2026-01-31, 2026-01-31T08:00:00Z, or now-48h with s, m, h or d"
        raise InvalidInput(field, f"is not a valid time; write one as {forms}")


def comparable(value: Any) -> Any:
    """The value, with Unix seconds for any text that is a date or an RFC 3339 time. One without a zone is UTC."""
    if type(value) is list:
        return list(map(comparable, value))
    if type(value) is not str or not _TIME.fullmatch(value):
        return value
    try:
        return check_time(value.upper(), "")
    except InvalidInput:  # such as the part number 1234-56-78
        return value
