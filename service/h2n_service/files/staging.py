"""A whole file, checked and held in its workspace. So a bad last line is reported while nothing has changed."""

import marshal
import time
from base64 import b64decode, b64encode
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby
from operator import attrgetter, itemgetter

from h2n.errors import InvalidInput
from h2n.schema.items import Item
from h2n_service.files.items import ItemReader
from h2n_service.files.reader import Advance
from h2n_service.files.rows import counted, shown
from h2n_service.files.variants import ItemRow
from h2n_service.files.workspace import Workspace

MOST_REASONS = 20
_AFTER_ID = attrgetter("categories", "features", "active", "expires_at", "vector", "attributes", "blocked")


class Staged:
    def __init__(self, db: Workspace) -> None:
        self.db, self.count, self.notes = db, 0, list[str]()


class StagedItems(Staged):
    """Iterating gives each item once, with all its rows joined."""

    def __init__(self, reader: ItemReader, advance: Advance) -> None:
        super().__init__(db := reader.db)
        self._reader, self._joins = reader, Counter[bool]()
        columns = "n BIGINT, id TEXT, body TEXT, inactive TEXT, expiry DOUBLE, aliases TEXT"
        db.run(f"CREATE TABLE rows ({columns}); CREATE TABLE items ({columns})")
        db.append("rows", (_packed(n, row) for n, row in enumerate(reader.rows(advance))))
        db.run("CREATE TABLE repeated AS SELECT id FROM rows GROUP BY 1 HAVING count(*) > 1")
        db.run("INSERT INTO items FROM rows ANTI JOIN repeated USING (id)")
        several = db.rows("SELECT id, n, body FROM rows SEMI JOIN repeated USING (id) ORDER BY id, n")
        db.append("items", (self._joined(rows) for _, rows in groupby(several, itemgetter(0))))
        pairs = """SELECT id, n, unnest(p) pair, generate_subscripts(p, 1) place
            FROM (SELECT id, n, from_json(aliases, '[["TEXT"]]') p FROM rows WHERE aliases NOT NULL)"""
        db.run(
            f"""CREATE TABLE aliases AS SELECT id item_id, pair[2] AS alias,
            arg_min(pair[1], n * 100000 + place) source, min(n * 100000 + place) place
            FROM ({pairs}) WHERE pair[2] != id GROUP BY 1, 2; DROP TABLE rows"""
        )
        self.count = db.one("SELECT count(*) FROM items")
        if repeats := self._joins[False]:
            self.notes.append(f"Exact repeats of an earlier row are imported once: {counted(repeats, 'row')}.")
        if joined := self._joins[True]:
            self.notes.append(f"Joined to their item, as its variants or categories: {counted(joined, 'row')}.")
        self._drop_doubtful_aliases()
        self._note_inactive()

    def _joined(self, rows: Iterator[tuple[str, int, str]]) -> tuple[object, ...]:
        item_id, n, body = next(rows)
        whole = _unpacked(item_id, body)
        for row in (_unpacked(item_id, body) for *_, body in rows):
            try:
                if is_new := row[1:] != whole[1:]:
                    whole = self._reader.variants.merged(whole, row)
                self._joins[is_new] += 1
            except InvalidInput as error:
                place = f"{self.db.unit} {whole.line}"
                self.db.reject(
                    [(row.line, f"the id {shown(item_id)} is also on {place}, and {error.field} {error.problem}")]
                )
        return _packed(n, whole)

    def _drop_doubtful_aliases(self) -> None:
        """An id belongs to one item. A column that has other items' ids counts in the same numbers as they do."""
        for source, example in self.db.run(
            "SELECT source, min(alias) FROM aliases JOIN items ON id = alias GROUP BY 1"
        ):
            self.db.run("DELETE FROM aliases WHERE source = ?", source)
            self.notes.append(
                f"{shown(source)} gives no aliases, as it has other items' ids, such as {shown(example)}."
            )
        shared = "SELECT alias FROM aliases GROUP BY 1 HAVING count(*) > 1"
        [(count, example)] = self.db.run(f"SELECT count(*), min(alias) FROM ({shared})")
        if count:
            self.db.run(f"DELETE FROM aliases WHERE alias IN ({shared})")
            self.notes.append(
                f"Shared by several items, and so no alias: {counted(count, 'id')}, such as {shown(example)}."
            )

    def _note_inactive(self) -> None:
        query = "SELECT inactive, count(*) FROM items WHERE inactive NOT NULL GROUP BY 1 ORDER BY 2 DESC, 1"
        if reasons := dict(self.db.run(query)):
            inactive = {reason: count for reason, count in reasons.items() if reason}
            why = "".join(f" {count:,} as {reason}." for reason, count in list(inactive.items())[:MOST_REASONS])
            self.notes.append(f"Inactive, and so not recommended: {counted(sum(inactive.values()), 'item')}.{why}")
        if expired := self.db.one("SELECT count(*) FROM items WHERE expiry <= ?", time.time()):
            self.notes.append(f"Already expired, and so never recommended: {counted(expired, 'item')}.")

    def __iter__(self) -> Iterator[Item]:
        listed = "SELECT item_id id, list(alias ORDER BY place) others FROM aliases GROUP BY 1"
        query = f"SELECT id, body, others FROM items LEFT JOIN ({listed}) USING (id) ORDER BY n"
        for item_id, body, aliases in self.db.rows(query):
            item = _unpacked(item_id, body).item
            yield replace(item, aliases=tuple(aliases)) if aliases else item

    @property
    def has_aliases(self) -> bool:
        return bool(self.db.one("SELECT count(*) FROM aliases"))

    def compare(self, stored: Iterable[Item]) -> "Comparison":
        self.db.run("CREATE TABLE stored (id TEXT, alias TEXT, is_blocked BOOLEAN)")
        rows = ((item.id, alias, bool(item.blocked)) for item in stored for alias in (None, *(item.aliases or ())))
        self.db.append("stored", rows)
        return Comparison(self.db)


