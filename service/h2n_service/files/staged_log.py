"""A log, checked and held on disk, each row with a key by which it is known when imported again."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from operator import itemgetter
from typing import Any

from h2n.schema.items import Item
from h2n_common.column_names import fold
from h2n_service.files.log import LogReader
from h2n_service.files.rows import Batch, UnreadableFile, counted, shown
from h2n_service.files.staged_interactions import Columns, StagedInteractions, as_json
from h2n_service.files.staging import Advance

Range = tuple[float, float]

# Past this share, rewards out of range are on another scale, and skipping them would keep only the worst.
MAX_STRAY_REWARDS = 0.05
# Of each group of users, and of the newest rows, which must be learned last.
GROUP_ROWS = 50_000
_SAMPLED = 100
_ITEM_FIELDS = ("id", "categories", "features", "vector")
_HELD = ("key", "reward", "context", "context_vector", "item", "probability", "implicit")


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
    """Gives the rows of `POST /log`, oldest first. All but the newest of a large log go in groups of users."""

    def load(self, reader: LogReader, advance: Advance, options: LogOptions) -> None:
        low, high = options.reward_scale or options.reward_range
        bounds = "--reward-scale" if options.reward_scale else "the bandit's reward_range"

        def judge(reward: float) -> str | None:
            return (
                None
                if low <= reward <= high
                else f"the reward {shown(reward)} is outside {bounds}, {low:g} to {high:g}"
            )

        least, most = math.inf, -math.inf
        stray = unlabelled = 0
        for batch in self._each(reader.batches(), reader.table, advance):
            if reader.reward_column and None in batch.cells["reward"]:
                missing = [position for position, reward in enumerate(batch.cells["reward"]) if reward is None]
                unlabelled += len(missing)
                self._take_out(batch, missing)
            if rewards := batch.cells["reward"] if reader.reward_column else [high] * len(batch.lines):
                least, most = min(least, *rewards), max(most, *rewards)
                if least < low or most > high:
                    batch.reject(judge, rewards)
                    stray += len(batch.problems)
                    self._take_out(batch)
                self._add(batch, reader, options)
        if stray > max(1, MAX_STRAY_REWARDS * self.count) or (stray and not self.count):
            raise UnreadableFile(_scale_advice(least, most, options))
        only_successes = least == most == high and not reader.exported
        self._implicit = only_successes if options.positives is None else options.positives
        if self._implicit:
            self.notes.append("The log lists only successes, so the trainer samples other items as failures.")
        if unlabelled:
            self.notes.append(f"Shown items that have no label yet are left out: {counted(unlabelled, 'row')}.")
        self._note_repeats()

    def batches(self) -> Iterator[Columns]:
        for batch in self._held(self._order(), _HELD, "key"):
            stated = batch.get("implicit") or [None] * len(batch["key"])
            yield batch | {"implicit": [self._implicit if each is None else each for each in stated]}

    def _order(self) -> str:
        """A server keeps rows by user and finds them by time. Rows that are close in both write few of its pages."""
        sample = self._db.execute(
            "SELECT time, user_id FROM log WHERE rowid % ? = 0 AND time NOT NULL", [_SAMPLED]
        ).fetchall()
        sample.sort(key=itemgetter(0))
        older = sample[: -GROUP_ROWS // _SAMPLED]
        users = sorted(user_id for _, user_id in older if user_id)
        if not (starts := users[GROUP_ROWS // _SAMPLED :: GROUP_ROWS // _SAMPLED]):
            return "time"
        self._db.execute("CREATE TABLE IF NOT EXISTS groups (start TEXT PRIMARY KEY) WITHOUT ROWID")
        self._db.executemany("INSERT OR IGNORE INTO groups VALUES (?)", zip(starts))
        group = "(SELECT max(start) FROM groups WHERE start <= user_id)"
        # A blob sorts after every text.
        return f"CASE WHEN time > {older[-1][0]!r} THEN x'' WHEN time NOT NULL THEN {group} END, time"

    def _add(self, batch: Batch, reader: LogReader, options: LogOptions) -> None:
        batch.cells = {**batch.cells, "digest": _digests(batch.cells, options.source)}
        self._drop_known_keys(batch, "key")
        cells, source = dict(batch.cells), options.source
        cells["reward"] = _rescaled(cells["reward"], options)
        if source:
            cells["key"] = [key and f"{source}/{key}" for key in cells["key"]]
        if reader.type_keys:
            cells["context"] = [_without(context, reader.type_keys) for context in cells["context"]]
        if reader.exported:
            cells["item"] = [item and _fields_of(item) for item in cells["item"]]
        self._hold(batch, *(cells[name] for name in _HELD))


def _without(context: Any, keys: set[str]) -> Any:
    if not isinstance(context, dict):
        return context
    return {key: value for key, value in context.items() if key not in keys} or None


def _fields_of(item: Item) -> dict[str, Any]:
    return {name: value for name in _ITEM_FIELDS if (value := getattr(item, name)) is not None}


def _rescaled(rewards: Sequence[float | None], options: LogOptions) -> list[float]:
    """A row without a reward is of a log of successes."""
    (low, high), (new_low, new_high) = options.reward_scale or options.reward_range, options.reward_range
    given = [high if reward is None else reward for reward in rewards]
    if options.reward_scale is None:
        return given
    return [min(new_low + (reward - low) / (high - low) * (new_high - new_low), new_high) for reward in given]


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


def _digests(cells: Mapping[str, Sequence[Any]], source: str) -> list[str]:
    """What makes a row the same event in any spelling of the file. Servers store it, so it must never change.

    The user, item, second and reward identify an event. Context counts only where one of them is missing, so that
    a later export with more columns is still recognised. Equal rows are told apart by their number among equals.
    What is hashed is the text of `json.dumps([source, user, item, second, reward, context])`, with floats for numbers.
    """
    digests, start = [], json.dumps(source)
    ids = as_json(cells["user_id"]), as_json(cells["item_id"])
    for user, item, time, reward, context in zip(*ids, cells["time"], cells["reward"], cells["context"], strict=True):
        second = None if time is None else math.floor(time)
        when, outcome = "null" if second is None else f"{second}.0", "null" if reward is None else float(reward)
        beside = _context_as_json(context) if context is not None and (user == "null" or time is None) else "null"
        digest = blake2b(f"[{start}, {user}, {item}, {when}, {outcome}, {beside}]".encode(), digest_size=12).hexdigest()
        # Rows are sent in order of time, so with the time in front they lie together in the server's index.
        digests.append(digest if second is None else f"{second:010}-{digest}")
    return digests


def _context_as_json(context: Any) -> str:
    if isinstance(context, dict):
        context = sorted(([fold(key), value] for key, value in context.items()), key=lambda pair: pair[0])
    return json.dumps(_with_floats(context), sort_keys=True)


def _with_floats(value: Any) -> Any:
    """1 and 1.0 must hash alike."""
    if isinstance(value, list):
        return [_with_floats(member) for member in value]
    if isinstance(value, dict):
        return {key: _with_floats(member) for key, member in value.items()}
    return float(value) if type(value) is int else value
