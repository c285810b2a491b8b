"""A bandit's state, as every replica and trainer polls it."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from typing import NamedTuple

from h2n.training.silence import Feedback
from h2n_service import clock
from h2n_service.domain.feeds import Feeds
from h2n_service.domain.settings import PROVISIONAL, BanditSettings

TimeRanges = list[tuple[float, float]]


class Build(NamedTuple):
    """The last attempt to build a bandit's neighbours, and what it started from."""

    version: int | None = None  # of the newest sound neighbours; None while the log has given none
    started_at: float = 0.0
    seconds: float = 0.0
    failed: bool = False
    basis: str = ""
    events: int = 0
    revisions: int = 0
    items: int = 0
    erased: int = 0
    entries: int = 0  # that it kept
    # Those that it had no room for, and the time of the newest among them.
    left_out: int = 0
    left_out_until: float | None = None
    # Mean rewards in [0, 1], which tell ratings from clicks.
    imported_mean: float = 0.0
    live_mean: float = 0.0


class CatalogBase(NamedTuple):
    """The last attempt to store a large catalogue as one file, and the last that succeeded."""

    number: int = 0
    version: int = 0  # of the catalogue
    basis: str = ""  # empty while there is no such file
    tried_at: float = 0.0
    seconds: float = 0.0
    failed: bool = False


@dataclass(frozen=True, slots=True)
class BanditState:
    id: int
    name: str
    created_at: float
    settings: BanditSettings
    context_length: int
    item_length: int
    item_length_is_tentative: bool
    item_count: int
    catalog_version: int
    catalog_floor: int
    catalog_base: CatalogBase
    pinned_version: int | None
    pinned_at: float | None
    erased: int
    rebuilds_requested: int
    excluded: TimeRanges
    placements_version: int
    owner: str | None
    epoch: int
    lease_until: float
    model_version: int
    rebuilds_done: int
    failures: int
    rounds: int
    learned: int
    next_due: float | None
    next_live_due: float | None
    events: int
    revisions: int
    last_build: Build
    neighbours_version: int | None
    cache_epoch: int
    feeds: Feeds
    feedback: Feedback
    pruned_at: float
    forgotten: int
    server_start: int  # versions can be compared only under the same one: a failover may have taken them back

    @property
    def serving_version(self) -> int:
        return self.model_version if self.pinned_version is None else self.pinned_version

    @property
    def rebuilding(self) -> bool:
        return self.rebuilds_requested > self.rebuilds_done

    @property
    def training_lag(self) -> float:
        return 0.0 if self.next_due is None else max(0.0, clock.now() - self.next_due)

    @property
    def live_lag(self) -> float:
        """Without imported rows, which may wait long behind live work while all is well."""
        return 0.0 if self.next_live_due is None else max(0.0, clock.now() - self.next_live_due)

    @property
    def default_reward(self) -> float | None:
        """The label of a shown item that gets no reward: the setting, or a miss if only successes are reported."""
        learning, feedback = self.settings.learning, self.feedback
        is_miss = feedback.has_only_successes if self.settings.event_rewards else feedback.silence_is_miss
        return learning.silence if is_miss(learning.silence) else learning.default_reward

    @property
    def aggregation(self) -> str:
        """For a new round. Learning a click before the misses beside it would favour whatever is shown just now."""
        settings = self.settings
        if settings.reward_aggregation != "first" or settings.learning.default_reward is not None:
            return settings.reward_aggregation
        may_change = self.default_reward is not None or len(set(settings.event_rewards.values())) > 1
        return PROVISIONAL if may_change else "first"

    @property
    def fixed_item_length(self) -> int:
        """What the catalogue's vectors must have, or 0."""
        return 0 if self.item_length_is_tentative else self.item_length

    def holds_out(self, unit: str) -> bool:
        return self.settings.holdout is not None and is_held_out(self.name, unit, self.settings.holdout_fraction)


def is_held_out(bandit: str, unit: str, fraction: float) -> bool:
    """A user stays on one side for good, and raising the fraction only adds users."""
    hashed = hashlib.blake2b(f"{bandit}\0{unit}".encode(), digest_size=8, person=b"h2n-holdout").digest()
    return int.from_bytes(hashed) < fraction * 2**64
