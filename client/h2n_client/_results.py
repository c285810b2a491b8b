"""The server's answers, with times in Unix seconds.

Fields that a newer server adds are kept in `model_extra`.
"""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field

Features = list[Any] | dict[str, Any] | None


class Result(BaseModel):
    model_config = ConfigDict(extra="allow", frozen=True, defer_build=True)


class Page(Result):
    model_config = ConfigDict(extra="ignore")

    next_cursor: str | None = None


class Reason(Result):
    kind: str
    item_id: str | None = None


class Recommended(Result):
    id: str
    expected_reward: float
    probability: float
    explored: bool
    score: float | None = None
    """The number it was ordered by."""
    because: list[Reason] | None = None
    """Only with `explain`."""
    attributes: dict[str, Any] | None = None
    """Only with `return_attributes`."""


class Recommendation(Result):
    round_id: str | None
    """None for a preview."""
    items: list[Recommended]
    selected_categories: list[str]
    model_version: int
    variant: str
    history_items: int
    warnings: list[str] = []
    """On each category, key or pin that could have no effect."""
    experiment: dict[str, str] | None = None
    """Its `name`, and this user's `variant`."""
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


class Recorded(Result):
    recorded: int
    duplicates: int
    credited: int


class Event(Result):
    user_id: str
    item_id: str
    type: str
    time: float
    event_id: str
    basket_id: str | None
    value: float | None = None


class UserSummary(Result):
    id: str
    events: int
    last_time: float | None


class HistoryEntry(Result):
    item_id: str
    source: str
    """`event`, `reward` or `import`."""
    type: str | None
    reward: float | None
    weight: float
    """What it counts for now. Below 0 it repels."""
    time: float
    stored_at: float
    event_id: str | None
    basket_id: str | None
    value: float | None = None


class User(Result):
    id: str
    variant: str
    history: list[HistoryEntry]
    """Newest first."""


class Moved(Result):
    events: int
    rounds: int


class Erased(Result):
    rounds: int
    rewards: int
    events: int


class ErasedByBandit(Result):
    bandits: dict[str, Erased]


class StoredItem(Result):
    id: str
    categories: list[str]
    features: Features
    active: bool
    expires_at: float | None
    blocked: bool
    vector: list[float] | None = None
    attributes: dict[str, Any] | None = None
    aliases: tuple[str, ...] | None = None


class ItemsMerged(Result):
    reactivated: int


class Ruled(Result):
    where: dict[str, Any] | None = None
    boost: list[dict[str, Any]] | None = None
    max_per: dict[str, int] | None = None
    pinned_items: list[dict[str, Any]] | None = None
    strategy: str | None = None
    half_life_seconds: float | None = None
    objective: str | dict[str, str] | None = None


class Placement(Ruled):
    name: str
    k: int | None = None
    relation: str | None = None
    only: list[str] | None = None
    exclude: list[str] | None = None
    categories: list[str] | None = None
    exclude_history: dict[str, Any] | list[dict[str, Any]] | None = None
    reward_window_seconds: float | None = None
    return_attributes: list[str] | bool | None = None
    public: bool | None = None
    _etag: str | None = None

    def __eq__(self, other: object) -> bool:
        """With or without its `etag`."""
        return isinstance(other, Placement) and self.model_dump() == other.model_dump()

    def __hash__(self) -> int:
        return hash(self.name)

    @property
    def etag(self) -> str | None:
        """For `if_match`. A placement that was listed has none."""
        return self._etag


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
    vector: list[float] | None = None


class Round(Ruled):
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
    history_items: int
    context_vector: list[float] | None = None
    placement: str | None = None
    seed_items: list[str] | None = None
    relation: str | None = None
    base_scores: dict[str, float] | None = None
    baseline: list[str] | None = None
    after: str | None = None
    experiment: dict[str, str] | None = None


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
    cap: float | None = None
    """For an amount per user, the most that one counts for."""


class Revenue(Result):
    total: float
    attributed: float
    by_placement: dict[str, float]
    per_user: dict[str, float | None]
    """Under `bandit` and `holdout`."""
    lift_vs_holdout: Lift


class VariantResults(Result):
    users: int
    reward_per_user: float | None
    purchases_per_user: float | None
    revenue_per_user: float | None
    lifts: dict[str, Lift] | None
    """Under `reward`, `purchases` and `revenue`. None for the control."""


class Experiment(Result):
    name: str
    placement: str
    variants: dict[str, dict[str, Any]]
    status: str
    started_at: float
    finished_at: float | None
    adopted: str | None
    results: dict[str, VariantResults]
    warnings: list[str]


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
    revenue: Revenue
    warnings: list[str]
    events: int
    live_lag_seconds: float
    import_progress: dict[str, Any] | None
    neighbours: dict[str, Any] | None
    silence: str
    """What a shown item without a reward teaches: `miss` or `unknown`."""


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
    event_weights: dict[str, float]
    event_rewards: dict[str, float]
    attribution_seconds: float
    history_days: float
    new_items: dict[str, Any]
    vector_lengths: dict[str, int | None]
    """Under `item` and `context`."""


class Model(Result):
    version: int
    created_at: float
    learned: int
    trained_until: float | None
    pinned: bool
    neighbours_version: int | None = None


class Key(Result):
    """Only a key that was just created has its text, as `key`."""

    id: str
    name: str
    scopes: list[str]
    bandits: list[str] | None
    origins: list[str]
    created_at: float
    key: str | None = Field(None, repr=False)


class Token(Result):
    user_id: str
    token: str = Field(repr=False)
    expires_at: float
