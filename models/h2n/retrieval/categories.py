"""The category filter: score nodes from the top of the tree down, and keep the best few at each level."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from h2n.arrays import Array
from h2n.catalog.level import Level
from h2n.model.scorer import Batch, Grid, Scorer, Scores, Step
from h2n.model.trace import Kept
from h2n.retrieval.pool import Pool


def descend(
    scorer: Scorer, batch: Batch, each: Grid, top_nodes: Grid, masks: Sequence[Grid], widening: int, reach: int
) -> tuple[list[Step], Grid]:
    """Lines 5 to 7 of Algorithm 1: the steps from the leaves up, and the rows in the kept leaves. `each` is [R, 1].

    The rows are those of `reach` times as many leaves as are kept, the best leaf's first.
    """
    settings, nodes, steps = scorer.settings, top_nodes + 0 * each, []
    for depth, level in reversed(list(enumerate(scorer.levels))):
        beam = settings.top_categories
        if depth:
            beam = settings.tuning.top_groups or min(beam, (len(level) + 1) // 2)
        expected, gain = scorer.score_nodes(batch, depth, nodes)
        if masks:
            nodes = nodes * masks[depth][each, nodes]
        order = scorer.arrays.where(nodes != 0, -expected - gain, np.inf).argsort(stable=True)
        kept = nodes[each, order[:, : beam * widening]]
        summaries = batch.summaries[depth][each, kept] if batch.summaries else expected[:, :0]
        steps.append(Step(nodes, expected, gain, kept, summaries))
        opened = kept if depth or reach == 1 else nodes[each, order[:, : beam * widening * reach]]
        nodes = scorer.grid(level.children)[opened].reshape(len(kept), -1)
    return steps[::-1], nodes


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


def pseudo_rewards(levels: Sequence[Level], scores: Scores) -> list[Kept]:
    """Eq. 6: a leaf's label is its best arm's upper bound, and a group's is its best child's score."""
    if scores.in_leaf is None:
        return []
    found = []
    for depth, (level, step) in enumerate(zip(levels, scores.steps, strict=True)):
        if depth:
            below = scores.steps[depth - 1]
            of_children = np.where(below.nodes != 0, below.exploitation + below.exploration, -np.inf)
            best = of_children.reshape(len(step.kept), -1).max(axis=1)
        else:
            best = np.where(scores.in_leaf, scores.expected + scores.bonus, -np.inf).max(axis=1)
        has_arms = best > -np.inf
        nodes = step.kept[has_arms]
        summaries = step.summaries[has_arms] if step.summaries.size else level.summary.host.take(nodes, 0)
        found.append(Kept(depth, level.token.host.take(nodes), summaries, np.minimum(best[has_arms], 1)))
    return found


def describe_steps(levels: Sequence[Level], steps: Sequence[Step]) -> list[dict[str, Any]]:
    """For `debug`. Level 1 holds the categories, or clusters within them, and higher levels hold groups of those."""
    return [
        {
            "name": level.names[node],
            "level": depth + 1,
            "exploitation": exploitation,
            "exploration": exploration,
            "selected": node in step.kept,
        }
        for depth, (level, step) in enumerate(zip(levels, steps, strict=False))
        for node, exploitation, exploration in zip(*(part.tolist() for part in step[:3]), strict=True)
        if node
    ]
