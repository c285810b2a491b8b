"""Neural-UCB (Zhou, Li and Gu, 2020), Neural-TS (Zhang and others, 2021) and EE-Net (Ban and others, 2022)."""

from __future__ import annotations

import numpy as np

from h2n.evaluation.arrays import Floats
from h2n.evaluation.policies.base import Pick, best_pick
from h2n.evaluation.policies.contexts import arm_contexts, best_arm, context_length
from h2n.evaluation.policies.network import Network
from h2n.evaluation.protocol import Shop, Turn


class NeuralUCB:
    """f(x) + alpha * |g(x) / sqrt(m)| in the inverse of a diagonal gradient covariance."""

    def __init__(
        self,
        shop: Shop,
        seed: int,
        *,
        alpha: float = 0.03,
        learning_rate: float = 0.003,
        ridge: float = 0.001,
        width: int = 100,
    ) -> None:
        self._shop, self._alpha = shop, alpha
        self._random = np.random.default_rng(seed)
        self.network = Network(context_length(shop), width, learning_rate, ridge, self._random, self._blocks())
        self._covariance = self.network.layers(np.full(len(self.network.weights), width * ridge))  # times m

    def _blocks(self) -> int:
        return 1

    def estimates(self, block: int, contexts: Floats) -> tuple[Floats, Floats]:
        """Each context's expected reward and confidence width, with no gradient ever formed."""
        first, last = self._covariance
        hidden = self.network.hidden(contexts, block)
        means = hidden @ self.network.last
        spread = np.square(contexts) @ (np.square(self.network.last) / first[block]).astype(np.float32)
        variances = np.vecdot(spread, (hidden > 0).astype(np.float32))
        variances += np.square(hidden, out=hidden) @ (1 / last).astype(np.float32)
        return means, np.sqrt(variances)

    def scores(self, block: int, contexts: Floats) -> Floats:
        means, widths = self.estimates(block, contexts)
        return means + self._alpha * widths

    def choose(self, turn: Turn) -> Pick:
        contexts = arm_contexts(self._shop, turn.user, turn.candidates)
        return best_pick(turn, self.scores(0, contexts), self._random, lambda best: (0, contexts[best].copy()))

    def learn(self, turn: Turn, pick: Pick, reward: float) -> None:
        block, context = pick.memo
        first, last = self._covariance
        hidden = self.network.hidden(context, block)
        first[block] += np.outer(context, self.network.last * (hidden > 0)) ** 2
        last += hidden**2
        self.network.add(context, reward, block)


class NeuralUCBCategory(NeuralUCB):
    """Neural-UCB on the category-aware embedding: a context fills the block of its arm's category."""

    def _blocks(self) -> int:
        return len(self._shop.categories)

    def choose(self, turn: Turn) -> Pick:
        return best_arm(self._shop, turn, self.scores, self._random)


class NeuralTS(NeuralUCB):
    """Draws each arm's score from a normal distribution whose deviation is Neural-UCB's bonus."""

    def scores(self, block: int, contexts: Floats) -> Floats:
        means, widths = self.estimates(block, contexts)
        return means + self._alpha * widths * self._random.standard_normal(len(means))


class EENet:
    """A second network reads the first one's gradient and predicts its error. The score is their sum."""

    def __init__(
        self,
        shop: Shop,
        seed: int,
        *,
        learning_rate: float = 0.003,
        exploration_rate: float = 0.001,
        ridge: float = 0.001,
        width: int = 100,
    ) -> None:
        self._shop = shop
        self._random = np.random.default_rng(seed)
        length = context_length(shop)
        windows = np.arange(width) // length
        self._pool = (np.equal.outer(windows, np.unique(windows)) / np.bincount(windows)).astype(np.float32)
        self.exploitation = Network(length, width, learning_rate, ridge, self._random)
        self.exploration = Network(width + self._pool.shape[1] + length, width, exploration_rate, ridge, self._random)

    def estimates(self, contexts: Floats) -> tuple[Floats, Floats]:
        """Expected rewards, and [gradient; context] / sqrt(2), the gradient pooled in windows of d and normalised."""
        hidden = self.exploitation.hidden(contexts)
        signals = (hidden > 0) * self.exploitation.last
        signals *= contexts.mean(axis=1, keepdims=True)
        pooled = np.hstack([signals, hidden @ self._pool])
        pooled /= np.sqrt(np.vecdot(pooled, pooled))[:, None] + 1e-12
        inputs = np.hstack([pooled, contexts])
        inputs *= 0.5**0.5
        return hidden @ self.exploitation.last, inputs

    def choose(self, turn: Turn) -> Pick:
        contexts = arm_contexts(self._shop, turn.user, turn.candidates)
        means, inputs = self.estimates(contexts)
        scores = means + self.exploration.hidden(inputs) @ self.exploration.last
        return best_pick(turn, scores, self._random, lambda at: (contexts[at].copy(), inputs[at].copy(), means[at]))

    def learn(self, turn: Turn, pick: Pick, reward: float) -> None:
        context, inputs, mean = pick.memo
        self.exploitation.add(context, reward)
        self.exploration.add(inputs, reward - mean)
