"""Parquet, a batch of rows at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from h2n_service.files.rows import BATCH_ROWS, Batch, Table, UnreadableFile
from h2n_service.files.source import Source


class ParquetTable(Table):
    unit = "row"

    def __init__(self, source: Source) -> None:
        super().__init__(source.describe("Parquet"))
        self._source, self._done = source, 0
        with self._open() as file:
            self.columns = file.schema_arrow.names
            self._total: int = file.metadata.num_rows

    @contextmanager
    def _open(self) -> Iterator[Any]:
        try:
            import pyarrow.parquet
        except ImportError as error:
            raise UnreadableFile("Reading Parquet needs pyarrow: pip install 'h2n-bandit[parquet]'") from error
        with self._source.binary() as stream:
            try:
                yield pyarrow.parquet.ParquetFile(stream)
            except (pyarrow.ArrowException, OSError) as error:
                raise UnreadableFile(f"The Parquet file is damaged or cut short: {error}") from error

    def __iter__(self) -> Iterator[Batch]:
        first = 1
        with self._open() as file:
            for batch in file.iter_batches(BATCH_ROWS, use_threads=False):
                cells = dict(zip(self.columns, map(_python_values, batch.columns), strict=True))
                yield Batch(range(first, first + len(batch)), cells)
                self._done = first = first + len(batch)

    def progress(self) -> float:
        return self._done / (self._total + 1)


def _python_values(column: Any) -> list[Any]:
    import pyarrow

    if pyarrow.types.is_timestamp(column.type):
        # Python's datetime has no nanoseconds.
        column = column.cast(pyarrow.timestamp("us", column.type.tz), safe=False)
    values: list[Any] = column.to_pylist()
    if pyarrow.types.is_map(column.type):
        return [None if pairs is None else dict(pairs) for pairs in values]
    return values
