"""Examples for the affinity network, made by replaying the past through the code that serves."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from h2n.catalog import CatalogView
from h2n.features.matrix import NAMES, describe
from h2n.history.activity import Activity
from h2n.history.log import Log
from h2n.history.neighbours import build_neighbours
from h2n.history.tables import PERSONAL
from h2n.history.view import HistoryView
from h2n.retrieval.gather import proposals, with_leaves
from h2n.retrieval.pool import Pool
from h2n.runtime.arrays import Array
from h2n.training.moments import Question, plan_replay

# Callers and the category filter bring items that no source proposed, and what was new then is not now.
RANDOM_CANDIDATES, NEWEST_CANDIDATES = 24, 8
# Of an example's candidates, a sample is kept.
KEPT, KEPT_HITS = 96, 32


class Examples(NamedTuple):
    """`stands_for` is how many candidates each kept one was drawn for, or 0 for padding."""

    x: Array  # [examples, KEPT, features]
    labels: Array
    stands_for: Array
    weights: Array


def replay(log: Log, catalog: CatalogView, repeats_up_to: float, now: float, random: np.random.Generator) -> Examples:
    order = np.argsort(log.times, kind="stable")
    cut, is_known, questions = plan_replay(log, order, random)
    neighbours = build_neighbours(log.take(is_known & (np.argsort(order) < cut)), catalog)
    activity = Activity.of_items(neighbours.ids, neighbours.tokens, len(order))
    events, done = activity.stamp(log._replace(weights=log.weights * is_known).take(order), now), 0
    asker = _Asker(log, HistoryView(neighbours, activity, catalog), catalog, repeats_up_to, random)
    shape, count = (len(questions), KEPT), 0
    x, weights = np.zeros((*shape, len(NAMES)), np.float16), np.zeros(len(questions), np.float32)
    labels, stands_for = np.zeros((2, *shape), np.float32)
    for question in questions:
        activity.count(events, done, done := question.position)
        if found := asker.ask(question):
            kept = count, slice(len(found[0]))
            x[count] = found[0][0]  # so that padding is within every feature's range
            x[kept], labels[kept], stands_for[kept] = found
            weights[count], count = question.weight, count + 1
    return Examples(x[:count], labels[:count], stands_for[:count], weights[:count])


class _Asker:
    def __init__(
        self, log: Log, view: HistoryView, catalog: CatalogView, repeats_up_to: float, random: np.random.Generator
    ) -> None:
        self._log, self._view, self._random, items = log, view, random, catalog.items
        self._is_spent, self._weights = log.weights > repeats_up_to, log.weights.clip(0) / max(log.weights.max(), 1e-9)
        self._rows_of_events, rows = items.rows(log.ids.tolist()), np.fromiter(items.row_of.values(), np.int64)
        # What is sold out today was not then, so it still teaches.
        exists = np.zeros_like(catalog.is_eligible)
        exists[rows] = True
        self._catalog, self._labels = replace(catalog, is_eligible=exists), np.zeros(len(exists), np.float32)
        self._by_date = rows[np.argsort(items.published.host[rows], kind="stable")]
        self._dates = items.published.host[self._by_date]
        self._undated = int(self._dates.searchsorted(0, "right"))

    def ask(self, question: Question) -> tuple[Array, Array, Array] | None:
        """A sample of its candidates' features, with their labels and what they stand for. None if it has no answer."""
        log, given, wanted = self._log, question.given, self._rows_of_events[question.wanted]
        out = self._rows_of_events[question.past[self._is_spent[question.past]]]
        if question.relation == PERSONAL:
            times = np.append(log.times[given[: len(given) - question.resumed]], [question.now] * question.resumed)
            profile = self._view.of_user(log.ids[given], log.tokens[given], log.weights[given], times, question.now)
        else:
            profile = self._view.of_seeds(log.ids[given].tolist(), question.relation, question.now)
            out = np.append(out, profile.rows)
        pool = Pool(self._catalog, None, out, False, 0)
        rows = self._candidates(proposals(profile, pool), pool, question.now)
        self._labels[wanted] = self._weights[question.wanted]
        self._labels[out] = self._labels[0] = 0
        labels, has_answer = self._labels[rows], self._labels[wanted].any()
        self._labels[wanted] = 0
        if not (has_answer and len(rows)):
            return None
        order, hits = np.argsort(self._random.random(len(rows)) - (labels > 0)), int(np.count_nonzero(labels))
        kept = np.append(order[: (kept_hits := min(hits, KEPT_HITS))], order[hits : hits + KEPT - kept_hits])
        stands_for = np.full(len(kept), (len(rows) - hits) / max(len(kept) - kept_hits, 1))
        stands_for[:kept_hits] = hits / max(kept_hits, 1)
        return describe(profile, rows[kept])[:, : len(NAMES)], labels[kept], stands_for

    def _candidates(self, proposed: Array, pool: Pool, now: float) -> Array:
        """None that was still to be published."""
        items, published = self._view.items, int(self._dates.searchsorted(now, "right"))
        drawn = self._by_date[(self._random.random(RANDOM_CANDIDATES) * published).astype(np.int64)]
        newest = self._by_date[max(self._undated, published - NEWEST_CANDIDATES) : published]
        rows = with_leaves(np.concatenate([proposed, drawn, newest]), drawn[:0], 0, pool)
        if published < len(self._dates):
            rows = rows[
                (items.published.host[rows] <= now) | (self._view.activity.takers(items.tokens.host[rows, 0]) > 0)
            ]
        return rows
