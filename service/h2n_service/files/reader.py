"""What the readers of catalogues, logs and events have in common."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from h2n_service.files.columns import Columns
from h2n_service.files.rows import Batch, counted

T = TypeVar("T")
Advance = Callable[[float], None]


class Reader:
    """Bad rows are left in `db`."""

    def __init__(self, columns: Columns) -> None:
        self._columns = columns
        self.table, self.db = columns.table, columns.db

    @property
    def readings(self) -> dict[str, str]:
        """How each column is read, in the file's order. The counts in it are complete once the rows have been read."""
        blanks = {
            column: f"; {counted(n, 'cell')} with a mark for no value" for column, n in self._columns.blanks.items()
        }
        return {column: self._columns.readings[column] + blanks.get(column, "") for column in self.table.columns}

    @property
    def notes(self) -> list[str]:
        return [*self.table.notes, *self._columns.notes]

    def _converted(
        self, convert: Callable[[Batch], Sequence[T | None]], advance: Advance, columns: Sequence[str] | None = None
    ) -> Iterator[T]:
        """For what SQL cannot judge, such as features: the good rows, a batch at a time."""
        done, total = 0, len(self.table)
        for batch in self.table.batches(columns):
            rows = convert(batch)
            if batch.problems:
                self.db.reject((batch.lines[position], problem) for position, problem in batch.problems.items())
            yield from (row for position, row in enumerate(rows) if position not in batch.problems and row is not None)
            advance((done := done + len(rows)) / total)
