"""Items that a user is not shown while others are eligible: what they disliked, and what nobody takes twice."""

from collections import Counter

import numpy as np

from h2n.history.events import tastes_of
from h2n.model.history import HistoryModel
from h2n.retrieval.pool import Pool
from h2n.runtime.arrays import Array

# So many like events with one item are a habit and no reload, whatever other users do.
_HABIT = 5


def without_avoided(
    pool: Pool, k: int, events: Array, rows: Array | None, repeats: bool | None, history: HistoryModel | None
) -> tuple[Pool, Array | None]:
    """The pool without them, but for as many as it needs to fill `k` slots; and those. `rows` are the events'."""
    if not len(events) or (history is None and repeats is not False):
        return pool, None
    weights, items = events["weight"], pool.catalog.items
    has_dislikes = weights.item(weights.argmin()) < 0
    strongest = history.repeats_up_to if history and repeats is None else float(bool(repeats))
    if not has_dislikes and strongest >= 1:
        return pool, None
    rows = items.rows(events["id"].tolist()) if rows is None else rows
    had, disliked = dict.fromkeys(rows[weights > strongest].tolist()), []
    if repeats is None and len(events) - len(had) >= _HABIT - 1:
        counts = Counter(zip(rows.tolist(), weights.tolist(), strict=True))
        spent = {row for (row, weight), count in counts.items() if weight > strongest and count < _HABIT}
        had = {row: None for row in had if row in spent}
    if has_dislikes:
        disliked = items.rows(item_id for item_id, taste in tastes_of(events).items() if taste < 0).tolist()
    # What they had longest ago is the first to be let back in, and a dislike the last.
    avoided = np.array([*(row for row in had if row not in disliked), *disliked] if disliked else [*had], np.int64)
    if not (len(avoided) and len(avoided := avoided[pool.holds(avoided)])):
        return pool, None
    needed = max(0, k - (pool.count - len(avoided)))
    return pool.without(avoided[needed:]), avoided[:needed] if needed else None
