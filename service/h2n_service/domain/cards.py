"""An item as a person knows it: by its title and its picture."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import chain
from typing import Any

from h2n.catalog.attributes import with_features
from h2n.catalog.terms import is_title_key
from h2n.schema.items import Item, state_of
from h2n_service import clock

LONGEST_TITLE = 256
_FACTS = "brand", "price"  # they tell apart items of one title
_TYPED_MARKS = {ord(mark): typed for typed, marks in (("'", "‘’ʼ´"), ('"', "“”„"), ("-", "·•‐‑–—")) for mark in marks}
_IMAGE_KEY = re.compile(r"(product|main)?[ _-]?(image|img|picture|photo|thumbnail|poster)s?[ _-]?(url|link|src)?", re.I)
_ORIGIN = re.compile(r"(https?://[a-z0-9.-]+(?::\d+)?)(?:[/?#]|\Z)", re.I)


def title_of(features: Any, attributes: Mapping[str, Any] | None) -> str | None:
    title = _first_text(with_features(attributes, features), "title", is_title_key)
    return title and title[:LONGEST_TITLE]


def folded(text: str) -> str:
    """For searching: without case or accents, and with the marks that a keyboard has."""
    if text.isascii():
        return text.lower()
    plain = unicodedata.normalize("NFKD", text.casefold().translate(_TYPED_MARKS))
    return "".join(each for each in plain if not unicodedata.combining(each))


def card_of(item: Item, image_origins: Sequence[str]) -> dict[str, Any]:
    """A picture that the browser would refuse is left out, and `refused_origin` says where it lies."""
    fields = with_features(item.attributes, item.features)
    image = _first_text(fields, "image", _is_image_key) or ""
    origin = found[1].lower() if (found := _ORIGIN.match(image)) else None
    is_allowed = origin is not None and any(fnmatchcase(origin, allowed) for allowed in image_origins)
    return {
        "id": item.id,
        "title": title_of(item.features, item.attributes),
        "category": item.categories[0] if item.categories else None,
        "facts": [str(fields[key])[:LONGEST_TITLE] for key in _FACTS if type(fields.get(key)) in (str, int, float)],
        "image": image if is_allowed else None,
        "refused_origin": None if is_allowed else origin,
        "state": state_of(item, clock.now()),
    }


def _first_text(fields: Mapping[str, Any], usual: str, is_wanted: Callable[[str], bool]) -> str | None:
    for key in chain([usual], filter(is_wanted, fields)):
        value = fields.get(key)
        value = value[0] if type(value) is list and value else value
        if type(value) in (str, int) and (text := str(value).strip()):
            return text
    return None


@lru_cache(maxsize=4096)
def _is_image_key(key: str) -> bool:
    return _IMAGE_KEY.fullmatch(key) is not None
