"""How a file is written."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Dialect:
    """What is left as None is detected."""

    encoding: str | None = None
    delimiter: str | None = None
    header_line: int | None = None
    decimal: Literal["point", "comma"] | None = None
    dates: Literal["day-first", "month-first"] | None = None
    timezone: str = "UTC"
    columns: str | None = None
    """The names for a file that has no header, with commas between."""
    sheet: str | None = None
