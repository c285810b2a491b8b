"""Sets of item rows as bits. A million rows take 125 kB, so joining or counting two sets takes microseconds."""

from functools import cached_property
from typing import Self

import numpy as np

from h2n.runtime.arrays import Array

WORD = 64


def room_for(rows: int) -> int:
    """The length of the masks over so many rows: whole words."""
    return -(-rows // WORD) * WORD


class RowSet:
    """Immutable. Sets that are combined have the same room."""

    def __init__(self, words: Array) -> None:
        self.words = words

    @classmethod
    def empty(cls, room: int) -> Self:
        return cls(np.zeros(room // WORD, np.uint64))

    @classmethod
    def of_mask(cls, mask: Array, room: int) -> Self:
        """Rows past the end of the mask are not in it."""
        found, packed = cls.empty(room), np.packbits(mask[:room], bitorder="little")
        found.octets[: len(packed)] = packed
        return found

    @classmethod
    def of_rows(cls, rows: Array, room: int) -> Self:
        if len(rows) > room // WORD:
            mask = np.zeros(room, np.bool_)
            mask[rows] = True
            return cls.of_mask(mask, room)
        found = cls.empty(room)
        np.bitwise_or.at(found.octets, rows >> 3, (1 << (rows & 7)).astype(np.uint8))
        return found

    def __and__(self, other: "RowSet") -> "RowSet":
        return RowSet(self.words & other.words)

    def __or__(self, other: "RowSet") -> "RowSet":
        return RowSet(self.words | other.words)

    def __sub__(self, other: "RowSet") -> "RowSet":
        return RowSet(self.words & ~other.words)

    @property
    def octets(self) -> Array:
        """Row r is bit `r & 7` of octet `r >> 3`."""
        return self.words.view(np.uint8)

    @property
    def room(self) -> int:
        return len(self.words) * WORD

    @cached_property
    def count(self) -> int:
        return int(np.bitwise_count(self.words).sum(dtype=np.uint32))

    def holds(self, rows: Array) -> Array:
        mask: Array = (self.octets.take(rows >> 3) >> (rows.astype(np.uint8) & 7) & 1).view(np.bool_)
        return mask

    def rows(self) -> Array:
        """Ascending."""
        used = (self.octets != 0).nonzero()[0]
        bits = np.unpackbits(self.octets.take(used), bitorder="little").view(np.bool_).nonzero()[0]
        rows: Array = used.take(bits >> 3) << 3 | bits & 7
        return rows

    def rows_in_any_order(self) -> Array:
        """Twice as fast for a sparse set: each pass takes the lowest bit that is left in every word."""
        used = (self.words != 0).nonzero()[0]
        words, found = self.words.take(used), [used[:0]]
        while len(words):
            higher = words & (words - np.uint64(1))
            found.append(used * WORD + np.bitwise_count(words - higher - np.uint64(1)))
            left = (higher != 0).nonzero()[0]
            words, used = higher.take(left), used.take(left)
        return np.concatenate(found)

    def nth(self, position: int) -> int:
        """`rows()[position]`, without listing them."""
        ends = np.bitwise_count(self.words).cumsum(dtype=np.int64)
        word = int(ends.searchsorted(position, "right"))
        return word * WORD + int(RowSet(self.words[word : word + 1]).rows()[position - ends.item(word)])
