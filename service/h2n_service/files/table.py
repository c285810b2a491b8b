"""Opening a file of any supported format as a table."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from h2n_service.files.delimited import DelimitedTable
from h2n_service.files.json_rows import JsonTable
from h2n_service.files.parquet import ParquetTable
from h2n_service.files.rows import Table, UnreadableFile, shown
from h2n_service.files.source import Source


@dataclass(frozen=True)
class Dialect:
    """How a file is written. What is left as None is detected."""

    encoding: str | None = None
    delimiter: str | None = None
    header_line: int | None = None
    decimal: Literal["point", "comma"] | None = None
    dates: Literal["day-first", "month-first"] | None = None
    timezone: str = "UTC"


def open_table(
    path: str | Path, dialect: Dialect | None = None, expected: Callable[[str], bool] | None = None
) -> Table:
    """`expected` says whether a text is a likely column name, which helps to find a header below a title."""
    dialect = dialect or Dialect()
    source = Source(path)
    if source.head.startswith(b"PAR1"):
        return ParquetTable(source)
    encoding = source.encoding(dialect.encoding)
    with source.text(encoding) as text:
        start = text.read(2**16).lstrip()
    if not start:
        raise UnreadableFile("The file is empty.")
    if start.startswith(("```", "<", "//", "/*")) and dialect.header_line is None:
        raise UnreadableFile(
            f"The file starts with {shown(start.splitlines()[0])}, which is markup or a comment, not data. "
            "H2N reads CSV, TSV, JSON, JSON Lines and Parquet."
        )
    if start[0] == "{" or (start[0] == "[" and not start[1:2].isalpha()):
        return JsonTable(source, encoding)
    delimiter = "\t" if dialect.delimiter in ("tab", "\\t") else dialect.delimiter
    if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n'):
        raise UnreadableFile(f"--delimiter takes one character or the word tab, not {shown(delimiter)}.")
    return DelimitedTable(source, encoding, expected or (lambda name: False), delimiter, dialect.header_line)
