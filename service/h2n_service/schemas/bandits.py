"""The bodies of bandits and their models."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from h2n_service.schemas.common import Body, Number, Time, example

Aggregation = Literal["first", "max", "sum"]


class Holdout(Body):
    policy: Literal["popular"] = "popular"
    fraction: Annotated[Number, Field(ge=0, le=1)]


class SettingsBody(Body):
    """A field left out keeps its value. Null resets one to its default."""

    model_config = example({"default_reward": 0, "reward_window_seconds": 600})

    preset: Literal["default", "paper"] | None = None
    alpha: Number | None = None
    epsilon: Number | None = None
    top_categories: int | None = None
    reward_range: Annotated[list[Number], Field(min_length=2, max_length=2)] | None = None
    default_reward: Number | None = None
    reward_window_seconds: Annotated[Number, Field(gt=0, le=366 * 86400)] | None = None
    reward_aggregation: Aggregation | None = None
    feature_types: dict[str, Literal["number", "label", "text", "ignore"]] | None = None
    holdout: Holdout | None = None
    retention_days: Annotated[Number, Field(gt=0, le=36_500)] | None = None
    seed: int | None = None
    advanced: dict[str, Any] | None = Field(None, description="Covariance, network shape and rates. May change.")


class BanditInfo(BaseModel):
    name: str
    created_at: float
    preset: str
    alpha: float | None
    epsilon: float
    top_categories: int
    reward_range: list[float]
    default_reward: float | None
    reward_window_seconds: float
    reward_aggregation: str
    feature_types: dict[str, str]
    holdout: Holdout | None
    retention_days: float
    seed: int | None
    advanced: dict[str, Any]


class BanditList(BaseModel):
    bandits: list[BanditInfo]


class ModelInfo(BaseModel):
    version: int
    created_at: float
    learned: int = Field(description="The bandit's lifetime count of labels when this version was published.")
    trained_until: float | None = Field(description="No later round was learned.")
    rebuilt: bool = Field(description="Trained afresh from the log.")
    pinned: bool
    bytes: int


class ModelList(BaseModel):
    models: list[ModelInfo] = Field(description="Newest first.")
    pinned_version: int | None


class PinBody(Body):
    model_config = example({"version": 12})

    version: int = Field(ge=0, lt=2**63)


class Pin(BaseModel):
    pinned_version: int | None


class TimeRange(Body):
    since: Time
    until: Time | None = Field(None, description="Default: now.")


class RetrainBody(Body):
    model_config = example({"exclude": [{"since": "2025-05-01T12:00:00Z", "until": "2025-05-01T15:00:00Z"}]})

    exclude: Annotated[list[TimeRange], Field(max_length=100)] | None = Field(
        None, description="Times of bad data. They stay excluded from later rebuilds until another list is given."
    )


class Retraining(BaseModel):
    status: str
    exclude: list[TimeRange]
