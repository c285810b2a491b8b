"""The learned rows of ids, labels and numeric keys, and the lookup from tokens to them."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from h2n.encoding.tokens import NUMBER_FLAG
from h2n.runtime.arrays import Array

# A token lives in one of two slots (cuckoo hashing), so a lookup is a fixed handful of gathers on any device.
SECOND_SLOT_SHIFT = 24
NUMBER_CLIP = 3.0


def find_rows(keys: Array, slots: Array, tokens: Array) -> Array:
    """`IdTable.rows` on the host."""
    mask = len(slots) - 1
    first, second = slots.take(tokens & mask), slots.take((tokens >> SECOND_SLOT_SHIFT) & mask)
    return np.where(keys.take(first) == tokens, first, second * (keys.take(second) == tokens))


class IdTable:
    """Row 0 is zero, and stands for padding and for every token without a row."""

    def __init__(self, arrays: Mapping[str, Array], embedding: Tensor) -> None:
        self.embedding = embedding
        keys, slots = arrays["keys"], arrays["slots"]
        self._mask = len(slots) - 1
        self._keys, self._slots = (torch.from_numpy(array).to(embedding.device) for array in (keys, slots))
        is_number = keys >= NUMBER_FLAG
        # Per row, the mean and the factor that standardise its values.
        self.standard: Tensor | None = None
        if is_number.any():
            deviation = np.sqrt(arrays["variance"])
            # A constant's deviation is rounding error, which must not be blown up into a feature.
            varies = deviation > 1e-13 * np.abs(arrays["mean"])
            scale = np.where(is_number, varies / np.where(varies, deviation, 1), 1)
            self.standard = torch.from_numpy(np.stack([arrays["mean"], scale])).to(embedding.device)

    def rows(self, tokens: Tensor) -> Tensor:
        flat = tokens.reshape(-1)
        first = self._slots.index_select(0, flat & self._mask)
        rows = torch.where(
            self._keys.index_select(0, first) == flat,
            first,
            self._slots.index_select(0, (flat >> SECOND_SLOT_SHIFT) & self._mask),
        )
        return rows.mul_(self._keys.index_select(0, rows) == flat).view(tokens.shape)

    def weights(self, rows: Tensor, values: Tensor) -> Tensor:
        """A label's weight as it is, and a number standardised and clipped."""
        if self.standard is None:
            return values.float()
        mean, scale = (part.index_select(0, rows.view(-1)).view(rows.shape) for part in self.standard)
        return values.sub(mean).mul_(scale).clamp_(-NUMBER_CLIP, NUMBER_CLIP).float()

    def embed(self, rows: Tensor, weights: Tensor) -> Tensor:
        if not rows.shape[1]:
            return self.embedding.new_zeros(len(rows), self.embedding.shape[1])
        return embedding_bag(rows, self.embedding, per_sample_weights=weights, mode="sum")
