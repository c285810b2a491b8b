"""The fields that a request and a saved placement share, and their checks."""

from __future__ import annotations

from collections.abc import Collection
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Discriminator, Field, Tag, WithJsonSchema

from h2n.errors import InvalidInput
from h2n.schema.checks import check_category_filter
from h2n.schema.history_rules import HistoryRule, check_history_rules
from h2n.schema.pages import LONGEST_HALF_LIFE
from h2n.schema.rules import Rules, check_rules
from h2n_service.api.fields import LAST_TIME, Body, Id, Many, Number, check_count, checked_ids
from h2n_service.api.problems import ONE, SEVERAL
from h2n_service.config import Config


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


def _documented(schema: dict[str, Any], description: str) -> WithJsonSchema:
    """The library checks a rule, and says which part of it is at fault."""
    return WithJsonSchema({"anyOf": [schema, {"type": "null"}], "description": description})


def _objects(**properties: Any) -> dict[str, Any]:
    return {"type": "array", "items": {"type": "object", "properties": properties, "required": list(properties)}}


Where = Annotated[Any, _documented({"type": "object"}, 'A filter on attributes, such as `{"price": {"$lt": 20}}`.')]
Boost = Annotated[
    Any,
    _documented(
        _objects(where={"type": "object"}, factor={"type": "number"}), "Multiplies the scores of matching items."
    ),
]
MaxPer = Annotated[
    Any,
    _documented(
        {"type": "object", "additionalProperties": {"type": "integer"}}, "The most items that share a key's value."
    ),
]
PinnedItems = Annotated[
    Any, _documented(_objects(id={"type": ["string", "integer"]}, slot={"type": "integer"}), "Slots count from 0.")
]


Objective = Annotated[
    Any,
    _documented(
        {"anyOf": [{"enum": ["reward", "revenue"]}, _objects(attribute={"type": "string"})["items"]]},
        "What multiplies the score: nothing (`reward`, the default), a purchase's likely value, or an attribute.",
    ),
]
ReturnAttributes = Annotated[
    Any,
    _documented(
        {"anyOf": [{"type": "array", "items": {"type": ["string", "integer"]}}, {"type": "boolean"}]},
        "These keys, or true for all. Each item then has `attributes`.",
    ),
]


class ChoosingBody(Body):
    relation: Literal["similar", "together"] | None = Field(None, description="To the seeds. Default: `similar`.")
    only: Many[Id] | None = None
    exclude: Many[Id] | None = None
    categories: Many[str] | None = Field(None, description="Each matches a full path and all below it.")
    exclude_history: HistoryFilters | None = None
    where: Where = None
    boost: Boost = None
    max_per: MaxPer = None
    pinned_items: PinnedItems = None
    return_attributes: ReturnAttributes = None
    strategy: Literal["personal", "trending", "newest", "buy_again"] | None = Field(
        None, description="Default: `personal`."
    )
    objective: Objective = None
    half_life_seconds: Annotated[Number, Field(ge=1, le=LONGEST_HALF_LIFE)] | None = Field(
        None, description="For `trending`. Default: the one that suits the log."
    )


class Choosing(NamedTuple):
    only: list[str] | None
    exclude: list[str] | None
    categories: list[str] | None
    exclude_history: list[HistoryRule]
    rules: Rules | None


def check_k(k: int, config: Config) -> int:
    if k > config.max_k:
        raise InvalidInput("k", f"is {k}; the limit is {config.max_k}")
    return k


def checked_choosing(body: ChoosingBody, user_id: str | None, types: Collection[str], config: Config) -> Choosing:
    limits, categories, given = config.limits, None, body.exclude_history
    if body.categories is not None:
        check_count(body.categories, "categories", config)
        categories = check_category_filter(body.categories, limits)
    spelled = [dict(rule) for rule in given] if isinstance(given, list) else given and dict(given)
    return Choosing(
        None if body.only is None else checked_ids(body.only, "only", config),
        None if body.exclude is None else checked_ids(body.exclude, "exclude", config),
        categories,
        check_history_rules(spelled, user_id, types, limits),
        check_rules(body.where, body.boost, body.max_per, body.pinned_items, limits),
    )
