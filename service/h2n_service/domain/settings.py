"""One bandit's settings: the library's learning settings, and those that only the service needs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from h2n.history.events import check_type
from h2n.schema.checks import check_reward
from h2n.schema.settings import Settings

DAY = 86_400
LONGEST_WINDOW = 366 * DAY
POPULAR, BUY_AGAIN, CALLER = "popular", "buy_again", "caller"  # what a holdout is served
# A round's aggregation where no setting asks for a window, and yet labels must wait for one. It is `first` to the
# caller: no reward is late, and one that comes after its slot's label corrects that.
PROVISIONAL = "provisional"
_SERVICE_FIELDS = (
    "reward_window_seconds",
    "reward_aggregation",
    "holdout",
    "retention_days",
    "history_days",
    "event_rewards",
    "attribution_seconds",
)


@dataclass(frozen=True)
class BanditSettings:
    learning: Settings = field(default_factory=Settings)
    reward_window_seconds: float = 600.0
    reward_aggregation: str = "first"
    holdout: Mapping[str, Any] | None = None
    retention_days: float = 90.0
    history_days: float = 730.0
    event_rewards: Mapping[str, float] = field(default_factory=dict)
    attribution_seconds: float = 7.0 * DAY

    def __post_init__(self) -> None:
        for kind, reward in self.event_rewards.items():
            check_type(kind, "event_rewards", self.learning.weights_by_type)
            check_reward(reward, f"event_rewards.{kind}", self.learning.reward_range)

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """A null takes the default."""
        given = {name: value for name, value in values.items() if value is not None}
        own = {name: given.pop(name) for name in _SERVICE_FIELDS if name in given}
        return cls(Settings.from_dict(given), **own)

    def to_dict(self) -> dict[str, Any]:
        return self.learning.to_dict() | {name: getattr(self, name) for name in _SERVICE_FIELDS}

    @property
    def holdout_fraction(self) -> float:
        return float(self.holdout["fraction"]) if self.holdout else 0.0

    @property
    def holdout_policy(self) -> str | None:
        return str(self.holdout.get("policy", POPULAR)) if self.holdout else None

    @property
    def holdout_stage(self) -> str | None:
        return f"{self.holdout_policy}:{self.holdout_fraction:g}" if self.holdout_fraction else None

    @property
    def retention_seconds(self) -> float:
        return self.retention_days * DAY

    @property
    def history_seconds(self) -> float:
        return self.history_days * DAY

    def for_model(self, trained_under: Settings) -> Settings:
        """What to serve a model with: while its successor trains, or it is pinned, it keeps its own encoding."""
        now = self.learning
        if not now.needs_new_network(trained_under):
            return now
        return replace(
            trained_under,
            alpha=now.alpha,
            epsilon=now.epsilon,
            top_categories=now.top_categories,
            new_items=now.new_items,
            repeats=now.repeats,
        )
