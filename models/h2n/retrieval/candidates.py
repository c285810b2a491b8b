"""The sources add up: a request's candidates are the union of them all, less what its pool leaves out."""

from typing import NamedTuple

from h2n.history.view import Profile
from h2n.model.snapshot import Snapshot
from h2n.retrieval.pool import Pool
from h2n.retrieval.prior import Prior
from h2n.retrieval.worth import Worth
from h2n.runtime.arrays import Array
from h2n.schema.records import Request

_LONGEST_REACH = 32


class Query(NamedTuple):
    """What to score for a request: `rows`, and with a filter also the best open leaves' and the history's."""

    request: Request
    pool: Pool
    k: int
    rows: Array  # without a filter: in the pool, and ascending
    profile: Profile | None = None  # the user's, if the model has a history
    prior: Prior | None = None
    # Of the request's first query, so that rows which are scored apart are on its scale.
    normaliser: tuple[float, float] | None = None
    is_filtered: bool = False
    open_leaves: Array | None = None
    # Multiplies the number of nodes kept at each level.
    widening: int = 1
    # Whether the round is logged with pseudo-rewards for the category networks.
    is_traced: bool = False
    # Multiplies the number of leaves that supply items, where a `where` leaves few in each.
    reach: int = 1
    # Rows that the user has had or disliked, and that are here only because the slate would be short without them.
    last: Array | None = None
    worth: Worth | None = None


def filtered(snapshot: Snapshot, query: Query) -> Query:
    """The query with the category filter on, over the leaves that its pool has items in."""
    # The paper's Eq. 4 is over candidates, so a category without any must stay closed.
    pool, is_paper = query.pool, snapshot.settings.tuning.inputs == "concatenated"
    open_leaves, reach = pool.open_leaves(exact=is_paper), 1
    if pool.matching is not None and open_leaves is not None and not is_paper:
        sparsity = int(pool.catalog.tree.leaves.size.host[: len(open_leaves)] @ open_leaves) // pool.count
        reach = min(_LONGEST_REACH, 1 << max(0, sparsity.bit_length() - 1))  # a power of two, so that requests batch
    return query._replace(is_filtered=True, open_leaves=open_leaves, reach=reach)
