"""Further passes of the pipeline, for items that a request's rules call for and the category filter passed over."""

from typing import NamedTuple

import numpy as np

from h2n.catalog.row_set import RowSet
from h2n.recommend import Lap, Ranked, Stages, rank
from h2n.retrieval.boosted import favoured_parts
from h2n.retrieval.candidates import Query, filtered
from h2n.retrieval.prior import find_prior
from h2n.runtime.arrays import Array
from h2n.slate.caps import Tally
from h2n.slate.final_scores import level_scores
from h2n.slate.ties import best_first, salt_of

# A part of a pool is scored whole up to this size. A larger one that is boosted puts forward so many of its best.
_FEW_ROWS = 256


class Filled(NamedTuple):
    """The best rows that fit, the rest of the pool, and the passes that scored them."""

    best: list[int]
    others: RowSet
    ranked: list[Ranked]


def with_boosted(stages: Stages, query: Query, lap: Lap) -> Query:
    """A filtered query that also scores the best items of each part that its boosts favour."""
    found = [query.rows]
    for part in favoured_parts(query.request, query.pool):
        if part.count <= _FEW_ROWS:
            found.append(part.rows())
        else:
            (ranked,) = rank([(stages, _within(stages, query, part, query.k))], lap)
            found.append(_in_order(query, ranked)[: max(query.k, _FEW_ROWS)])
    return query if len(found) == 1 else query._replace(rows=np.concatenate(found))


def fill_under_caps(stages: Stages, query: Query, first: Ranked, tally: Tally, lap: Lap) -> Filled:
    """Takes the best that fit. While the slate is short, it searches again among all that still fit."""
    best: list[int] = []
    ranked, others = [first], query.pool.as_set
    query = query._replace(normaliser=first.final.normaliser)
    while True:
        best += tally.take(_in_order(query, ranked[-1]), query.k - len(best))
        others -= RowSet.of_rows(np.array(best, np.int64), others.room)
        if len(best) == query.k or not (fitting := tally.fitting(others)).count:
            return Filled(best if len(ranked) == 1 else _by_score(best, ranked), others, ranked)
        again = _within(stages, query, fitting, query.k - len(best))
        ranked += rank([(stages, with_boosted(stages, again, lap) if again.is_filtered else again)], lap)


def _within(stages: Stages, query: Query, part: RowSet, k: int) -> Query:
    query = query._replace(k=min(k, part.count), is_traced=False)
    if part.count <= _FEW_ROWS or not stages.settings.tuning.filters(part.count):
        return query._replace(rows=part.rows(), is_filtered=False)
    pool, rows = query.pool.narrowed(part), query.rows[part.holds(query.rows)]
    if query.prior is not None and (prior := find_prior(query.request, pool, stages.history)):
        rows = np.append(rows, prior.proposals)
    if query.worth is not None:
        rows = np.append(rows, query.worth.proposals(pool))
    return filtered(stages.snapshot, query._replace(pool=pool, rows=rows))


def _in_order(query: Query, ranked: Ranked) -> Array:
    rows = ranked.scores.rows
    tokens = query.pool.catalog.items.tokens.host[:, 0][rows]
    ordered: Array = rows[best_first(level_scores(ranked.final), tokens, salt_of(query.request))]
    return ordered


def _by_score(rows: list[int], ranked: list[Ranked]) -> list[int]:
    """A later pass may have found a better item than an earlier one took. A row counts with its first score."""
    scored = np.concatenate([each.scores.rows for each in ranked])
    level = level_scores(*(each.final for each in ranked))
    return sorted(rows, key=lambda row: -level.item((scored == row).argmax()))
