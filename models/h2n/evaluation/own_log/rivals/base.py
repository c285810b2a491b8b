"""What the rivals share: a batch model scores every item, and the best that are allowed get shown."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from h2n.evaluation.arrays import Floats, Ints
from h2n.evaluation.event_log import EventLog


class BatchModel(Protocol):
    """Fitted once, and never changed by use."""

    def scores(self, user: int, history: Ints) -> Floats:
        """One for each item. `history` holds the user's distinct items, live hits included."""


class RivalRecommender:
    """Equal scores go to the item with more users, so a stranger gets the bestsellers."""

    def __init__(self, model: BatchModel, past: EventLog, avoid: Sequence[int] = ()) -> None:
        self._model = model
        self._owned = past.by_user()
        self._grown: dict[int, Ints] = {}
        self._order = np.argsort(-past.audiences(), kind="stable")
        self._allowed = np.ones(len(past.catalogue), dtype=bool)
        self._allowed[list(avoid)] = False

    def recommend(self, user: int, k: int, exclude: Sequence[int]) -> list[int]:
        return self._best(self._model.scores(user, self.history(user)), k, exclude)

    def related(self, seeds: Sequence[int], k: int, exclude: Sequence[int]) -> list[int]:
        """For a model that reads only the history, and not who the user is."""
        return self._best(self._model.scores(0, np.array(seeds, np.int64)), k, exclude)

    def _best(self, of_all: Floats, k: int, exclude: Sequence[int]) -> list[int]:
        allowed = self._allowed.copy()
        allowed[list(exclude)] = False
        items = self._order[allowed[self._order]]
        scores = of_all[items]
        if len(items) > k:
            leading = scores >= np.partition(scores, -k)[-k]
            items, scores = items[leading], scores[leading]
        best: list[int] = items[np.argsort(-scores, kind="stable")[:k]].tolist()
        return best

    def learn(self, user: int, rewards: Mapping[int, float]) -> None:
        if hits := [item for item, paid in rewards.items() if paid]:
            self._grown[user] = np.union1d(self.history(user), hits)

    def history(self, user: int) -> Ints:
        return self._grown.get(user, self._owned[user])


def taken_matrix(past: EventLog) -> Any:
    """Sparse, users by items: 1 where the user took the item, however often."""
    from scipy.sparse import csr_matrix

    owned = past.by_user()
    return csr_matrix((np.ones(len(owned.items), dtype=np.float32), owned.items, owned.starts), shape=past.shape)
