"""A first layer with each request's context folded into it."""

import numpy as np

from h2n.device import Array
from h2n.policy.folded.product import product
from h2n.policy.inputs import OWN_GAIN, PRODUCT_GAIN


class FoldedLayer:
    """Turns weights on [context, item, query * item, rest] into weights on [item, rest], a third as many.

    Within a request the context is fixed, so its part is a bias and the product scales the item's weights. With
    `power` 2, the same holds for weights on the squares of those inputs.
    """

    def __init__(self, weights: Array, context_size: int, item_size: int, power: int = 1) -> None:
        own, weights = weights[:context_size], weights[context_size:]
        item, paired, rest = weights[:item_size], weights[item_size : 2 * item_size], weights[2 * item_size :]
        self._own, self._fixed = own * OWN_GAIN**power, np.concatenate([item * OWN_GAIN**power, rest])
        self._product = paired * PRODUCT_GAIN**power

    def fold(self, own: Array, query: Array) -> Array:
        """[R, units, inputs]."""
        weights, size = self._fixed[None].repeat(len(own), 0), query.shape[1]
        weights[:, :size] += self._product * query[:, :, None]
        # The rest starts with the dot product and the constant.
        weights[:, size + 1] += product(own, self._own)
        return weights.mT
