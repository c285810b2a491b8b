"""`Side` in numpy, whose small operations cost a fraction of torch's."""

from collections.abc import Mapping

import numpy as np
import torch
from torch.nn.functional import embedding_bag

from h2n.device import Array
from h2n.features.block import HostBlock
from h2n.features.ids import NUMBER_CLIP, SECOND_SLOT_SHIFT
from h2n.policy.inputs import VECTOR_CLIP, Side

# Up to this many tokens, copying their embeddings costs less than a call of torch.
_FEW_TOKENS = 512


class HostSide:
    def __init__(self, side: Side, arrays: Mapping[str, Array]) -> None:
        self._keys, self._slots = arrays["keys"], arrays["slots"]
        self._scale, self._embedding = arrays["scale"], arrays["embedding"]
        self._standard = None if side.table.standard is None else side.table.standard.numpy()
        self.length = len(self._scale)
        self.size = self.length + self._embedding.shape[1]

    def embed(self, block: HostBlock, out: Array, *, bounded: bool) -> Array:
        """Fills in `out`, [n, size] zeros, and returns the tokens' rows. `bounded` caps a row's weights at length 1."""
        if block.vectors.shape[1] == self.length:
            out[:, : self.length] = _clip(block.vectors * self._scale, VECTOR_CLIP)
        if not block.tokens.shape[1]:
            return block.tokens
        rows, weights = self._rows(block.tokens), block.values
        if self._standard is not None:
            mean, scale = self._standard.take(rows, 1)
            weights = _clip((weights - mean) * scale, NUMBER_CLIP)
        weights = weights.astype(np.float32)
        if bounded and rows.shape[1] > 1:
            weights *= rows != 0
            weights /= np.maximum(np.sqrt(np.vecdot(weights, weights)), 1)[:, None]
        out[:, self.length :] = self._weighted_sums(rows, weights)
        return rows

    def _rows(self, tokens: Array) -> Array:
        mask = len(self._slots) - 1
        first, second = self._slots.take(tokens & mask), self._slots.take((tokens >> SECOND_SLOT_SHIFT) & mask)
        rows: Array = np.where(self._keys.take(first) == tokens, first, second * (self._keys.take(second) == tokens))
        return rows

    def _weighted_sums(self, rows: Array, weights: Array) -> Array:
        if rows.size <= _FEW_TOKENS:
            sums: Array = (weights[:, None] @ self._embedding.take(rows, 0))[:, 0]
            return sums
        indices, table, factors = map(torch.from_numpy, (rows, self._embedding, weights))
        return embedding_bag(indices, table, per_sample_weights=factors, mode="sum").numpy()


def _clip(values: Array, bound: float) -> Array:
    return np.maximum(np.minimum(values, bound, out=values), -bound, out=values)
