"""One category level."""

import numpy as np
from torch import Tensor

from h2n.device import Array
from h2n.policy.folded.layer import FoldedLayer
from h2n.policy.folded.product import product
from h2n.policy.inputs import PRODUCT_GAIN, SPREAD_PRIOR
from h2n.policy.network import Weights


class FoldedNodes:
    """A node is [mean item, dot product, 1, the rest of its summary, the dot product's spread, its items' variance]."""

    def __init__(self, exploitation: Weights, exploration: Weights, context_size: int, item_size: int) -> None:
        first, self._last = exploitation[0].numpy(), exploitation[1].numpy()[:, 0]
        # One more unit gives the mean of the inputs, which the pooled gradient needs.
        with_mean = np.column_stack([first, np.full(len(first), 1 / len(first), np.float32)])
        self._units = FoldedLayer(with_mean, context_size, item_size)
        self._exploration_first, self._exploration_last = exploration[0].numpy().T, exploration[1].numpy()[:, 0]
        self._inputs = len(first) - context_size - item_size

    def score(self, nodes: Array, own: Array, query: Array, *, explores: bool) -> tuple[Array, Array]:
        """`score_nodes`, with the prior. `nodes` is [R, numbers, n], and gets what follows the request."""
        x, variance, size = nodes[:, : self._inputs], nodes[:, self._inputs :], query.shape[1]
        x[:, size : size + 1] = product(query[:, None], x[:, :size])
        x[:, -1] = spread = PRODUCT_GAIN * np.sqrt(np.square(query[:, None, : variance.shape[1]]) @ variance)[:, 0]
        units, width = product(self._units.fold(own, query), x), len(self._last)
        pooled = np.empty((len(units), 2 * width, units.shape[2]), np.float32)
        # Against zeros of the same shape, numpy's maximum is four times faster than against a number.
        zeros = np.zeros((width, units.shape[2]), np.float32)
        expected = self._last @ np.maximum(units[:, :-1], zeros, out=pooled[:, width:]) + SPREAD_PRIOR * spread
        if not explores:
            return expected, np.zeros_like(expected)
        np.multiply(self._last[:, None] * units[:, -1:], units[:, :-1] > zeros, out=pooled[:, :width])
        # The network has no biases, so normalising its input only scales its output.
        gain = self._exploration_last @ np.maximum(product(self._exploration_first, pooled), zeros)
        return expected, gain / np.maximum(np.sqrt(np.einsum("rgn,rgn->rn", pooled, pooled)), 1e-12)


def lay_out(centre: Tensor, variance: Tensor, rest: Tensor) -> Array:
    """Nodes, a row each, from what `Interactions.nodes` gives."""
    ones = np.ones((len(centre), 1), np.float32)
    return np.concatenate([centre.numpy(), ones, ones, rest.numpy(), ones, variance.numpy()], 1)
