"""From scores to a slate, with the true chance of each item in each slot.

The greedy slate ranks by score and breaks ties at random. In a share `epsilon` of rounds one of its k slots then takes
a uniform draw from all N eligible items; if the draw is already on the slate, the two swap places.
"""

from collections.abc import Sequence
from random import Random
from typing import NamedTuple, Self

import numpy as np

from h2n.device import Array
from h2n.retrieval.pool import Pool

# Identical items can differ in the last bit, depending on where they stand in a matrix product.
TIE = 1e-6


class Ranking:
    """The top `k` of `rows`, as groups of tied rows, best first. The last group may reach past slot k."""

    def __init__(self, rows: Array, scores: Array, k: int) -> None:
        self.k = k = min(k, len(rows))
        if k <= 1:
            self._groups = [rows[scores >= scores[scores.argmax()] - TIE]] if k else []
            return
        top = np.flatnonzero(scores >= np.partition(scores, -k)[-k] - TIE)
        top = top[np.argsort(-scores[top], kind="stable")]
        losses = -scores[top]
        ends = np.searchsorted(losses, losses[:k] + TIE, "right").tolist()
        self._groups = []
        start = 0
        while start < k:
            self._groups.append(rows[top[start : ends[start]]])
            start = ends[start]

    def sample(self, random: Random) -> list[int]:
        slate: list[int] = []
        for group in self._groups:
            picks = random.sample(range(len(group)), min(len(group), self.k - len(slate))) if len(group) > 1 else [0]
            slate += [int(group[pick]) for pick in picks]
        return slate

    def probabilities(self, slate: list[int], epsilon: float, eligible: int) -> list[float]:
        """For each slot, the chance that it holds the row that `slate` has there. Row 0 is never eligible."""
        spans: dict[int, tuple[int, int]] = {}
        start = 0
        for group in self._groups:
            members = group.tolist() if len(group) <= self.k else [row for row in slate if row in group]
            spans.update(dict.fromkeys(members, (start, len(group))))
            start += len(group)
        k, drawn_here = self.k, epsilon / (self.k * eligible)
        stays = 1 - epsilon + drawn_here + epsilon * (k - 1) / k * (1 - 1 / eligible)
        chances = []
        for slot, row in enumerate(slate):
            start, size = spans.get(row, (k, 1))
            here = (start <= slot < start + size) / size
            on_slate = (min(start + size, k) - start) / size
            # From another greedy slot, it is drawn for this one, or this one's item is drawn for that one.
            chance = here * stays + (on_slate - here) * 2 * drawn_here + (1 - on_slate) * drawn_here
            chances.append(0.0 if not row or slot >= k else 1.0 if eligible == 1 else min(chance, 1.0))
        return chances


class FixedOrder(NamedTuple):
    """A slate whose first `named` rows follow a list, such as the holdout's. The rest were drawn uniformly."""

    slate: list[int]
    named: int

    @classmethod
    def follow(cls, ids: Sequence[str], pool: Pool, k: int, random: Random) -> Self:
        rows = pool.catalog.items.rows(ids)
        slate = list(dict.fromkeys(rows[pool.holds(rows)].tolist()))[:k]
        named = len(slate)
        while len(slate) < k:
            if (row := pool.draw(random.random)) not in slate:
                slate.append(row)
        return cls(slate, named)

    def probabilities(self, slate: list[int], epsilon: float, eligible: int) -> list[float]:
        """As a `Ranking`'s. A fixed order takes no uniform draw, whatever `epsilon` is."""
        fixed = self.slate[: self.named]
        return [
            float(row == fixed[slot])
            if slot < self.named
            else (bool(row) and slot < len(self.slate) and row not in fixed) / max(1, eligible - self.named)
            for slot, row in enumerate(slate)
        ]


def place_draw(slate: list[int], slot: int, row: int) -> None:
    if row in slate:
        slate[slate.index(row)] = slate[slot]
    slate[slot] = row
