"""Item kNN: each item of a history votes for its nearest neighbours by cosine."""

from __future__ import annotations

import numpy as np

from h2n.evaluation.arrays import Floats, Ints
from h2n.evaluation.event_log import EventLog
from h2n.evaluation.own_log.rivals.base import taken_matrix

_BLOCK = 256  # items whose co-occurrences are held at once


class ItemKNN:
    """`shrink` is added to the cosine's denominator, which discounts pairs of rare items."""

    def __init__(self, past: EventLog, neighbours: int, shrink: float) -> None:
        taken = taken_matrix(past)
        by_item, norms = taken.T.tocsr(), np.sqrt(past.audiences(), dtype=np.float32)
        self._nearest: list[Ints] = []
        self._similarities: list[Floats] = []
        for first in range(0, len(norms), _BLOCK):
            block = by_item[first : first + _BLOCK] @ taken
            for row in range(block.shape[0]):
                item, cells = first + row, slice(block.indptr[row], block.indptr[row + 1])
                others = block.indices[cells]
                similarities = block.data[cells] / (norms[item] * norms[others] + shrink)
                similarities[others == item] = 0
                count = min(neighbours, len(others))
                kept = np.argpartition(-similarities, count - 1)[:count]
                self._nearest.append(others[kept])
                self._similarities.append(similarities[kept])

    def scores(self, user: int, history: Ints) -> Floats:
        if not len(history):
            return np.zeros(len(self._nearest))
        voted = np.concatenate([self._nearest[item] for item in history])
        votes = np.concatenate([self._similarities[item] for item in history])
        return np.bincount(voted, votes, len(self._nearest)).astype(np.float64)
