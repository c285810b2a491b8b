"""From scores to a slate, with the true chance of each item in each slot.

A slate is made in three steps, and each step's chances follow from those of the one before.

1. `Ranking` orders by score, and breaks ties at random.
2. `WithTrials` gives random slots to new items, and the rest move down.
3. In a share `epsilon` of rounds one slot takes a uniform draw from all eligible items. If the draw is already on the
   slate, the two swap places.

Under caps, capped_slate.py takes the place of all three.
"""

from collections.abc import Sequence
from math import ceil, comb
from random import Random
from typing import NamedTuple

import numpy as np

from h2n.runtime.arrays import Array
from h2n.slate.ties import TIE

# Up to this many rows beyond the slate, Python sorts them faster than numpy can be called.
_FEW_SPARE = 40


class Drawn(NamedTuple):
    """A slate, the slot that took a uniform draw, and the rows that are there as new items on trial."""

    rows: list[int]
    slot: int | None
    on_trial: list[int]


class Ranking:
    """The top `k` of `rows`, as groups of tied rows, best first. The last group may reach past slot k."""

    def __init__(self, rows: Array, scores: Array, k: int, tie: float = TIE) -> None:
        self.k = k = min(k, len(rows))
        if len(rows) > k + _FEW_SPARE:
            is_top = scores >= np.partition(scores, -k)[-k] - 2 * tie
            rows, scores = rows[is_top], scores[is_top]
        values, listed = scores.tolist(), rows.tolist()
        order = sorted(range(len(values)), key=values.__getitem__, reverse=True)
        self._groups: list[list[int]] = []
        start = 0
        while start < k:
            end, bar = start + 1, values[order[start]] - tie
            while end < len(order) and values[order[end]] >= bar:
                end += 1
            self._groups.append([listed[at] for at in order[start:end]])
            start = end

    def sample(self, random: Random) -> list[int]:
        slate: list[int] = []
        for group in self._groups:
            slate += random.sample(group, min(len(group), self.k - len(slate))) if len(group) > 1 else group
        return slate

    @property
    def rows(self) -> Array:
        """All that can be on the slate."""
        return np.concatenate(self._groups)

    def spans(self, slate: list[int]) -> list[tuple[int, int]]:
        """For each row, the first slot of its group and the group's size. One in no group starts past the last slot."""
        spans: dict[int, tuple[int, int]] = {}
        start = 0
        for group in self._groups:
            for row in group:
                spans[row] = start, len(group)
            start += len(group)
        return [spans.get(row, (self.k, 1)) for row in slate]

    def probabilities(self, slate: list[int], epsilon: float, eligible: int) -> list[float]:
        """For each slot, the chance that it holds the row that `slate` has there. Row 0 is never eligible."""
        chances = [
            ((start <= slot < start + size) / size, (min(start + size, self.k) - start) / size)
            for slot, (start, size) in enumerate(self.spans(slate))
        ]
        return _after_uniform_draw(slate, chances, self.k, epsilon, eligible)


class WithTrials:
    """A ranking in which `share` of the slots go to the ascending `new_rows`, less those that have a place on merit."""

    def __init__(self, ranking: Ranking, new_rows: Array, share: float, *, spares_the_top: bool) -> None:
        self._ranking, self.k = ranking, ranking.k
        self._rows = np.delete(new_rows, _places_in(new_rows, ranking.rows))
        self._first = min(self.k // 2, self.k - ceil(share * self.k)) if spares_the_top else 0
        # A slate has the whole number of trials just below or just above its share, so none has many.
        fewer, chance = divmod(min(share * ranking.k, len(self._rows)), 1)
        self._counts = [(int(fewer), 1 - chance), (int(fewer) + 1, chance)] if chance else [(int(fewer), 1.0)]

    def tries(self, row: int) -> bool:
        at = self._rows.searchsorted(row)
        return bool(at < len(self._rows) and self._rows.item(at) == row)

    def sample(self, random: Random) -> list[int]:
        count = self._counts[0 if random.random() < self._counts[0][1] else 1][0]
        slate = self._ranking.sample(random)[: self.k - count]
        slots, picks = (
            sorted(random.sample(range(self._first, self.k), count)),
            random.sample(range(len(self._rows)), count),
        )
        for slot, pick in zip(slots, picks, strict=True):
            slate.insert(slot, self._rows.item(pick))
        return slate

    def probabilities(self, slate: list[int], epsilon: float, eligible: int) -> list[float]:
        """As a `Ranking`'s."""
        tried = sum(count * chance for count, chance in self._counts) / max(1, len(self._rows))
        chances = [
            (tried * (slot >= self._first) / (self.k - self._first), tried)
            if self.tries(row)
            else self._on_merit(slot, *span)
            for slot, (row, span) in enumerate(zip(slate, self._ranking.spans(slate), strict=True))
        ]
        return _after_uniform_draw(slate, chances, self.k, epsilon, eligible)

    def _on_merit(self, slot: int, start: int, size: int) -> tuple[float, float]:
        """A row reaches `slot` if that is no trial's, and as many trials come before it as the row has moved down."""
        k, first, here, on_slate = self.k, self._first, 0.0, 0.0
        before, after = max(0, slot - first), k - max(slot + 1, first)  # the slots that trials may have
        for count, chance in self._counts if slot < k else ():
            moves = range(max(0, slot - start - size + 1), min(count, slot - start) + 1)
            ways = sum(comb(before, moved) * comb(after, count - moved) for moved in moves)
            here += chance * (ways / comb(k - first, count)) / size
            on_slate += chance * max(0, min(start + size, k - count) - start) / size
        return here, on_slate


def place_draw(slate: list[int], slot: int, row: int) -> None:
    if row in slate:
        slate[slate.index(row)] = slate[slot]
    slate[slot] = row


def _after_uniform_draw(
    slate: list[int], chances: Sequence[tuple[float, float]], k: int, epsilon: float, eligible: int
) -> list[float]:
    """`chances` are those of each row before the draw: of having its slot, and of having any."""
    drawn_here = epsilon / (k * eligible)
    stays = 1 - epsilon + drawn_here + epsilon * (k - 1) / k * (1 - 1 / eligible)
    found = []
    for slot, (row, (here, on_slate)) in enumerate(zip(slate, chances, strict=True)):
        # From another slot, it is drawn for this one, or this one's item is drawn for that one.
        chance = here * stays + (on_slate - here) * 2 * drawn_here + (1 - on_slate) * drawn_here
        found.append(0.0 if not row or slot >= k else 1.0 if eligible == 1 else min(chance, 1.0))
    return found


def _places_in(ascending: Array, rows: Array) -> Array:
    """Of those rows that are there."""
    places = ascending.searchsorted(rows)
    found: Array = places[places < ascending.searchsorted(rows, "right")]
    return found
