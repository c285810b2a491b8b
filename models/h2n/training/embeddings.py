"""The learner's side of an id table: which tokens have rows, and what is known of each."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from h2n.encoding.block import HostBlock
from h2n.encoding.ids import SECOND_SLOT_SHIFT, IdTable
from h2n.encoding.scaling import empty_statistics, scale_of, update_statistics
from h2n.encoding.tokens import ID_FLAG, NUMBER_FLAG
from h2n.model.inputs import Side
from h2n.model.sizes import ROW_COLUMNS, SLOTS_PER_ROW
from h2n.runtime.arrays import Array
from h2n.runtime.column import Column

# Ids get a row at once. Other tokens wait, so that request ids and the like never take one.
_SIGHTINGS_TO_ADMIT = 3
_EVICTED_SHARE = 1 / 8
_MOST_DISPLACEMENTS = 64
# Statistics of numbers follow about this many values, so they keep up with one that drifts.
_NUMBER_MEMORY = 100_000
# A label starts at full length. Numbers and user ids are more often noise, so they have to earn theirs.
_QUIET_START = 0.3


class EmbeddingTable:
    """Holds at most `capacity` rows, and evicts the least used. `start_length` is that of a new row's embedding."""

    def __init__(self, arrays: Mapping[str, Array], start_length: float, device: torch.device) -> None:
        self.size = len(arrays["keys"])
        self._vector_statistics, self._scale = arrays["vectors"].copy(), arrays["scale"]
        self._columns = {name: Column(dtype) for name, dtype in ROW_COLUMNS.items()}
        for name, column in self._columns.items():
            column.host = arrays[name].copy()
        self._embedding = torch.from_numpy(arrays["embedding"].copy()).to(device)
        self._slots = arrays["slots"].copy()
        self._row_of = dict(zip(arrays["keys"].tolist(), range(self.size), strict=True))
        self.sightings: dict[int, int] = {}
        self._start_length = start_length

    def __getitem__(self, name: str) -> Array:
        return self._columns[name].host[: self.size]

    @property
    def embedding(self) -> Tensor:
        return self._embedding[: self.size]

    def side(self) -> Side:
        arrays = {name: self[name] for name in ("keys", "mean", "variance")} | {"slots": self._slots}
        return Side(torch.from_numpy(self._scale).to(self._embedding.device), IdTable(arrays, self.embedding))

    def export(self) -> dict[str, Array]:
        arrays = {name: self[name] for name in ROW_COLUMNS}
        arrays |= {
            "slots": self._slots,
            "vectors": self._vector_statistics,
            "scale": self._scale,
            "embedding": self.embedding.cpu().numpy(),
        }
        return {name: array.copy() for name, array in arrays.items()}

    def expect_vectors(self, length: int) -> None:
        self._vector_statistics, self._scale = empty_statistics(length), np.ones(length, np.float32)

    def observe(self, block: HostBlock, capacity: int, random: np.random.Generator, tried: Array) -> None:
        """`tried` is what each row of the block counts toward the recent showings."""
        if block.vectors.shape[1]:
            update_statistics(self._vector_statistics, block.vectors)
            self._scale = scale_of(self._vector_statistics)
        present = block.tokens != 0
        if not present.any():
            return
        tokens, inverse, counts = np.unique(block.tokens[present], return_inverse=True, return_counts=True)
        self._admit(tokens, counts, capacity, random)
        rows = self.rows(tokens)
        if tokens[-1] >= NUMBER_FLAG:
            self._follow_numbers(rows, tokens >= NUMBER_FLAG, inverse, counts, block.values[present])
        self._add(rows, shown=counts, recently_shown=np.bincount(inverse, tried[present.nonzero()[0]]))

    def credit(
        self, tokens: Array, rewards: Array, expected: Array, weights: Array, implied: Array, votes: Array | None
    ) -> None:
        """`votes` scale what each label counts for the tokens that are not ids."""
        present = tokens != 0
        if present.any():
            distinct, inverse = np.unique(tokens[present], return_inverse=True)
            labels = np.nonzero(present)[0]
            weights = weights[labels] * (1 if votes is None else np.where(tokens[present] & ID_FLAG, 1, votes[labels]))
            amounts = {
                "recently_labelled": weights,
                "recent_reward": weights * rewards[labels],
                "recent_expected": weights * expected[labels],
                "implied": implied[labels],
            }
            sums = {name: np.bincount(inverse, amount) for name, amount in amounts.items()}
            self._add(self.rows(distinct), **sums)

    def decay(self, factor: float, *names: str) -> None:
        for name in names:
            values = self[name]
            values *= factor
            # Subnormal numbers make every later operation on them many times slower.
            values[values < 1e-6] = 0

    def rows(self, tokens: Array) -> Array:
        return np.array([self._row_of.get(token, 0) for token in tokens.tolist()], np.int64)

    def _add(self, rows: Array, **amounts: Array) -> None:
        for name, amount in amounts.items():
            self[name][rows] += amount
            self[name][0] = 0

    def _follow_numbers(self, rows: Array, is_number: Array, inverse: Array, counts: Array, values: Array) -> None:
        means = np.bincount(inverse, values) / counts
        variances = np.bincount(inverse, (values - means[inverse]) ** 2) / counts
        kept = is_number & (rows != 0)
        rows, means, variances, counts = rows[kept], means[kept], variances[kept], counts[kept]
        share = counts / (counts + np.minimum(self["shown"][rows], _NUMBER_MEMORY))
        shift = means - self["mean"][rows]
        self["mean"][rows] += share * shift
        self["variance"][rows] = (1 - share) * (self["variance"][rows] + share * shift**2) + share * variances

    def _admit(self, tokens: Array, counts: Array, capacity: int, random: np.random.Generator) -> None:
        admitted = []
        for token, count in zip(tokens.tolist(), counts.tolist(), strict=True):
            if token not in self._row_of:
                sightings = self.sightings.pop(token, 0) + count
                if token & ID_FLAG or sightings >= _SIGHTINGS_TO_ADMIT:
                    admitted.append((sightings, token))
                else:
                    self.sightings[token] = sightings
        if len(self.sightings) > 4 * capacity:
            self.sightings = dict(list(self.sightings.items())[-2 * capacity :])
        if not admitted:
            return
        # One burst of new tokens may not push out everything that is established.
        room = max(capacity - self.size, capacity // 2)
        keys = np.array([token for _, token in sorted(admitted, reverse=True)[:room]])
        if self.size + len(keys) > capacity:
            self._keep_most_used(capacity - max(len(keys), int(capacity * _EVICTED_SHARE)))
        self._append(keys, random)

    def _append(self, keys: Array, random: np.random.Generator) -> None:
        start, self.size = self.size, self.size + len(keys)
        for name, column in self._columns.items():
            column.write(np.arange(start, self.size), keys if name == "keys" else 0)
        reserved, width = self._embedding.shape
        if self.size > reserved:
            self._embedding = torch.cat([self._embedding, self._embedding.new_zeros(self.size, width)])
        lengths = self._start_length * np.where(keys >= ID_FLAG, _QUIET_START, 1)
        first = random.standard_normal((len(keys), width)) * lengths[:, None] / width**0.5
        self._embedding[start : self.size] = torch.from_numpy(first).to(self._embedding)
        self._row_of.update(zip(keys.tolist(), range(start, self.size), strict=True))
        if SLOTS_PER_ROW * self.size > len(self._slots) or not all(map(self._seat, range(start, self.size))):
            self._reseat()

    def _keep_most_used(self, count: int) -> None:
        use = self["recently_labelled"] + self["recently_shown"] + self["implied"]
        use[0] = np.inf
        kept = np.sort(np.argsort(-use, kind="stable")[:count])
        for column in self._columns.values():
            column.host = column.host[kept]
        self._embedding = self._embedding[torch.from_numpy(kept)]
        self.size = len(kept)
        self._row_of = dict(zip(self["keys"].tolist(), range(self.size), strict=True))
        self._reseat()

    def _reseat(self) -> None:
        length = 1 << (SLOTS_PER_ROW * self.size - 1).bit_length()
        while True:
            self._slots = np.zeros(length, np.int32)
            rows = np.arange(1, self.size)
            homes = self["keys"][rows] & (length - 1)
            self._slots[homes] = rows
            if all(map(self._seat, rows[self._slots[homes] != rows].tolist())):
                return
            length *= 2

    def _seat(self, row: int) -> bool:
        """Cuckoo insertion: take a slot, and send its occupant to its other one."""
        keys, slots, mask = self._columns["keys"].host, self._slots, len(self._slots) - 1
        slot = -1
        for _ in range(_MOST_DISPLACEMENTS):
            key = int(keys[row])
            slot = key & mask if slot != key & mask else (key >> SECOND_SLOT_SHIFT) & mask
            row, slots[slot] = int(slots[slot]), row
            if not row:
                return True
        return False
