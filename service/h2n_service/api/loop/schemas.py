"""The bodies of recommend, feedback and impressions."""

from __future__ import annotations

import time
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from h2n.checks import check_category, check_features
from h2n.errors import InvalidInput
from h2n.records import Request
from h2n_service.api.fields import (
    LAST_TIME,
    Body,
    Features,
    Id,
    Many,
    Number,
    check_count,
    checked_ids,
    example,
    optional_id,
)
from h2n_service.api.items.schemas import ItemBody, checked_items
from h2n_service.config import Config
from h2n_service.serving.recommend import HistoryExclusion, RecommendCall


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


def checked_call(body: RecommendBody, config: Config) -> RecommendCall:
    started, limits = time.perf_counter(), config.limits
    if body.k > config.max_k:
        raise InvalidInput("k", f"is {body.k}; the limit is {config.max_k}")
    context, user_id = check_features(body.context, "context", limits), optional_id(body.user_id, "user_id", limits)
    candidates = None if body.candidates is None else checked_items(body.candidates, "candidates", config)
    only = None if body.only is None else checked_ids(body.only, "only", config)
    exclude = None if body.exclude is None else checked_ids(body.exclude, "exclude", config)
    categories = None
    if body.categories is not None:
        check_count(body.categories, "categories", config)
        categories = [check_category(path, f"categories[{i}]", limits) for i, path in enumerate(body.categories)]
    request = Request(context, user_id, body.k, candidates, only, exclude, categories, body.debug)
    history = None
    if body.exclude_history is not None:
        if request.user_id is None:
            raise InvalidInput("user_id", "is needed for exclude_history")
        history = HistoryExclusion(body.exclude_history.event, body.exclude_history.within_seconds)
    round_id = optional_id(body.round_id, "round_id", limits)
    return RecommendCall(request, round_id, history, body.defer, body.preview, started)
