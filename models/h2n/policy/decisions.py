"""A decision: what to score for a request, and the draws that turn its ranking into a slate."""

import time
import weakref
from collections import defaultdict
from collections.abc import Sequence
from random import Random
from typing import NamedTuple

import numpy as np

from h2n.catalog import CatalogView
from h2n.model.snapshot import Snapshot
from h2n.policy.answer import Slate, answer, no_answer
from h2n.policy.searches import fill_under_caps, with_boosted
from h2n.policy.strategies import narrowed, order_of
from h2n.policy.warnings import warnings_of
from h2n.recommend import Ranked, Stages, rank
from h2n.retrieval.aliases import resolved
from h2n.retrieval.avoided import without_avoided
from h2n.retrieval.baseline import baseline_request
from h2n.retrieval.candidates import Query, filtered
from h2n.retrieval.inline import inline_catalog
from h2n.retrieval.orders import Order, listed, with_last
from h2n.retrieval.pool import find_pool
from h2n.retrieval.prior import find_prior
from h2n.retrieval.worth import find_worth
from h2n.runtime.arrays import Array
from h2n.schema.pages import BUY_AGAIN
from h2n.schema.records import Decision, Request
from h2n.schema.settings import Settings
from h2n.scoring.batched.scorer import TorchScorer
from h2n.scoring.kernel.scorer import KernelScorer
from h2n.scoring.loading import has_kernel
from h2n.slate.capped_slate import CappedSlate
from h2n.slate.caps import Tally, find_tally
from h2n.slate.final_scores import final_scores
from h2n.slate.fixed_order import FixedOrder
from h2n.slate.pins import Pins, find_pins, settle_pins, with_pins
from h2n.slate.slate import Drawn, Ranking, WithTrials, place_draw

# The category networks need only so many examples, and traces are most of a logged round's size.
_ALWAYS_TRACED_LABELS = 10_000
_ALWAYS_TRACED_ROUNDS_PER_MODEL = 32
_LEAST_TRACED_SHARE = 0.1
_NO_ROWS = np.zeros(0, np.int64)


class _Plan(NamedTuple):
    """A request with its uniform draw made. It has no query if nothing is eligible, and a second for a drawn item."""

    request: Request
    stages: Stages
    warnings: list[str]
    queries: Sequence[Query] = ()
    draw: tuple[int, int] | None = None  # the slot, and the row
    fixed: FixedOrder | None = None
    # The queries' pool and `k` are what the pins leave.
    pins: Pins = {}  # noqa: RUF012
    # Under caps. The draw then waits for the slate, which says what may be drawn.
    tally: Tally | None = None


_Order = Ranking | WithTrials | CappedSlate | FixedOrder


