"""What every reader yields or raises."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from h2n.errors import H2NError


class UnreadableFile(H2NError):
    """The file as a whole cannot be read, or is ambiguous. The message names the cause and the remedy."""


class BadValue(ValueError):
    """One cell cannot be read. The message follows the column's name."""


class Row(NamedTuple):
    line: int
    values: dict[str, Any]


@dataclass(frozen=True)
class BadRow:
    line: int
    problem: str
    unit: str = "line"

    def __str__(self) -> str:
        return f"{self.unit} {self.line}: {self.problem}"


class Table(Protocol):
    """A file's rows, whatever its format. Each iteration streams the file from its start."""

    columns: list[str]
    description: str
    notes: list[str]
    """What was passed over, such as a title. Complete after one whole iteration."""
    unit: str
    """What `Row.line` counts: lines, or rows in a format that has no lines."""
    typed: bool
    """False when every cell is text, so that a number cannot be told from a label by its type."""
    delimiter: str | None

    def __iter__(self) -> Iterator[Row | BadRow]: ...

    def progress(self) -> float:
        """The share of the file that the latest iteration has read."""


def shown(value: object) -> str:
    """A value for a message: quoted, short, and with control characters escaped."""
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
