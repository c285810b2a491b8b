"""The tasks for `seed_items`: what goes with a few items, for a visitor of whom nothing else is known."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from h2n.evaluation.arrays import Floats, Ints
from h2n.evaluation.event_log import EventLog
from h2n.evaluation.own_log.play import DAY_ONE_SLOTS, ndcg
from h2n.evaluation.own_log.tasks import NothingToFind, new_task

SEEDS = 3
SMALLEST_BASKET = 5
BESTSELLERS_LEFT_OUT = 50
MOST_BASKETS = 2000
SALES_OFFSET = 10

# From the seeds, the number of slots and the excluded items to the items shown.
Answer = Callable[[Sequence[int], int, Sequence[int]], list[int]]


class Question(NamedTuple):
    seeds: list[int]
    exclude: list[int]
    wanted: set[int]


@dataclass(frozen=True, eq=False)
class SeededTask:
    """A policy may read `past` and nothing else."""

    past: EventLog
    questions: Sequence[Question]
    measure: Callable[[Sequence[int], Collection[int]], float]

    def play(self, answer: Answer) -> float:
        return fmean(self.measure(answer(q.seeds, DAY_ONE_SLOTS, q.exclude), q.wanted) for q in self.questions)


def similar_task(past: EventLog, future: EventLog, seed: int) -> SeededTask:
    """Day one, with a user's last three items in place of the user. What they already have is excluded."""
    task, questions = new_task(past, future, seed, repeats=False), []
    for user in task.day_one_users.tolist():
        latest = list(dict.fromkeys(past.items[past.users == user][::-1].tolist()))[:SEEDS]
        questions.append(Question(latest[::-1], task.barred(user), set(task.future[user].tolist())))
    return SeededTask(past, questions, ndcg)


def together_task(past: EventLog, future: EventLog, seed: int) -> SeededTask:
    """From three items of a future basket, find the others. Bestsellers are in any basket, so they are left out."""
    random = np.random.default_rng([seed, 2])
    bestsellers = np.argsort(-np.bincount(past.items), kind="stable")[:BESTSELLERS_LEFT_OUT].tolist()
    held = _basket_matrix(future.take(np.flatnonzero(~np.isin(future.items, bestsellers))))
    questions = []
    for basket in random.permutation(np.flatnonzero(np.diff(held.indptr) >= SMALLEST_BASKET))[:MOST_BASKETS]:
        items = random.permutation(held[[basket]].indices).tolist()
        questions.append(Question(items[:SEEDS], items[:SEEDS] + bestsellers, set(items[SEEDS:])))
    if not questions:
        raise NothingToFind(past.name, f"has no future basket of {SMALLEST_BASKET} or more items")
    return SeededTask(past, questions, _precision)


class CountedPairs:
    """How many baskets hold both items, each seed weighted by 1 / (its sales + 10)."""

    def __init__(self, past: EventLog) -> None:
        self._held = _basket_matrix(past)
        self._by_item = self._held.T.tocsr()
        self._weights = 1 / (np.diff(self._by_item.indptr) + SALES_OFFSET)

    def scores(self, user: int, history: Ints) -> Floats:
        counted: Floats = self._weights[history] @ self._by_item[history] @ self._held
        return counted


def _basket_matrix(log: EventLog) -> Any:
    """Sparse, baskets by items. A basket is what a user took at one moment."""
    from scipy.sparse import csr_array

    moments = np.zeros(len(log), np.int64) if log.times is None else np.unique(log.times, return_inverse=True)[1]
    names, baskets = np.unique(moments * len(log.user_ids) + log.users, return_inverse=True)
    return csr_array((np.ones(len(log)), (baskets, log.items)), (len(names), len(log.catalogue))).sign()


def _precision(shown: Sequence[int], wanted: Collection[int]) -> float:
    return sum(item in wanted for item in shown) / DAY_ONE_SLOTS
