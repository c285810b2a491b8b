"""The log's bodies."""

from __future__ import annotations

from typing import Annotated, Any

from pydantic import BaseModel, Field

from h2n.history.events import LARGEST_VALUE
from h2n_service.api.choosing import Boost, HistoryFilter, MaxPer, Objective, PinnedItems, Where
from h2n_service.api.fields import LAST_TIME, Body, Features, Id, Many, Number, Time, Vector, example
from h2n_service.api.items.schemas import ItemBody

Probability = Annotated[Number, Field(gt=0, le=1)]
Seconds = Annotated[Number, Field(ge=-LAST_TIME, le=LAST_TIME)]


class LoggedItem(BaseModel):
    id: str
    categories: list[str]
    features: Features
    vector: Vector = Field(None, description="Only if it had one.")


class Candidate(LoggedItem):
    attributes: dict[str, Any] | None = Field(None, description="Only if it had any.")


class RoundItem(LoggedItem):
    score: float | None
    probability: float | None
    explored: bool
    expected_reward: float | None
    seen: bool
    reward: float | None = Field(description="What was recorded in time, combined. Null until there is one.")
    late_reward: float | None = Field(description="The last reward that came after the window.")
    label: float | None = Field(description="What was or will be learned. Null until it is final.")


class RoundFilters(BaseModel):
    only: list[str] | None = None
    exclude: list[str] | None = Field(None, description="Includes what `exclude_history` and `distinct` left out.")
    earlier: list[str] | None = Field(None, description="Only with `after`: the items that it left out.")
    categories: list[str] | None = None
    exclude_history: HistoryFilter | list[HistoryFilter] | None = None


class Round(BaseModel):
    round_id: str
    created_at: float
    context: Features
    context_vector: Vector
    placement: str | None
    seed_items: list[str] | None
    relation: str | None
    base_scores: dict[str, float] | None
    baseline: list[str] | None
    after: str | None
    strategy: str
    half_life_seconds: float | None
    objective: Objective
    experiment: dict[str, str] | None
    where: Where
    boost: Boost
    max_per: MaxPer
    pinned_items: PinnedItems
    user_id: str | None
    k: int
    filters: RoundFilters
    candidates: list[Candidate] | None
    variant: str = Field(description="`bandit`, `holdout` or `imported`.")
    model_version: int | None
    catalog_version: int | None
    selected_categories: list[str]
    eligible: int | None
    history_items: int
    deferred: bool
    muted: bool = Field(description="A browser asked for it past its allowance, so it teaches nothing.")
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
    context_vector: Vector = None
    item: ItemBody | None = Field(None, description="The item as it was then. Default: as it is in the catalogue.")
    time: Time | None = None
    probability: Probability | None = None
    implicit: bool = Field(False, description="From a log of positives only, so negatives are sampled.")


class LogBody(Body):
    model_config = example({"rows": [{"key": "line-1", "user_id": "u7", "item_id": "m1", "reward": 1}]})

    rows: Many[LogRow]


class LogColumns(Body):
    """A list for each field of `LogRow`. One that is left out has no values."""

    key: Many[str]
    item_id: Many[str]
    reward: Many[Number]
    user_id: Many[str | None] | None = None
    context: Many[Features] | None = None
    context_vector: Many[Vector] | None = None
    item: Many[ItemBody | None] | None = None
    time: Many[Seconds | None] | None = None
    probability: Many[Probability | None] | None = None
    implicit: Many[bool] | None = None


class EventColumns(Body):
    user_id: Many[str]
    item_id: Many[str]
    type: Many[str]
    event_id: Many[str]
    time: Many[Seconds | None] | None = None
    basket_id: Many[str | None] | None = None
    value: Many[Annotated[Number, Field(ge=0, le=LARGEST_VALUE)] | None] | None = None
    # The event's id, user and type as an earlier release read its row. If that is stored, this is a duplicate.
    former: Many[Annotated[tuple[str, str, str], Field(strict=False)] | None] | None = None


class LogImported(BaseModel):
    imported: int
    duplicates: int
