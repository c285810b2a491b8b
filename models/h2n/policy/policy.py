"""Algorithm 1's choice, for a batch of requests."""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

import numpy as np
import torch

from h2n.catalog import Catalog
from h2n.catalog.pool import Pool, Scopes
from h2n.device import Array
from h2n.features.block import encode_contexts, encode_items
from h2n.features.history import visitor_keys
from h2n.items import PATH_SEPARATOR, Item
from h2n.policy.arms import Arms
from h2n.policy.folded.scorer import FoldedScorer, can_fold
from h2n.policy.general import GeneralScorer
from h2n.policy.jobs import Job, positions
from h2n.policy.report import category_scores, chosen_names, pseudo_rewards
from h2n.policy.scoring import Scorer
from h2n.policy.slate import Ranking, place_draw
from h2n.policy.snapshot import Snapshot
from h2n.policy.trace import write_trace
from h2n.records import Choice, Decision, Request
from h2n.settings import Settings

# The category networks need only so many examples, and traces are most of a logged round's size.
_ALWAYS_TRACED_LABELS = 10_000
_ALWAYS_TRACED_ROUNDS_PER_MODEL = 32
_LEAST_TRACED_SHARE = 0.1
_NO_ROWS = np.zeros(0, np.int64)


@dataclass(slots=True)
class _Plan:
    """A request on its way to a decision."""

    job: Job
    scorer: Scorer
    k: int
    # The slot and row of this round's uniform draw, if it has one.
    draw: tuple[int, int] | None = None
    # The filter never sees the drawn item, so its leaf is scored apart. That also labels its category.
    probe: Job | None = None
    # For a fixed ranking: its rows, and how many of them it named.
    ranked: tuple[list[int], int] | None = None


