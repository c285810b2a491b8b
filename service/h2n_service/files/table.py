"""Opening a file of any supported format as a table."""

from collections.abc import Callable

from h2n_service.files.delimited import DelimitedTable
from h2n_service.files.dialect import Dialect
from h2n_service.files.json_rows import JsonTable
from h2n_service.files.parquet import ParquetTable
from h2n_service.files.rows import Table, UnreadableFile, shown
from h2n_service.files.source import Source


def open_table(source: Source, dialect: Dialect, expected: Callable[[str], bool]) -> Table:
    """`expected` says whether a text is a likely column name, which helps to find a header below a title."""
    start = ""
    if not source.head.startswith(b"PAR1"):
        with source.text() as text:
            if not (start := text.read(2**16).lstrip()):
                raise UnreadableFile("The file is empty.")
        if start.startswith(("```", "<", "//", "/*")) and dialect.header_line is None:
            raise UnreadableFile(
                f"The file starts with {shown(start.splitlines()[0])}, which is markup or a comment, not data. "
                "H2N reads CSV, TSV, JSON, JSON Lines and Parquet."
            )
        if start[0] != "{" and (start[0] != "[" or start[1:2].isalpha()):
            return DelimitedTable(source, dialect, expected)
    if dialect.columns:
        raise UnreadableFile("--columns is for CSV and TSV without a header. JSON and Parquet name their own columns.")
    return JsonTable(source) if start else ParquetTable(source)