class Comparison:
    """Of a file's items with those that a server has."""

    def __init__(self, db: Workspace) -> None:
        self._db = db
        self.stored: int = db.one("SELECT count(*) FROM stored WHERE alias IS NULL")

    def unlisted(self) -> list[str]:
        """But for blocked ones. One that was removed would be back in service as soon as a file listed it again."""
        return self._ids("SELECT id FROM stored ANTI JOIN items USING (id) WHERE alias IS NULL AND NOT is_blocked")

    def now_aliases(self, source: str | None = None) -> list[str]:
        """Stored items whose ids the file, or that column of it, gives to another."""
        taken = "SELECT alias FROM aliases WHERE source = coalesce(?, source)"
        return self._ids(f"SELECT id FROM stored WHERE alias IS NULL AND id IN ({taken})", source)

    def keep_as_items(self, ids: list[str]) -> None:
        self._db.run("DELETE FROM aliases WHERE alias IN (SELECT unnest(?::TEXT[]))", ids)

    def freeing_aliases(self, is_whole: bool) -> list[dict[str, object]]:
        """The changes that take from stored items the aliases that the file gives to others.

        In a file of only some items, a row with an alias as its id is more likely a variant's stock than a new item.
        """
        moves = "coalesce(item_id, id) != id OR (? AND alias IN (SELECT id FROM items))"
        marked = f"SELECT id, alias, stored.rowid place, {moves} moves FROM stored LEFT JOIN aliases USING (alias)"
        staying = "list(alias ORDER BY place) FILTER (NOT moves)"
        query = f"SELECT id, {staying} FROM ({marked}) WHERE alias NOT NULL GROUP BY 1 HAVING bool_or(moves)"
        return [{"id": item_id, "aliases": aliases or []} for item_id, aliases in self._db.run(query, is_whole)]

    def _ids(self, query: str, *parameters: object) -> list[str]:
        return [item_id for (item_id,) in self._db.run(f"{query} ORDER BY 1", *parameters)]


def _packed(n: int, row: ItemRow) -> tuple[object, ...]:
    line, item, *rest, aliases = row
    reason = None if item.active is None else row.listed or row.stocked or ""
    body = b64encode(marshal.dumps((line, _AFTER_ID(item), tuple(rest)))).decode()
    return n, item.id, body, reason, item.expires_at, aliases or None


def _unpacked(item_id: str, body: str) -> ItemRow:
    line, fields, rest = marshal.loads(b64decode(body))
    return ItemRow(line, Item(item_id, *fields), *rest)
