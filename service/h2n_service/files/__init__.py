"""Users' files: reading catalogues, logs and events, and writing them back. Internal; it never imports torch.

formats/, workspace                     bytes to a table of cells, in a temporary DuckDB database
columns, ids, numbers, times, kinds     which column has which of `h2n_common.roles`, and how its values are written
items                                   a catalogue: categories, features, attributes, availability, variants, sales
log, events                             what users did: interactions, event_types, orders
staging, staged_*, export               a whole file on its way to a server, and back
mailing                                 who gets a mailing, and the rows of its file
"""

from h2n_service.files.dialect import Dialect
from h2n_service.files.items import ItemColumns, ItemReader
from h2n_service.files.log import LogColumns, LogReader, LogRow
from h2n_service.files.rows import BadRow, UnreadableFile

__all__ = ["BadRow", "Dialect", "ItemColumns", "ItemReader", "LogColumns", "LogReader", "LogRow", "UnreadableFile"]
