"""A batch's pools on the device. Requests that bring the same filter share one copy of it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from h2n.catalog.level import Level
from h2n.retrieval.pool import Pool
from h2n.runtime.arrays import Array

_END = np.array([np.iinfo(np.int64).max])


class Pools(NamedTuple):
    """Rows are [R, n], and whatever else has an R is [R, 1]. A table is empty if no pool needs it."""

    # One ascending list for all, in which each pool's rows are shifted to a range of their own.
    listed: Tensor
    shifts: Tensor
    is_allowlist: Tensor
    # Tables of the distinct sets, and each pool's row of those.
    category_sets: Tensor
    scope: Tensor
    octets: Tensor
    matching: Tensor

    def match(self, rows: Tensor) -> Tensor:
        return self.octets[self.matching, rows >> 3] >> (rows & 7) & 1 == 1

    def allow(self, rows: Tensor) -> Tensor:
        """By their lists alone."""
        shifted = rows + self.shifts
        return (self.listed[torch.searchsorted(self.listed, shifted)] == shifted) == self.is_allowlist

    def hold(self, rows: Tensor, is_eligible: Tensor, category_set: Tensor) -> Tensor:
        held = is_eligible[rows] & self.allow(rows)
        if len(self.category_sets):
            held &= self.category_sets[self.scope, category_set[rows]]
        return held & self.match(rows) if len(self.octets) else held


def read_pools(pools: Sequence[Pool]) -> list[Array]:
    """The arrays of `Pools`."""
    shifts = np.arange(len(pools))[:, None] * len(pools[0].catalog.is_eligible)
    return [
        np.concatenate([*(pool.listed + shift for pool, shift in zip(pools, shifts, strict=True)), _END]),
        shifts,
        np.array([[pool.is_allowlist] for pool in pools]),
        *_distinct([pool.scope.has_category_set if pool.scope else None for pool in pools], np.True_),
        *_distinct([pool.matching.words if pool.matching else None for pool in pools], np.uint8(255)),
    ]


def open_nodes(levels: Sequence[Level], open_leaves: Sequence[Array | None]) -> list[Array]:
    """Per level, an [R, nodes] mask of those with an open leaf below. Empty if no request closes any."""
    if all(mask is None for mask in open_leaves):
        return []
    masks = [np.ones((len(open_leaves), len(level.names)), np.bool_) for level in levels]
    for request, mask in enumerate(open_leaves):
        if mask is not None:
            masks[0][request] = mask
            for below, below_masks, above_masks in zip(levels, masks, masks[1:], strict=False):
                above_masks[request] = False
                above_masks[request, below.parent.host[np.flatnonzero(below_masks[request])]] = True
    return masks


def memberships(pools: Sequence[Pool]) -> list[Array]:
    """(request, item row, node at each level) for every item of each pool, in every category it has."""
    tree = pools[0].catalog.tree
    parts = []
    for request, pool in enumerate(pools):
        homes = tree.homes.host[pool.rows]
        positions, slots = np.nonzero(homes)
        parts.append((np.full(len(positions), request), pool.rows[positions], homes[positions, slots].astype(np.int64)))
    columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
    for level in tree.levels[:-1]:
        columns.append(level.parent.host[columns[-1]])
    return columns


def _distinct(sets: Sequence[Array | None], everything: np.generic) -> list[Array]:
    """Row 0 of the table has every member, for the pools that bring no set."""
    found = {id(each): each.view(everything.dtype) for each in sets if each is not None}
    table = np.zeros((0, 0), everything.dtype)
    if found:
        table = np.array([np.full_like(next(iter(found.values())), everything), *found.values()])
    numbers = {key: number for number, key in enumerate(found, 1)}
    return [table, np.array([[numbers.get(id(each), 0)] for each in sets])]