class Policy:
    """Chooses from `catalog` with whichever snapshot it is handed. One thread owns it."""

    def __init__(self, settings: Settings, catalog: Catalog, seed: int | None = None) -> None:
        self.settings, self.catalog = settings, catalog
        self.random = Random(seed)
        self.stage_seconds: defaultdict[str, float] = defaultdict(float)
        self._scopes = Scopes(catalog)
        self._scorer: Scorer | None = None

    @torch.inference_mode()
    def decide(self, snapshot: Snapshot, requests: Sequence[Request]) -> list[Decision]:
        self.stage_seconds = defaultdict(float)
        started = time.perf_counter()
        self.catalog.is_serving = True
        self.catalog.expire(time.time())
        plans = [self._plan(snapshot, request) for request in requests]
        for plan in plans:
            if plan.k and plan.ranked is None and self.random.random() < self.settings.epsilon:
                self._draw(plan)
            job = plan.job
            job.is_traced = job.is_filtered and (plan.probe is not None or self._picks_for_trace(plan.scorer))
            job.top = plan.k if self.settings.tuning.exploit and not job.request.debug else None
        self.stage_seconds["filters"] = time.perf_counter() - started
        self._score(plans)
        scored = time.perf_counter()
        decisions = [self._decision(plan) for plan in plans]
        self.stage_seconds["slate"] = time.perf_counter() - scored
        return decisions

    @torch.inference_mode()
    def probabilities(self, snapshot: Snapshot, request: Request, item_ids: Sequence[str]) -> list[float]:
        """The chance that each of `item_ids` is given the slot it has in that list."""
        plan = self._plan(snapshot, request)
        pool = plan.job.pool
        rows = pool.catalog.store.rows(item_ids)
        slate = np.where(np.isin(rows, pool.sift(rows)), rows, 0).tolist()
        if not plan.k:
            return [0.0] * len(slate)
        if plan.ranked is not None:
            return _ranked_probabilities(plan, slate)
        self._score([plan])
        return self._ranking(plan).probabilities(slate, self.settings.epsilon, pool.count)

    @torch.inference_mode()
    def expected_rewards(
        self, snapshot: Snapshot, context: Any, user_id: str | None, items: Sequence[Item]
    ) -> list[float]:
        if not items:
            return []
        types, lengths, device = snapshot.settings.feature_types, snapshot.lengths, snapshot.device
        request = [Request(context, user_id)]
        block = encode_contexts(request, lengths.context, types)
        visitors = torch.from_numpy(visitor_keys(block, request)).to(device)
        item_block = encode_items(items, lengths.item, types).to(device)
        arms = Arms(snapshot.arms.embed(item_block)[None], item_block.tokens[None, :, 0])
        expected = snapshot.arms.predict(snapshot.inputs.contexts(block.to(device)), visitors, arms)[0]
        return [_in_range(value, snapshot) for value in expected.flatten().tolist()]

    def _plan(self, snapshot: Snapshot, request: Request) -> _Plan:
        if request.candidates is None:
            scorer = self._stored_scorer(snapshot)
            scope = None if request.categories is None else self._scopes.get(request.categories)
        else:
            scorer, scope = self._new_scorer(snapshot, self._inline_catalog(snapshot, request)), None
        pool = Pool(scorer.catalog, request.only, request.exclude, scope)
        plan = _Plan(Job(request, pool, _NO_ROWS), scorer, min(request.k, pool.count))
        tuning = self.settings.tuning
        if not plan.k:
            return plan
        if request.ranking is not None:
            plan.ranked = self._follow(request.ranking, pool, plan.k)
            plan.job.rows = np.array(plan.ranked[0])
        elif tuning.filter == "always" or (tuning.filter == "auto" and pool.count > tuning.filter_above):
            # The paper's Eq. 4 is over candidates, so a category without any must stay closed.
            exact = snapshot.settings.tuning.inputs == "concatenated"
            plan.job = Job(request, pool, scorer.shortlist, is_filtered=True, open_leaves=pool.open_leaves(exact=exact))
        else:
            plan.job.rows = pool.rows
        return plan

    def _stored_scorer(self, snapshot: Snapshot) -> Scorer:
        scorer = self._scorer
        if (
            scorer is None
            or scorer.snapshot is not snapshot
            or scorer.settings is not self.settings
            or scorer.catalog_version != self.catalog.version
        ):
            scorer = self._scorer = self._new_scorer(snapshot, self.catalog)
        return scorer

    def _new_scorer(self, snapshot: Snapshot, catalog: Catalog) -> Scorer:
        return (FoldedScorer if can_fold(snapshot) else GeneralScorer)(self.settings, snapshot, catalog)

    def _inline_catalog(self, snapshot: Snapshot, request: Request) -> Catalog:
        candidates = request.candidates or []
        if request.categories is not None:
            prefixes = tuple(path + PATH_SEPARATOR for path in request.categories)
            candidates = [
                item
                for item in candidates
                if any((path + PATH_SEPARATOR).startswith(prefixes) for path in item.categories)
            ]
        catalog = Catalog(snapshot.settings, snapshot.device)
        catalog.upsert(candidates)
        return catalog

    def _follow(self, ranking: Sequence[str], pool: Pool, k: int) -> tuple[list[int], int]:
        rows: list[int] = pool.sift(pool.catalog.store.rows(ranking))[:k].tolist()
        named = len(rows)
        while len(rows) < k:
            if (row := pool.draw(self.random.random)) not in rows:
                rows.append(row)
        return rows, named

    def _draw(self, plan: _Plan) -> None:
        job = plan.job
        row = job.pool.draw(self.random.random)
        plan.draw = self.random.randrange(plan.k), row
        if job.is_filtered:
            tree = job.pool.catalog.refresh()
            mask = np.zeros(len(tree.leaves.names), np.bool_)
            mask[tree.homes.host[row]] = True
            plan.probe = Job(job.request, job.pool, np.array([row]), is_filtered=True, open_leaves=mask)

    def _score(self, plans: Sequence[_Plan]) -> None:
        passes: defaultdict[tuple[Scorer, bool], list[Job]] = defaultdict(list)
        for plan in plans:
            if plan.k:
                passes[plan.scorer, plan.job.is_filtered] += [plan.job, plan.probe] if plan.probe else [plan.job]
        for (scorer, _), jobs in passes.items():
            scorer.run(jobs, self.stage_seconds)
        for plan in plans:
            widening = 1
            while len(plan.job.rows) < plan.k:
                if widening > len(plan.job.pool.catalog.store.ids):
                    raise RuntimeError("the category tree does not hold every eligible item")
                widening *= 2
                plan.job.rows = plan.scorer.shortlist
                plan.scorer.run([plan.job], self.stage_seconds, widening)

    def _ranking(self, plan: _Plan) -> Ranking:
        job = plan.job
        return Ranking(job.rows, job.expected + job.bonus if self.settings.tuning.exploit else job.bonus, plan.k)

    def _decision(self, plan: _Plan) -> Decision:
        job, snapshot = plan.job, plan.scorer.snapshot
        if not plan.k:
            debug: dict[str, Any] | None = {"items": [], "categories": []} if job.request.debug else None
            return Decision([], [], snapshot.version, 0, 0, debug)
        if plan.ranked is None:
            ranking = self._ranking(plan)
            slate = ranking.sample(self.random)
            if plan.draw:
                place_draw(slate, *plan.draw)
            chances = ranking.probabilities(slate, self.settings.epsilon, job.pool.count)
        else:
            slate = plan.ranked[0]
            chances = _ranked_probabilities(plan, slate)

        rows, expected, bonus = _joined(job, plan.probe)
        places = positions(rows, slate)
        drawn_slot = plan.draw[0] if plan.draw else None
        choices = [
            Choice(item.id, _in_range(value, snapshot), chance, slot == drawn_slot, item)
            for slot, (item, value, chance) in enumerate(
                zip(_items(job, slate), expected[places].tolist(), chances, strict=True)
            )
        ]
        debug = None
        if job.request.debug:
            bonuses = [{"id": c.id, "bonus": b} for c, b in zip(choices, bonus[places].tolist(), strict=True)]
            debug = {"items": bonuses, "categories": category_scores(job)}
        categories = _selected_categories(job, choices)
        return Decision(choices, categories, snapshot.version, len(rows), job.pool.count, debug, _trace(plan))

    def _picks_for_trace(self, scorer: Scorer) -> bool:
        share = _LEAST_TRACED_SHARE
        if scorer.rounds_traced < _ALWAYS_TRACED_ROUNDS_PER_MODEL:
            share = max(share, _ALWAYS_TRACED_LABELS / max(1, scorer.snapshot.totals.labels))
        is_picked = share >= 1 or self.random.random() < share
        scorer.rounds_traced += is_picked
        return is_picked


