"""The kernel's two entry points. Importing this module compiles them, or reads them from numba's cache."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numba import njit
from numba.experimental import structref

from h2n.history.evidence import MOST_PROPOSED
from h2n.runtime.arrays import Array
from h2n.scoring.kernel.arms import BONUS, User, contenders, leaders, score
from h2n.scoring.kernel.categories import RANK, add_children, descend
from h2n.scoring.kernel.features import embed_context
from h2n.scoring.kernel.history import propose, read_profile
from h2n.scoring.kernel.lanes import OPTIONS
from h2n.scoring.kernel.references import Held, numba_type, tables_in
from h2n.scoring.kernel.selection import Pool, add, no_rows, rows_in
from h2n.scoring.kernel.tables import Bits, Doubles, Floats, Integers, IntegerTable, Mask, Tables

_F = TypeVar("_F", bound=Callable[..., Any])
_HELD = numba_type(Held)


def _entry_point(function: _F) -> _F:
    arguments = tuple(numba_type(kind) for name, kind in function.__annotations__.items() if name != "return")
    return cast(_F, njit([arguments], nogil=True, cache=True, no_cfunc_wrapper=True, **OPTIONS)(function))


@_entry_point
def hold(tables: Tables) -> Held:
    held: Held = structref.new(_HELD)
    held.tables = tables
    return held


@_entry_point
def decide(
    held: Held,
    # The context
    vector: Floats,
    tokens: Integers,
    values: Doubles,
    visitor: int,
    # The history
    event_tokens: Integers,
    event_weights: Floats,
    event_rows: Integers,
    may_fade: bool,
    uncounted: IntegerTable,
    # The pool
    count_weight: float,
    category_sets: Mask,
    matching: Bits,
    listed: Integers,
    is_allowlist: bool,
    # The query. With no `widening` it has no filter, and with no `top` every arm is returned.
    rows: Integers,
    rows_of_items: Integers,
    open_leaves: Mask,
    widening: int,
    reach: int,
    top: int,
    is_traced: bool,
) -> tuple[Array, Array, Array, Array, Array, Array]:
    """The rows scored; those that can win, and their scores; the steps, the kept leaves and their leaders."""
    tables = tables_in(held)
    model, neighbours, catalog = tables.model, tables.neighbours, tables.catalog

    own, query = embed_context(model, vector, tokens, values)
    profile = read_profile(neighbours, catalog, event_tokens, event_weights, event_rows)

    steps, kept = np.zeros((0, RANK + 1), np.float32), rows[:0]
    if widening:
        pool = Pool(category_sets, matching, no_rows(len(catalog.tokens)), is_allowlist)
        found = no_rows(len(catalog.tokens))
        for row in listed:
            add(pool.listed, row, True)
        for row in rows:
            add(found, row, True)
        steps, leaves, beam = descend(tables, own, query, open_leaves, widening, reach)
        children, kept = catalog.levels[0].children, leaves[:beam]
        most = tables.beams[0] * widening * children.shape[1]
        add_children(children, leaves, pool, most, found)
        if len(model.history_signals):
            propose(profile, neighbours, catalog, rows_of_items, pool, found)
        rows = rows_in(found, pool, len(rows) + len(leaves) * children.shape[1] + MOST_PROPOSED)

    user = User(own, query, profile, visitor, count_weight, may_fade, uncounted)
    best, traced, is_exact = rows, kept[: len(kept) * is_traced], not 0 < top < len(rows)
    scores = score(tables, user, best, is_exact)
    if not is_exact:
        best = contenders(scores, rows, top, catalog.homes, traced)
        scores = score(tables, user, best, True)
    return rows, best, scores, steps, kept, leaders(scores, BONUS, best, catalog.homes, traced)
