"""The ids and titles of a catalogue, packed so that a search is a scan of a few long strings."""

from __future__ import annotations

import heapq
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from operator import attrgetter
from typing import NamedTuple, Self

from h2n_service.domain.cards import folded

Titles = Mapping[str, str | None]  # by id; None for an item that was deleted
BLOCK = 2000
_MOST_RANKED = 50_000
_FIRST_ID = attrgetter("first_id")


class _Block(NamedTuple):
    """Some items in the order of their ids. No id or title can hold the NUL that parts them."""

    first_id: str
    ids: bytes
    lines: bytes

    @classmethod
    def of(cls, entries: Sequence[tuple[str, str]]) -> Self:
        ids, lines = ("\0".join(column).encode() for column in zip(*entries, strict=True))
        return cls(entries[0][0], ids, lines)

    def entries(self) -> dict[str, str]:
        return dict(zip(self.ids.decode().split("\0"), self.lines.decode().split("\0"), strict=True))


class TitleIndex:
    def __init__(self) -> None:
        self._blocks: list[_Block] = []

    def update(self, titles: Titles) -> None:
        by_block = defaultdict[int, list[str]](list)
        for item_id in titles:
            by_block[self._place_of(item_id)].append(item_id)
        for place in sorted(by_block, reverse=True):
            entries = self._blocks[place].entries() if self._blocks else {}
            for item_id in by_block[place]:
                if (title := titles[item_id]) is None:
                    entries.pop(item_id, None)
                else:
                    entries[item_id] = folded(f"{item_id} {title}")
            ordered = sorted(entries.items())
            size = BLOCK if len(ordered) > 2 * BLOCK else 2 * BLOCK
            starts = range(0, len(ordered), size)
            self._blocks[place : place + 1] = [_Block.of(ordered[start : start + size]) for start in starts]

    def append(self, titles: Titles) -> None:
        """For ascending ids, past all that it holds."""
        if entries := [(item_id, folded(f"{item_id} {title}")) for item_id, title in titles.items()]:
            self._blocks.append(_Block.of(entries))

    def find(self, query: str, after: str, limit: int) -> list[str]:
        """The first ids past `after` of the items that have every word of `query` somewhere in their id or title."""
        words = sorted(set(folded(query).split()), key=len, reverse=True)
        return [item_id for item_id, _ in islice(self._scan(words, after), limit)]

    def closest(self, query: str, limit: int) -> list[str]:
        """Of the titles that have `query` as whole words: those that start with it, and the shorter, first."""
        phrase = " " + " ".join(folded(query).split())
        whole, ranked = re.compile(rf"{re.escape(phrase)}(?!\w)"), []
        for item_id, line in islice(self._scan([phrase], ""), _MOST_RANKED):
            if found := whole.search(title := line[len(folded(item_id)) :]):
                ranked.append((found.start() > 0, len(title), item_id))
        return [item_id for *_, item_id in heapq.nsmallest(limit, ranked)]

    def _scan(self, words: Sequence[str], after: str) -> Iterator[tuple[str, str]]:
        for block in self._blocks[self._place_of(after) :]:
            if all(word.encode() in block.lines for word in words):
                lines = block.lines.decode().split("\0")  # `in` is several times quicker on short text than on bytes
                places: Sequence[int] = range(len(lines))
                for word in words:
                    places = [place for place in places if word in lines[place]]
                ids = block.ids.decode().split("\0") if places else []
                yield from ((ids[place], lines[place]) for place in places if ids[place] > after)

    def _place_of(self, item_id: str) -> int:
        return max(0, bisect_right(self._blocks, item_id, key=_FIRST_ID) - 1)
