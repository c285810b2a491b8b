"""What a log says: its neighbours, and a small network that weighs their evidence. It is built and stored whole."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from h2n.errors import DamagedModel
from h2n.history.evidence import EVIDENCE, Evidence, Index
from h2n.history.neighbours import Neighbours
from h2n.runtime.arrays import Array, Numbers

AFFINITY = "affinity"
# With fewer held-out events than these, a log cannot tell what its evidence is worth.
FEWEST_HITS = 30
MOST_REPELLED = 0.95


def affinity_of(logits: Numbers, evidence: Evidence, xp: Any) -> Numbers:
    """The logistic function, in a form that cannot overflow. Dislikes are too few to learn a weight for."""
    return (0.5 + 0.5 * xp.tanh(0.5 * logits)) * (1.0 - MOST_REPELLED * evidence.repulsion)


class HistoryModel:
    """Affinity is the chance that a user takes an item soon. `hits` is how many held-out events it was fitted to."""

    def __init__(self, neighbours: Neighbours, inputs: Sequence[str], weights: Mapping[str, Array], hits: int) -> None:
        if unknown := [name for name in inputs if name not in EVIDENCE]:
            raise DamagedModel(f"these neighbours take {', '.join(unknown)}, of a later release; upgrade H2N")
        self.index, self.hits = Index(neighbours), hits
        self.inputs, self.weights = inputs, weights

    @property
    def is_fitted(self) -> bool:
        """Otherwise the evidence has fixed weights."""
        return self.hits >= FEWEST_HITS

    def is_worth_using(self, *, has_events: bool, has_forerunner: bool) -> bool:
        """A small log of rewards teaches more as labels than under fixed weights. Events have no other way in."""
        return self.is_fitted or has_events or has_forerunner

    @cached_property
    def network(self) -> tuple[Array, Array, float]:
        """The first layer, on all the evidence and then a constant; the last layer; and its bias."""
        weights = self.weights
        first = np.zeros((len(EVIDENCE) + 1, len(weights["last"])), np.float32)
        first[list(map(EVIDENCE.index, self.inputs))], first[-1] = weights["first"].T, weights["first_bias"]
        return first, weights["last"], weights["last_bias"].item()

    def affinity(self, evidence: Evidence) -> Array:
        first, last, bias = self.network
        hidden = np.maximum(np.array(evidence, np.float32).T @ first[:-1] + first[-1], 0)
        chances: Array = affinity_of(hidden @ last + bias, evidence, np)
        return chances
