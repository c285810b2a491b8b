"""What a log says: its neighbours, and a small network that weighs their evidence. It is built and stored whole."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from h2n.archive import nest, pack, unnest, unpack
from h2n.arrays import Array
from h2n.errors import DamagedModel
from h2n.history.evidence import EVIDENCE, REPULSION, Index
from h2n.history.links import Links
from h2n.history.neighbours import NO_NEIGHBOURS, Neighbours

AFFINITY = "affinity"
# With fewer held-out events than these, a log cannot tell what its evidence is worth.
FEWEST_HITS = 30
MOST_REPELLED = 0.95
_KIND = "neighbours"
_ARRAYS = ("tokens", "figures", "categories")
_LINKS = ("similar", "follows", "together", "category_lifts")


class HistoryModel:
    """Affinity is the chance that a user takes an item soon. `hits` is how many held-out events it was fitted to."""

    def __init__(self, neighbours: Neighbours, inputs: Sequence[str], weights: Mapping[str, Array], hits: int) -> None:
        if unknown := [name for name in inputs if name not in EVIDENCE]:
            raise DamagedModel(f"these neighbours take {', '.join(unknown)}, of a later release; upgrade H2N")
        self.index, self.hits = Index(neighbours), hits
        self._inputs, self._weights = inputs, weights

    @property
    def is_fitted(self) -> bool:
        """Otherwise the evidence has fixed weights."""
        return self.hits >= FEWEST_HITS

    def is_worth_using(self, *, has_events: bool, has_forerunner: bool) -> bool:
        """A small log of rewards teaches more as labels than under fixed weights. Events have no other way in."""
        return self.is_fitted or has_events or has_forerunner

    def with_affinity(self, evidence: dict[str, Array]) -> dict[str, Array]:
        weights, x = self._weights, np.array([evidence[name] for name in self._inputs], np.float32)
        logits = weights["last"] @ np.maximum(weights["first"] @ x + weights["first_bias"][:, None], 0)
        # The logistic function, in a form that cannot overflow.
        chance = 0.5 + 0.5 * np.tanh(0.5 * (logits + weights["last_bias"]))
        # Most logs have too few dislikes to learn from, so their effect is fixed.
        return evidence | {AFFINITY: chance * (1 - MOST_REPELLED * evidence[REPULSION])}

    def to_bytes(self) -> bytes:
        neighbours = self.index.neighbours
        arrays = _arrays_of(neighbours) | nest("network", self._weights)
        return pack(_KIND, {"ids": neighbours.ids, "inputs": self._inputs, "hits": self.hits}, arrays)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        document, arrays = unpack(_KIND, data)
        # An earlier file has nothing of baskets.
        arrays = _arrays_of(NO_NEIGHBOURS._replace(together=Links.empty(len(document["ids"])))) | arrays
        parts: dict[str, Any] = {name: Links(**unnest(name, arrays)) for name in _LINKS}
        parts |= {name: arrays[name] for name in _ARRAYS}
        return cls(
            Neighbours(document["ids"], **parts), document["inputs"], unnest("network", arrays), document["hits"]
        )


def _arrays_of(neighbours: Neighbours) -> dict[str, Array]:
    arrays = {name: getattr(neighbours, name) for name in _ARRAYS}
    for name in _LINKS:
        arrays |= nest(name, getattr(neighbours, name)._asdict())
    return arrays
