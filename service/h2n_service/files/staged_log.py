"""A log, checked and held on disk, each row with a key by which it is known when imported again."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from typing import Any

from h2n_service.files.log import LogReader
from h2n_service.files.reader import Advance
from h2n_service.files.rows import Doubt, counted
from h2n_service.files.staged_interactions import BATCH_BYTES, BATCH_ROWS, Columns, StagedInteractions, as_json

Range = tuple[float, float]

# Past this share, rewards out of range are on another scale, and skipping them would keep only the worst.
MAX_STRAY_REWARDS = 0.05
# Of each group of users, and of the newest rows, which must be learned last.
GROUP_ROWS = 50_000
_SENT = "user_id", "item_id", "time", "probability"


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

    def __init__(self, reader: LogReader, advance: Advance, options: LogOptions) -> None:
        super().__init__(reader.db)
        self._reader, self._options, db = reader, options, reader.db
        reader.load(advance)
        low, high = options.reward_scale or options.reward_range
        unlabelled = db.one("DELETE FROM rows WHERE reward IS NULL") if reader.reward_column else 0
        [(least, most)] = db.run("SELECT coalesce(min(reward), $1), coalesce(max(reward), $1) FROM rows", float(high))
        bounds = "--reward-scale" if options.reward_scale else "the bandit's reward_range"
        astray, problem = "FROM rows WHERE reward NOT BETWEEN ? AND ?", f"is outside {bounds}, {low:g} to {high:g}"
        strays = db.one(f"SELECT count(*) {astray}", low, high)
        good = db.one("SELECT count(*) FROM rows") - strays
        if strays > max(1, MAX_STRAY_REWARDS * good) or (strays and not good):
            raise _doubt_about_scale(least, most, options)
        found = db.rows(f"SELECT line, reward {astray}", low, high)
        db.reject((line, f"the reward {reward:g} {problem}") for line, reward in found)
        db.run(f"DELETE {astray}", low, high)

        # What makes a row the same in any spelling of the file. Context counts only where the user or the time is
        # missing, so that a later export with more columns is still recognised.
        second = "floor(time)::BIGINT" if reader.is_time_in_key else "NULL::BIGINT"
        beside = f"if(user_id IS NULL OR {second} IS NULL, coalesce(known_by, 'null'), 'null')"
        self._identity = {
            "user_id": "user_id",
            "item_id": "item_id",
            "second": second,
            "reward": "reward",
            "beside": beside,
        }
        if reader.key_column:
            self._drop_known_keys("rows", "key", "", ", ".join(self._identity.values()))
        self.count = db.one("SELECT count(*) FROM rows")
        only_successes = least == most == high and not reader.exported
        self._implicit = only_successes if options.positives is None else options.positives
        if self._implicit:
            self.notes.append("The log lists only successes, so the trainer samples other items as failures.")
        if unlabelled:
            self.notes.append(f"Shown items that have no label yet are left out: {counted(unlabelled, 'row')}.")

    def _batches(self) -> Iterator[Columns]:
        columns = {name: name for name in (*_SENT, "key", "implicit", "details")} | self._identity
        columns["nth"] = f"row_number() OVER (PARTITION BY {', '.join(self._identity.values())} ORDER BY n)"
        size = min(BATCH_ROWS, 1 + BATCH_BYTES // (self.db.one("SELECT max(strlen(details)) FROM rows") or 1))
        start = self._options.source and f"{self._options.source}/"
        for batch in self._fetch(columns, f"{self._in_groups()} ORDER BY part, time NULLS FIRST, n", size):
            made = zip(batch["key"], _digests(batch, self._options.source), batch["nth"], strict=True)
            details = (json.loads(each) if each else (None, None, None) for each in batch["details"])
            contexts, vectors, items = zip(*details, strict=True)
            yield {name: batch[name] for name in _SENT} | {
                "key": [start + own if own else f"{digest}-{nth}" for own, digest, nth in made],
                "reward": _rescaled(batch["reward"], self._options),
                "context": [_without(context, self._reader.unlearned_keys) for context in contexts],
                "context_vector": vectors,
                "item": [item and item | {"id": name} for item, name in zip(items, batch["item_id"], strict=True)],
                "implicit": [self._implicit if each is None else each for each in batch["implicit"]],
            }

    def _in_groups(self) -> str:
        """A server keeps rows by user and finds them by time. Rows that are close in both write few of its pages."""
        timed = self.db.one("SELECT count(time) FROM rows")
        if timed <= 2 * GROUP_ROWS:
            return "(SELECT *, 0 part FROM rows)"
        newest = self.db.one(f"SELECT time FROM rows ORDER BY time DESC NULLS LAST LIMIT 1 OFFSET {GROUP_ROWS}")
        group = f"rank() OVER (ORDER BY time IS NULL OR time > {newest!r}, user_id) // {GROUP_ROWS}"
        part = f"CASE WHEN time > {newest!r} THEN {timed} WHEN time NOT NULL THEN {group} ELSE -1 END"
        return f"(SELECT *, {part} part FROM rows)"


def _without(context: Any, keys: set[str]) -> Any:
    if not (keys and isinstance(context, dict)):
        return context
    return {key: value for key, value in context.items() if key not in keys} or None


def _rescaled(rewards: Sequence[float | None], options: LogOptions) -> list[float]:
    """A row without a reward is of a log of successes."""
    (low, high), (new_low, new_high) = options.reward_scale or options.reward_range, options.reward_range
    given = [high if reward is None else reward for reward in rewards]
    if options.reward_scale is None:
        return given
    return [min(new_low + (reward - low) / (high - low) * (new_high - new_low), new_high) for reward in given]


def _doubt_about_scale(least: float, most: float, options: LogOptions) -> Doubt:
    (low, high), suggested = options.reward_scale or options.reward_range, f"{min(least, 0):g},{max(most, 0):g}"
    found = f"The file's rewards run from {least:g} to {most:g}"
    question = (
        f"{found}, past --reward-scale {low:g},{high:g}. Pass --reward-scale={suggested}."
        if options.reward_scale
        else f"{found}, but the bandit's reward_range is [{low:g}, {high:g}]. Pass --reward-scale={suggested} to "
        f"map them onto it, or set reward_range to [{suggested.replace(',', ', ')}] with PUT /bandits/NAME."
    )
    return Doubt(question, [("map them onto the bandit's range", [f"--reward-scale={suggested}"])])


def _digests(batch: Columns, source: str) -> Iterator[str]:
    """Servers store them, so they must never change. Equal rows are told apart by their number among equals.

    What is hashed is the text of `json.dumps([source, user, item, second, reward, context])`, with floats for numbers.
    """
    start, ids = json.dumps(source), (as_json(batch["user_id"]), as_json(batch["item_id"]))
    for user, item, second, reward, beside in zip(*ids, batch["second"], batch["reward"], batch["beside"], strict=True):
        when, outcome = "null" if second is None else f"{second}.0", "null" if reward is None else reward + 0.0
        digest = blake2b(f"[{start}, {user}, {item}, {when}, {outcome}, {beside}]".encode(), digest_size=12).hexdigest()
        # Rows are sent in order of time, so with the time in front they lie together in the server's index.
        yield digest if second is None else f"{second:010}-{digest}"
