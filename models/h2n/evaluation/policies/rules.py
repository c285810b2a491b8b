"""Policies that use no model."""

from __future__ import annotations

import numpy as np

from h2n.evaluation.policies.base import Pick, best_pick
from h2n.evaluation.protocol import Shop, Turn


class _Rule:
    def __init__(self, shop: Shop, seed: int) -> None:
        self._shop = shop
        self._random = np.random.default_rng(seed)

    def learn(self, turn: Turn, pick: Pick, reward: float) -> None:
        """A fixed rule learns nothing."""


class Random(_Rule):
    def choose(self, turn: Turn) -> Pick:
        return Pick(int(self._random.choice(turn.candidates)), 0)


class MostPopular(_Rule):
    """The bestseller list of the first half of the pairs. It knows that list in the raw variant too."""

    def choose(self, turn: Turn) -> Pick:
        return best_pick(turn, self._shop.popularity[turn.candidates], self._random)


class DotProduct(_Rule):
    """Matrix factorisation as it is usually served: the item whose vector agrees most with the user's."""

    def choose(self, turn: Turn) -> Pick:
        return best_pick(
            turn, (self._shop.item_vectors @ self._shop.user_vectors[turn.user])[turn.candidates], self._random
        )


class ContextFree(_Rule):
    """UCB over item ids: each item's mean reward, starting from `prior`, plus `alpha` over the root of its count."""

    def __init__(self, shop: Shop, seed: int, *, alpha: float = 0.3, prior: float = 0.0) -> None:
        super().__init__(shop, seed)
        self._alpha = alpha
        self._counts = np.ones(len(shop.items))
        self._sums = np.full(len(shop.items), float(prior))
        self._scores = self._sums + alpha

    def choose(self, turn: Turn) -> Pick:
        return best_pick(turn, self._scores[turn.candidates], self._random)

    def learn(self, turn: Turn, pick: Pick, reward: float) -> None:
        self._counts[pick.item] += 1
        self._sums[pick.item] += reward
        count = self._counts[pick.item]
        self._scores[pick.item] = self._sums[pick.item] / count + self._alpha / np.sqrt(count)
