"""LinUCB (Li, Chu, Langford and Schapire, 2010) in three shapes."""

from __future__ import annotations

import numpy as np

from h2n.evaluation.arrays import Floats
from h2n.evaluation.policies.base import Pick, best_pick
from h2n.evaluation.policies.contexts import Disjoint, Pooled, context_length
from h2n.evaluation.protocol import Shop, Turn


class Ridge:
    """Ridge regression by rank-one updates, in float64."""

    def __init__(self, length: int, alpha: float, ridge: float) -> None:
        self.alpha = alpha
        self.inverse = np.eye(length) / ridge
        self.weights = np.zeros(length)

    def scores(self, contexts: Floats) -> Floats:
        return upper_bounds(contexts, self.weights, self.inverse, self.alpha)

    def add(self, context: Floats, reward: float) -> Floats:
        """Returns the vector whose outer product was taken off the inverse."""
        direction: Floats = self.inverse @ context
        scale = 1 + float(direction @ context)
        self.weights += direction * ((reward - self.weights @ context) / scale)
        direction /= np.sqrt(scale)
        self.inverse -= np.einsum("i,j->ij", direction, direction)
        return direction


def upper_bounds(contexts: Floats, weights: Floats, inverse: Floats, alpha: float) -> Floats:
    variances = np.vecdot(contexts @ inverse.astype(np.float32), contexts)
    bounds: Floats = contexts @ weights.astype(np.float32) + alpha * np.sqrt(np.maximum(variances, 0))
    return bounds


class LinUCB(Pooled):
    def __init__(self, shop: Shop, seed: int, *, alpha: float = 0.01, ridge: float = 10.0) -> None:
        super().__init__(shop, seed, Ridge(context_length(shop), alpha, ridge))


class LinUCBCategory(Disjoint):
    """The category-aware embedding gives each category a block of the context, so the regressions separate."""

    def __init__(self, shop: Shop, seed: int, *, alpha: float = 0.6, ridge: float = 3.0) -> None:
        super().__init__(shop, seed, lambda: Ridge(context_length(shop), alpha, ridge))


class OuterLinUCB:
    """LinUCB on the outer product of [user; 1] and [item; 1]. The user is folded into the model once a round."""

    def __init__(self, shop: Shop, seed: int, *, alpha: float = 0.6, ridge: float = 3.0) -> None:
        self._users = np.pad(shop.user_vectors, ((0, 0), (0, 1)), constant_values=1).astype(np.float64)
        self._items = np.pad(shop.item_vectors, ((0, 0), (0, 1)), constant_values=1)
        self._model = Ridge(self._users.shape[1] * self._items.shape[1], alpha, ridge)
        self._random = np.random.default_rng(seed)

    def scores(self, turn: Turn) -> Floats:
        user, model = self._users[turn.user], self._model
        length = self._items.shape[1]
        inverse = user @ (user @ model.inverse.reshape(len(user), -1)).reshape(length, len(user), length)
        weights = user @ model.weights.reshape(len(user), length)
        return upper_bounds(self._items.take(turn.candidates, axis=0), weights, inverse, model.alpha)

    def choose(self, turn: Turn) -> Pick:
        return best_pick(turn, self.scores(turn), self._random)

    def learn(self, turn: Turn, pick: Pick, reward: float) -> None:
        self._model.add(np.outer(self._users[turn.user], self._items[pick.item]).ravel(), reward)
