"""A decision: what to score for a request, and the draws that turn its ranking into a slate."""

import time
import weakref
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from random import Random
from typing import NamedTuple

import numpy as np

from h2n.answer import Slate, answer, no_answer
from h2n.catalog import CatalogView
from h2n.device import Array
from h2n.model import Snapshot
from h2n.model.kernel import KernelScorer, has_kernel
from h2n.model.scorer import Scorer
from h2n.model.torch_scorer import TorchScorer
from h2n.pipeline import Ranked, rank, read_profile
from h2n.ranking.merits import weigh
from h2n.ranking.slate import FixedOrder, Ranking, WithTrials, place_draw
from h2n.records import Decision, Request
from h2n.retrieval.baseline import baseline_request
from h2n.retrieval.candidates import Query
from h2n.retrieval.inline import inline_catalog
from h2n.retrieval.pool import find_pool
from h2n.retrieval.prior import find_prior
from h2n.retrieval.shortlist import shortlist
from h2n.settings import Settings

# The category networks need only so many examples, and traces are most of a logged round's size.
_ALWAYS_TRACED_LABELS = 10_000
_ALWAYS_TRACED_ROUNDS_PER_MODEL = 32
_LEAST_TRACED_SHARE = 0.1


@dataclass
class _Prepared:
    """What the requests on one snapshot and one view of a catalogue share."""

    scorer: Scorer
    rounds_traced: int = 0

    @cached_property
    def shortlist(self) -> Array:
        return shortlist(self.scorer.catalog, self.scorer.snapshot, self.scorer.settings.tuning.shortlist)


class _Plan(NamedTuple):
    """A request with its uniform draw made. It has no query if nothing is eligible, and a second for a drawn item."""

    request: Request
    scorer: Scorer
    queries: Sequence[Query] = ()
    draw: tuple[int, int] | None = None  # the slot, and the row
    fixed: FixedOrder | None = None


