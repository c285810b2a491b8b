"""What a staged log and a staged file of events have in common. Both go in and come out column by column."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from json.encoder import encode_basestring_ascii
from typing import Any

from h2n_service.codec import dumps, loads
from h2n_service.files.rows import Batch, Table, shown
from h2n_service.files.staging import Advance, Staged

Columns = dict[str, Sequence[Any]]

# The server's default limit on the rows of a call. Rows with long vectors go in smaller batches.
BATCH_ROWS, BATCH_BYTES = 10_000, 8 * 2**20
_ROWS_PER_INSERT = 100


class StagedInteractions(Staged, ABC):
    def __init__(self) -> None:
        super().__init__()
        self._db.executescript("""
            CREATE TABLE keys (key TEXT, scope BLOB, line INTEGER, digest TEXT, PRIMARY KEY (key, scope)) WITHOUT ROWID;
            CREATE TABLE log (time REAL, digest TEXT, user_id TEXT, item_id TEXT, body BLOB);
            CREATE TABLE repeats (place INTEGER PRIMARY KEY, nth INTEGER);
        """)
        self._repeats = 0

    @abstractmethod
    def batches(self) -> Iterator[Columns]:
        """A list for each field that some row of the batch has."""

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for batch in self.batches():
            for cells in zip(*batch.values(), strict=True):
                yield {name: cell for name, cell in zip(batch, cells, strict=True) if cell is not None}

    def rows_outside(self, catalog_ids: Iterable[str]) -> tuple[int, str | None]:
        """How many rows name an item that is not among these, and one such item."""
        self._db.executemany("INSERT OR IGNORE INTO items (id) VALUES (?)", ((item_id,) for item_id in catalog_ids))
        query = "SELECT count(*), min(item_id) FROM log WHERE item_id NOT IN (SELECT id FROM items)"
        count, example = self._db.execute(query).fetchone()
        return count, example

    def _each(self, batches: Iterable[Batch], table: Table, advance: Advance) -> Iterator[Batch]:
        self._unit = table.unit
        for batch in batches:
            advance(table.progress())
            self._take_out(batch)
            yield batch

    def _take_out(self, batch: Batch, left_out: Sequence[int] = ()) -> None:
        for row in batch.take_out(self._unit, left_out):
            self._reject(row)

    def _drop_known_keys(self, batch: Batch, column: str, scope: Sequence[str] = ()) -> None:
        """A row with the key of an earlier one, and the same `scope` columns, is a repeat of it or a bad row."""
        repeats, digests, run = [], list(batch.cells["digest"]), self._db.execute
        for position, key in enumerate(batch.cells[column] if any(batch.cells[column]) else ()):
            if key is None:
                continue
            identity = key, dumps([batch.cells[name][position] for name in scope])
            row = *identity, batch.lines[position], digests[position]
            if run("INSERT OR IGNORE INTO keys VALUES (?, ?, ?, ?)", row).rowcount:
                # Servers hold made-up ids that were numbered without the further rows of a shared key.
                if scope and run("SELECT 1 FROM keys WHERE key = ? AND scope != ? LIMIT 1", identity).fetchone():
                    digests[position] += "+"
                continue
            first, digest = run("SELECT line, digest FROM keys WHERE key = ? AND scope = ?", identity).fetchone()
            if digest == digests[position]:
                repeats.append(position)
            else:
                batch.problems[position] = f"the key {shown(key)} is also on {self._unit} {first}, with other values"
        batch.cells = {**batch.cells, "digest": digests}
        self._repeats += len(repeats)
        self._take_out(batch, repeats)

    def _hold(self, batch: Batch, *others: Iterable[Any]) -> None:
        bodies = map(dumps, zip(*others, strict=True))
        rows = zip(*(batch.cells[name] for name in ("time", "digest", "user_id", "item_id")), bodies, strict=True)
        # Many rows to a statement take half the time of `executemany`.
        while cells := tuple(chain.from_iterable(islice(rows, _ROWS_PER_INSERT))):
            self._db.execute(f"INSERT INTO log VALUES {','.join(['(?,?,?,?,?)'] * (len(cells) // 5))}", cells)
        self.count += len(batch.lines)

    def _held(self, order: str, names: Sequence[str], key: str) -> Iterator[Columns]:
        """`names` are those of the others that were held. Equal rows without a key get their digest and a number."""
        self._db.execute("""
            INSERT OR IGNORE INTO repeats SELECT rowid, row_number() OVER (PARTITION BY digest ORDER BY rowid) FROM log
            WHERE digest IN (SELECT digest FROM log GROUP BY digest HAVING count(*) > 1)
        """)
        longest = self._db.execute("SELECT max(length(body)) FROM log").fetchone()[0] or 1
        rows = self._db.execute(f"""
            SELECT time, digest || '-' || coalesce(nth, 1), user_id, item_id, body
            FROM log LEFT JOIN repeats ON place = log.rowid ORDER BY {order}, log.rowid
        """)
        while part := rows.fetchmany(min(BATCH_ROWS, 1 + BATCH_BYTES // longest)):
            times, made, user_ids, item_ids, bodies = zip(*part, strict=True)
            batch: Columns = dict(zip(names, zip(*map(loads, bodies), strict=True), strict=True))
            batch[key] = [own or default for own, default in zip(batch[key], made, strict=True)]
            batch |= {"user_id": user_ids, "item_id": item_ids, "time": times}
            yield {name: column for name, column in batch.items() if column.count(None) < len(column)}

    def _note_repeats(self) -> None:
        if self._repeats:
            self.notes.append(f"Rows that repeat an earlier row and its key are imported once: {self._repeats:,}.")


def as_json(texts: Iterable[str | None]) -> list[str]:
    """Each as `json.dumps` writes it."""
    return ["null" if text is None else encode_basestring_ascii(text) for text in texts]
