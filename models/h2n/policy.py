"""A decision, from a request to a slate with its probabilities. `rank_batch` is the pipeline."""

import time
import weakref
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from random import Random
from typing import Any, NamedTuple

import numpy as np

from h2n.catalog import Catalog, CatalogView
from h2n.device import Array
from h2n.features.block import encode_contexts, visitor_keys
from h2n.history.events import NO_EVENTS
from h2n.history.evidence import Profile
from h2n.items import Item, ancestry
from h2n.model import Snapshot
from h2n.model.kernel import KernelScorer, has_kernel
from h2n.model.scorer import Scorer, Scores, Users
from h2n.model.torch_scorer import TorchScorer
from h2n.model.trace import write_trace
from h2n.ranking.slate import FixedOrder, Ranking, place_draw
from h2n.records import Choice, Decision, Request
from h2n.retrieval.candidates import Query, retrieve
from h2n.retrieval.categories import describe_steps, pseudo_rewards
from h2n.retrieval.pool import Pool, find_pool
from h2n.retrieval.shortlist import shortlist
from h2n.settings import Settings

# The category networks need only so many examples, and traces are most of a logged round's size.
_ALWAYS_TRACED_LABELS = 10_000
_ALWAYS_TRACED_ROUNDS_PER_MODEL = 32
_LEAST_TRACED_SHARE = 0.1


class Ranked(NamedTuple):
    scores: Scores
    ranking: Ranking


def rank_batch(scorer: Scorer, queries: Sequence[Query], lap: Callable[[str], None]) -> list[Ranked]:
    """History, retrieval, model, ranking. It changes nothing and draws nothing. `lap` times each stage."""
    users = read_users(scorer.snapshot, scorer.catalog, [query.request for query in queries])
    lap("encode")
    candidates = retrieve(scorer, users, queries)
    lap("categories")
    scored = scorer.score(candidates)
    lap("arms")
    exploit = scorer.settings.tuning.exploit
    return [
        Ranked(scores, Ranking(scores.rows, scores.expected + scores.bonus if exploit else scores.bonus, query.k))
        for query, scores in zip(queries, scored, strict=True)
    ]


def read_users(snapshot: Snapshot, catalog: CatalogView, requests: Sequence[Request]) -> Users:
    block = encode_contexts(requests, snapshot.lengths.context, snapshot.settings.feature_types)
    if snapshot.history is None:
        return Users(block, visitor_keys(block, requests))
    histories = (NO_EVENTS if request.history is None else request.history for request in requests)
    return Users(block, visitor_keys(block, requests), [Profile(h, snapshot.history.index, catalog) for h in histories])


@dataclass
class _Prepared:
    """What the requests on one snapshot and one view of a catalogue share."""

    scorer: Scorer
    rounds_traced: int = 0

    @cached_property
    def shortlist(self) -> Array:
        return shortlist(self.scorer.catalog, self.scorer.snapshot, self.scorer.settings.tuning.shortlist)


