"""Users' files: reading catalogues, logs and events, and writing them back. Internal; it never imports torch.

source, delimited, json_rows, parquet, table    bytes to rows of cells
numbers, times, columns                         what a column means and how its values are written
features, categories, items, log                rows to items and interactions
event_types, events                             rows to events
staging, staged_events, export                  a whole file on its way to a server, and back
mailing                                         who gets a mailing, and the rows of its file
"""

from h2n_service.files.items import ItemColumns, ItemReader, ItemRow
from h2n_service.files.log import LogColumns, LogReader, LogRow
from h2n_service.files.rows import BadRow, Row, UnreadableFile
from h2n_service.files.table import Dialect, open_table

__all__ = [
    "BadRow",
    "Dialect",
    "ItemColumns",
    "ItemReader",
    "ItemRow",
    "LogColumns",
    "LogReader",
    "LogRow",
    "Row",
    "UnreadableFile",
    "open_table",
]
