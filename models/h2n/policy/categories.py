"""The category levels: score nodes from the top of the tree down, and keep the best few at each level."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from h2n.catalog import Catalog
from h2n.catalog.level import Level
from h2n.catalog.pool import Pool
from h2n.device import Array
from h2n.policy.inputs import Contexts
from h2n.policy.network import Weights, forward, pooled_gradients
from h2n.policy.snapshot import Snapshot


class Step(NamedTuple):
    """One level of a descent. Node 0 fills the places that no node takes."""

    nodes: Tensor  # [R, n] considered
    exploitation: Tensor  # [R, n]
    exploration: Tensor  # [R, n]
    chosen: Tensor  # [R, beam], best first
    summaries: Tensor  # [R, beam, ...] of the chosen, where they depend on the request; otherwise empty


def score_nodes(exploitation: Weights, exploration: Weights | None, x: Tensor) -> tuple[Tensor, Tensor]:
    """Line 6 of Algorithm 1: the expected reward, and the gain that its gradient promises."""
    expected, layer_inputs = forward(exploitation, x)
    if exploration is None:
        return expected, torch.zeros_like(expected)
    return expected, forward(exploration, pooled_gradients(exploitation, layer_inputs))[0]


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
    for level_masks in masks:
        level_masks[:, 0] = False
    return masks


def memberships(pools: Sequence[Pool]) -> list[Array]:
    """(request, item row, node at each level) for every candidate in every category it has."""
    tree = pools[0].catalog.refresh()
    parts = []
    for request, pool in enumerate(pools):
        homes = tree.homes.host[pool.rows]
        positions, slots = np.nonzero(homes)
        parts.append((np.full(len(positions), request), pool.rows[positions], homes[positions, slots].astype(np.int64)))
    columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
    for level in tree.levels[:-1]:
        columns.append(level.parent.host[columns[-1]])
    return columns


def summarise_candidates(
    snapshot: Snapshot, catalog: Catalog, contexts: Contexts, members: Sequence[Tensor]
) -> list[Tensor]:
    """Eq. 4 as written, over each request's own inputs: [R, nodes, 2d] per level. It reads every arm."""
    requests, rows, *nodes = members
    items = snapshot.inputs.items(catalog.store.block.take(rows))[0]
    x = snapshot.inputs.join(contexts.take(requests), items[:, None])[:, 0].double()
    powers = torch.cat([x, x.square(), torch.ones_like(x[:, :1])], 1)
    summaries = []
    for level, level_nodes in zip(catalog.refresh().levels, nodes, strict=True):
        count = len(level.names)
        sums = x.new_zeros(len(contexts.own) * count, powers.shape[1]).index_add_(
            0, requests * count + level_nodes, powers
        )
        mean, square = (sums[:, :-1] / sums[:, -1:].clamp_min(1)).chunk(2, 1)
        deviation = (square - mean.square()).clamp_min_(0).sqrt_()
        summaries.append(torch.cat([mean, deviation], 1).float().view(len(contexts.own), count, -1))
    return summaries


class CategoryScorer:
    """For one snapshot and one state of a catalogue."""

    def __init__(self, snapshot: Snapshot, catalog: Catalog, *, explores: bool) -> None:
        self._snapshot, self._explores = snapshot, explores
        self._levels = catalog.refresh().levels
        self._no_summaries = torch.zeros(1, 0, device=snapshot.device)
        self._top: tuple[Tensor, ...] | None = None

    def descend(
        self, contexts: Contexts, beams: Sequence[int], masks: Sequence[Tensor], summaries: Sequence[Tensor]
    ) -> tuple[list[Step], Tensor]:
        """The steps from the leaves up, and the rows in the chosen leaves, [R, n]. Shapes never depend on scores."""
        steps: list[Step] = []
        requests = len(contexts.own)
        nodes = self._levels[-1].node_tensor.expand(requests, -1)
        for depth, level in reversed(list(enumerate(self._levels))):
            own_summaries = _take(summaries[depth], nodes) if summaries else None
            x = self._snapshot.inputs.join_nodes(contexts, self._describe(level, nodes, own_summaries))
            exploration = self._snapshot.network(f"exploration{depth}") if self._explores else None
            flat = score_nodes(self._snapshot.network(f"exploitation{depth}"), exploration, x.flatten(0, 1))
            expected, gain = flat[0].view(requests, -1), flat[1].view(requests, -1)
            scores = expected.add_(self._snapshot.inputs.node_prior(x)) + gain
            if masks:
                nodes = nodes * masks[depth].gather(1, nodes)
            if masks or steps:
                scores.masked_fill_(nodes == 0, -torch.inf)
            chosen = nodes.gather(1, scores.topk(min(beams[depth], nodes.shape[1])).indices)
            chosen_summaries = _take(summaries[depth], chosen) if summaries else self._no_summaries.expand(requests, 0)
            steps.append(Step(nodes, expected, gain, chosen, chosen_summaries))
            nodes = level.children.tensor.index_select(0, chosen.view(-1)).view(requests, -1)
        return steps[::-1], nodes

    def _describe(self, level: Level, nodes: Tensor, summaries: Tensor | None) -> tuple[Tensor, ...]:
        inputs = self._snapshot.inputs
        if summaries is not None:
            return inputs.nodes(summaries, nodes)
        if level is not self._levels[-1]:
            return inputs.nodes(*stored_nodes(level, nodes))
        if self._top is None:
            self._top = inputs.nodes(*stored_nodes(level, nodes[:1]))
        return self._top


def stored_nodes(level: Level, nodes: Tensor) -> tuple[Tensor, Tensor]:
    flat = nodes.reshape(-1)
    summaries = level.summary.tensor.index_select(0, flat).view(*nodes.shape, -1)
    return summaries, level.token.tensor.index_select(0, flat).view(nodes.shape)


def _take(summaries: Tensor, nodes: Tensor) -> Tensor:
    return summaries.gather(1, nodes[..., None].expand(-1, -1, summaries.shape[-1]))
