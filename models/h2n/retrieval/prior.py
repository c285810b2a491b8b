"""A prior that a request brings over its candidates: the caller's own scores, or what goes with its seed items."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from h2n.encoding.tokens import id_token
from h2n.history.view import HistoryView
from h2n.model.history import HistoryModel
from h2n.model.logged import ANCHORS, BASE_SCORES, SIMILAR, TOGETHER
from h2n.retrieval.pool import Pool
from h2n.retrieval.seeds import Seeds
from h2n.runtime.arrays import Array
from h2n.schema.records import Request

_RANK_DECAY = 2 / 3


class Prior(NamedTuple):
    """`strengths` gives each row a number from 0 up, given the user's matrix.

    `proposals` are the strongest rows of the pool, or more.
    """

    kind: int
    anchor: int
    strengths: Callable[[Array, Array], Array]
    proposals: Array


def find_prior(
    request: Request, pool: Pool, history: Callable[[], tuple[HistoryModel, HistoryView]], *, proposes: bool = True
) -> Prior | None:
    """The caller's scores come before seeds. Seeds of which nothing is known are no prior."""
    if request.base_scores is not None:
        return _of_scores(request.base_scores, pool) if pool.count else None
    if (
        not request.seed_items
        or (seeds := Seeds(request.seed_items, request.relation, request.now, *history())).are_unknown
    ):
        return None
    kind, anchor = TOGETHER if request.relation == "together" else SIMILAR, sum(map(id_token, request.seed_items))
    return Prior(kind, anchor % ANCHORS, seeds.strengths, seeds.proposals(pool) if proposes else np.zeros(0, np.int64))


def _of_scores(scores: Mapping[str, float], pool: Pool) -> Prior:
    """Only their order counts, as a ranker's scale means nothing. Its first choice stands for the query."""
    ids = [pool.catalog.items.ids[row] for row in pool.rows.tolist()]
    losses = -np.array([scores[identifier] for identifier in ids])
    ranks = np.sort(losses).searchsorted(losses)
    strengths = (1.0 + ranks) ** -_RANK_DECAY
    first = min(ids[index] for index in np.flatnonzero(ranks == 0).tolist())

    def of_rows(rows: Array, _: Array) -> Array:
        # A baseline may hold items that the caller did not score.
        found: Array = strengths.take(pool.rows.searchsorted(rows), mode="clip") * pool.holds(rows)
        return found

    return Prior(BASE_SCORES, id_token(first) % ANCHORS, of_rows, pool.rows)
