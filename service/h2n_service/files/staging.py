"""A whole file, checked and held on disk, before anything is sent.

So a bad row on the last line is reported while nothing has changed, and memory does not grow with the file.
"""

import hashlib
import json
import marshal
import math
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self

from h2n.column_names import fold
from h2n.errors import InvalidInput
from h2n.items import Item
from h2n_service.files.items import ItemReader
from h2n_service.files.log import LogReader, LogRow
from h2n_service.files.reader import Reader
from h2n_service.files.rows import BadRow, UnreadableFile, counted, shown
from h2n_service.files.variants import ItemRow

Range = tuple[float, float]
Advance = Callable[[float], None]

PROGRESS_ROWS = 2000
MOST_REASONS = 20
# Past this share, rewards out of range are on another scale, and skipping them would keep only the worst.
MAX_STRAY_REWARDS = 0.05
_ITEM_FIELDS = ("id", "categories", "features", "vector")


class Staged:
    """A temporary database, deleted on closing."""

    def __init__(self) -> None:
        self._db = sqlite3.connect("")
        self._db.executescript("""
            PRAGMA journal_mode = OFF;
            PRAGMA cache_size = -32000;
            CREATE TABLE bad (line INTEGER, problem TEXT, unit TEXT);
            CREATE TABLE items (id TEXT UNIQUE, body BLOB, inactive TEXT, expiry REAL);
            CREATE TABLE keys (key TEXT PRIMARY KEY, line INTEGER, digest TEXT) WITHOUT ROWID;
            CREATE TABLE log (time REAL, digest TEXT, item_id TEXT, body TEXT);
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
        return (BadRow(*row) for row in self._db.execute("SELECT * FROM bad ORDER BY rowid"))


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
    fields: Any = item.categories, item.features, item.active, item.expires_at, item.vector, item.attributes
    reason = None if item.active is None else row.listed or row.stocked or ""
    return marshal.dumps((line, fields, tuple(rest))), reason, item.expires_at


def _unpacked(item_id: str, body: bytes) -> ItemRow:
    line, fields, rest = marshal.loads(body)
    return ItemRow(line, Item(item_id, *fields), *rest)


class StagedInteractions(Staged):
    """What a log and a file of events have in common."""

    _repeats = 0

    def _is_first(self, key: str, line: int, digest: str, unit: str) -> bool:
        """Whether no earlier row has this key. If one has, this row is a repeat of it or a bad row."""
        if self._db.execute("INSERT OR IGNORE INTO keys VALUES (?, ?, ?)", (key, line, digest)).rowcount:
            return True
        first, stored = self._db.execute("SELECT line, digest FROM keys WHERE key = ?", (key,)).fetchone()
        if stored == digest:
            self._repeats += 1
        else:
            self._reject(BadRow(line, f"the key {shown(key)} is also on {unit} {first}, with other values", unit))
        return False

    def _hold(self, moment: float | None, digest: str, item_id: str, body: str | bytes) -> None:
        self._db.execute("INSERT INTO log VALUES (?, ?, ?, ?)", (moment, digest, item_id, body))
        self.count += 1

    def _note_repeats(self) -> None:
        if self._repeats:
            self.notes.append(f"Rows that repeat an earlier row and its key are imported once: {self._repeats:,}.")

    def rows_outside(self, catalog_ids: Iterable[str]) -> tuple[int, str | None]:
        """How many rows name an item that is not among these, and one such item."""
        self._db.executemany("INSERT OR IGNORE INTO items (id) VALUES (?)", ((item_id,) for item_id in catalog_ids))
        query = "SELECT count(*), min(item_id) FROM log WHERE item_id NOT IN (SELECT id FROM items)"
        count, example = self._db.execute(query).fetchone()
        return count, example


@dataclass(frozen=True)
class LogOptions:
    reward_range: Range = (0.0, 1.0)
    """The bandit's."""
    reward_scale: Range | None = None
    """The file's, which is mapped onto the bandit's."""
    positives: bool | None = None
    """Whether the log lists only successes. None decides by the rewards."""
    source: str = ""
    """Keeps the keys of this file's rows apart from those of equal rows in other files."""


class StagedLog(StagedInteractions):
    """Iterating gives the rows of `POST /log`, oldest first."""

    def load(self, reader: LogReader, advance: Advance, options: LogOptions) -> None:
        self._source, self._type_keys = options.source, reader.type_keys
        low, high = options.reward_scale or options.reward_range
        least, most = math.inf, -math.inf
        stray = unlabelled = 0
        for row in self._good(reader, advance):
            reward = row.reward if reader.reward_column else high
            if reward is None:
                unlabelled += 1
                continue
            least, most = min(least, reward), max(most, reward)
            if not low <= reward <= high:
                stray += 1
                bounds = "--reward-scale" if options.reward_scale else "the bandit's reward_range"
                problem = f"the reward {shown(reward)} is outside {bounds}, {low:g} to {high:g}"
                self._reject(BadRow(row.line, problem, reader.table.unit))
            else:
                self._add(row, _rescaled(reward, options), reader.table.unit)
        if stray > max(1, MAX_STRAY_REWARDS * self.count) or (stray and not self.count):
            raise UnreadableFile(_scale_advice(least, most, options))
        only_successes = least == most == high and not reader.exported
        self._implicit = only_successes if options.positives is None else options.positives
        if self._implicit:
            self.notes.append("The log lists only successes, so the trainer samples other items as failures.")
        if unlabelled:
            self.notes.append(f"Shown items that have no label yet are left out: {counted(unlabelled, 'row')}.")
        self._note_repeats()

    def _add(self, row: LogRow, reward: float, unit: str) -> None:
        digest = _digest(row, self._source)
        if row.key is not None and not self._is_first(row.key, row.line, digest, unit):
            return
        if self._type_keys and isinstance(row.context, dict):
            context = {key: value for key, value in row.context.items() if key not in self._type_keys}
            row = row._replace(context=context or None)
        item = row.item and {name: value for name in _ITEM_FIELDS if (value := getattr(row.item, name)) is not None}
        key = f"{self._source}/{row.key}" if self._source and row.key else row.key
        fields = row._asdict() | {"line": None, "item": item, "reward": reward, "key": key}
        body = json.dumps({name: value for name, value in fields.items() if value is not None})
        self._hold(row.time, digest, row.item_id, body)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        numbered = "SELECT rowid AS n, *, row_number() OVER (PARTITION BY digest ORDER BY rowid) AS nth FROM log"
        for digest, nth, body in self._db.execute(f"SELECT digest, nth, body FROM ({numbered}) ORDER BY time, n"):
            yield {"key": f"{digest}-{nth}", "implicit": self._implicit} | json.loads(body)


def _rescaled(reward: float, options: LogOptions) -> float:
    if options.reward_scale is None:
        return reward
    (low, high), (new_low, new_high) = options.reward_scale, options.reward_range
    return min(new_low + (reward - low) / (high - low) * (new_high - new_low), new_high)


def _scale_advice(least: float, most: float, options: LogOptions) -> str:
    low, high = options.reward_scale or options.reward_range
    suggested = f"{min(least, 0):g},{max(most, 0):g}"
    found = f"The file's rewards run from {least:g} to {most:g}"
    if options.reward_scale:
        return f"{found}, past --reward-scale {low:g},{high:g}. Pass --reward-scale={suggested}."
    return (
        f"{found}, but the bandit's reward_range is [{low:g}, {high:g}]. Pass --reward-scale={suggested} to map them "
        f"onto it, or set reward_range to [{suggested.replace(',', ', ')}] with PUT /bandits/NAME."
    )


def _digest(row: LogRow, source: str) -> str:
    """What makes a row the same event in any spelling of the file. Servers store it, so it must never change.

    The user, item, second and reward identify an event. Context counts only where one of them is missing, so that
    a later export with more columns is still recognised. Equal rows are told apart by their number among equals.
    """
    second = None if row.time is None else math.floor(row.time)
    context = row.context if row.user_id is None or second is None else None
    if isinstance(context, dict):
        context = sorted(([fold(key), value] for key, value in context.items()), key=lambda pair: pair[0])
    identity = _with_floats([source, row.user_id, row.item_id, second, row.reward, context])
    digest = hashlib.blake2b(json.dumps(identity, sort_keys=True).encode(), digest_size=12).hexdigest()
    # Rows are sent in order of time, so with the time in front they append to the server's indexes.
    return digest if second is None else f"{second:010}-{digest}"


def _with_floats(value: Any) -> Any:
    """1 and 1.0 must hash alike."""
    if isinstance(value, list):
        return [_with_floats(member) for member in value]
    if isinstance(value, dict):
        return {key: _with_floats(member) for key, member in value.items()}
    return float(value) if type(value) is int else value
