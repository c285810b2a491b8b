"""The bodies of recommend, feedback and impressions."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import BaseModel, Field, SkipValidation

from h2n.errors import InvalidInput
from h2n.schema.checks import (
    check_base_scores,
    check_context,
    check_list,
    check_placement,
    check_relation,
    check_seed_items,
)
from h2n.schema.objectives import check_objective
from h2n.schema.pages import check_strategy
from h2n.schema.records import Request
from h2n.schema.rules import check_return_attributes
from h2n.schema.settings import Settings
from h2n_service.api.choosing import ChoosingBody, check_k, checked_choosing
from h2n_service.api.fields import (
    Body,
    Features,
    Id,
    Many,
    Number,
    ProblemDocument,
    Vector,
    checked_ids,
    example,
    optional_id,
)
from h2n_service.api.items.schemas import ItemBody
from h2n_service.api.loop.candidates import checked_candidates
from h2n_service.config import Config
from h2n_service.domain.calls import RecommendCall

MOST_REQUESTS = 1000


class RecommendBody(ChoosingBody):
    model_config = example({"user_id": "u7", "context": {"device": "phone"}, "k": 2})

    context: Features = None
    context_vector: Vector = None
    user_id: Id | None = None
    k: int = Field(1, ge=1, description="Left out: the saved placement's, else the length of `baseline`, else 1.")
    # Left as it was parsed, for `checked_candidates`.
    candidates: SkipValidation[Many[ItemBody] | None] = Field(
        None, description="Choose among these instead of the catalogue."
    )
    seed_items: Many[Id] | None = Field(None, description="Up to 100: the product on the page, or the cart.")
    base_scores: dict[str, Number] | None = Field(None, description="From your own ranker. Only these are eligible.")
    placement: str | None = Field(None, description="A name such as `home` or `cart`.")
    baseline: Many[Id] | None = Field(None, description="What your present system would show, for its holdout.")
    after: Id | None = Field(
        None, description="The round of the page before. Its items and earlier pages' are left out."
    )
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
    attributes: dict[str, Any] | None = Field(None, description="Only with `return_attributes`.")


class Recommendation(BaseModel):
    round_id: str | None = Field(description="Null for a preview.")
    model_version: int
    variant: str = Field(description="`bandit` or `holdout`.")
    selected_categories: list[str]
    history_items: int = Field(description="How many items the user's history had; 0 for a stranger.")
    items: list[RecommendedItem]
    experiment: dict[str, str] | None = Field(None, description="Only in one: its `name`, and the user's `variant`.")
    warnings: list[str] | None = Field(None, description="Only if a category, a key or a pin could have no effect.")
    debug: dict[str, Any] | None = Field(None, description="Only when asked for. Its shape may change.")


class PublicItem(BaseModel):
    id: str
    attributes: dict[str, Any] | None = Field(None, description="The placement's `return_attributes`.")


class PublicRecommendation(BaseModel):
    """What a token gets in place of a `Recommendation`."""

    round_id: str
    variant: str
    history_items: int
    items: list[PublicItem]
    experiment: dict[str, str] | None = None


class BatchBody(Body):
    model_config = example({"requests": [{"user_id": "u7", "k": 2}, {"user_id": "u8", "k": 2}]})

    # Each is checked by itself, so that a bad one fails alone.
    requests: Annotated[list[SkipValidation[RecommendBody]], Field(max_length=MOST_REQUESTS)]
    distinct: bool = Field(False, description="No item is in two answers. Earlier requests choose first.")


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
    context = check_context(body.context, body.context_vector, "", limits)
    user_id = optional_id(body.user_id, "user_id", limits)
    only, exclude, categories, history, rules = checked_choosing(body, user_id, settings.weights_by_type, config)
    baseline = None if body.baseline is None else _checked_baseline(body.baseline, config)
    request = Request(
        context,
        user_id,
        len(baseline) if baseline and "k" not in body.model_fields_set else check_k(body.k, config),
        None if body.candidates is None else checked_candidates(body.candidates, config),
        only,
        exclude,
        categories,
        body.debug,
        seed_items=check_seed_items(body.seed_items, limits),
        relation=check_relation(body.relation),
        base_scores=check_base_scores(body.base_scores, limits),
        placement=check_placement(body.placement, limits),
        explain=body.explain,
        rules=rules,
        return_attributes=check_return_attributes(body.return_attributes, limits),
        strategy=check_strategy(body.strategy),
        half_life_seconds=body.half_life_seconds,
        objective=check_objective(body.objective, limits),
    )
    round_id = optional_id(body.round_id, "round_id", limits)
    given = {name for name in body.model_fields_set if getattr(body, name) is not None}
    after = optional_id(body.after, "after", limits)
    return RecommendCall(request, round_id, history, body.defer, body.preview, started, baseline, given, after)


def _checked_baseline(given: Sequence[str | int], config: Config) -> list[str]:
    ids = checked_ids(check_list(given, "baseline", config.max_k), "baseline", config)
    for index, item_id in enumerate(ids):
        if item_id in ids[:index]:
            raise InvalidInput(f"baseline[{index}]", f"repeats {item_id!r}, so its feedback would have no one slot")
    return ids
