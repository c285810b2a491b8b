"""Kernel-UCB (Valko and others, 2013) and KMTL-UCB (Deshmukh, Dogan and Scott, 2017)."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from h2n.evaluation.arrays import Floats
from h2n.evaluation.policies.contexts import Disjoint, Pooled, arm_contexts, by_category, context_length
from h2n.evaluation.policies.linear import Ridge
from h2n.evaluation.protocol import Shop, Turn

Kernel = Callable[[Floats, Floats], Floats]

MIN_NOVELTY = 0.003  # a point that the support explains better than this would make float32 scores unstable
TASK_SAMPLE = 64


def rbf(left: Floats, right: Floats, bandwidth: float) -> Floats:
    """exp(-|x - y|^2 / (2 bandwidth^2)), for rows of unit length."""
    exponents: Floats = left @ (right.T / bandwidth**2)
    exponents -= 1 / bandwidth**2
    return np.exp(exponents, out=exponents)


class KernelRidge:
    """Kernel ridge regression for a kernel with k(x, x) = 1, exact until it holds `support` points.

    Later rewards still count, through their projection on those points (the Nystrom approximation).
    """

    def __init__(self, kernel: Kernel, length: int, alpha: float, ridge: float, support: int) -> None:
        self._kernel, self._prior_variance = kernel, 1 / ridge
        self._points = np.zeros((support, length), dtype=np.float32)
        self._size = 0
        self._whiten = np.zeros((support, support))  # inverse Cholesky factor of the points' kernel matrix
        self._model = Ridge(support, alpha, ridge)  # over whitened kernel values
        self._weights = np.zeros(support, dtype=np.float32)  # these two apply to kernel values as they are
        self._explained = np.zeros((support, support))

    def scores(self, contexts: Floats) -> Floats:
        size = self._size
        values = self._kernel(contexts, self._points[:size])
        explained = np.vecdot(values @ self._explained[:size, :size].astype(np.float32), values)
        widths = np.sqrt(np.maximum(self._prior_variance - explained, 0))
        scores: Floats = values @ self._weights[:size] + self._model.alpha * widths
        return scores

    def add(self, context: Floats, reward: float) -> None:
        size = self._size
        features = self._whiten[:, :size] @ self._kernel(context[None], self._points[:size])[0]
        novelty = 1 - features @ features
        if size < len(self._points) and novelty > MIN_NOVELTY:
            row = -features @ self._whiten
            row[size] = 1
            features[size] = np.sqrt(novelty)
            self._whiten[size] = row / features[size]
            self._points[size] = context
            self._size += 1
        direction = self._model.add(features, reward) @ self._whiten
        self._explained += np.einsum("i,j->ij", direction, direction)
        self._weights[:] = self._model.weights @ self._whiten


class KernelUCB(Pooled):
    def __init__(
        self, shop: Shop, seed: int, *, alpha: float = 0.3, ridge: float = 1, bandwidth: float = 1, support: int = 256
    ) -> None:
        kernel = partial(rbf, bandwidth=bandwidth)
        super().__init__(shop, seed, KernelRidge(kernel, context_length(shop), alpha, ridge, support))


class KernelUCBInd(Disjoint):
    def __init__(
        self, shop: Shop, seed: int, *, alpha: float = 0.1, ridge: float = 0.1, bandwidth: float = 1, support: int = 128
    ) -> None:
        kernel = partial(rbf, bandwidth=bandwidth)
        super().__init__(shop, seed, lambda: KernelRidge(kernel, context_length(shop), alpha, ridge, support))


class KMTLUCB(Pooled):
    """The kernel of two arms is that of their contexts times the similarity of their tasks, which are categories.

    An item in several categories gets the normalised sum of their task embeddings.
    """

    def __init__(
        self,
        shop: Shop,
        seed: int,
        *,
        alpha: float = 0.1,
        ridge: float = 1,
        bandwidth: float = 1,
        task_bandwidth: float = 0.5,
        support: int = 256,
    ) -> None:
        samples = task_samples(shop, np.random.default_rng(seed))
        self.similarity = task_similarity(samples, bandwidth, task_bandwidth)
        values, vectors = np.linalg.eigh(self.similarity)
        tasks = shop.membership.T @ (vectors * np.sqrt(np.maximum(values, 0)))
        self._tasks = (tasks / np.linalg.norm(tasks, axis=1, keepdims=True)).astype(np.float32)
        split = context_length(shop)

        def kernel(left: Floats, right: Floats) -> Floats:
            values = rbf(left[:, :split], right[:, :split], bandwidth)
            values *= left[:, split:] @ right[:, split:].T
            return values

        super().__init__(shop, seed, KernelRidge(kernel, split + tasks.shape[1], alpha, ridge, support))

    def contexts(self, turn: Turn) -> Floats:
        return np.hstack([super().contexts(turn), self._tasks.take(turn.candidates, axis=0)])


def task_samples(shop: Shop, random: np.random.Generator) -> list[Floats]:
    """Contexts as each category would meet them. The users are shared, so that only the items tell tasks apart."""
    users = random.integers(len(shop.user_ids), size=TASK_SAMPLE)
    groups = by_category(shop, np.arange(len(shop.items)))
    return [arm_contexts(shop, users, random.choice(items, TASK_SAMPLE)) for _, items in groups]


def task_similarity(samples: list[Floats], bandwidth: float, task_bandwidth: float) -> Floats:
    """A Gaussian kernel on the distance between the tasks' kernel mean embeddings."""
    everything = np.concatenate(samples)
    means = [rbf(everything, sample, bandwidth).reshape(len(samples), -1).mean(axis=1) for sample in samples]
    products = np.array(means, dtype=np.float64)
    distances = np.diag(products)[:, None] + np.diag(products) - products - products.T
    similarity: Floats = np.exp(-distances / (2 * task_bandwidth**2))
    return similarity
