"""The kernel's entry points. Each takes a request's context as its vector, its tokens and their values."""

import numpy as np

from h2n.runtime.arrays import Array
from h2n.runtime.compiled.entry import EntryPoint
from h2n.runtime.compiled.records import Doubles, Floats, Held, Integers, Mask, Matrix, hold, record_in
from h2n.scoring.kernel.arms import BONUS, contenders, leaders, score
from h2n.scoring.kernel.categories import descend
from h2n.scoring.kernel.inputs import embed_context
from h2n.scoring.kernel.tables import Tables


@EntryPoint
def hold_kernel(tables: Tables) -> Held[Tables]:
    return hold(tables)


@EntryPoint
def filter_categories(
    held: Held[Tables], vector: Floats, tokens: Integers, values: Doubles, open_leaves: Mask, widening: int, reach: int
) -> tuple[Array, Array, int]:
    tables = record_in(held)
    own, query = embed_context(tables.model, vector, tokens, values)
    return descend(tables, own, query, open_leaves, widening, reach)


@EntryPoint
def score_arms(
    held: Held[Tables],
    vector: Floats,
    tokens: Integers,
    values: Doubles,
    rows: Integers,
    matrix: Matrix,
    top: int,
    traced: Integers,
) -> tuple[Array, Array, Array, Array]:
    """The rows that can reach the `top`, or all if that is 0; their matrix and scores; the `traced` leaves' best."""
    tables = record_in(held)
    own, query = embed_context(tables.model, vector, tokens, values)
    is_exact, homes = not 0 < top < len(rows), tables.catalog.homes
    scores = score(tables, own, query, rows, matrix, is_exact)
    if not is_exact:
        kept = contenders(scores, rows, matrix, top, homes, traced)
        whole, matrix = matrix, np.empty((len(kept), matrix.shape[1]), np.float32)
        for at in range(len(kept)):
            for column in range(matrix.shape[1]):
                matrix[at, column] = whole[kept[at], column]
            kept[at] = rows[kept[at]]
        rows, scores = kept, score(tables, own, query, kept, matrix, True)
    return rows, matrix, scores, leaders(scores, BONUS, rows, homes, traced)
