"""Inline candidates, from parsed JSON to columns. Each check runs over a whole column."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from contextlib import suppress
from functools import reduce
from itertools import repeat
from operator import iadd
from types import NoneType
from typing import Any

import numpy as np
from pydantic import TypeAdapter, ValidationError

from h2n.encoding.item_table import ItemTable, as_candidate
from h2n.errors import InvalidInput
from h2n.runtime.arrays import Array
from h2n.schema.checks import LARGEST_NUMBER, check_attributes, check_features, check_item
from h2n.schema.items import Item
from h2n_service.api.fields import Body, Many, Time, check_count, checked_ids
from h2n_service.api.items.schemas import ItemBody, checked_items
from h2n_service.api.loop.amounts import check_descriptions, check_numbers
from h2n_service.config import Config

_TIMES = TypeAdapter(Many[Time | None])


class _Candidates(Body):
    candidates: Many[ItemBody]


class _UnusualError(Exception):
    """Checking them one by one then says which is at fault, or accepts them after all."""


def checked_candidates(given: Any, config: Config) -> Sequence[Item]:
    with suppress(_UnusualError, InvalidInput, ValidationError):
        return _as_table(given, config)
    if type(given) is list:
        check_count(given, "candidates", config)
        _check_amounts([each for each in given if type(each) is dict], config)
    return list(map(as_candidate, checked_items(_Candidates(candidates=given).candidates, "candidates", config)))


def _check_amounts(given: list[dict[str, Any]], config: Config) -> None:
    """Before anything is known of their types."""
    vectors = (each.get(name) for each in given for name in ("features", "vector"))
    check_numbers(sum(len(each) for each in vectors if type(each) is list), config)
    objects = (each.get(name) for each in given for name in ("features", "attributes"))
    check_descriptions((each for each in objects if type(each) is dict), config)
    check_descriptions((each.get("categories") for each in given), config)


def _as_table(given: Any, config: Config) -> ItemTable:
    _require(type(given) is list and len(given) <= config.max_items and _types(given) == {dict})
    names, limits = set[str]().union(*given), config.limits
    _require(names <= ItemBody.model_fields.keys() - {"aliases"})

    def column(name: str, *types: type) -> list[Any]:
        if name not in names:
            _require(NoneType in types)
            return [None] * len(given)
        values = list(map(dict.get, given, repeat(name)))
        _require(_types(values).issubset(types))
        return values

    ids = checked_ids(column("id", str, int), "", config)
    _require(len(set(ids)) == len(ids))
    features, vectors = column("features", list, dict, NoneType), column("vector", list, NoneType)
    attributes, categories = column("attributes", dict, NoneType), column("categories", list, NoneType)
    embedded, has_objects = features, dict in _types(features)
    objects = [own for own in features if type(own) is dict] if has_objects else []
    check_descriptions([*objects, *(attributes if "attributes" in names else ())], config)
    if "vector" in names or has_objects:
        _require(
            not any(type(own) is list and beside is not None for own, beside in zip(features, vectors, strict=True))
        )
        features = [check_features(own, "", limits) if type(own) is dict else own for own in features]
        embedded = [own if type(own) is list else beside for own, beside in zip(features, vectors, strict=True)]
    expiry = column("expires_at", int, float, str, NoneType)
    active = column("active", bool, NoneType)
    if "blocked" in names:
        active = [False if out else own for own, out in zip(active, column("blocked", bool, NoneType), strict=True)]
    return ItemTable(
        ids,
        _checked_categories(categories, config),
        features,
        active,
        _TIMES.validate_python(expiry, strict=True) if "expires_at" in names else expiry,
        vectors,
        [check_attributes(own, "", limits) for own in attributes] if "attributes" in names else attributes,
        _stacked(embedded, config),
    )


def _checked_categories(lists: list[Any], config: Config) -> list[tuple[str, ...]]:
    _require(sum(map(len, filter(None, lists))) <= config.max_candidate_values)
    given = [tuple(paths) if paths else () for paths in lists]
    try:
        distinct = set(given)
    except TypeError:
        raise _UnusualError from None
    check_descriptions(distinct, config)
    _require(all(_types(paths) <= {str} for paths in distinct))
    checked = {paths: tuple(check_item(Item("-", paths), "", config.limits).categories) for paths in distinct}
    return list(map(checked.__getitem__, given))


def _stacked(vectors: list[Any], config: Config) -> Array:
    present = [vector for vector in vectors if vector is not None]
    if not present:
        return np.zeros((len(vectors), 0), np.float32)
    length = len(present[0])
    _require(0 < length <= config.max_vector_length and set(map(len, present)) == {length})
    check_numbers(length * len(present), config)
    flat: list[Any] = reduce(iadd, present, [])
    try:
        numbers = np.frombuffer(struct.Struct(f"{len(flat)}d").pack(*flat))  # a fifth of the time that numpy takes
    except struct.error:
        raise _UnusualError from None
    # True and False were packed as 1 and 0, so only those need a second look.
    _require(bool not in _types([flat[at] for at in np.flatnonzero((numbers == 0) | (numbers == 1)).tolist()]))
    _require(np.abs(numbers).max() <= LARGEST_NUMBER)
    if len(present) == len(vectors):
        return numbers.astype(np.float32).reshape(-1, length)
    stacked = np.zeros((len(vectors), length), np.float32)
    stacked[[vector is not None for vector in vectors]] = numbers.reshape(-1, length)
    return stacked


def _types(values: Sequence[Any]) -> set[type]:
    return set(map(type, values))


def _require(is_usual: object) -> None:
    if not is_usual:
        raise _UnusualError
