"""The sources add up: a request's candidates are the union of them all, less what its pool leaves out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from h2n.arrays import Array
from h2n.history.evidence import Profile
from h2n.model.fading import Viewer
from h2n.model.scorer import Candidates, Grid, Scorer, Users
from h2n.records import Request
from h2n.retrieval.categories import descend, memberships, open_nodes
from h2n.retrieval.pool import Pool
from h2n.retrieval.prior import Prior

_LONGEST_REACH = 32
_END = np.array([np.iinfo(np.int64).max])


class Query(NamedTuple):
    """What to score for a request: `rows`, and with a filter also the items of the best open leaves."""

    request: Request
    pool: Pool
    k: int
    rows: Array  # without a filter: in the pool, and ascending
    profile: Profile | None = None
    prior: Prior | None = None
    # Of the request's first query, so that rows which are scored apart are on its scale.
    yardstick: tuple[float, float] | None = None
    is_filtered: bool = False
    open_leaves: Array | None = None
    # Multiplies the number of nodes kept at each level.
    widening: int = 1
    # Whether the round is logged with pseudo-rewards for the category networks.
    is_traced: bool = False
    # Multiplies the number of leaves that supply items, where a `where` leaves few in each.
    reach: int = 1


def filtered(scorer: Scorer, query: Query) -> Query:
    """The query with the category filter on, over the leaves that its pool has items in."""
    # The paper's Eq. 4 is over candidates, so a category without any must stay closed.
    pool, is_paper = query.pool, scorer.snapshot.settings.tuning.inputs == "concatenated"
    open_leaves, reach = pool.open_leaves(exact=is_paper), 1
    if pool.matching is not None and open_leaves is not None and not is_paper:
        sparsity = int(pool.catalog.tree.leaves.size.host[: len(open_leaves)] @ open_leaves) // pool.count
        reach = min(_LONGEST_REACH, 1 << max(0, sparsity.bit_length() - 1))  # a power of two, so that requests batch
    return query._replace(is_filtered=True, open_leaves=open_leaves, reach=reach)


def retrieve(scorer: Scorer, users: Users, queries: Sequence[Query]) -> Candidates:
    """The queries agree in `is_filtered`, `widening` and `reach`. No shape depends on a score, for a GPU's sake."""
    pools, is_traced = [query.pool for query in queries], [query.is_traced for query in queries]
    top = [query.k if scorer.settings.tuning.exploit and _takes_the_top(query.request) else None for query in queries]
    sizes, proposals = [pool.count for pool in pools], [query.rows for query in queries]
    viewers = _viewers(scorer, users, queries)
    if not queries[0].is_filtered:
        batch, (rows,) = scorer.load(users, sizes, [_padded(proposals)])
        return Candidates(batch, rows, top, is_traced, scorer.evidence(users.profiles, rows), None, (), viewers)
    for index, profile in enumerate(users.profiles):
        proposals[index] = np.append(proposals[index], profile.proposals(pools[index].holds))

    masks = open_nodes(scorer.levels, [query.open_leaves for query in queries])
    members = memberships(pools) if scorer.snapshot.settings.tuning.inputs == "concatenated" else ()
    arrays = [np.arange(len(pools))[:, None], scorer.top_nodes, _padded(proposals), *masks, *_listings(pools)]
    batch, (each, top_nodes, proposed, *rest) = scorer.load(users, sizes, arrays, members)
    steps, found = descend(scorer, batch, each, top_nodes, rest[: len(masks)], queries[0].widening, queries[0].reach)
    if any(pool.matching is not None for pool in pools):
        found = _matching(scorer, found, pools, steps[0].kept.shape[1] * scorer.levels[0].children.width)

    xp = scorer.arrays
    rows = _sorted(xp.concatenate([found, proposed], 1))
    is_kept = rows != 0
    is_kept[:, 1:] &= rows[:, 1:] != rows[:, :-1]
    if listings := rest[len(masks) :]:
        listed, shifts, is_allowlist = listings
        is_kept &= (listed[xp.searchsorted(listed, rows + shifts)] == rows + shifts) == is_allowlist
    # A GPU scores the padding too.
    rows = (
        _padded([own[kept] for own, kept in zip(rows, is_kept, strict=True)]) if xp is np else _sorted(rows * is_kept)
    )
    in_leaf = None
    if any(is_traced):
        homes, kept = scorer.grid(scorer.catalog.tree.homes).T[:, rows], steps[0].kept[:, :, None]
        in_leaf = (homes[:, :, None] == xp.where(kept == 0, -1, kept)).any(0)
    return Candidates(batch, rows, top, is_traced, scorer.evidence(users.profiles, rows), in_leaf, steps, viewers)


def _takes_the_top(request: Request) -> bool:
    """Whether only the model's best `k` matter. Boosts and caps may reach any arm."""
    return not (request.debug or (request.rules is not None and (request.rules.boost or request.rules.max_per)))


def _matching(scorer: Scorer, found: Grid, pools: Sequence[Pool], most: int) -> Grid:
    """The first `most` of each request's rows that match. The sets are on the host, so a GPU has to wait for this."""
    pairs = zip(scorer.fetch([found])[0], pools, strict=True)
    kept = [(rows if pool.matching is None else rows[pool.matching.holds(rows)])[:most] for rows, pool in pairs]
    return scorer.arrays.asarray(_padded(kept), device=found.device)


def _viewers(scorer: Scorer, users: Users, queries: Sequence[Query]) -> dict[int, Viewer]:
    """Items fade only for a known user, and not where the user asked for them by a search or a product's page."""
    return {
        index: Viewer(users.visitors.item(index), query.request.uncounted_showings)
        for index, query in enumerate(queries)
        if query.request.user_id is not None
        and query.prior is None
        and (query.request.uncounted_showings or scorer.snapshot.has_faded_items)
    }


def _listings(pools: Sequence[Pool]) -> list[Array]:
    """One ascending list for all the pools, each pool's shift to a range of its own, and whether its list allows."""
    if not any(len(pool.listed) for pool in pools):
        return []
    shifts = np.arange(len(pools))[:, None] * len(pools[0].catalog.is_eligible)
    listed = np.concatenate([*(pool.listed + shift for pool, shift in zip(pools, shifts, strict=True)), _END])
    return [listed, shifts, np.array([[pool.is_allowlist] for pool in pools])]


def _padded(parts: Sequence[Array]) -> Array:
    if len(parts) == 1 and len(parts[0]):
        return parts[0][None]
    padded = np.zeros((len(parts), max(1, *map(len, parts))), np.int64)
    for rows, part in zip(padded, parts, strict=True):
        rows[len(rows) - len(part) :] = part
    return padded


def _sorted(rows: Grid) -> Grid:
    if isinstance(rows, np.ndarray):
        rows.sort()
        return rows
    return rows.sort().values
