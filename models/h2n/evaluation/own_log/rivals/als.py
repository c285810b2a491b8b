"""ALS for implicit feedback (Hu, Koren and Volinsky, 2008), from the `implicit` package."""

from __future__ import annotations

import numpy as np

from h2n.evaluation.arrays import Floats, Ints
from h2n.evaluation.event_log import EventLog
from h2n.evaluation.own_log.rivals.base import taken_matrix


class ALS:
    """The user's factors are solved afresh for each request, so a hit counts at once."""

    def __init__(self, past: EventLog, factors: int, regularization: float, alpha: float) -> None:
        from implicit.cpu.als import AlternatingLeastSquares
        from threadpoolctl import threadpool_limits

        with threadpool_limits(1, "blas"):  # it has threads of its own, and warns if BLAS has too
            self._model = AlternatingLeastSquares(factors, regularization, alpha, random_state=0)
            self._model.fit(taken_matrix(past), show_progress=False)
        self._model.num_threads = 1

    def scores(self, user: int, history: Ints) -> Floats:
        from scipy.sparse import csr_matrix

        item_factors = self._model.item_factors
        row = np.ones(len(history), dtype=np.float32), history, [0, len(history)]
        scores: Floats = item_factors @ self._model.recalculate_user(user, csr_matrix(row, (1, len(item_factors))))
        return scores
