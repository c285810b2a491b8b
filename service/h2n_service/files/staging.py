"""A whole file, checked and held on disk, before anything is sent.

So a bad row on the last line is reported while nothing has changed, and memory does not grow with the file.
"""

import marshal
import sqlite3
import time
from collections.abc import Callable, Iterator
from operator import attrgetter
from typing import Any, Self

from h2n.errors import InvalidInput
from h2n.schema.items import Item
from h2n_service.files.items import ItemReader
from h2n_service.files.reader import Reader
from h2n_service.files.rows import BadRow, counted, shown
from h2n_service.files.variants import ItemRow

Advance = Callable[[float], None]

PROGRESS_ROWS = 2000
MOST_REASONS = 20
_AFTER_ID = attrgetter("categories", "features", "active", "expires_at", "vector", "attributes", "blocked")


class Staged:
    """A temporary database, deleted on closing."""

    def __init__(self) -> None:
        self._db = sqlite3.connect("", check_same_thread=False)
        self._db.executescript("""
            PRAGMA journal_mode = OFF;
            PRAGMA cache_size = -32000;
            CREATE TABLE bad (line INTEGER, problem TEXT, unit TEXT);
            CREATE TABLE items (id TEXT UNIQUE, body BLOB, inactive TEXT, expiry REAL);
        """)
        self.count = 0
        self.bad_count = 0
        self.notes: list[str] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._db.close()

    def _good(self, reader: Reader, advance: Advance) -> Iterator[Any]:
        for number, row in enumerate(reader):
            if number % PROGRESS_ROWS == 0:
                advance(reader.table.progress())
            if isinstance(row, BadRow):
                self._reject(row)
            else:
                yield row

    def _reject(self, row: BadRow) -> None:
        self.bad_count += 1
        problem = row.problem.encode(errors="backslashreplace").decode()
        self._db.execute("INSERT INTO bad VALUES (?, ?, ?)", (row.line, problem, row.unit))

    def bad_rows(self) -> Iterator[BadRow]:
        return (BadRow(*row) for row in self._db.execute("SELECT * FROM bad ORDER BY line, rowid"))


class StagedItems(Staged):
    """Iterating gives each item once, with all its rows joined."""

    def load(self, reader: ItemReader, advance: Advance) -> None:
        repeats = joined = 0
        unit = reader.table.unit
        for row in self._good(reader, advance):
            item_id, body = row.item.id, _packed(row)
            if self._db.execute("INSERT OR IGNORE INTO items VALUES (?, ?, ?, ?)", (item_id, *body)).rowcount:
                self.count += 1
                continue
            first = _unpacked(*self._db.execute("SELECT id, body FROM items WHERE id = ?", (item_id,)).fetchone())
            if row[1:] == first[1:]:
                repeats += 1
                continue
            try:
                body = _packed(reader.variants.merged(first, row))
            except InvalidInput as error:
                problem = f"the id {shown(item_id)} is also on {unit} {first.line}, and {error.field} {error.problem}"
                self._reject(BadRow(row.line, problem, unit))
                continue
            self._db.execute("UPDATE items SET body = ?, inactive = ?, expiry = ? WHERE id = ?", (*body, item_id))
            joined += 1
        if repeats:
            self.notes.append(f"Exact repeats of an earlier row are imported once: {counted(repeats, 'row')}.")
        if joined:
            self.notes.append(f"Joined to their item, as its variants or categories: {counted(joined, 'row')}.")
        self._note_inactive()

    def _note_inactive(self) -> None:
        query = "SELECT inactive, count(*) FROM items WHERE inactive NOT NULL GROUP BY 1 ORDER BY 2 DESC"
        reasons = dict(self._db.execute(query))
        if reasons:
            inactive = {reason: count for reason, count in reasons.items() if reason}
            why = "".join(f" {count:,} as {reason}." for reason, count in list(inactive.items())[:MOST_REASONS])
            self.notes.append(f"Inactive, and so not recommended: {counted(sum(inactive.values()), 'item')}.{why}")
        if expired := self._db.execute("SELECT count(*) FROM items WHERE expiry <= ?", (time.time(),)).fetchone()[0]:
            self.notes.append(f"Already expired, and so never recommended: {counted(expired, 'item')}.")

    def __iter__(self) -> Iterator[Item]:
        return (_unpacked(*row).item for row in self._db.execute("SELECT id, body FROM items ORDER BY rowid"))

    def __contains__(self, item_id: str) -> bool:
        return self._db.execute("SELECT 1 FROM items WHERE id = ?", (item_id,)).fetchone() is not None


def _packed(row: ItemRow) -> tuple[bytes, str | None, float | None]:
    line, item, *rest = row
    reason = None if item.active is None else row.listed or row.stocked or ""
    return marshal.dumps((line, _AFTER_ID(item), tuple(rest))), reason, item.expires_at


def _unpacked(item_id: str, body: bytes) -> ItemRow:
    line, fields, rest = marshal.loads(body)
    return ItemRow(line, Item(item_id, *fields), *rest)
