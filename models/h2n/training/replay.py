"""Bounded memories of past examples, so that the cost of training never grows with the log."""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np

from h2n.encoding.block import HostBlock
from h2n.encoding.tokens import ID_FLAG
from h2n.runtime.arrays import Array
from h2n.runtime.column import Column

_MOST_BYTES = 128 * 2**20
_RECENT_PART = 0.2
_LONG_TERM_SECONDS = 86_400
# As saved bandits name the arrays of `Examples`.
_NAMES = (
    *(f"{side}.{part}" for side in ("context", "item") for part in HostBlock._fields),
    "history",
    "rewards",
    "implicit",
    "placements",
    "slots",
)


class Examples(NamedTuple):
    """Labels as the arm network takes them, a row each. Rewards are mapped to [0, 1]."""

    contexts: HostBlock
    items: HostBlock
    signals: Array
    rewards: Array
    implicit: Array
    # Tokens and slots, and not exposures, so that old labels gain from what is learned of slots later.
    placements: Array
    slots: Array

    @classmethod
    def from_arrays(cls, named: Mapping[str, Array]) -> Self:
        arrays = [named[name] for name in _NAMES]
        return cls(HostBlock(*arrays[:3]), HostBlock(*arrays[3:6]), *arrays[6:])

    def to_arrays(self) -> dict[str, Array]:
        return dict(zip(_NAMES, (*self.contexts, *self.items, *self[2:]), strict=True))


class Ring:
    """The latest rows of some named arrays: `capacity` of them, or fewer if they are very wide."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._columns: dict[str, Column] = {}
        self._written = 0

    def __len__(self) -> int:
        return min(self._written, self.capacity)

    def add(self, arrays: Mapping[str, Array]) -> None:
        count = len(next(iter(arrays.values())))
        if not count:
            return
        fitting = max(1, _MOST_BYTES // sum(array[:1].nbytes for array in arrays.values()))
        if fitting < self.capacity:
            kept = self.export()
            self.capacity, self._columns, self._written = fitting, {}, 0
            if kept:
                self.add(kept)
        count = min(count, self.capacity)
        places = (self._written + np.arange(count)) % self.capacity
        for name, array in arrays.items():
            if name not in self._columns:
                self._columns[name] = Column(array.dtype, None if array.ndim == 1 else 0)
            self._columns[name].write(places, array[-count:])
        self._written += count

    def sample(
        self, shape: tuple[int, int], random: np.random.Generator, latest: int | None = None
    ) -> dict[str, Array]:
        return self._take(random.integers(min(len(self), latest or len(self)), size=shape))

    def widen(self, name: str, width: int) -> None:
        if name in self._columns:
            self._columns[name].reserve(0, width)

    def clear(self, name: str, width: int) -> None:
        if column := self._columns.get(name):
            column.host = np.zeros((len(column.host), width), column.host.dtype)

    def export(self) -> dict[str, Array]:
        """Oldest first."""
        return self._take(np.arange(len(self))[::-1])

    def _take(self, ages: Array) -> dict[str, Array]:
        places = (self._written - 1 - ages) % self.capacity
        return {name: column.host[places] for name, column in self._columns.items()}


class Replay:
    """Every recent label, and a long-term memory that a busy site thins so that it still reaches far back."""

    def __init__(self, size: int) -> None:
        self.recent = Ring(int(size * _RECENT_PART))
        self.long_term = Ring(size)

    def __len__(self) -> int:
        return len(self.long_term)

    def add(self, examples: Examples, per_second: float, random: np.random.Generator) -> None:
        arrays, kept_share = examples.to_arrays(), self.long_term.capacity / max(1.0, per_second * _LONG_TERM_SECONDS)
        self.recent.add(arrays)
        if kept_share < 1 and len(self.long_term) == self.long_term.capacity:
            kept = random.random(len(arrays["rewards"])) < kept_share
            arrays = {name: array[kept] for name, array in arrays.items()}
        self.long_term.add(arrays)

    def restore(self, recent: Mapping[str, Array], long_term: Mapping[str, Array]) -> None:
        """From exported rings."""
        for ring, stored in ((self.recent, recent), (self.long_term, long_term)):
            if stored:
                ring.add(stored)

    def forget_bare_positives(self) -> bool:
        """Drops the examples from logs of positives, if none has any context but its user. Says whether it did."""
        held = [ring.export() for ring in (self.recent, self.long_term)]
        for arrays in filter(None, held):
            tokens, vectors = (arrays[f"context.{part}"][arrays["implicit"]] for part in ("tokens", "vectors"))
            if tokens[:, 1:].any() or vectors.any() or np.count_nonzero(tokens & ID_FLAG) < len(tokens):
                return False
        self.recent, self.long_term = Ring(self.recent.capacity), Ring(self.long_term.capacity)
        self.restore(*({name: array[~each["implicit"]] for name, array in each.items()} for each in held))
        return True

    def widen(self, name: str, width: int) -> None:
        self.recent.widen(name, width)
        self.long_term.widen(name, width)

    def clear(self, name: str, width: int) -> None:
        """That array becomes zeros of this width."""
        self.recent.clear(name, width)
        self.long_term.clear(name, width)

    def sample(self, steps: int, batch: int, recent_share: float, latest: int, random: np.random.Generator) -> Examples:
        """There are `steps * batch` rows. Each batch takes `recent_share` from the `latest` labels."""
        from_recent = round(batch * recent_share)
        parts = (
            self.recent.sample((steps, from_recent), random, latest),
            self.long_term.sample((steps, batch - from_recent), random),
        )
        return Examples.from_arrays({name: _side_by_side(parts[0][name], parts[1][name]) for name in parts[0]})


def _side_by_side(first: Array, second: Array) -> Array:
    """Join [steps, a, ...] and [steps, b, ...] into [steps * (a + b), ...], padding the narrower."""
    steps, split = first.shape[:2]
    tail = tuple(map(max, first.shape[2:], second.shape[2:]))
    joined = np.zeros((steps, split + second.shape[1], *tail), first.dtype)
    joined[:, :split][tuple(map(slice, first.shape))] = first
    joined[:, split:][tuple(map(slice, second.shape))] = second
    return joined.reshape(steps * joined.shape[1], *tail)
