"""An inverted index from terms, which are title words and categories, to the rows that have them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain, islice
from typing import Any, Self
from zlib import crc32

import numpy as np

from h2n.catalog.changed_rows import distinct_rows
from h2n.runtime.arrays import Array
from h2n.schema.items import ancestry, cached_by_paths

MOST_WORDS = 16
MOST_CATEGORY_TERMS = 16
# The lowest bit of a term says which it is.
WORD, CATEGORY = 0, 1
_LONGEST_TITLE = 256
_TITLE_KEY = re.compile(r"(product|item|display|full|movie|book|article)?[ _-]?(title|name|headline)", re.IGNORECASE)
_WORD = re.compile(r"[^\W_]+")
# A key is a term of 33 bits, and then a row.
_ROW_BITS = 29
_ROW_MASK = 2**_ROW_BITS - 1
_PAGE = 32_768
_MOST_OUTDATED_PARTS = 256
_END = np.array([np.iinfo(np.int64).max])


def title_of(features: Any, types: Mapping[str, str]) -> str:
    """The text under `title`, `name` and the like, and then under the keys that `feature_types` calls text."""
    if not isinstance(features, dict):
        return ""
    title = text = ""
    for key, value in features.items():
        if isinstance(value, str):
            if is_title_key(key) and types.get(key) != "ignore":
                title += " " + value[:_LONGEST_TITLE]
            elif types.get(key) == "text":
                text += " " + value[:_LONGEST_TITLE]
    return title + text


def word_terms(title: str) -> list[int]:
    words = list(dict.fromkeys(_WORD.findall(title.casefold())))[:MOST_WORDS]
    return [crc32(word.encode()) << 1 | WORD for word in words]


@cached_by_paths
def category_terms(paths: tuple[str, ...]) -> list[int]:
    levels = dict.fromkeys(level for path in paths for level in ancestry(path))
    return [crc32(level.encode()) << 1 | CATEGORY for level in islice(levels, MOST_CATEGORY_TERMS)]


@lru_cache(maxsize=4096)
def is_title_key(key: str) -> bool:
    return _TITLE_KEY.fullmatch(key) is not None


@dataclass(frozen=True, eq=False)
class TermIndex:
    """Immutable, so that copies of a store and their readers share one. It takes 8 bytes for each term of each item."""

    keys: Array  # ascending, and closed by a key that no term has
    lengths: Array  # [2, rows]: how many words and how many categories each row has
    # Rows that have been written since.
    outdated: tuple[Array, ...] = ()

    @classmethod
    def empty(cls) -> Self:
        return cls(_END, np.zeros((2, 1), np.uint8))

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def outdate(self, rows: Sequence[int] | Array) -> Self:
        parts = self.outdated if len(self.outdated) < _MOST_OUTDATED_PARTS else (self.outdated_rows(),)
        return replace(self, outdated=(*parts, np.asarray(rows, np.int64)))

    def outdated_rows(self) -> Array:
        return distinct_rows(self.outdated)

    def updated(self, rows: Array, titles: Iterable[str], sets: Array, paths: Sequence[tuple[str, ...]]) -> Self:
        """With these ascending rows as they now are. `sets` says which of `paths` each has."""
        lengths = np.pad(self.lengths, ((0, 0), (0, max(0, rows.max(initial=0) + 1 - self.lengths.shape[1]))))
        held, parts = int(lengths[:, rows].sum()), [_END[:0]]
        for kind, terms in (
            (WORD, map(word_terms, titles)),
            (CATEGORY, map(category_terms, map(paths.__getitem__, sets.tolist()))),
        ):
            for start in range(0, len(rows), _PAGE):
                page, some = rows[start : start + _PAGE], list(islice(terms, _PAGE))
                lengths[kind, page] = counts = list(map(len, some))
                parts.append(np.fromiter(chain.from_iterable(some), np.int64) << _ROW_BITS | page.repeat(counts))
        new, keys = np.concatenate(parts), self.keys
        del parts
        new.sort()
        # Most writes change a price or a stock level, and leave every term where it is.
        if len(new) != held or (keys[keys.searchsorted(new)] != new).any():
            if held:
                is_kept = np.ones(lengths.shape[1] + 1, np.bool_)
                is_kept[rows] = False
                keys = keys[is_kept.take(keys & _ROW_MASK, mode="clip")]
            keys = np.concatenate([new, keys])
            keys.sort(kind="stable")  # which merges the two runs
        return type(self)(keys, lengths)

    def spans(self, terms: Array) -> tuple[Array, Array]:
        """Where each term's keys start, and how many rows have it."""
        starts = self.keys.searchsorted(terms << _ROW_BITS)
        return starts, self.keys.searchsorted(terms + 1 << _ROW_BITS) - starts

    def rows_at(self, start: int, count: int) -> Array:
        rows: Array = self.keys[start : start + count] & _ROW_MASK
        return rows

    def has(self, terms: Array, rows: Array) -> Array:
        """[terms, rows]"""
        wanted = terms[:, None] << _ROW_BITS | rows
        found: Array = self.keys.take(self.keys.searchsorted(wanted)) == wanted
        return found
