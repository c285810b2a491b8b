"""Merging what a feed says of an item into the stored one. A feed seldom has all of an item's fields."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from h2n.errors import InvalidInput
from h2n.schema.checks import Limits, check_attributes, check_features, check_value
from h2n.schema.items import DESCRIPTIVE_FIELDS, Item, embedding_of


class Merge:
    """`clear` lists the fields and keys that the feed has, so that an item which leaves one out has no such value."""

    def __init__(self, clear: Sequence[str], limits: Limits) -> None:
        self._limits = limits
        self._cleared: dict[str, Any] = {name: None for name in DESCRIPTIVE_FIELDS if name in clear}
        self._keys: dict[str, set[str]] = {"features": set(), "attributes": set()}
        for index, name in enumerate(clear):
            field, _, key = name.partition(".")
            if field in self._keys and name != field:
                self._keys[field].add(key)
            elif name not in DESCRIPTIVE_FIELDS:
                known = ", ".join(DESCRIPTIVE_FIELDS)
                raise InvalidInput(f"clear[{index}]", f"must be one of {known}, features.KEY or attributes.KEY")

    def __call__(self, stored: Item | None, given: Item, field: str) -> Item:
        """Both are checked. `active` and `blocked` are left to the store, which keeps them in any write."""
        stored = replace(stored or Item(given.id), **self._cleared)
        features, vector = self._features_and_vector(stored, given, field)
        return replace(
            given,
            categories=given.categories or stored.categories or (),
            features=features,
            vector=vector,
            attributes=self._attributes(stored, given, field),
            expires_at=stored.expires_at if given.expires_at is None else given.expires_at,
            aliases=stored.aliases or () if given.aliases is None else given.aliases,
        )

    def _features_and_vector(self, stored: Item, given: Item, field: str) -> tuple[Any, Any]:
        """A vector and named features never replace each other, though either may come in `features`."""
        named: Any = given.features if isinstance(given.features, dict) else None
        if kept := _without(stored.features, self._keys["features"]):
            named = check_features(kept | (named or {}), f"{field}.features", self._limits)
        source = given if embedding_of(given) or "vector" in self._cleared else stored
        if named is None and isinstance(source.features, list):
            return source.features, None
        return named, embedding_of(source)

    def _attributes(self, stored: Item, given: Item, field: str) -> dict[str, Any]:
        merged = _without(stored.attributes, self._keys["attributes"])
        # Rules read an attribute before a feature of its key, so an old one would hide the feed's new value.
        for key in self._keys["features"].intersection(merged):
            del merged[key]
            if isinstance(given.features, dict):
                with suppress(InvalidInput):  # a feature may nest, and an attribute may not
                    merged[key] = check_value(given.features.get(key), key, self._limits)
        present = {key: value for key, value in {**merged, **(given.attributes or {})}.items() if value is not None}
        return check_attributes(present, f"{field}.attributes", self._limits) or {}


def _without(values: Any, keys: set[str]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if key not in keys} if isinstance(values, Mapping) else {}
