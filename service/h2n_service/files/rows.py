"""What every reader yields or raises."""

import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from h2n.errors import H2NError, InvalidInput

# Rows may hold embeddings or long texts, and a batch of those should still be small.
BATCH_ROWS = 256

T = TypeVar("T")


class UnreadableFile(H2NError):
    """The file as a whole cannot be read, or is ambiguous. The message names the cause and the remedy."""


class Doubt(UnreadableFile):
    """The file could mean several things. Each choice is a description, and the arguments that say so."""

    def __init__(self, question: str, choices: Sequence[tuple[str, Sequence[str]]]) -> None:
        super().__init__("\n".join([question, *(f"  {shlex.join(flags)}: {meaning}" for meaning, flags in choices)]))
        self.question, self.choices, self.takes_several = question, choices, False


class BadValue(ValueError):
    """One cell cannot be read. The message follows the column's name."""


@dataclass(frozen=True)
class BadRow:
    line: int
    problem: str
    unit: str = "line"

    def __str__(self) -> str:
        return f"{self.unit} {self.line}: {self.problem}"


@dataclass
class Batch:
    """Some rows, column by column. An empty cell is None."""

    numbers: Sequence[int]  # in the table. Several rows may come from one line
    lines: Sequence[int]
    cells: Mapping[str, Sequence[Any]]
    problems: dict[int, str] = field(default_factory=dict)
    """By position, the first thing found wrong with each bad row."""

    def map(self, convert: Callable[..., T], *columns: Sequence[Any]) -> list[T | None]:
        """A new column from others. A row for which `convert` raises InvalidInput is bad from then on."""
        results: list[T | None] = []
        for position, values in enumerate(zip(*columns, strict=True)):
            try:
                results.append(None if position in self.problems else convert(*values))
            except InvalidInput as error:
                self.problems[position] = f"{error.field}: {error.problem}"
                results.append(None)
        return results


def shown(value: object) -> str:
    """A value for a message: quoted, short, and with control characters escaped."""
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def tally(rows_by_value: Mapping[Any, int], most: int = 20) -> str:
    """Such as `'read' (2 rows), 'star' (1 row)`."""
    ranked = sorted(rows_by_value.items(), key=lambda pair: -pair[1])
    listed = ", ".join(f"{shown(value)} ({counted(rows, 'row')})" for value, rows in ranked[:most])
    return f"{listed} and more" if ranked[most:] else listed
