"""The catalogue's bodies, and their checks."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from itertools import chain
from typing import Any

from pydantic import BaseModel, Field

from h2n.errors import InvalidInput
from h2n.schema.checks import Limits, check_aliases, check_features, check_item, check_vector_beside
from h2n.schema.items import Item
from h2n.schema.rules import check_attributes
from h2n_service.api.fields import Body, Features, Id, Many, Time, Vector, check_count, checked_ids, example
from h2n_service.config import Config

_VECTORS_AT_ONCE = 200


class ItemBody(Body):
    id: Id
    categories: Many[str] | None = Field(None, description="Paths, with ` > ` between their levels.")
    features: Features = None
    vector: Vector = None
    attributes: dict[str, Any] | None = Field(None, description="For rules and display. Left out, they are kept.")
    active: bool | None = Field(None, description="Left out, it keeps its stored value. A new item is active.")
    expires_at: Time | None = None
    blocked: bool | None = Field(None, description="Keeps it out, whatever `active` says. Left out, it is kept.")
    aliases: Many[Id] | None = Field(None, description="Its other ids, such as its variants'. Left out, they are kept.")


class ItemsBody(Body):
    model_config = example(
        {
            "items": [
                {"id": "m1", "categories": ["Comedy"], "features": {"year": 1995}},
                {"id": "m2", "categories": ["Drama > Crime"], "features": {"year": 1972}},
            ]
        }
    )

    items: Many[ItemBody]


class MergeBody(ItemsBody):
    model_config = example({"items": [{"id": "m1", "attributes": {"price": 9}}], "clear": ["attributes.sale_price"]})

    clear: Many[str] = Field(
        [],
        description="What an item loses if it leaves it out: `categories`, `features`, `vector`, `attributes`, "
        "`expires_at`, `aliases`, or one key as `features.KEY` or `attributes.KEY`.",
    )


class ItemIdsBody(Body):
    model_config = example({"ids": ["m8", "m9"]})

    ids: Many[Id]


class StoredItem(BaseModel):
    id: str
    categories: list[str]
    features: Features
    vector: Vector = Field(None, description="Only if it has one.")
    attributes: dict[str, Any] | None = Field(None, description="Only if it has any.")
    active: bool
    expires_at: float | None
    blocked: bool
    aliases: list[str] | None = Field(None, description="Only if it has any.")


class ItemPage(BaseModel):
    items: list[StoredItem]
    next_cursor: str | None


class ItemsWritten(BaseModel):
    created: int
    updated: int
    unchanged: int


class ItemsMerged(ItemsWritten):
    reactivated: int = Field(description="Stored items that could not be recommended before, and now can.")


def checked_item(body: ItemBody, field: str, limits: Limits) -> Item:
    fields = body.categories or (), body.features, body.active, body.expires_at, body.vector, body.attributes
    aliases = None if body.aliases is None else list(map(str, body.aliases))
    return check_item(Item(str(body.id), *fields, body.blocked, aliases), field, limits)


def checked_items(bodies: Sequence[ItemBody], field: str, config: Config) -> list[Item]:
    check_count(bodies, field, config)
    try:
        items = _checked_in_bulk(bodies, config)
    except InvalidInput:  # the slow way finds which item it was
        items = [checked_item(body, f"{field}[{index}]", config.limits) for index, body in enumerate(bodies)]
    places: dict[str, int] = {}
    for index, item in enumerate(items):
        if places.setdefault(item.id, index) != index:
            raise InvalidInput(f"{field}[{index}].id", f"{item.id!r} is also the id of {field}[{places[item.id]}]")
    return items


def _checked_in_bulk(bodies: Sequence[ItemBody], config: Config) -> list[Item]:
    """The checks of `checked_item`, made once for each distinct list of categories and once for all vectors."""
    limits = config.limits
    ids = checked_ids([body.id for body in bodies], "", config)
    given = [tuple(body.categories or ()) for body in bodies]
    paths = {listed: check_item(Item("-", listed), "", limits).categories for listed in set(given)}
    vectors = [body.features for body in bodies if type(body.features) is list]
    check_features(max(vectors, key=len, default=None), "", limits)
    for start in range(0, len(vectors), _VECTORS_AT_ONCE):
        numbers = list(chain.from_iterable(vectors[start : start + _VECTORS_AT_ONCE]))
        check_features(numbers, "", Limits(vector_length=sys.maxsize))
    features = (
        (body.features or None) if type(body.features) is list else check_features(body.features, "", limits)
        for body in bodies
    )
    return [
        Item(
            item_id,
            paths[listed],
            checked,
            body.active,
            body.expires_at,
            check_vector_beside(checked, body.vector, "", limits),
            check_attributes(body.attributes, "", limits),
            body.blocked,
            check_aliases(body.aliases, item_id, "", limits),
        )
        for item_id, listed, checked, body in zip(ids, given, features, bodies, strict=True)
    ]
