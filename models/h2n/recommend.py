"""From queries to their rankings. `rank_batch` is the pipeline. Nothing here changes anything or draws anything."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from h2n.encoding.block import encode_contexts, visitor_keys
from h2n.model import Snapshot
from h2n.model.logged import NO_PRIOR
from h2n.retrieval.candidates import Query
from h2n.scoring.scorer import Scorer, Scores, Users
from h2n.slate.merits import Merits, level_scores, weigh
from h2n.slate.slate import Ranking

Lap = Callable[[str], None]


class Ranked(NamedTuple):
    scores: Scores
    merits: Merits
    ranking: Ranking


def rank_batch(scorer: Scorer, queries: Sequence[Query], lap: Lap) -> list[Ranked]:
    """The users; their history, retrieval and the model; ranking. `lap` times each stage."""
    users = read_users(scorer.snapshot, queries)
    lap("encode")
    scored = scorer.score(users, queries)
    lap("arms")
    return [_ranked(scorer, query, scores, lap) for query, scores in zip(queries, scored, strict=True)]


def rank(work: Sequence[tuple[Scorer, Query]], lap: Lap) -> list[Ranked]:
    """Runs the pipeline once for each scorer. Inline candidates have one of their own."""
    if len(work) == 1:
        return rank_batch(work[0][0], [work[0][1]], lap)
    batches: defaultdict[Scorer, list[Query]] = defaultdict(list)
    for scorer, query in work:
        batches[scorer].append(query)
    ranked = {scorer: iter(rank_batch(scorer, queries, lap)) for scorer, queries in batches.items()}
    return [next(ranked[scorer]) for scorer, _ in work]


def read_users(snapshot: Snapshot, queries: Sequence[Query]) -> Users:
    requests = [query.request for query in queries]
    kinds = [NO_PRIOR if query.prior is None else query.prior.kind for query in queries]
    block = encode_contexts(requests, snapshot.lengths.context, snapshot.settings.feature_types, kinds)
    return Users(block, visitor_keys(block, requests))


def _ranked(scorer: Scorer, query: Query, scores: Scores, lap: Lap) -> Ranked:
    if len(scores.rows) < query.k:  # the kept categories were too few to fill the slate
        if query.widening > len(scorer.catalog.is_eligible):
            raise RuntimeError("the category tree does not hold every eligible item")
        return rank_batch(scorer, [query._replace(widening=2 * query.widening)], lap)[0]
    merits = weigh(scorer, query, scores)
    if merits.factors is not None:
        return Ranked(scores, merits, Ranking(scores.rows, level_scores(merits), query.k, tie=0))
    # A prior's scores are products, and may all be tiny, so they tie only by their ratio.
    order = merits.score if query.prior is None else np.log(merits.score)
    return Ranked(scores, merits, Ranking(scores.rows, order, query.k))
