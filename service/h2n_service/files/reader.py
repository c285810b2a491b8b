"""What the readers of catalogues, logs and events have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

from h2n_service.files.columns import Columns
from h2n_service.files.rows import counted


class Reader(ABC):
    def __init__(self, columns: Columns) -> None:
        self._columns = columns
        self.table = columns.table

    @abstractmethod
    def __iter__(self) -> Iterator[object]:
        """Streams the file as checked rows and `BadRow`s."""

    @property
    def readings(self) -> dict[str, str]:
        """How each column is read, in the file's order. The counts in it are complete after one whole iteration."""
        blanks = {
            column: f"; {counted(n, 'cell')} with a mark for no value" for column, n in self._columns.blanks.items()
        }
        return {column: self._columns.readings[column] + blanks.get(column, "") for column in self.table.columns}

    @property
    def notes(self) -> list[str]:
        return [*self.table.notes, *self._columns.notes]
