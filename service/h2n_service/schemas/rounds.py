"""The bodies of the serving loop and of its log."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from h2n_service.schemas.common import LAST_TIME, Body, Features, Id, Many, Number, Time, example
from h2n_service.schemas.items import ItemBody


class HistoryFilter(Body):
    event: Literal["shown", "rewarded"] = "shown"
    within_seconds: Annotated[Number, Field(gt=0, le=LAST_TIME)] | None = Field(
        None, description="Left out, the whole retained log counts."
    )


class RecommendBody(Body):
    model_config = example({"user_id": "u7", "context": {"device": "phone"}, "k": 2})

    context: Features = None
    user_id: Id | None = None
    k: int = Field(1, ge=1)
    candidates: Many[ItemBody] | None = Field(None, description="Choose among these instead of the catalogue.")
    only: Many[Id] | None = None
    exclude: Many[Id] | None = None
    categories: Many[str] | None = Field(None, description="Each matches a full path and all below it.")
    exclude_history: HistoryFilter | None = None
    defer: bool = Field(False, description="Learn only from items reported seen, or rewarded.")
    round_id: Id | None = Field(None, description="Makes the call idempotent.")
    debug: bool = False
    preview: bool = Field(False, description="Decide without opening a round.")


class RecommendedItem(BaseModel):
    id: str
    expected_reward: float
    probability: float
    explored: bool


class Recommendation(BaseModel):
    round_id: str | None = Field(description="Null for a preview.")
    model_version: int
    variant: str = Field(description="`bandit` or `holdout`.")
    selected_categories: list[str]
    items: list[RecommendedItem]
    debug: dict[str, Any] | None = Field(None, description="Only when asked for. Its shape may change.")


class FeedbackBody(Body):
    model_config = example({"user_id": "u7", "item_id": "m1", "reward": 1, "event_id": "order-5"})

    reward: Number
    round_id: Id | None = None
    item_id: Id | None = Field(None, description="May be left out when the round showed one item.")
    user_id: Id | None = Field(None, description="With `item_id`, in place of `round_id`.")
    event_id: Id | None = Field(None, description="Makes a retry count once.")


class ImpressionsBody(Body):
    model_config = example({"item_ids": ["m1"]})

    item_ids: Many[Id]


class Receipt(BaseModel):
    status: str = Field(description="`recorded`, `duplicate`, `late` or `unmatched`.")
    round_id: str | None


class LoggedItem(BaseModel):
    id: str
    categories: list[str]
    features: Features


class RoundItem(LoggedItem):
    probability: float | None
    explored: bool
    expected_reward: float | None
    seen: bool
    reward: float | None = Field(description="What was recorded in time, combined. Null until there is one.")
    late_reward: float | None = Field(description="The last reward that came after the window.")
    label: float | None = Field(description="What was or will be learned. Null until it is final.")


class RoundFilters(BaseModel):
    only: list[str] | None = None
    exclude: list[str] | None = Field(None, description="Includes what `exclude_history` found.")
    categories: list[str] | None = None
    exclude_history: HistoryFilter | None = None


class Round(BaseModel):
    round_id: str
    created_at: float
    context: Features
    user_id: str | None
    k: int
    filters: RoundFilters
    candidates: list[LoggedItem] | None
    variant: str = Field(description="`bandit`, `holdout` or `imported`.")
    model_version: int | None
    catalog_version: int | None
    selected_categories: list[str]
    eligible: int | None
    deferred: bool
    closes_at: float | None = Field(description="The end of the reward window; null before a first impression.")
    imported: bool
    key: str | None = Field(description="The key of an imported row.")
    implicit: bool
    items: list[RoundItem]


class LogPage(BaseModel):
    rounds: list[Round]
    next_cursor: str | None


class LogRow(Body):
    key: Id = Field(description="Makes the row idempotent.")
    item_id: Id
    reward: Number
    user_id: Id | None = None
    context: Features = None
    item: ItemBody | None = Field(None, description="The item as it was then. Default: as it is in the catalogue.")
    time: Time | None = None
    probability: Annotated[Number, Field(gt=0, le=1)] | None = None
    implicit: bool = Field(False, description="From a log of positives only, so negatives are sampled.")


class LogBody(Body):
    model_config = example({"rows": [{"key": "line-1", "user_id": "u7", "item_id": "m1", "reward": 1}]})

    rows: Many[LogRow]


class LogImported(BaseModel):
    imported: int
    duplicates: int


class UserErased(BaseModel):
    rounds: int
    rewards: int