def _trace(plan: _Plan) -> bytes:
    if not plan.job.is_traced:
        return b""
    return write_trace(pseudo_rewards(plan.job) + (pseudo_rewards(plan.probe) if plan.probe else []))


def _joined(job: Job, probe: Job | None) -> tuple[Array, Array, Array]:
    if probe is None:
        return job.rows, job.expected, job.bonus
    rows, first = np.unique(np.append(job.rows, probe.rows), return_index=True)
    return rows, np.append(job.expected, probe.expected)[first], np.append(job.bonus, probe.bonus)[first]


def _items(job: Job, slate: list[int]) -> list[Item]:
    store = job.pool.catalog.store
    if job.request.candidates is None:
        return [store.item(row) for row in slate]
    given = {item.id: item for item in job.request.candidates}
    return [given[store.ids[row]] for row in slate]


def _selected_categories(job: Job, choices: Sequence[Choice]) -> list[str]:
    """Those the filter kept. An item that it did not supply, from the shortlist or a small pool, adds its own."""
    names = dict.fromkeys(chosen_names(job) if job.is_filtered else ())
    for choice in choices:
        if not (job.is_filtered and (choice.explored or any(path in names for path in choice.item.categories))):
            names.update(dict.fromkeys(choice.item.categories))
    return [name for name in names if name]


def _ranked_probabilities(plan: _Plan, slate: list[int]) -> list[float]:
    rows, named = plan.ranked or ([], 0)
    return [
        float(row == rows[slot])
        if slot < named
        else (bool(row) and slot < plan.k and row not in rows[:named]) / max(1, plan.job.pool.count - named)
        for slot, row in enumerate(slate)
    ]


def _in_range(value: float, snapshot: Snapshot) -> float:
    low, high = snapshot.settings.reward_range
    return low + (high - low) * min(1.0, max(0.0, value))
