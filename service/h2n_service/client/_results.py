"""The server's answers, with times in Unix seconds. Fields that a newer server adds are kept in `model_extra`."""

from typing import Any

from pydantic import BaseModel, ConfigDict

Features = list[Any] | dict[str, Any] | None


class Result(BaseModel):
    model_config = ConfigDict(extra="allow", frozen=True, defer_build=True)


class Recommended(Result):
    id: str
    expected_reward: float
    probability: float
    explored: bool


class Recommendation(Result):
    round_id: str | None
    """None for a preview."""
    items: list[Recommended]
    selected_categories: list[str]
    model_version: int
    variant: str
    debug: dict[str, Any] | None = None

    @property
    def ids(self) -> list[str]:
        return [item.id for item in self.items]


class Feedback(Result):
    status: str
    """`recorded`, `duplicate`, `late` or `unmatched`; a newer server may have more."""
    round_id: str | None = None


class Imported(Result):
    imported: int
    duplicates: int


class StoredItem(Result):
    id: str
    categories: list[str]
    features: Features
    active: bool
    expires_at: float | None


class RoundItem(Result):
    id: str
    categories: list[str]
    features: Features
    probability: float | None
    expected_reward: float | None
    explored: bool
    seen: bool
    reward: float | None
    label: float | None
    """What was or will be learned; None until it is final."""


class Round(Result):
    round_id: str
    created_at: float
    items: list[RoundItem]
    user_id: str | None
    context: Features
    k: int
    filters: dict[str, Any]
    candidates: list[dict[str, Any]] | None
    selected_categories: list[str]
    eligible: int | None
    variant: str
    model_version: int | None
    imported: bool
    implicit: bool
    key: str | None


class Lift(Result):
    """`lift` is the ratio of mean rewards minus 1, so 0.25 is 25% more; `low` and `high` are its 95% interval."""

    enough_data: bool
    lift: float | None
    low: float | None
    high: float | None
    treated_mean: float | None
    control_mean: float | None
    treated_count: int
    control_count: int
    note: str | None


class Stats(Result):
    items: int
    rounds: int
    rewards: int
    imported: int
    learned: int
    unlearned: int
    model_version: int
    serving_version: int
    pinned_version: int | None
    retraining: bool
    training_lag_seconds: float
    mean_reward: float | None
    lift_vs_random: Lift
    lift_vs_holdout: Lift
    warnings: list[str]


class BanditInfo(Result):
    name: str
    preset: str
    alpha: float | None
    epsilon: float
    top_categories: int
    reward_range: tuple[float, float]
    default_reward: float | None
    reward_window_seconds: float
    reward_aggregation: str
    feature_types: dict[str, str]
    holdout: dict[str, Any] | None
    retention_days: float
    seed: int | None
    advanced: dict[str, Any]


class Model(Result):
    version: int
    created_at: float
    learned: int
    trained_until: float | None
    pinned: bool
