"""Imported rows: as a call brings them, as they are found again, and as the log and the learner see them."""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from h2n.runtime.arrays import Array
from h2n.schema.items import Item
from h2n.schema.records import Label
from h2n_service.codec import dumps
from h2n_service.domain.bandits import BanditState
from h2n_service.domain.feedback import ONLY_REWARD
from h2n_service.domain.history import imports_ratings
from h2n_service.domain.rounds import IMPORT_PREFIX, IMPORTED, RewardRow, RoundRow, clip, record_vectors

TICK = 1e-6  # spaces the rows' times of logging, which keeps them in the file's order
_KEY_PREFIX = 6


class Interactions(NamedTuple):
    """The checked rows of one call, column by column."""

    keys: Sequence[str]
    user_ids: Sequence[str | None]
    contexts: Sequence[Any]
    item_ids: Sequence[str]
    items: Sequence[Item | None]
    rewards: Sequence[float]
    times: Sequence[float | None]
    probabilities: Sequence[float | None]
    implicit: Sequence[bool]


Former = tuple[str, str, str, float | None]  # an event's id, user and type as they were read before, and its own time


class Events(NamedTuple):
    """The checked events of one call, column by column."""

    user_ids: Sequence[str]
    item_ids: Sequence[str]
    types: Sequence[str]
    times: Sequence[float]
    event_ids: Sequence[str]
    basket_ids: Sequence[str | None]
    values: Sequence[float | None] = ()


class Listed(NamedTuple):
    """A row as its import lists it. The row itself is gone if its user was erased."""

    number: int
    key_hash: int
    item_number: int
    logged_at: float


class ImportRow(NamedTuple):
    """The columns of the `imports` table, in its order."""

    bandit_id: int
    stored_at: float
    first: int
    size: int
    logged_at: float | None
    position: int | None
    latest: float
    bare: bool
    implicit: bool
    directory: bytes

    def listed(self) -> list[Listed]:
        hashes, items, _ = self._columns()
        numbers, logged_at = range(self.first, self.first + self.size), times_of_logging(self.stored_at, self.size)
        return list(map(Listed, numbers, hashes.tolist(), items.tolist(), logged_at))

    def is_all_history(self, state: BanditState) -> bool:
        """Whether each row is a bare purchase or rating, which fitted neighbours take in place of a label."""
        return self.bare and (self.implicit or imports_ratings(state))

    def _columns(self) -> tuple[Array, Array, Array]:
        hashes, items, rewards = np.frombuffer(zlib.decompress(self.directory), "<i8").reshape(3, -1)
        return hashes, items, rewards.view("<f8")


class ImportedRow(NamedTuple):
    logged_at: float
    key: str
    user_id: str | None
    item: Item
    reward: float
    time: float
    implicit: bool
    context: Any = None
    probability: float | None = None

    def as_round(self, bandit_id: int) -> tuple[RoundRow, RewardRow]:
        """The log shows it as a round of one item."""
        item, round_id = self.item, IMPORT_PREFIX + self.key
        record = {"context": self.context, "items": [(item.categories, item.features, self.probability, False, None)]}
        record |= record_vectors([item]) | ({"implicit": True} if self.implicit else {})
        row = RoundRow(
            bandit_id=bandit_id,
            id=round_id,
            logged_at=self.logged_at,
            created_at=self.time,
            user_id=self.user_id,
            variant=IMPORTED,
            aggregation="first",
            default_reward=None,
            window_seconds=0.0,
            closes_at=self.time,
            closed=True,
            seen=None,
            item_ids=dumps([item.id]).decode(),
            record=dumps(record),
        )
        return row, RewardRow(bandit_id, round_id, 0, ONLY_REWARD, self.reward, False, self.time, None)


def labels_of(rows: Iterable[ImportedRow], state: BanditState) -> Iterator[Label]:
    """Without those of a time that /retrain left out."""
    reward_range, is_rating, excluded = state.settings.learning.reward_range, imports_ratings(state), state.excluded
    for _, _, user_id, item, reward, time, implicit, context, _ in rows:
        if not (excluded and any(since <= time < until for since, until in excluded)):
            yield Label(context, user_id, item, clip(reward, reward_range), time, implicit, is_rating=is_rating)


def pack_directory(key_hashes: Sequence[int], item_numbers: Sequence[int], rewards: Sequence[float]) -> bytes:
    return zlib.compress(np.array([key_hashes, item_numbers], "<i8").tobytes() + np.array(rewards, "<f8").tobytes(), 1)


def item_totals(imports: Sequence[ImportRow]) -> dict[int, tuple[int, float]]:
    """By item number, the count of these imports' rows and the sum of their rewards."""
    _, items, rewards = map(np.concatenate, zip(*(each._columns() for each in imports), strict=True))
    numbers, owners, counts = np.unique(items, return_inverse=True, return_counts=True)
    return dict(
        zip(numbers.tolist(), zip(counts.tolist(), np.bincount(owners, rewards).tolist(), strict=True), strict=True)
    )


def times_of_logging(stored_at: float, count: int) -> list[float]:
    return [stored_at + place * TICK for place in range(count)]


def hash_keys(bandit_id: int, keys: Iterable[str]) -> list[int]:
    """Where to look for each key; whoever finds a row there compares the keys. It is stored, so it must never change.

    Keys that begin alike lie together. Those of a file begin with their time, so a call writes few pages of the index.
    """
    seed, crc = zlib.crc32(b"%d" % bandit_id), zlib.crc32
    return [(crc(key[:_KEY_PREFIX], seed) >> 17) << 32 | crc(key, seed) for key in map(str.encode, keys)]
