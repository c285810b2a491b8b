"""What items can have in common: their categories, their other labels and the words of their titles, as *terms*."""

import re
import threading
from collections.abc import Iterable, Mapping
from copy import copy, deepcopy
from functools import lru_cache
from itertools import chain
from typing import Any, Self
from zlib import crc32

import numpy as np

from h2n.encoding.tokens import ID_FLAG
from h2n.runtime.arrays import Array
from h2n.runtime.column import Column

MOST_WORDS, MOST_TERMS = 16, 48
# A term is a hash of 31 bits, of which the lowest says whether it is a category. A key is a term and then a row.
ROW_BITS = 32
_LONGEST_TITLE = 256
_TITLE_KEY = re.compile(r"(product|item|display|full|movie|book|article)?[ _-]?(title|name|headline)", re.IGNORECASE)
_WORD = re.compile(r"[^\W_]+")
_MOST_UNSORTED = 256
_COUNTS_PER_ROW, _FEWEST_COUNTS = 8, 2**16


def title_of(fields: Mapping[str, Any], types: Mapping[str, str]) -> str:
    """The text under `title`, `name` and the like. That of other keys is among an item's labels."""
    titles = (text for key, text in fields.items() if is_title_key(key) and types.get(key) not in ("ignore", "text"))
    return " ".join(text[:_LONGEST_TITLE] for text in titles if isinstance(text, str))


@lru_cache(maxsize=4096)
def is_title_key(key: str) -> bool:
    return _TITLE_KEY.fullmatch(key) is not None


def category_terms(tokens: Array) -> Array:
    terms: Array = (tokens & (2**31 - 1) | 1).astype(np.int32)
    return terms


def terms_of(tokens: Array, categories: Array, titles: Iterable[str]) -> Array:
    """For each item its terms, padded with 0. Its tokens are its id, then so many `categories`, and then the rest."""
    words = [list(dict.fromkeys(_WORD.findall(title.casefold())))[:MOST_WORDS] for title in titles]
    lengths = np.fromiter(map(len, words), np.int64, len(words))
    of_words = np.zeros((len(words), lengths.max(initial=0)), np.int64)
    of_words[np.arange(of_words.shape[1]) < lengths[:, None]] = list(map(crc32, map(str.encode, chain(*words))))
    is_category = np.arange(tokens.shape[1]) <= categories[:, None]
    labels = np.where(is_category, category_terms(tokens), tokens & (2**31 - 2)) * (tokens < ID_FLAG) * (tokens != 0)
    terms = np.column_stack([labels * is_category, of_words & (2**31 - 2), labels * ~is_category]).astype(np.int32)
    order = np.argsort(terms == 0, axis=1, kind="stable")
    return np.take_along_axis(terms, order[:, : min(MOST_TERMS, np.count_nonzero(terms, axis=1).max(initial=0))], 1)


class Terms:
    """Each row's terms, how many rows have each, and which. It takes 12 bytes for each term of each item.

    `keys` are sorted only now and then. They may name a row that has lost its term, and lack the `unsorted` rows.
    """

    def __init__(self) -> None:
        self.of_rows = Column(np.int32, 1)
        self.counts = np.zeros(0, np.int32)  # by a term's low bits
        self.keys = self.unsorted = np.zeros(0, np.int64)
        self.outdated: set[int] = set()  # rows that have been written since
        self.lock = threading.Lock()

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        with self.lock:
            twin = copy(self)
            twin.of_rows, twin.counts, twin.outdated = deepcopy(self.of_rows), self.counts.copy(), set(self.outdated)
        twin.lock = threading.Lock()
        return twin

    def write(self, pages: Iterable[tuple[Array, Array]], row_count: int) -> None:
        """Takes distinct rows with their terms."""
        size = max(_FEWEST_COUNTS, 1 << (_COUNTS_PER_ROW * row_count).bit_length())
        self.of_rows.reserve(row_count)
        if size != len(self.counts):
            self.counts = np.zeros(size, np.int32)
            self._count(self.of_rows.host, 1)
        changed = [self.unsorted]
        for rows, terms in pages:
            before = self.of_rows.host[rows]
            self.of_rows.write(rows, terms)
            self._count(before, -1)
            self._count(terms, 1)
            # Most writes change a price or a stock level, and leave every term where it is.
            changed.append(rows[(self.of_rows.host[rows, : before.shape[1]] != before).any(1)])
            changed.append(rows[terms[:, before.shape[1] :].any(1)])
        self.unsorted = np.concatenate(changed)
        if len(self.unsorted) > _MOST_UNSORTED or not len(self.keys):
            rows, places = self.of_rows.host.nonzero()
            self.keys = np.sort(self.of_rows.host[rows, places].astype(np.int64) << ROW_BITS | rows)
            self.unsorted = self.unsorted[:0]

    def _count(self, terms: Array, step: int) -> None:
        np.add.at(self.counts, terms[terms != 0] & (len(self.counts) - 1), np.int32(step))
