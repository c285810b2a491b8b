"""EASE (Steck, 2019): with P = (X'X + ridge I)^-1, a history x scores x - xP / diag(P).

It is cubic in the items. Where users are fewer, Woodbury's identity gives the same scores and is cubic in those:
ridge P = I - X'(XX' + ridge I)^-1 X. Either way one dense table is kept, whose size caps the items.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from h2n.errors import InvalidInput
from h2n.evaluation.arrays import Floats, Ints
from h2n.evaluation.event_log import EventLog
from h2n.evaluation.own_log.rivals.base import taken_matrix

LARGEST_SIDE = 8000  # a table of 256 MB


def most_items(users: int) -> int:
    return max(LARGEST_SIDE, LARGEST_SIDE**2 // users)


class EASE:
    """It models the `most_items` with the most users. The others score 0, and count for nothing in a history."""

    def __init__(self, past: EventLog, ridge: float) -> None:
        users, items = past.shape
        self._kept = np.sort(np.argsort(-past.audiences(), kind="stable")[: most_items(users)])
        self._places = np.full(items, -1)
        self._places[self._kept] = np.arange(len(self._kept))
        taken = taken_matrix(past)[:, self._kept]
        self._by_item = taken.T.tocsr()
        self._over_users = users < len(self._kept)
        if self._over_users:
            self._table = self._by_item @ _ridge_inverse(taken @ self._by_item, ridge)
            self._diagonal = 1 - np.asarray(self._by_item.multiply(self._table).sum(axis=1)).ravel()
        else:
            self._table = _ridge_inverse(self._by_item @ taken, ridge)
            self._diagonal = self._table.diagonal().copy()

    def scores(self, user: int, history: Ints) -> Floats:
        places = self._places[history]
        places = places[places >= 0]
        own = np.zeros(len(self._kept), dtype=np.float32)
        own[places] = 1
        product = self._table[places].sum(axis=0)
        if self._over_users:
            product = own - self._by_item @ product
        scores = np.zeros(len(self._places), dtype=np.float32)
        scores[self._kept] = own - product / self._diagonal
        return scores


def _ridge_inverse(gram: Any, ridge: float) -> Floats:
    from scipy.linalg import lapack

    matrix = gram.toarray(order="C").T  # symmetric, and LAPACK works in place on this order
    matrix[np.diag_indices_from(matrix)] += ridge
    factor, failed = lapack.spotrf(matrix, overwrite_a=True)
    if failed:
        raise InvalidInput("ease:ridge", f"{ridge:g} is too small to solve with on this log")
    upper, _ = lapack.spotri(factor, overwrite_c=True)
    inverse: Floats = upper.T
    inverse += np.triu(upper, 1)
    return inverse
