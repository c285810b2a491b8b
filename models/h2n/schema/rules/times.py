"""Times in rules. Items and filters each write them as text or as Unix seconds, so both are compared as seconds."""

import re
from typing import Any

from h2n.errors import InvalidInput
from h2n.schema.checks import check_time

# Narrower than ISO 8601, whose forms without hyphens, such as 20240101, are more often codes.
_TIME = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[-+]\d\d(:?\d\d)?)?)?", re.ASCII | re.IGNORECASE)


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
