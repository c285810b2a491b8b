"""A slate that follows a list, such as the holdout's, and not the model."""

from collections.abc import Sequence
from random import Random
from typing import NamedTuple, Self

import numpy as np

from h2n.catalog.row_set import RowSet
from h2n.retrieval.pool import Pool
from h2n.runtime.arrays import Array
from h2n.schema.records import Request
from h2n.slate.boosts import boost_factors
from h2n.slate.caps import Tally
from h2n.slate.ties import salt_of


class FixedOrder(NamedTuple):
    """The first `certain` rows follow from the request. The rest were drawn uniformly."""

    slate: list[int]
    certain: int

    @classmethod
    def follow(cls, request: Request, pool: Pool, k: int, tally: Tally | None, random: Random) -> Self:
        if request.baseline is not None:
            return cls(pool.catalog.items.rows(request.baseline).tolist(), k)
        listed = _listed_rows(request, request.fixed_order or (), pool)
        if tally is not None:
            slate = _filled_under_caps(tally.take(listed, k), pool, k, tally, Random(salt_of(request)))
            return cls(slate, len(slate))
        slate = listed[:k].tolist()
        certain = len(slate)
        while len(slate) < k:
            if (row := pool.draw(random.random)) not in slate:
                slate.append(row)
        return cls(slate, certain)

    @property
    def k(self) -> int:
        return len(self.slate)

    def sample(self, random: Random) -> list[int]:
        return self.slate

    def probabilities(self, slate: list[int], epsilon: float, eligible: int) -> list[float]:
        """As a `Ranking`'s. A fixed order takes no uniform draw, whatever `epsilon` is."""
        fixed = self.slate[: self.certain]
        return [
            float(row == fixed[slot])
            if slot < self.certain
            else (bool(row) and slot < self.k and row not in fixed) / max(1, eligible - self.certain)
            for slot, row in enumerate(slate)
        ]


def _listed_rows(request: Request, ids: Sequence[str], pool: Pool) -> Array:
    """A list has no scores, so a boost divides an item's rank."""
    rows = pool.catalog.items.rows(dict.fromkeys(ids))
    rows = rows[pool.holds(rows)]
    if (factors := boost_factors(pool.catalog, request, rows)) is not None:
        rows = rows[np.argsort(np.arange(1, len(rows) + 1) / factors, kind="stable")]
    return rows


def _filled_under_caps(slate: list[int], pool: Pool, k: int, tally: Tally, random: Random) -> list[int]:
    """`random` is seeded by the request. The chances of real draws that narrow each other have no closed form."""
    while len(slate) < k:
        fitting = tally.fitting(pool.as_set - RowSet.of_rows(np.array(slate, np.int64), pool.as_set.room))
        if not fitting.count:
            break
        slate += tally.take(np.array([fitting.nth(random.randrange(fitting.count))]), 1)
    return slate
