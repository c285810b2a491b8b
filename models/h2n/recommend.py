"""One decision, from a request to its ranking. `rank_batch` is the picture. Nothing here changes or draws anything.

request ─▶ user ─────▶ retrieve ─────────▶ features ───────▶ score ────────────▶ slate
           history,    category filter,    one matrix:       the arm network     boosts, caps, pins,
           the time    links, own,         [candidates,      and its UCB         new items, the draw,
                       trending, seeds     named features]                       probabilities
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from h2n.encoding.block import HostBlock, encode_contexts, visitor_keys
from h2n.features.describer import Describer, empty_history
from h2n.history.events import NO_EVENTS
from h2n.history.view import HistoryView, Profile
from h2n.model.history import HistoryModel
from h2n.model.logged import NO_PRIOR
from h2n.retrieval.candidates import Query
from h2n.retrieval.gather import proposals, with_leaves
from h2n.retrieval.shortlist import shortlist
from h2n.runtime.arrays import Array
from h2n.schema.records import Request
from h2n.scoring.scorer import Candidates, Filtered, Scorer, Scores
from h2n.slate.final_scores import FinalScores, final_scores, level_scores
from h2n.slate.slate import Ranking

Lap = Callable[[str], None]


class Ranked(NamedTuple):
    scores: Scores
    final: FinalScores
    ranking: Ranking


def rank_batch(stages: "Stages", queries: Sequence[Query], lap: Lap) -> list[Ranked]:
    """Each query has its user's profile already, as it may take several passes. `lap` times each stage."""
    contexts, visitors = stages.encode(queries)
    lap("encode")
    filters = stages.scorer.filter(contexts, queries)

    def candidates() -> Iterator[Candidates]:
        """As the scorer asks for them, so that it can read each matrix while that is in the processor's cache."""
        for query, visitor, filtered in zip(queries, visitors, filters, strict=True):
            rows = query.rows if filtered is None else stages.retrieve(query, filtered)
            lap("retrieval")
            matrix = stages.describer.matrix(
                query.request, query.profile, visitor, rows, query.pool.count, bool(query.prior)
            )
            lap("features")
            yield Candidates(rows, matrix, filtered.steps if filtered else ())
            lap("arms")

    scored = stages.scorer.score(contexts, queries, candidates())
    lap("arms")
    return [_ranked(stages, query, scores, lap) for query, scores in zip(queries, scored, strict=True)]


def rank(work: Sequence[tuple["Stages", Query]], lap: Lap) -> list[Ranked]:
    """One batch for each catalogue. Inline candidates are one of their own."""
    if len(work) == 1:
        return rank_batch(work[0][0], [work[0][1]], lap)
    batches: defaultdict[Stages, list[Query]] = defaultdict(list)
    for stages, query in work:
        batches[stages].append(query)
    ranked = {stages: iter(rank_batch(stages, queries, lap)) for stages, queries in batches.items()}
    return [next(ranked[stages]) for stages, _ in work]


class Stages:
    """What the requests on one snapshot and one view of a catalogue share.

    `earlier` were for the same view. Inline candidates have those of the `stored` catalogue behind them.
    """

    def __init__(self, scorer: Scorer, earlier: "Stages | None" = None, stored: "Stages | None" = None) -> None:
        self.scorer, self.settings, self.snapshot, self.catalog = (
            scorer,
            scorer.settings,
            scorer.snapshot,
            scorer.catalog,
        )
        self.describer, self._stored = Describer(self.settings, self.snapshot, self.catalog), stored
        self._view: HistoryView | None = None
        if earlier and earlier.snapshot.history is self.snapshot.history:
            self._view = earlier._view
        self.rounds_traced = 0

    @cached_property
    def shortlist(self) -> Array:
        return shortlist(self.catalog, self.snapshot, self.settings.tuning.shortlist)

    def history(self) -> tuple[HistoryModel, HistoryView]:
        model = self.snapshot.history or empty_history()
        if self._view is None:
            behind = self._stored.history()[1] if self._stored else None
            self._view = HistoryView(model.neighbours, model.activity, self.catalog, behind)
        return model, self._view

    def profile(self, request: Request) -> Profile | None:
        if self.snapshot.history is None:
            return None
        own, now = NO_EVENTS if request.history is None else request.history, request.now
        return self.history()[1].of_user(own["id"], own["token"], own["weight"], own["time"], now)

    def encode(self, queries: Sequence[Query]) -> tuple[HostBlock, list[int]]:
        """The contexts, and who is asking, as a key in the table of pairs."""
        requests, snapshot = [query.request for query in queries], self.snapshot
        kinds = [NO_PRIOR if query.prior is None else query.prior.kind for query in queries]
        block = encode_contexts(requests, snapshot.lengths.context, snapshot.settings.feature_types, kinds)
        return block, visitor_keys(block, requests).tolist()

    def retrieve(self, query: Query, filtered: Filtered) -> Array:
        rows = (
            query.rows if query.profile is None else np.concatenate([query.rows, proposals(query.profile, query.pool)])
        )
        return with_leaves(rows, filtered.leaves, self.scorer.beams[0] * query.widening, query.pool)


def _ranked(stages: Stages, query: Query, scores: Scores, lap: Lap) -> Ranked:
    if len(scores.rows) < query.k:  # the kept categories were too few to fill the slate
        if query.widening > len(stages.catalog.is_eligible):
            raise RuntimeError("the category tree does not hold every eligible item")
        return rank_batch(stages, [query._replace(widening=2 * query.widening)], lap)[0]
    final = final_scores(stages.scorer, query, scores)
    if final.factors is not None:
        return Ranked(scores, final, Ranking(scores.rows, level_scores(final), query.k, tie=0))
    # A prior's scores are products, and may all be tiny, so they tie only by their ratio.
    order = final.score if query.prior is None else np.log(final.score)
    return Ranked(scores, final, Ranking(scores.rows, order, query.k))
