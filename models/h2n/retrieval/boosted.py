"""The parts of a pool that boosts favour. The category filter knows nothing of boosts, so each is searched apart."""

from functools import reduce
from operator import sub

from h2n.catalog.row_set import RowSet
from h2n.retrieval.pool import Pool
from h2n.schema.records import Request


def favoured_parts(request: Request, pool: Pool) -> list[RowSet]:
    """What each boost raises, and what no boost buries."""
    if request.rules is None or not request.rules.boost:
        return []
    matches = [(pool.catalog.matcher.matching(where, request.now), factor) for where, factor in request.rules.boost]
    parts = [pool.as_set & rows for rows, factor in matches if factor > 1]
    parts.append(reduce(sub, (rows for rows, factor in matches if factor < 1), pool.as_set))
    return [part for part in parts if 0 < part.count < pool.count]
