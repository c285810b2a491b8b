"""The sources add up: a request's candidates are the union of them all, less what its pool leaves out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from h2n.device import Array
from h2n.model.scorer import Candidates, Grid, Scorer, Users
from h2n.records import Request
from h2n.retrieval.categories import descend, memberships, open_nodes
from h2n.retrieval.pool import Pool

_END = np.array([np.iinfo(np.int64).max])


class Query(NamedTuple):
    """What to score for a request: `rows`, and with a filter also the items of the best open leaves."""

    request: Request
    pool: Pool
    k: int
    rows: Array  # without a filter: in the pool, and ascending
    is_filtered: bool = False
    open_leaves: Array | None = None
    # Multiplies the number of nodes kept at each level.
    widening: int = 1
    # Whether the round is logged with pseudo-rewards for the category networks.
    is_traced: bool = False


def retrieve(scorer: Scorer, users: Users, queries: Sequence[Query]) -> Candidates:
    """The queries agree in `is_filtered` and `widening`. Nothing here waits for a GPU: no shape depends on a score."""
    pools, is_traced = [query.pool for query in queries], [query.is_traced for query in queries]
    top = [query.k if scorer.settings.tuning.exploit and not query.request.debug else None for query in queries]
    sizes, proposed = [pool.count for pool in pools], _padded([query.rows for query in queries])
    if not queries[0].is_filtered:
        batch, (rows,) = scorer.load(users, sizes, [proposed])
        return Candidates(batch, rows, top, is_traced)

    # One ascending list serves all the pools, as each request's rows are shifted to a range of their own.
    stride = len(scorer.catalog.is_eligible)
    listed = np.concatenate([*(pool.listed + stride * index for index, pool in enumerate(pools)), _END])
    is_allowlist = np.array([[pool.is_allowlist] for pool in pools])
    masks = open_nodes(scorer.levels, [query.open_leaves for query in queries])
    members = memberships(pools) if scorer.snapshot.settings.tuning.inputs == "concatenated" else ()
    arrays = [np.arange(len(pools))[:, None], scorer.top_nodes, proposed, listed, is_allowlist, *masks]
    batch, (each, top_nodes, proposed, listed, is_allowlist, *masks) = scorer.load(users, sizes, arrays, members)
    steps, found = descend(scorer, batch, each, top_nodes, masks, queries[0].widening)

    xp = scorer.arrays
    rows = _sorted(xp.concatenate([found, proposed], 1))
    rows[:, 1:] *= rows[:, 1:] != rows[:, :-1]
    if len(listed) > 1:
        keys = rows + stride * each
        rows *= (listed[xp.searchsorted(listed, keys)] == keys) == is_allowlist
    rows = _sorted(rows)
    if xp is np:  # a GPU scores the padding too
        rows = rows[:, min(rows.shape[1] - 1, *(own.searchsorted(1) for own in rows)) :]
    in_leaf = None
    if any(is_traced):
        homes, kept = scorer.grid(scorer.catalog.tree.homes).T[:, rows], steps[0].kept[:, :, None]
        in_leaf = (homes[:, :, None] == xp.where(kept == 0, -1, kept)).any(0)
    return Candidates(batch, rows, top, is_traced, in_leaf, steps)


def _padded(parts: Sequence[Array]) -> Array:
    if len(parts) == 1:
        return parts[0][None]
    padded = np.zeros((len(parts), max(map(len, parts))), np.int64)
    for rows, part in zip(padded, parts, strict=True):
        rows[len(rows) - len(part) :] = part
    return padded


def _sorted(rows: Grid) -> Grid:
    return np.sort(rows) if isinstance(rows, np.ndarray) else rows.sort().values
