"""From parsed bodies to the library's checked records."""

from __future__ import annotations

import sys
from collections.abc import Sequence, Sized
from itertools import chain
from typing import Any

from h2n.checks import Limits, check_category, check_features, check_id, check_item
from h2n.errors import InvalidInput
from h2n.items import Item
from h2n.records import Request
from h2n_service.config import Config
from h2n_service.schemas.items import ItemBody
from h2n_service.schemas.rounds import RecommendBody


def checked_request(body: RecommendBody, config: Config) -> Request:
    limits = config.limits
    if body.k > config.max_k:
        raise InvalidInput("k", f"is {body.k}; the limit is {config.max_k}")
    request = Request(check_features(body.context, "context", limits), optional_id(body.user_id, "user_id", limits))
    request.k, request.debug = body.k, body.debug
    if body.candidates is not None:
        request.candidates = checked_items(body.candidates, "candidates", config)
    if body.only is not None:
        request.only = checked_ids(body.only, "only", config)
    if body.exclude is not None:
        request.exclude = checked_ids(body.exclude, "exclude", config)
    if body.categories is not None:
        check_count(body.categories, "categories", config)
        request.categories = [
            check_category(path, f"categories[{i}]", limits) for i, path in enumerate(body.categories)
        ]
    if body.exclude_history is not None and request.user_id is None:
        raise InvalidInput("user_id", "is needed for exclude_history")
    return request


def checked_item(body: ItemBody, field: str, limits: Limits) -> Item:
    return check_item(
        Item(str(body.id), body.categories or (), body.features, body.active, body.expires_at), field, limits
    )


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
    check_features(list(chain.from_iterable(vectors)), "", Limits(vector_length=sys.maxsize))
    features = (
        (body.features or None) if type(body.features) is list else check_features(body.features, "", limits)
        for body in bodies
    )
    return [
        Item(item_id, paths[listed], checked, body.active, body.expires_at)
        for item_id, listed, checked, body in zip(ids, given, features, bodies, strict=True)
    ]


def checked_ids(values: Sequence[Any], field: str, config: Config) -> list[str]:
    check_count(values, field, config)
    ids = list(map(str, values))
    # The usual case is decided in C: a long `only` list would otherwise cost more than its decision.
    joined = "".join(ids)
    if joined.isascii() and "\0" not in joined and all(ids) and max(map(len, ids), default=0) <= config.max_id_length:
        return ids
    return [check_id(value, f"{field}[{index}]", config.limits) for index, value in enumerate(ids)]


def optional_id(value: object, field: str, limits: Limits) -> str | None:
    return None if value is None else check_id(value, field, limits)


def check_count(values: Sized, field: str, config: Config) -> None:
    if len(values) > config.max_items:
        raise InvalidInput(field, f"has {len(values):,} entries; the limit for one call is {config.max_items:,}")
