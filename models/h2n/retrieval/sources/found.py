"""What a source adds its rows to."""

from typing import NamedTuple

import numpy as np

from h2n.runtime.arrays import Array
from h2n.runtime.compiled.lanes import compiled, inlined
from h2n.runtime.compiled.selection import add, best_of, has


class Found(NamedTuple):
    """`rows` are the candidates so far, as bits. Then come the parts of a `Pool`, of which an empty one allows all."""

    rows: Array
    rows_of_items: Array
    rows_of_events: Array
    is_eligible: Array
    category_set: Array
    category_sets: Array
    matching: Array
    listed: Array
    is_allowlist: bool


@inlined
def allows(found: Found, row: int) -> bool:
    if len(found.matching):
        is_within = has(found.matching, row)
    else:
        is_within = found.is_eligible[row]
        if len(found.category_sets):
            is_within &= found.category_sets[found.category_set[row]]
    return is_within & (has(found.listed, row) == found.is_allowlist)


@compiled
def add_best(found: Found, rows: Array, strengths: Array, most: int) -> None:
    """Of those that are allowed and have a strength above 0."""
    allowed = np.empty(len(rows), np.float32)
    for at in range(len(rows)):
        allowed[at] = strengths[at] * allows(found, rows[at])
    for at in best_of(allowed, most):
        add(found.rows, rows[at], True)
