"""The keys that rules can name, with their kinds and usual values, for a form to offer."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

from h2n.catalog.attributes import with_features
from h2n.schema.items import Item

_KINDS = {str: "text", int: "number", float: "number", bool: "boolean"}
_MOST_KEYS, _MOST_VALUES, _LONGEST_VALUE = 200, 100, 100


def describe_keys(items: Iterable[Item]) -> list[dict[str, Any]]:
    kinds, texts = defaultdict[str, Counter[str]](Counter), defaultdict[str, Counter[str]](Counter)
    for item in items:
        for key, value in with_features(item.attributes, item.features).items():
            members = value[:_MOST_VALUES] if type(value) is list else [value]
            kinds[key].update(_KINDS[type(each)] for each in members if type(each) in _KINDS)
            texts[key].update(each for each in members if type(each) is str and len(each) <= _LONGEST_VALUE)
    commonest = sorted((key for key in kinds if kinds[key]), key=lambda key: -kinds[key].total())[:_MOST_KEYS]
    return [
        {
            "key": key,
            "kind": kinds[key].most_common(1)[0][0],
            "is_mixed": len(kinds[key]) > 1,
            "values": sorted(text for text, _ in texts[key].most_common(_MOST_VALUES)),
        }
        for key in sorted(commonest)
    ]
