"""Lists made by counting. A `decay` of 4 halves an event's weight four times over the span of the past."""

from __future__ import annotations

import numpy as np

from h2n.evaluation.arrays import Floats, Ints
from h2n.evaluation.event_log import EventLog


class Bestsellers:
    def __init__(self, past: EventLog, decay: float) -> None:
        self._sales = np.bincount(past.items, _weights(past, decay), len(past.catalogue)).astype(np.float64)

    def scores(self, user: int, history: Ints) -> Floats:
        return self._sales


class BuyAgain:
    """How often the user took the item, times its number of users to the power `popularity`.

    A live hit changes nothing, as it is never shown again.
    """

    def __init__(self, past: EventLog, decay: float, popularity: float) -> None:
        from scipy.sparse import csr_matrix

        weights = _weights(past, decay) * past.audiences()[past.items] ** popularity
        self._counts = csr_matrix((weights, (past.users, past.items)), shape=past.shape)

    def scores(self, user: int, history: Ints) -> Floats:
        counts: Floats = self._counts[user].toarray()[0]
        return counts


def _weights(past: EventLog, decay: float) -> Floats:
    if past.times is None or not (span := np.ptp(past.times)):
        return np.ones(len(past))
    weights: Floats = 0.5 ** (decay * (past.times.max() - past.times) / span)
    return weights
