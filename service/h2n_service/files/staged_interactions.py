"""What a staged log and a staged file of events have in common. Both go out column by column."""

from collections.abc import Iterable, Iterator, Sequence
from json.encoder import encode_basestring_ascii
from typing import Any

from h2n_service.files.rows import shown
from h2n_service.files.staging import Staged

Columns = dict[str, Sequence[Any]]

# The server's default limit on the rows of a call. Rows with long vectors go in smaller batches.
BATCH_ROWS, BATCH_BYTES = 10_000, 8 * 2**20


class StagedInteractions(Staged):
    """Over the workspace's `rows`."""

    def batches(self) -> Iterator[Columns]:
        """A list for each field that some row of the batch has."""
        for batch in self._batches():
            yield {name: column for name, column in batch.items() if column.count(None) < len(column)}

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for batch in self.batches():
            for cells in zip(*batch.values(), strict=True):
                yield {name: cell for name, cell in zip(batch, cells, strict=True) if cell is not None}

    def rows_outside(self, catalog_ids: Iterable[str]) -> tuple[int, str | None]:
        """How many rows name an item that is not among these, and one such item."""
        self.db.run("CREATE OR REPLACE TABLE catalogue (item_id TEXT)")
        self.db.append("catalogue", zip(catalog_ids))
        [(count, example)] = self.db.run("SELECT count(*), min(item_id) FROM rows ANTI JOIN catalogue USING (item_id)")
        return count, example

    def _batches(self) -> Iterator[Columns]:
        raise NotImplementedError

    def _fetch(self, columns: dict[str, str], source: str, size: int = BATCH_ROWS) -> Iterator[Columns]:
        """`columns` has the SQL of each."""
        for rows in self.db.batches(f"SELECT {', '.join(columns.values())} FROM {source}", size=size):
            yield dict(zip(columns, zip(*rows, strict=True), strict=True))

    def _drop_known_keys(self, table: str, key: str, scope: str, identity: str) -> None:
        """A row with the key and the `scope` of an earlier one is a repeat of it, or else a bad row."""
        self.db.run(
            f"""CREATE TABLE again AS SELECT n, line, {key} AS key, first(line) OVER alike first_line,
                ({identity}) IS DISTINCT FROM first(({identity})) OVER alike differs
            FROM rows WHERE {key} NOT NULL WINDOW alike AS (PARTITION BY {key}{scope} ORDER BY n)
            QUALIFY row_number() OVER alike > 1"""
        )
        self.db.reject(
            (line, f"the key {shown(key)} is also on {self.db.unit} {first}, with other values")
            for line, key, first in self.db.rows("SELECT line, key, first_line FROM again WHERE differs")
        )
        self.db.run(f"DELETE FROM {table} WHERE n IN (SELECT n FROM again)")
        if repeats := self.db.one("SELECT count(*) FROM again WHERE NOT differs"):
            self.notes.append(f"Rows that repeat an earlier row and its key are imported once: {repeats:,}.")


def as_json(texts: Iterable[str | None]) -> list[str]:
    """Each as `json.dumps` writes it."""
    return ["null" if text is None else encode_basestring_ascii(text) for text in texts]
