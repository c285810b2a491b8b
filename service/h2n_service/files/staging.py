"""A whole file, checked and held on disk, before anything is sent.

So a bad row on the last line is reported while nothing has changed, and memory does not grow with the file.
"""

import marshal
import sqlite3
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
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
            CREATE TABLE aliases (item_id TEXT, alias TEXT, source TEXT, PRIMARY KEY (item_id, alias));
            CREATE INDEX aliases_by_alias ON aliases (alias);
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
            item_id, aliases, row = row.item.id, row.aliases, row._replace(aliases=())
            others = [(item_id, alias, source) for source, alias in aliases if alias != item_id]
            self._db.executemany("INSERT OR IGNORE INTO aliases VALUES (?, ?, ?)", others)
            body = _packed(row)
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
        self._drop_doubtful_aliases()
        self._note_inactive()

    def _drop_doubtful_aliases(self) -> None:
        """An id belongs to one item. A column that has other items' ids counts in the same numbers as they do."""
        query = "SELECT source, min(alias) FROM aliases JOIN items ON id = alias GROUP BY 1"
        for source, example in self._db.execute(query).fetchall():
            self._db.execute("DELETE FROM aliases WHERE source = ?", (source,))
            self.notes.append(
                f"{shown(source)} gives no aliases, as it has other items' ids, such as {shown(example)}."
            )
        shared = "SELECT alias FROM aliases GROUP BY 1 HAVING count(*) > 1"
        count, example = self._db.execute(f"SELECT count(*), min(alias) FROM ({shared})").fetchone()
        if count:
            self._db.execute(f"DELETE FROM aliases WHERE alias IN ({shared})")
            self.notes.append(
                f"Shared by several items, and so no alias: {counted(count, 'id')}, such as {shown(example)}."
            )

    @property
    def has_aliases(self) -> bool:
        return self._db.execute("SELECT 1 FROM aliases").fetchone() is not None

    def owner(self, alias: str) -> str | None:
        found: str | None = self._db.execute("SELECT min(item_id) FROM aliases WHERE alias = ?", (alias,)).fetchone()[0]
        return found

    def drop_alias(self, alias: str) -> int:
        return self._db.execute("DELETE FROM aliases WHERE alias = ?", (alias,)).rowcount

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
        for item_id, body in self._db.execute("SELECT id, body FROM items ORDER BY rowid"):
            rows = self._db.execute("SELECT alias FROM aliases WHERE item_id = ? ORDER BY rowid", (item_id,))
            item, aliases = _unpacked(item_id, body).item, tuple(alias for (alias,) in rows)
            yield replace(item, aliases=aliases) if aliases else item

    def __contains__(self, item_id: str) -> bool:
        return self._db.execute("SELECT 1 FROM items WHERE id = ?", (item_id,)).fetchone() is not None


def _packed(row: ItemRow) -> tuple[bytes, str | None, float | None]:
    line, item, *rest = row
    reason = None if item.active is None else row.listed or row.stocked or ""
    return marshal.dumps((line, _AFTER_ID(item), tuple(rest))), reason, item.expires_at


def _unpacked(item_id: str, body: bytes) -> ItemRow:
    line, fields, rest = marshal.loads(body)
    return ItemRow(line, Item(item_id, *fields), *rest)
