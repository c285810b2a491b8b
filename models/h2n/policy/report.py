"""What a scored job says about categories: their names, their pseudo-rewards and their scores."""

from typing import Any

import numpy as np

from h2n.policy.jobs import Job, leaf_maxima
from h2n.policy.trace import Chosen


def chosen_names(job: Job) -> list[str]:
    """The user's categories that the filter kept, best first."""
    names = job.pool.catalog.refresh().leaves.names
    return [names[leaf] for leaf in job.levels[0].chosen.tolist()]


def pseudo_rewards(job: Job) -> list[Chosen]:
    """Eq. 6: a leaf's label is its best arm's upper bound, and a group's is its best child's score."""
    levels = job.pool.catalog.refresh().levels
    found = []
    for depth, (level, visit) in enumerate(zip(levels, job.levels, strict=True)):
        if depth:
            below = job.levels[depth - 1]
            scores = np.where(below.nodes != 0, below.exploitation + below.exploration, -np.inf)
            best = scores.reshape(len(visit.chosen), -1).max(axis=1)
        else:
            best = leaf_maxima(job, job.expected + job.bonus)
        has_arms = best > -np.inf
        nodes = visit.chosen[has_arms]
        summaries = visit.summaries[has_arms] if visit.summaries.size else level.summary.host.take(nodes, 0)
        found.append(Chosen(depth, level.token.host.take(nodes), summaries, np.minimum(best[has_arms], 1)))
    return found


def category_scores(job: Job) -> list[dict[str, Any]]:
    """Level 1 holds the categories, or clusters within them, and higher levels hold groups of those."""
    levels = job.pool.catalog.refresh().levels if job.levels else []
    return [
        {
            "name": level.names[node],
            "level": depth + 1,
            "exploitation": exploitation,
            "exploration": exploration,
            "selected": node in visit.chosen,
        }
        for depth, (level, visit) in enumerate(zip(levels, job.levels, strict=True))
        for node, exploitation, exploration in zip(
            visit.nodes.tolist(), visit.exploitation.tolist(), visit.exploration.tolist(), strict=True
        )
        if node
    ]
