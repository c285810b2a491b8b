"""The paper's arm contexts, and the two ways in which its baselines use them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Protocol

import numpy as np

from h2n.evaluation.arrays import Floats, Ints
from h2n.evaluation.policies.base import Pick, best_pick
from h2n.evaluation.protocol import Shop, Turn

CONSTANT = 0.01


def context_length(shop: Shop) -> int:
    return int(shop.user_vectors.shape[1] + shop.item_vectors.shape[1] + 1)


def arm_contexts(shop: Shop, users: int | Ints, items: Ints) -> Floats:
    """[user; item; 0.01] at unit length, a row per item (section 6.1 of the paper)."""
    rank = shop.user_vectors.shape[1]
    contexts = np.empty((len(items), context_length(shop)), dtype=np.float32)
    contexts[:, :rank] = shop.user_vectors[users]
    contexts[:, rank:-1] = shop.item_vectors.take(items, axis=0)
    contexts[:, -1] = CONSTANT
    contexts /= np.sqrt(np.vecdot(contexts, contexts))[:, None]
    return contexts


def by_category(shop: Shop, candidates: Ints) -> Iterator[tuple[int, Ints]]:
    """Each category that has candidates, with their positions in `candidates`."""
    for category, members in enumerate(shop.membership.take(candidates, axis=1)):
        positions = members.nonzero()[0]
        if len(positions):
            yield category, positions


class Estimator(Protocol):
    def scores(self, contexts: Floats) -> Floats: ...

    def add(self, context: Floats, reward: float) -> object: ...


class Pooled:
    """One estimator for all arms."""

    def __init__(self, shop: Shop, seed: int, estimator: Estimator) -> None:
        self.shop = shop
        self.estimator = estimator
        self._random = np.random.default_rng(seed)

    def contexts(self, turn: Turn) -> Floats:
        return arm_contexts(self.shop, turn.user, turn.candidates)

    def choose(self, turn: Turn) -> Pick:
        contexts = self.contexts(turn)
        return best_pick(turn, self.estimator.scores(contexts), self._random, lambda best: contexts[best].copy())

    def learn(self, turn: Turn, pick: Pick, reward: float) -> None:
        self.estimator.add(pick.memo, reward)


class Disjoint:
    """An estimator per category. An item is an arm of each of its categories, and the one that chose it learns."""

    def __init__(self, shop: Shop, seed: int, new_estimator: Callable[[], Estimator]) -> None:
        self.shop = shop
        self.estimators = [new_estimator() for _ in shop.categories]
        self._random = np.random.default_rng(seed)

    def choose(self, turn: Turn) -> Pick:
        return best_arm(self.shop, turn, lambda category, rows: self.estimators[category].scores(rows), self._random)

    def learn(self, turn: Turn, pick: Pick, reward: float) -> None:
        category, context = pick.memo
        self.estimators[category].add(context, reward)


def best_arm(shop: Shop, turn: Turn, score: Callable[[int, Floats], Floats], random: np.random.Generator) -> Pick:
    """The best (category, item) pair. The pick remembers its category and its context."""
    contexts = arm_contexts(shop, turn.user, turn.candidates)
    groups = list(by_category(shop, turn.candidates))
    scores = np.concatenate([score(category, contexts.take(rows, axis=0)) for category, rows in groups])
    positions = np.concatenate([rows for _, rows in groups])
    categories = np.repeat([category for category, _ in groups], [len(rows) for _, rows in groups])
    arms = Turn(turn.user, turn.candidates[positions], None)
    return best_pick(arms, scores, random, lambda best: (int(categories[best]), contexts[positions[best]].copy()))
