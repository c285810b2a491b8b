"""A slate that follows an order of its own, such as the trending one or the holdout's list, and not the model."""

from collections.abc import Iterator, Mapping
from math import log2
from random import Random
from typing import NamedTuple, Self

import numpy as np

from h2n.catalog.row_set import RowSet
from h2n.retrieval.orders import Order
from h2n.retrieval.pool import Pool
from h2n.runtime.arrays import Array
from h2n.schema.records import Request
from h2n.slate.boosts import boost_factors
from h2n.slate.caps import Tally
from h2n.slate.ties import best_first, salt_of

_LARGEST_LOG = 100


class FixedOrder(NamedTuple):
    """The first `certain` rows follow from the request. The rest were drawn uniformly."""

    slate: list[int]
    certain: int
    strengths: Mapping[int, float] = {}

    @classmethod
    def follow(cls, request: Request, order: Order, pool: Pool, k: int, tally: Tally | None, random: Random) -> Self:
        found: dict[int, float] = {}
        for rows, logs in _best_first(request, order, pool) if k else ():
            taken = rows[: k - len(found)].tolist() if tally is None else tally.take(rows, k - len(found))
            logs = logs[: len(taken)] if tally is None else logs[np.isin(rows, taken)]
            found.update(zip(taken, np.exp2(logs.clip(max=_LARGEST_LOG)).tolist(), strict=True))
            if len(found) == k:
                break
        slate = list(found)
        if tally is not None:
            slate = _filled_under_caps(slate, pool, k, tally, Random(salt_of(request)))
            return cls(slate, len(slate), found)
        while len(slate) < k:
            if (row := pool.draw(random.random)) not in slate:
                slate.append(row)
        return cls(slate, len(found), found)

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


def _best_first(request: Request, order: Order, pool: Pool) -> Iterator[tuple[Array, Array]]:
    """The rows that have a strength, times their boosts, in two runs. The first is short, and nearly always enough."""

    def above(floor: float, rows: Array) -> tuple[Array, Array]:
        logs = order.strengths(rows)
        if (factors := boost_factors(pool.catalog, request, rows)) is not None:
            logs = logs + np.log2(factors)
        rows, logs = rows[is_within := logs > floor], logs[is_within]
        places = best_first(logs, pool.catalog.items.tokens.host[rows, 0], 0)
        return rows[places], logs[places]

    boosts = request.rules.boost or () if request.rules else ()
    floor = order.floor + sum(log2(boost.factor) for boost in boosts if boost.factor > 1)
    leaders = np.unique(order.leaders)
    yield (first := above(floor, leaders[pool.holds(leaders)]))
    if floor > -np.inf:
        yield above(-np.inf, np.setdiff1d(pool.rows, first[0], assume_unique=True))


def _filled_under_caps(slate: list[int], pool: Pool, k: int, tally: Tally, random: Random) -> list[int]:
    """`random` is seeded by the request. The chances of real draws that narrow each other have no closed form."""
    while len(slate) < k:
        fitting = tally.fitting(pool.as_set - RowSet.of_rows(np.array(slate, np.int64), pool.as_set.room))
        if not fitting.count:
            break
        slate += tally.take(np.array([fitting.nth(random.randrange(fitting.count))]), 1)
    return slate
