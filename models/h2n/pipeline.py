"""From queries to their rankings. `rank_batch` is the pipeline. Nothing here changes anything or draws anything."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from h2n.catalog import CatalogView
from h2n.features.block import encode_contexts, visitor_keys
from h2n.history.events import NO_EVENTS
from h2n.history.evidence import Profile
from h2n.model import Snapshot
from h2n.model.logged import NO_PRIOR
from h2n.model.scorer import Scorer, Scores, Users
from h2n.ranking.merits import Merits, level_scores, weigh
from h2n.ranking.slate import Ranking
from h2n.records import Request
from h2n.retrieval.candidates import Query, retrieve

Lap = Callable[[str], None]


class Ranked(NamedTuple):
    scores: Scores
    merits: Merits
    ranking: Ranking


def rank_batch(scorer: Scorer, queries: Sequence[Query], lap: Lap) -> list[Ranked]:
    """History, retrieval, model, ranking. `lap` times each stage."""
    users = read_users(scorer.snapshot, queries)
    lap("encode")
    candidates = retrieve(scorer, users, queries)
    lap("categories")
    scored = scorer.score(candidates)
    lap("arms")
    return [_ranked(scorer, query, scores) for query, scores in zip(queries, scored, strict=True)]


def rank(work: Sequence[tuple[Scorer, Query]], lap: Lap) -> list[Ranked]:
    """Runs the pipeline on batches of queries that are alike."""
    alike: defaultdict[tuple[Scorer, bool, int], list[int]] = defaultdict(list)
    for index, (scorer, query) in enumerate(work):
        alike[scorer, query.is_filtered, query.reach].append(index)
    ranked: dict[int, Ranked] = {}
    for (scorer, is_filtered, _), indices in alike.items():
        size = scorer.batch_size(is_filtered=is_filtered)
        for start in range(0, len(indices), size):
            batch = indices[start : start + size]
            ranked.update(zip(batch, rank_batch(scorer, [work[i][1] for i in batch], lap), strict=True))
    for index, (scorer, query) in enumerate(work):
        if len(ranked[index].scores.rows) < query.k:  # the kept categories were too few to fill the slate
            if query.widening > len(scorer.catalog.is_eligible):
                raise RuntimeError("the category tree does not hold every eligible item")
            ranked[index] = rank([(scorer, query._replace(widening=2 * query.widening))], lap)[0]
    return [ranked[index] for index in range(len(work))]


def read_profile(snapshot: Snapshot, catalog: CatalogView, request: Request) -> Profile | None:
    """Once for a request, as its prior and all its queries share it. None if the model takes no history."""
    if snapshot.history is None:
        return None
    return Profile(NO_EVENTS if request.history is None else request.history, snapshot.history.index, catalog)


def read_users(snapshot: Snapshot, queries: Sequence[Query]) -> Users:
    requests = [query.request for query in queries]
    kinds = [NO_PRIOR if query.prior is None else query.prior.kind for query in queries]
    block = encode_contexts(requests, snapshot.lengths.context, snapshot.settings.feature_types, kinds)
    return Users(block, visitor_keys(block, requests), [q.profile for q in queries if q.profile is not None])


def _ranked(scorer: Scorer, query: Query, scores: Scores) -> Ranked:
    merits = weigh(scorer, query, scores)
    if merits.factors is not None:
        return Ranked(scores, merits, Ranking(scores.rows, level_scores(merits), query.k, tie=0))
    # A prior's scores are products, and may all be tiny, so they tie only by their ratio.
    order = merits.score if query.prior is None else np.log(merits.score)
    return Ranked(scores, merits, Ranking(scores.rows, order, query.k))
