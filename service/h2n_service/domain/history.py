"""Entries of users' histories as they are stored, and what each counts for under a bandit's settings."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from hashlib import md5
from typing import NamedTuple, Self

from h2n.history.events import are_ratings, reward_weight
from h2n_service.codec import digest
from h2n_service.domain.bandits import BanditState

EVENT, REWARD, IMPORT = "event", "reward", "import"
NO_USER = ""
UserKey = tuple[int, str]  # the bandit's id and the user's


class EventRow(NamedTuple):
    """The columns of the `events` table, in its order."""

    bandit_id: int
    user_id: str
    time: float
    serial: int
    stored_at: float
    item_id: str
    type: str | None = None
    reward: float | None = None
    implicit: bool = False
    event_id: str | None = None
    import_key: str | None = None
    basket_id: str | None = None
    key_hash: int | None = None
    identity: int | None = None
    origin: str | None = None
    value: float | None = None
    muted: bool | None = None

    @property
    def source(self) -> str:
        return EVENT if self.type is not None else REWARD if self.import_key is None else IMPORT


@dataclass(slots=True)
class EventCall:
    """The checked events of one call, and the reward that each type is credited with."""

    rows: Sequence[EventRow]
    rewards: Mapping[str, float]


class Recorded(NamedTuple):
    recorded: int
    duplicates: int
    credited: int


# The item's id, the type, the reward, whether it was imported, the time and the value.
HistoryEntry = tuple[str, str | None, float | None, bool, float, float | None]


class UserHistory(NamedTuple):
    erased_at: float | None
    entries: Sequence[HistoryEntry]
    is_whole: bool  # or else only the latest of each kind


@dataclass(frozen=True, slots=True)
class Weighing:
    """Weights are not stored, so a new setting holds for old entries too."""

    by_type: Mapping[str, float]
    reward_range: tuple[float, float]
    default_reward: float | None
    imported_mean: float
    live_mean: float

    @classmethod
    def of(cls, state: BanditState) -> Self:
        learning, build = state.settings.learning, state.last_build
        means = build.imported_mean, build.live_mean
        return cls(learning.weights_by_type, learning.reward_range, learning.default_reward, *means)

    def weight(self, kind: str | None, reward: float | None, is_imported: bool = False) -> float:
        if kind is not None:
            return self.by_type.get(kind, 0.0)
        if reward is None or reward == self.default_reward:
            return 0.0
        mean = self.imported_mean if is_imported else self.live_mean
        return min(1.0, max(-1.0, reward_weight(reward, self.reward_range, mean)))


def imports_ratings(state: BanditState) -> bool:
    return are_ratings(state.settings.learning.reward_range, state.last_build.imported_mean)


def enters_history(state: BanditState, reward: float) -> bool:
    """A reward that only says "shown, and nothing came of it" does not."""
    return reward > state.settings.learning.silence or Weighing.of(state).weight(None, reward) != 0


def cache_stamp(state: BanditState) -> str:
    """Changes with all that a cached history depends on, but for the user's own entries."""
    return digest(
        state.server_start, state.cache_epoch, state.excluded, state.settings.history_days, Weighing.of(state)
    )


def identity_of(user_id: str, item_id: str, kind: str) -> int:
    """With `event_id`, what makes an event a duplicate. A hash, since four ids may not fit an index entry.

    It is stored, so it must never change. SQL can compute MD5 too.
    """
    return int(md5("\x1f".join((user_id, item_id, kind)).encode(), usedforsecurity=False).hexdigest()[:15], 16)


def serial_of(*identity: object) -> int:
    """Tells apart one user's entries of one moment, the same way in whatever order they come."""
    return int(digest(*identity)[:15], 16)
