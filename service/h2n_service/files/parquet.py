"""Parquet, a batch of rows at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from h2n_service.files.rows import BadRow, Row, UnreadableFile
from h2n_service.files.source import Source

BATCH_ROWS = 4096


class ParquetTable:
    unit = "row"
    typed = True
    delimiter: str | None = None

    def __init__(self, source: Source) -> None:
        self._source = source
        self._done = 0
        self.description = source.describe("Parquet")
        self.notes: list[str] = []
        with self._open() as file:
            self.columns: list[str] = file.schema_arrow.names
            self._total: int = file.metadata.num_rows

    @contextmanager
    def _open(self) -> Iterator[Any]:
        try:
            import pyarrow
            import pyarrow.parquet
        except ImportError as error:
            raise UnreadableFile("Reading Parquet needs pyarrow: pip install 'h2n-bandit[parquet]'") from error
        with self._source.binary() as stream:
            try:
                yield pyarrow.parquet.ParquetFile(stream)
            except (pyarrow.ArrowException, OSError) as error:
                raise UnreadableFile(f"The Parquet file is damaged or cut short: {error}") from error

    def __iter__(self) -> Iterator[Row | BadRow]:
        self._done = 0
        number = 0
        with self._open() as file:
            for batch in file.iter_batches(BATCH_ROWS, use_threads=False):
                for cells in zip(*map(_python_values, batch.columns), strict=True):
                    number += 1
                    yield Row(number, dict(zip(self.columns, cells, strict=True)))
                self._done = number

    def progress(self) -> float:
        return self._done / max(self._total, 1)


def _python_values(column: Any) -> list[Any]:
    import pyarrow

    if pyarrow.types.is_timestamp(column.type):
        # Python's datetime has no nanoseconds.
        column = column.cast(pyarrow.timestamp("us", column.type.tz), safe=False)
    values: list[Any] = column.to_pylist()
    if pyarrow.types.is_map(column.type):
        return [None if pairs is None else dict(pairs) for pairs in values]
    return values