class _Plan(NamedTuple):
    """A request with its dice thrown. It has no query if nothing is eligible, and a second one for a drawn item."""

    request: Request
    scorer: Scorer
    pool: Pool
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
        ranked = iter(self._rank([(plan.scorer, query) for plan in plans for query in plan.queries]))
        decisions = [self._decision(plan, [next(ranked) for _ in plan.queries]) for plan in plans]
        self._lap("slate")
        return decisions

    def probabilities(
        self, snapshot: Snapshot, catalog: CatalogView, request: Request, item_ids: Sequence[str]
    ) -> list[float]:
        """The chance that each of `item_ids` is given the slot it has in that list."""
        plan = self._plan(snapshot, catalog, request, is_served=False)
        rows = plan.pool.catalog.items.rows(item_ids)
        slate = (rows * plan.pool.holds(rows)).tolist()
        if not plan.queries:
            return [0.0] * len(slate)
        order = plan.fixed or self._rank([(plan.scorer, plan.queries[0])])[0].ranking
        return order.probabilities(slate, self.settings.epsilon, plan.pool.count)

    def expected_rewards(
        self, snapshot: Snapshot, context: Any, user_id: str | None, items: Sequence[Item]
    ) -> list[float]:
        """Of items as they are given, in a catalogue or not."""
        catalog = Catalog(snapshot.settings, snapshot.device)
        catalog.upsert([replace(item, active=True, expires_at=None) for item in items])
        view, ids = catalog.flat_view(), [item.id for item in items]
        decision = self.decide(snapshot, view, [Request(context, user_id, len(ids), fixed_order=ids)])[0]
        expected = {choice.id: choice.expected_reward for choice in decision.items}
        return [expected[identifier] for identifier in ids]

    def _plan(self, snapshot: Snapshot, catalog: CatalogView, request: Request, *, is_served: bool) -> _Plan:
        if request.candidates is not None:
            catalog = self._inline_catalog(snapshot, catalog, request)
        prepared, pool = self._prepare(snapshot, catalog), find_pool(catalog, request)
        scorer, k = prepared.scorer, min(request.k, pool.count)
        if not k:
            return _Plan(request, scorer, pool)
        if request.fixed_order is not None:
            fixed = FixedOrder.follow(request.fixed_order, pool, k, self.random)
            return _Plan(request, scorer, pool, [Query(request, pool, k, np.sort(fixed.slate))], fixed=fixed)
        draw = None
        if is_served and self.random.random() < self.settings.epsilon:
            draw = self.random.randrange(k), pool.draw(self.random.random)
        if not self._filters(pool.count):
            return _Plan(request, scorer, pool, [Query(request, pool, k, pool.rows)], draw)
        # The paper's Eq. 4 is over candidates, so a category without any must stay closed.
        open_leaves = pool.open_leaves(exact=snapshot.settings.tuning.inputs == "concatenated")
        rows = prepared.shortlist if pool.scope is None else prepared.shortlist[pool.holds(prepared.shortlist)]
        is_traced = draw is not None or (is_served and self._picks_for_trace(prepared))
        queries = [Query(request, pool, k, rows, True, open_leaves, is_traced=is_traced)]
        if draw:
            # The filter never sees the drawn item, so its leaves are scored apart. That also labels its category.
            drawn = np.array([draw[1]])
            queries.append(Query(request, pool, 1, drawn, True, pool.leaves_of(drawn), is_traced=True))
        return _Plan(request, scorer, pool, queries, draw)

    def _rank(self, work: Sequence[tuple[Scorer, Query]]) -> list[Ranked]:
        """Runs the pipeline on batches of queries that are alike."""
        alike: defaultdict[tuple[Scorer, bool], list[int]] = defaultdict(list)
        for index, (scorer, query) in enumerate(work):
            alike[scorer, query.is_filtered].append(index)
        ranked: dict[int, Ranked] = {}
        for (scorer, is_filtered), indices in alike.items():
            size = scorer.batch_size(is_filtered=is_filtered)
            for start in range(0, len(indices), size):
                batch = indices[start : start + size]
                ranked.update(zip(batch, rank_batch(scorer, [work[i][1] for i in batch], self._lap), strict=True))
        for index, (scorer, query) in enumerate(work):
            if len(ranked[index].scores.rows) < query.k:  # the kept categories were too few to fill the slate
                if query.widening > len(scorer.catalog.is_eligible):
                    raise RuntimeError("the category tree does not hold every eligible item")
                ranked[index] = self._rank([(scorer, query._replace(widening=2 * query.widening))])[0]
        return [ranked[index] for index in range(len(work))]

    def _decision(self, plan: _Plan, ranked: Sequence[Ranked]) -> Decision:
        request, snapshot, levels = plan.request, plan.scorer.snapshot, plan.scorer.levels
        if not ranked:
            return Decision([], [], snapshot.version, 0, 0, {"items": [], "categories": []} if request.debug else None)
        (scores, ranking), all_scores = ranked[0], [each.scores for each in ranked]
        slate = plan.fixed.slate if plan.fixed else ranking.sample(self.random)
        if plan.draw:
            place_draw(slate, *plan.draw)
        chances = (plan.fixed or ranking).probabilities(slate, self.settings.epsilon, plan.pool.count)

        rows, expected, bonus, evidence = _joined(all_scores)
        places, (low, high) = rows.searchsorted(slate), snapshot.settings.reward_range
        rewards = [low + (high - low) * min(1.0, max(0.0, value)) for value in expected.take(places).tolist()]
        drawn_slot = plan.draw[0] if plan.draw else None
        choices = [
            Choice(item.id, reward, chance, slot == drawn_slot, item)
            for slot, (item, reward, chance) in enumerate(zip(_items(plan, slate), rewards, chances, strict=True))
        ]
        debug = None
        if request.debug:
            bonuses = [{"id": c.id, "bonus": b} for c, b in zip(choices, bonus[places].tolist(), strict=True)]
            debug = {"items": bonuses, "categories": describe_steps(levels, scores.steps)}
        trace = b""
        if plan.queries[0].is_traced:
            trace = write_trace([kept for each in all_scores for kept in pseudo_rewards(levels, each)])
        kept = [levels[0].names[leaf] for leaf in scores.steps[0].kept.tolist()] if scores.steps else None
        categories = _selected_categories(kept, choices)
        as_chosen = [()] * len(slate) if evidence is None else evidence.take(places, 0).tolist()
        used = 0 if request.history is None else len(set(request.history["token"].tolist()))
        return Decision(
            choices,
            categories,
            snapshot.version,
            len(rows),
            plan.pool.count,
            debug,
            trace,
            used,
            as_chosen,
        )

    def _prepare(self, snapshot: Snapshot, catalog: CatalogView) -> _Prepared:
        found = self._prepared.get(catalog)
        if found is None or found.scorer.snapshot is not snapshot or found.scorer.settings is not self.settings:
            kind = KernelScorer if has_kernel(snapshot) else TorchScorer
            found = self._prepared[catalog] = _Prepared(kind(self.settings, snapshot, weakref.proxy(catalog)))
        return found

    def _inline_catalog(self, snapshot: Snapshot, stored: CatalogView, request: Request) -> CatalogView:
        candidates = request.candidates or []
        if request.categories is not None:
            wanted = set(request.categories)
            candidates = [c for c in candidates if any(not wanted.isdisjoint(ancestry(path)) for path in c.categories)]
        catalog = Catalog(snapshot.settings, snapshot.device)
        catalog.upsert(candidates)
        if snapshot.history is not None and request.history is not None:
            # The evidence needs the categories of the user's items, so they come along out of service.
            past = set(request.history["id"].tolist()).difference(catalog.store.row_of)
            rows = np.sort(stored.items.rows(past)).tolist()
            catalog.upsert(
                [Item(stored.items.ids[row], stored.items.categories(row), active=False) for row in rows if row]
            )
        return catalog.view() if self._filters(len(catalog)) else catalog.flat_view()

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


