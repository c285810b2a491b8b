"""The bodies of recommend, feedback and impressions."""

from __future__ import annotations

import time
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Discriminator, Field, SkipValidation, Tag

from h2n.checks import (
    check_base_scores,
    check_category,
    check_context,
    check_placement,
    check_relation,
    check_seed_items,
)
from h2n.errors import InvalidInput
from h2n.history_rules import check_history_rules
from h2n.records import Request
from h2n.settings import Settings
from h2n_service.api.fields import (
    LAST_TIME,
    Body,
    Features,
    Id,
    Many,
    Number,
    ProblemDocument,
    Vector,
    check_count,
    checked_ids,
    example,
    optional_id,
)
from h2n_service.api.items.schemas import ItemBody, checked_items
from h2n_service.api.problems import ONE, SEVERAL
from h2n_service.config import Config
from h2n_service.domain.calls import RecommendCall

MOST_REQUESTS = 1000


class HistoryFilter(Body):
    event: str = Field("shown", description="`shown`, `offered`, `rewarded`, `any`, or a type of event.")
    within_seconds: Annotated[Number, Field(gt=0, le=LAST_TIME)] | None = Field(
        None, description="Left out, all that is kept counts."
    )
    at_least: int = Field(1, ge=1, description="How many times it takes.")


HistoryFilters = Annotated[
    Annotated[HistoryFilter, Tag(ONE)] | Annotated[Many[HistoryFilter], Tag(SEVERAL)],
    Discriminator(lambda value: SEVERAL if isinstance(value, list) else ONE),
]


class RecommendBody(Body):
    model_config = example({"user_id": "u7", "context": {"device": "phone"}, "k": 2})

    context: Features = None
    context_vector: Vector = None
    user_id: Id | None = None
    k: int = Field(1, ge=1)
    candidates: Many[ItemBody] | None = Field(None, description="Choose among these instead of the catalogue.")
    only: Many[Id] | None = None
    exclude: Many[Id] | None = None
    categories: Many[str] | None = Field(None, description="Each matches a full path and all below it.")
    exclude_history: HistoryFilters | None = None
    seed_items: Many[Id] | None = Field(None, description="Up to 100: the product on the page, or the cart.")
    relation: Literal["similar", "together"] | None = Field(None, description="To the seeds. Default: `similar`.")
    base_scores: dict[str, Number] | None = Field(None, description="From your own ranker. Only these are eligible.")
    placement: str | None = Field(None, description="A name such as `home` or `cart`.")
    explain: bool = Field(False, description="Gives each item `because`.")
    defer: bool = Field(False, description="Learn only from items reported seen, or rewarded.")
    round_id: Id | None = Field(None, description="Makes the call idempotent.")
    debug: bool = False
    preview: bool = Field(False, description="Decide without opening a round.")


class Reason(BaseModel):
    kind: str = Field(description="Such as `similar_to`, `bought_with` or `popular`. Expect new kinds.")
    item_id: str | None = None
    category: str | None = None


class RecommendedItem(BaseModel):
    id: str
    score: float = Field(description="The number it was ordered by.")
    expected_reward: float
    probability: float
    explored: bool
    because: list[Reason] | None = Field(None, description="Only with `explain`. The strongest comes first.")


class Recommendation(BaseModel):
    round_id: str | None = Field(description="Null for a preview.")
    model_version: int
    variant: str = Field(description="`bandit` or `holdout`.")
    selected_categories: list[str]
    history_items: int = Field(description="How many items the user's history had; 0 for a stranger.")
    items: list[RecommendedItem]
    debug: dict[str, Any] | None = Field(None, description="Only when asked for. Its shape may change.")


class BatchBody(Body):
    model_config = example({"requests": [{"user_id": "u7", "k": 2}, {"user_id": "u8", "k": 2}]})

    # Each is checked by itself, so that a bad one fails alone.
    requests: Annotated[list[SkipValidation[RecommendBody]], Field(max_length=MOST_REQUESTS)]


class BatchResults(BaseModel):
    results: list[Recommendation | ProblemDocument] = Field(description="In the order of the requests.")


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


def checked_call(body: RecommendBody, settings: Settings, config: Config) -> RecommendCall:
    started, limits = time.perf_counter(), config.limits
    if body.k > config.max_k:
        raise InvalidInput("k", f"is {body.k}; the limit is {config.max_k}")
    context = check_context(body.context, body.context_vector, "", limits)
    user_id = optional_id(body.user_id, "user_id", limits)
    candidates = None if body.candidates is None else checked_items(body.candidates, "candidates", config)
    only = None if body.only is None else checked_ids(body.only, "only", config)
    exclude = None if body.exclude is None else checked_ids(body.exclude, "exclude", config)
    categories = None
    if body.categories is not None:
        check_count(body.categories, "categories", config)
        categories = [check_category(path, f"categories[{i}]", limits) for i, path in enumerate(body.categories)]
    request = Request(
        *(context, user_id, body.k, candidates, only, exclude, categories, body.debug),
        seed_items=check_seed_items(body.seed_items, limits),
        relation=check_relation(body.relation),
        base_scores=check_base_scores(body.base_scores, limits),
        placement=check_placement(body.placement, limits),
        explain=body.explain,
    )
    given = body.exclude_history
    spelled = [dict(rule) for rule in given] if isinstance(given, list) else given and dict(given)
    rules = check_history_rules(spelled, user_id, settings.weights_by_type, limits)
    round_id = optional_id(body.round_id, "round_id", limits)
    return RecommendCall(request, round_id, rules, body.defer, body.preview, started)
