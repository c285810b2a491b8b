"""Running totals of labels by key: for pairs of a visitor and an item, for categories and the like."""

from collections.abc import Mapping

import numpy as np

from h2n.model.keyed import look_up
from h2n.runtime.arrays import Array

# Totals stop growing here, and from then on follow the latest labels.
_LONGEST_MEMORY = 1000
_SLOTS_PER_KEY = 16


def earlier_totals(keys: Array, rewards: Array, weights: Array) -> Array:
    """[n, 2]: for each label, the weight and the weighted sum of the labels before it with the same key."""
    order = np.argsort(keys, kind="stable")
    ordered = np.stack([weights, weights * rewards], 1)[order]
    before = np.cumsum(ordered, axis=0) - ordered
    totals: Array = np.empty_like(before)
    totals[order] = before - before[np.searchsorted(keys[order], keys[order])]
    return totals


class KeyedTotals:
    """A hash table that grows up to a limit. A new key takes its slot from an old one, so recent keys stay."""

    def __init__(self, arrays: Mapping[str, Array], fewest_keys: int = 0) -> None:
        """Once it is used, it has room for `fewest_keys`, so that among a few keys almost none is lost."""
        self._fewest_keys = fewest_keys
        self._keys, self._totals = arrays["keys"].copy(), arrays["totals"].copy()

    @property
    def arrays(self) -> dict[str, Array]:
        return {"keys": self._keys, "totals": self._totals}

    def export(self) -> dict[str, Array]:
        return {"keys": self._keys.copy(), "totals": self._totals.copy()}

    def get(self, keys: Array) -> Array:
        return look_up(self.arrays, keys)

    def remove(self, keys: Array) -> None:
        slots = keys & (len(self._keys) - 1)
        self._totals[slots[self._keys[slots] == keys]] = 0

    def decay(self, factor: float) -> None:
        self._totals *= factor

    def decay_toward(self, least_weight: float, factor: float) -> None:
        """Means stay as they are, and so do keys that have no more than that weight."""
        heavy = np.flatnonzero(self._totals[:, 0] > least_weight)
        self._totals[heavy] *= factor + (1 - factor) * least_weight / self._totals[heavy, :1]

    def add(
        self, keys: Array, weights: Array, rewards: Array, most_slots: int, memory: float = _LONGEST_MEMORY
    ) -> None:
        distinct, inverse = np.unique(keys, return_inverse=True)
        totals = self.get(distinct) + np.stack([np.bincount(inverse, weights), np.bincount(inverse, rewards)], 1)
        totals *= memory / np.maximum(totals[:, :1], memory)
        while 2 * len(self._keys) <= most_slots and len(self._keys) < _SLOTS_PER_KEY * max(
            self._fewest_keys, int(np.count_nonzero(self._keys)) + len(distinct)
        ):
            held = np.flatnonzero(self._keys)
            old_keys, old_totals = self._keys[held], self._totals[held]
            self._keys, self._totals = (
                np.zeros_like(np.concatenate([part, part])) for part in (self._keys, self._totals)
            )
            self._put(old_keys, old_totals)
        self._put(distinct, totals)

    def _put(self, keys: Array, totals: Array) -> None:
        slots = keys & (len(self._keys) - 1)
        self._keys[slots], self._totals[slots] = keys, totals
        # Slot 0 stays empty, as the answer for every key that is not here.
        self._keys[0] = self._totals[0] = 0
