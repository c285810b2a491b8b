"""Raw values to (token, value) pairs, with no schema and no state.

A token is a 61-bit hash and two flags. A label's token names its key and its text, and its value is a weight. A
number's token names only its key, and its value is the number's asinh, which tames any scale.
Stored models depend on these hashes.
"""

import math
import re
from collections.abc import Mapping
from functools import lru_cache
from hashlib import blake2b
from typing import Any

from h2n.schema.contexts import split_context
from h2n.schema.items import Item, ancestry, cached_by_paths

Tokens = dict[int, float]

SKETCH_SIZE = 12  # of the fixed summary of a row's tokens
NUMBER_FLAG = 1 << 62
ID_FLAG = 1 << 61
MOST_CONTEXT_TOKENS = 128
MOST_ITEM_TOKENS = 64
_LONGEST_CACHED = 200
# Only so much is read of a list and of a text. Release 0.1.0 stored them at any length, and they are still learned.
_MOST_READ_MEMBERS, _MOST_READ_CHARACTERS = 10_000, 100_000
_WORD = re.compile(r"\w+")


def _hash(text: str) -> int:
    # 0 stands for padding.
    return int.from_bytes(blake2b(text.encode(), digest_size=8).digest(), "little") >> 3 or 1


_cached_hash = lru_cache(maxsize=16_384)(_hash)


# Inline candidates are the same few thousand items, request after request.
@lru_cache(maxsize=16_384)
def id_token(identifier: str) -> int:
    return _hash(identifier) | ID_FLAG


def category_token(path: str) -> int:
    return _token(f"\0category\0{path}")


def place_token(placement: str | None, prior_kind: int = 0) -> int:
    """For a placement and the kind of prior that a request brings there. With neither it is 0."""
    return _cached_hash(f"\0place\0{prior_kind}\0{placement or ''}") if placement or prior_kind else 0


def context_tokens(context: Any, user_id: str | None, types: Mapping[str, str], place: int = 0) -> Tokens:
    tokens = {} if user_id is None else {id_token(user_id): 1.0}
    if place:
        tokens[place] = 1.0
    if isinstance(raw := split_context(context)[0], dict):
        tokens = _with_raw(tokens, raw, types, MOST_CONTEXT_TOKENS)
    return tokens


def item_tokens(item: Item, types: Mapping[str, str]) -> Tokens:
    """The id always comes first."""
    tokens = {id_token(item.id): 1.0}
    if item.categories:
        tokens.update(category_tokens(tuple(item.categories)))
    if isinstance(item.features, dict):
        tokens = _with_raw(tokens, item.features, types, MOST_ITEM_TOKENS)
    return tokens


@cached_by_paths
def category_tokens(paths: tuple[str, ...]) -> Tokens:
    tokens = sorted({category_token(level) for path in paths for level in ancestry(path)})[: MOST_ITEM_TOKENS // 2]
    return dict.fromkeys(tokens, (len(tokens) or 1) ** -0.5)


def _with_raw(tokens: Tokens, features: dict[str, Any], types: Mapping[str, str], most: int) -> Tokens:
    reader = _Reader(types)
    reader.read_object(features, "", None, 1.0)
    room = most - len(tokens)
    found = reader.found
    if len(found) > room:
        # Single values outrank members of long lists. The hash breaks ties, so key order makes no difference.
        kept = sorted(found, key=lambda token: (-reader.weights[token], token))[:room]
        found = {token: found[token] for token in kept}
    return tokens | found


class _Reader:
    def __init__(self, types: Mapping[str, str]) -> None:
        self._types = types
        self.found: Tokens = {}
        self.weights: Tokens = {}

    def read_object(self, members: dict[str, Any], prefix: str, inherited: str | None, weight: float) -> None:
        for key, value in members.items():
            path = prefix + key
            kind = self._types.get(path) or self._types.get(key) or inherited
            if kind is None and (key == "id" or key.endswith(("_id", "_ids"))):
                kind = "label"
            if kind != "ignore":
                self._read(value, path, kind, weight)

    def _read(self, value: Any, path: str, kind: str | None, weight: float) -> None:
        if isinstance(value, str):
            self._read_string(value, path, kind, weight)
        elif isinstance(value, bool):
            self._label(path, "true" if value else "false", weight)
        elif isinstance(value, int | float):
            if kind in ("label", "text"):
                self._label(path, str(int(value) if value == int(value) else value), weight)
            else:
                self._number(path, value, weight)
        elif isinstance(value, dict):
            self.read_object(value, f"{path}.", kind, weight)
        elif isinstance(value, list | tuple) and value:
            share = weight / math.sqrt(len(value))
            for position, member in enumerate(value[:_MOST_READ_MEMBERS]):
                # Numbers in a list mean something by position; labels form a set.
                is_number = kind == "number" or (kind is None and type(member) in (int, float))
                self._read(member, f"{path}[{position}]" if is_number else path, kind, share)

    def _read_string(self, value: str, path: str, kind: str | None, weight: float) -> None:
        if kind == "text":
            words = set(_WORD.findall(value[:_MOST_READ_CHARACTERS].casefold()))
            for word in sorted(words):
                self._label(path, word, weight / math.sqrt(len(words)))
        elif kind == "number" and (number := _parse_number(value)) is not None:
            self._number(path, number, weight)
        else:
            self._label(path, value, weight)

    def _label(self, path: str, text: str, weight: float) -> None:
        token = _token(f"{path}\0{text}")
        self.found[token] = self.weights[token] = weight

    def _number(self, path: str, number: float, weight: float) -> None:
        token = _token(path) | NUMBER_FLAG
        self.found[token] = math.asinh(number)
        self.weights[token] = weight


def _token(text: str) -> int:
    return _cached_hash(text) if len(text) <= _LONGEST_CACHED else _hash(text)


def _parse_number(text: str) -> float | None:
    try:
        number = float(text)
    except ValueError:
        return None
    return number if math.isfinite(number) else None