def _joined(parts: Sequence[Scores]) -> tuple[Array, Array, Array, Array | None]:
    """The rows, expected rewards, bonuses and evidence of all the arms scored for one request."""
    if len(parts) == 1:
        return parts[0][:4]
    rows, first = np.unique(np.concatenate([part.rows for part in parts]), return_index=True)
    expected, bonus = (np.concatenate([part[column] for part in parts])[first] for column in (1, 2))
    evidence = [part.evidence for part in parts if part.evidence is not None]
    return rows, expected, bonus, np.concatenate(evidence)[first] if evidence else None


def _items(plan: _Plan, slate: list[int]) -> list[Item]:
    store = plan.pool.catalog.items
    if plan.request.candidates is None:
        return [store.item(row) for row in slate]
    given = {item.id: item for item in plan.request.candidates}
    return [given[store.ids[row]] for row in slate]


def _selected_categories(kept: list[str] | None, choices: Sequence[Choice]) -> list[str]:
    """Those the filter kept. An item that it did not supply, from the shortlist or a small pool, adds its own."""
    names = dict.fromkeys(kept or ())
    for choice in choices:
        if kept is None or not (choice.explored or any(path in names for path in choice.item.categories)):
            names.update(dict.fromkeys(choice.item.categories))
    return [name for name in names if name]
