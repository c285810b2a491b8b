"""From bytes to a table of cells. The format is told from the content, never from the name."""

import re
from collections.abc import Callable

from h2n_service.files.dialect import Dialect
from h2n_service.files.formats import delimited, feeds, json_rows, parquet
from h2n_service.files.formats.source import Source
from h2n_service.files.formats.table import Table
from h2n_service.files.rows import UnreadableFile, shown


def open_table(source: Source, dialect: Dialect, expected: Callable[[str], bool]) -> Table:
    """`expected` says whether a text is a likely column name, which helps to find a header below a title."""
    load: Callable[[Source], Table] = parquet.load
    if not source.head.startswith(b"PAR1"):
        with source.text() as text:
            if not (start := text.read(2**16).lstrip()):
                raise UnreadableFile("The file is empty.")
        is_feed = start[0] == "<" and not re.search("(?i)<(!doctype )?html", start[:1000])
        if start.startswith(("```", "<", "//", "/*")) and dialect.header_line is None and not is_feed:
            raise UnreadableFile(f"The file starts with {shown(start.splitlines()[0])}, which is markup or a comment.")
        if dialect.header_line or not (is_feed or start[0] == "{" or (start[0] == "[" and not start[1:2].isalpha())):
            return delimited.load(source, dialect, expected)
        load = feeds.load if is_feed else json_rows.load
    if dialect.columns:
        raise UnreadableFile("--columns is for a table without a header. JSON, XML and Parquet name their own columns.")
    return load(source)