class Policy:
    """One thread's random numbers and caches. It chooses with whichever snapshot and catalogue it is handed."""

    def __init__(self, settings: Settings, seed: int | None = None) -> None:
        self.settings = settings
        self.random = Random(seed)
        self.stage_seconds: defaultdict[str, float] = defaultdict(float)
        self._lap_started = 0.0
        # Weak, since a view that is still held makes the catalogue's next write copy everything.
        self._stages = weakref.WeakKeyDictionary[CatalogView, Stages]()

    def decide(self, snapshot: Snapshot, catalog: CatalogView, requests: Sequence[Request]) -> list[Decision]:
        self.stage_seconds, self._lap_started = defaultdict(float), time.perf_counter()
        plans = [self._plan(snapshot, catalog, request, is_served=True) for request in requests]
        self._lap("filters")
        ranked = iter(rank([(plan.stages, query) for plan in plans for query in plan.queries], self._lap))
        decisions = [self._decision(plan, [next(ranked) for _ in plan.queries]) for plan in plans]
        for plan, decision in zip(plans, decisions, strict=True):
            decision.warnings, decision._earlier = plan.warnings, plan.request.earlier
        self._lap("slate")
        return decisions

    def probabilities(
        self, snapshot: Snapshot, catalog: CatalogView, request: Request, item_ids: Sequence[str]
    ) -> list[float]:
        """The chance that each of `item_ids` is given the slot it has in that list."""
        plan = self._plan(snapshot, catalog, request, is_served=False)
        if not plan.queries:
            return [0.0] * len(item_ids)
        query = plan.queries[0]
        order = plan.fixed or self._order(plan, rank([(plan.stages, query)], self._lap))[0]
        rows = query.pool.catalog.items.rows(item_ids)
        if plan.request.baseline is None:
            rows *= query.pool.holds(rows) | np.isin(rows, list(plan.pins.values()))
        return self._chances(order, settle_pins(plan.pins, order.k), rows.tolist(), query.pool.count)

    def _plan(self, snapshot: Snapshot, catalog: CatalogView, request: Request, *, is_served: bool) -> _Plan:
        if request.rules is not None and request.time is None:  # so that all its passes have one "now"
            request = request._replace(time=request.now)
        if request.baseline is None:
            request = narrowed(resolved(request, catalog.items), self.settings)
        else:
            request = baseline_request(catalog, request)
        stored = None
        if request.candidates is not None:
            if catalog.count and (snapshot.history is not None or request.seed_items):
                stored = self._stages_for(snapshot, catalog)
            inline = inline_catalog(snapshot, catalog, request)
            catalog = inline.view() if self.settings.tuning.filters(len(inline)) else inline.flat_view()
        stages, pool = self._stages_for(snapshot, catalog, stored), find_pool(catalog, request)
        k = min(request.k, pool.count) if request.baseline is None else len(request.baseline)
        tally = find_tally(catalog, request, k) if k else None
        pins = find_pins(request, pool, tally)
        plan = _Plan(request, stages, warnings_of(request, pool, pins.values()), pins=pins, tally=tally)
        if not k:
            return plan
        profile, prior = stages.profile(request), find_prior(request, pool, stages.history)
        if pins:
            pool, k = pool.without(np.array(list(pins.values()))), k - len(pins)
        last = None
        if k and request.history is not None and _avoids(request):
            own = request.history, profile.rows if profile else None
            pool, last = without_avoided(pool, k, *own, self.settings.repeats, snapshot.history)
        query = Query(request, pool, k, _NO_ROWS, profile, prior, last=last)
        if (order := order_of(request, stages)) or not k:
            return self._in_order(plan, query, order or listed((), catalog.items))
        return self._by_the_model(plan, query, is_served=is_served)

    def _in_order(self, plan: _Plan, query: Query, order: Order) -> _Plan:
        """The model only scores the slate, so that it learns from it."""
        request, pool, prior = plan.request, query.pool, query.prior
        if request.baseline is not None:
            fixed = FixedOrder(pool.catalog.items.rows(request.baseline).tolist(), query.k)
        else:
            order = order if query.last is None else with_last(order, query.last)
            fixed = FixedOrder.follow(request, order, pool, query.k, plan.tally, self.random)
        rows = np.sort([*fixed.slate, *plan.pins.values()])
        rows = rows if prior is None else np.union1d(rows, prior.proposals)
        query = query._replace(k=fixed.k + len(plan.pins), rows=rows, last=None)
        return plan._replace(queries=[query], fixed=fixed, tally=None)

    def _by_the_model(self, plan: _Plan, query: Query, *, is_served: bool) -> _Plan:
        stages, pool, draw = plan.stages, query.pool, None
        if worth := find_worth(plan.request, pool.catalog, stages.snapshot.history):
            query = query._replace(worth=worth)
        if is_served and plan.tally is None and self.random.random() < self.settings.epsilon:
            draw = self.random.randrange(query.k), pool.draw(self.random.random)
        if plan.request.base_scores is not None or not self.settings.tuning.filters(pool.count):
            return plan._replace(queries=[query._replace(rows=pool.rows)], draw=draw)
        rows = pool.keep(stages.shortlist) if pool.scope or pool.matching else stages.shortlist
        rows = rows if query.prior is None else np.append(rows, query.prior.proposals)
        rows = rows if worth is None else np.append(rows, worth.proposals(pool))
        is_traced = draw is not None or (is_served and self._picks_for_trace(stages))
        query = with_boosted(
            stages, filtered(stages.snapshot, query._replace(rows=rows, is_traced=is_traced)), self._lap
        )
        return plan._replace(queries=[query, _around(query, draw[1])] if draw else [query], draw=draw)

    def _order(self, plan: _Plan, ranked: list[Ranked]) -> tuple[_Order, list[Ranked]]:
        """Of the slots that no pin has. Caps may take more passes than `ranked`, so it gives them all."""
        query, new_rows, share = plan.queries[0], _rows_to_try(plan), self.settings.new_items["share"]
        if plan.tally is not None:
            best, others, ranked = fill_under_caps(plan.stages, query, ranked[0], plan.tally, self._lap)
            return CappedSlate(best, plan.tally, others, new_rows, share, is_short=len(best) < query.k), ranked
        if not len(new_rows):
            return ranked[0].ranking, ranked
        # Once a log has taught the order, the first slots earn far more than a new item is likely to.
        history = plan.stages.snapshot.history
        return WithTrials(
            ranked[0].ranking, new_rows, share, spares_the_top=bool(history and history.is_fitted)
        ), ranked

    def _decision(self, plan: _Plan, ranked: list[Ranked]) -> Decision:
        if not ranked:
            return no_answer(plan.request, plan.stages.snapshot.version)
        query, (order, ranked) = plan.queries[0], (plan.fixed, ranked) if plan.fixed else self._order(plan, ranked)
        rows, slot, on_trial = self._draw(plan, order)
        if plan.tally is not None and slot is not None and query.is_filtered:
            ranked += rank([(plan.stages, _around(query, rows[slot]))], self._lap)
        if pins := plan.pins and settle_pins(plan.pins, order.k):
            slot = None if slot is None else [n for n in range(len(rows) + len(pins)) if n not in pins][slot]
            rows = with_pins(pins, rows)
        if on_trial or pins or slot is not None or len(ranked) > 1:
            ranked = self._with_unscored(plan, ranked, rows)
        chances = self._chances(order, pins, rows, query.pool.count)
        strengths = plan.fixed.strengths if plan.fixed and plan.request.fixed_order is None else None
        return answer(plan.stages, query, ranked, Slate(rows, chances, slot, on_trial, pins, strengths))

    def _draw(self, plan: _Plan, order: _Order) -> Drawn:
        if isinstance(order, CappedSlate):
            return order.draw(self.random, self.settings.epsilon)
        rows = order.sample(self.random)
        on_trial = [row for row in rows if order.tries(row)] if isinstance(order, WithTrials) else []
        if plan.draw:
            place_draw(rows, *plan.draw)
        return Drawn(rows, plan.draw[0] if plan.draw else None, on_trial)

    def _chances(self, order: _Order, pins: Pins, rows: list[int], eligible: int) -> list[float]:
        """`rows` are of the pool, pinned, or 0."""
        if not pins:
            return order.probabilities(rows, self.settings.epsilon, eligible)
        pinned = set(pins.values())
        free = [0 if row in pinned else row for slot, row in enumerate(rows) if slot not in pins]
        chances = iter(order.probabilities(free, self.settings.epsilon, eligible))
        return [float(row == pins[slot]) if slot in pins else next(chances) for slot, row in enumerate(rows)]

    def _with_unscored(self, plan: _Plan, ranked: list[Ranked], rows: list[int]) -> list[Ranked]:
        """Scores the drawn and pinned rows that every pass left out, by the normaliser of the others."""
        first, *others = ranked
        query = plan.queries[0]._replace(normaliser=first.final.normaliser, is_filtered=False, is_traced=False)
        others = [each._replace(final=final_scores(plan.stages.scorer, query, each.scores)) for each in others]
        if unscored := sorted(row for row in rows if not any(row in each.scores.rows for each in ranked)):
            others += rank([(plan.stages, query._replace(k=len(unscored), rows=np.array(unscored)))], self._lap)
        return [first, *others]

    def _stages_for(self, snapshot: Snapshot, catalog: CatalogView, stored: Stages | None = None) -> Stages:
        catalog = catalog.origin or catalog
        found, kind = self._stages.get(catalog), KernelScorer if has_kernel(snapshot) else TorchScorer
        if not (
            found and type(found.scorer) is kind and found.snapshot is snapshot and found.settings is self.settings
        ):
            found = self._stages[catalog] = Stages(kind(self.settings, snapshot, weakref.proxy(catalog)), found, stored)
        return found

    def _picks_for_trace(self, stages: Stages) -> bool:
        share = _LEAST_TRACED_SHARE
        if stages.rounds_traced < _ALWAYS_TRACED_ROUNDS_PER_MODEL:
            share = max(share, _ALWAYS_TRACED_LABELS / max(1, stages.snapshot.totals.labels))
        is_picked = share >= 1 or self.random.random() < share
        stages.rounds_traced += is_picked
        return is_picked

    def _lap(self, stage: str) -> None:
        started, self._lap_started = self._lap_started, time.perf_counter()
        self.stage_seconds[stage] += self._lap_started - started


def _avoids(request: Request) -> bool:
    """A search finds what was asked for, and a control's list is served as it is."""
    return request.base_scores is None and request.fixed_order is None and request.strategy != BUY_AGAIN


def _around(query: Query, drawn: int) -> Query:
    """The filter never sees a drawn item, so its leaves are scored apart. That also labels its category."""
    rows = np.array([drawn])
    return query._replace(k=1, rows=rows, open_leaves=query.pool.leaves_of(rows), is_traced=True)


def _rows_to_try(plan: _Plan) -> Array:
    """New items are tried where they fit: beside seeds that propose them, and never in the caller's own order."""
    rows, query = plan.stages.describer.new_rows, plan.queries[0]
    if not len(rows) or plan.request.base_scores is not None:
        return rows[:0]
    return query.pool.keep(rows if query.prior is None else np.intersect1d(rows, query.prior.proposals))