class Policy:
    """One thread's random numbers and caches. It chooses with whichever snapshot and catalogue it is handed."""

    def __init__(self, settings: Settings, seed: int | None = None) -> None:
        self.settings = settings
        self.random = Random(seed)
        self.stage_seconds: defaultdict[str, float] = defaultdict(float)
        self._lap_started = 0.0
        # Weak, since a view that is still held makes the catalogue's next write copy everything.
        self._prepared = weakref.WeakKeyDictionary[CatalogView, _Prepared]()

    def decide(self, snapshot: Snapshot, catalog: CatalogView, requests: Sequence[Request]) -> list[Decision]:
        self.stage_seconds, self._lap_started = defaultdict(float), time.perf_counter()
        plans = [self._plan(snapshot, catalog, request, is_served=True) for request in requests]
        self._lap("filters")
        ranked = iter(rank([(plan.scorer, query) for plan in plans for query in plan.queries], self._lap))
        decisions = [self._decision(plan, [next(ranked) for _ in plan.queries]) for plan in plans]
        self._lap("slate")
        return decisions

    def probabilities(
        self, snapshot: Snapshot, catalog: CatalogView, request: Request, item_ids: Sequence[str]
    ) -> list[float]:
        """The chance that each of `item_ids` is given the slot it has in that list."""
        plan = self._plan(snapshot, catalog, request, is_served=False)
        if not plan.queries:
            return [0.0] * len(item_ids)
        pool = plan.queries[0].pool
        rows = pool.catalog.items.rows(item_ids)
        order = plan.fixed or self._order(plan, rank([(plan.scorer, plan.queries[0])], self._lap)[0].ranking)
        return order.probabilities((rows * pool.holds(rows)).tolist(), self.settings.epsilon, pool.count)

    def _plan(self, snapshot: Snapshot, catalog: CatalogView, request: Request, *, is_served: bool) -> _Plan:
        if request.baseline is not None:
            request = baseline_request(catalog, request)
        if request.candidates is not None:
            inline = inline_catalog(snapshot, catalog, request)
            catalog = inline.view() if self._filters(len(inline)) else inline.flat_view()
        prepared, pool = self._prepare(snapshot, catalog.origin or catalog), find_pool(catalog, request)
        scorer, k = prepared.scorer, min(request.k, pool.count) if request.baseline is None else len(request.baseline)
        if not k:
            return _Plan(request, scorer)
        profile = read_profile(snapshot, catalog, request)
        is_filtered = request.base_scores is None and self._filters(pool.count)
        prior = find_prior(request, pool, snapshot.history, profile)
        if request.fixed_order is not None:
            if request.baseline is not None:
                fixed = FixedOrder(catalog.items.rows(request.baseline).tolist(), k)
            else:
                fixed = FixedOrder.follow(request.fixed_order, pool, k, self.random)
            rows = np.sort(fixed.slate) if prior is None else np.union1d(fixed.slate, prior.proposals)
            return _Plan(request, scorer, [Query(request, pool, k, rows, profile, prior)], fixed=fixed)
        draw = None
        if is_served and self.random.random() < self.settings.epsilon:
            draw = self.random.randrange(k), pool.draw(self.random.random)
        if not is_filtered:
            return _Plan(request, scorer, [Query(request, pool, k, pool.rows, profile, prior)], draw)
        # The paper's Eq. 4 is over candidates, so a category without any must stay closed.
        open_leaves = pool.open_leaves(exact=snapshot.settings.tuning.inputs == "concatenated")
        rows = prepared.shortlist if pool.scope is None else prepared.shortlist[pool.holds(prepared.shortlist)]
        rows = rows if prior is None else np.append(rows, prior.proposals)
        is_traced = draw is not None or (is_served and self._picks_for_trace(prepared))
        queries = [Query(request, pool, k, rows, profile, prior, None, True, open_leaves, is_traced=is_traced)]
        if draw:
            # The filter never sees the drawn item, so its leaves are scored apart. That also labels its category.
            drawn = np.array([draw[1]])
            queries.append(queries[0]._replace(k=1, rows=drawn, open_leaves=pool.leaves_of(drawn)))
        return _Plan(request, scorer, queries, draw)

    def _order(self, plan: _Plan, ranking: Ranking) -> Ranking | WithTrials:
        """New items are tried where they fit: beside seeds that propose them, and never in the caller's own order."""
        rows, query = plan.scorer.new_rows, plan.queries[0]
        if not len(rows) or plan.request.base_scores is not None:
            return ranking
        rows = query.pool.keep(rows) if query.prior is None else np.intersect1d(rows, query.prior.proposals)
        return WithTrials(ranking, rows, self.settings.new_items["share"])

    def _decision(self, plan: _Plan, ranked: list[Ranked]) -> Decision:
        if not ranked:
            return no_answer(plan.request, plan.scorer.snapshot.version)
        query, order = plan.queries[0], plan.fixed or self._order(plan, ranked[0].ranking)
        rows = order.sample(self.random)
        on_trial = [row for row in rows if order.tries(row)] if isinstance(order, WithTrials) else []
        if plan.draw:
            place_draw(rows, *plan.draw)
        if on_trial or len(ranked) > 1:
            ranked = self._with_drawn(plan, ranked, on_trial)
        chances = order.probabilities(rows, self.settings.epsilon, query.pool.count)
        return answer(plan.scorer, query, ranked, Slate(rows, chances, plan.draw[0] if plan.draw else None, on_trial))

    def _with_drawn(self, plan: _Plan, ranked: list[Ranked], on_trial: list[int]) -> list[Ranked]:
        """Scores the drawn rows that the filter passed over, by the yardstick of the others."""
        first, *others = ranked
        query = plan.queries[0]._replace(yardstick=first.merits.yardstick, is_filtered=False, is_traced=False)
        others = [each._replace(merits=weigh(plan.scorer, query, each.scores)) for each in others]
        if unscored := sorted(row for row in on_trial if row not in first.scores.rows):
            others += rank([(plan.scorer, query._replace(k=len(unscored), rows=np.array(unscored)))], self._lap)
        return [first, *others]

    def _prepare(self, snapshot: Snapshot, catalog: CatalogView) -> _Prepared:
        found = self._prepared.get(catalog)
        if found is None or found.scorer.snapshot is not snapshot or found.scorer.settings is not self.settings:
            kind = KernelScorer if has_kernel(snapshot) else TorchScorer
            found = self._prepared[catalog] = _Prepared(kind(self.settings, snapshot, weakref.proxy(catalog)))
        return found

    def _filters(self, count: int) -> bool:
        tuning = self.settings.tuning
        return tuning.filter == "always" or (tuning.filter == "auto" and count > tuning.filter_above)

    def _picks_for_trace(self, prepared: _Prepared) -> bool:
        share = _LEAST_TRACED_SHARE
        if prepared.rounds_traced < _ALWAYS_TRACED_ROUNDS_PER_MODEL:
            share = max(share, _ALWAYS_TRACED_LABELS / max(1, prepared.scorer.snapshot.totals.labels))
        is_picked = share >= 1 or self.random.random() < share
        prepared.rounds_traced += is_picked
        return is_picked

    def _lap(self, stage: str) -> None:
        started, self._lap_started = self._lap_started, time.perf_counter()
        self.stage_seconds[stage] += self._lap_started - started
