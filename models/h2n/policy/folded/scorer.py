"""A batch of requests on the CPU."""

import time
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np
import torch

from h2n.archive import unnest
from h2n.catalog import Catalog
from h2n.catalog.level import Level
from h2n.device import Array, is_host
from h2n.policy.categories import open_nodes, stored_nodes
from h2n.policy.folded.arms import Askers, FoldedArms
from h2n.policy.folded.nodes import FoldedNodes, lay_out
from h2n.policy.folded.product import product
from h2n.policy.folded.rows import RowCache
from h2n.policy.folded.sides import HostSide
from h2n.policy.inputs import BRIDGE_GAIN, LONGEST_MAPPED, Interactions
from h2n.policy.jobs import Job, Visit, padded_rows
from h2n.policy.scoring import Scorer
from h2n.policy.snapshot import Snapshot
from h2n.settings import Settings

# More requests share each call, and fewer keep their arms in the cache.
_REQUESTS_PER_CHUNK = 8
_NO_SUMMARIES = np.zeros(0, np.float32)


def can_fold(snapshot: Snapshot) -> bool:
    tuning = snapshot.settings.tuning
    shape = tuning.inputs, tuning.covariance, tuning.depth
    return is_host(snapshot.device) and shape == ("interactions", "diagonal", 2)


class FoldedScorer(Scorer):
    def __init__(self, settings: Settings, snapshot: Snapshot, catalog: Catalog) -> None:
        super().__init__(settings, snapshot, catalog)
        inputs, arrays = snapshot.inputs, snapshot.arrays
        assert isinstance(inputs, Interactions)
        self._contexts = HostSide(inputs.context, unnest("context", arrays))
        self._items = HostSide(inputs.item, unnest("item", arrays))
        self._bridge = BRIDGE_GAIN * arrays["bridge"]
        self._arms = FoldedArms(snapshot.arms, self._items, self._contexts.size, self._alpha, self._caution)
        self._arm_rows = RowCache(len(catalog.store.ids))

    def run(self, jobs: Sequence[Job], seconds: defaultdict[str, float], widening: int = 1) -> None:
        # Unfiltered jobs can differ a thousandfold in size, so they share nothing.
        step = _REQUESTS_PER_CHUNK if jobs[0].is_filtered else 1
        for start in range(0, len(jobs), step):
            chunk, started = jobs[start : start + step], time.perf_counter()
            askers = self._askers(chunk)
            encoded = time.perf_counter()
            if chunk[0].is_filtered:
                for job, found in zip(chunk, self._descend(chunk, askers, widening), strict=True):
                    job.rows = job.pool.sift(np.concatenate([found, job.rows]))
            descended = time.perf_counter()
            if not chunk[0].is_filtered and len(chunk[0].rows) == len(self.catalog):
                chunk[0].rows = self.catalog.eligible_rows
                self._arms.score(chunk, askers, *self._every_arm)
            else:
                self._arms.score(chunk, askers, *self._gather(padded_rows(chunk)))
            seconds["encode"] += encoded - started
            seconds["categories"] += descended - encoded
            seconds["arms"] += time.perf_counter() - descended

    def _askers(self, jobs: Sequence[Job]) -> Askers:
        block, visitors = self._encode(jobs)
        own = np.zeros((len(jobs), self._contexts.size), np.float32)
        self._contexts.embed(block, own, bounded=True)
        return Askers(own, self._query(own), visitors, self._id_weights(jobs))

    def _query(self, own: Array) -> Array:
        """As `Interactions.query`."""
        query = product(own[:, :LONGEST_MAPPED], self._bridge)
        for start in range(LONGEST_MAPPED, own.shape[1], LONGEST_MAPPED):
            query += product(own[:, start : start + LONGEST_MAPPED], self._bridge[: own.shape[1] - start])
        shared = own.shape[1] if self._contexts.length == self._items.length else own.shape[1] - self._contexts.length
        query[:, -shared:] += self.snapshot.arrays["gain"] * own[:, -shared:]
        return query

    def _descend(self, jobs: Sequence[Job], askers: Askers, widening: int) -> Array:
        """Fills in the jobs' levels, and returns the rows in their chosen leaves, [R, n]."""
        levels, explores = self.catalog.refresh().levels, self.settings.tuning.category_exploration
        masks, each = open_nodes(levels, [job.open_leaves for job in jobs]), np.arange(len(jobs))[:, None]
        nodes, steps = levels[-1].nodes[None].repeat(len(jobs), 0), []
        for depth, beam in reversed(list(enumerate(self._beams(widening)))):
            level, (network, cache) = levels[depth], self._levels[depth]
            described = cache.take(nodes, partial(self._describe_nodes, level))
            expected, gain = network.score(described, askers.own, askers.query, explores=explores)
            if masks:
                nodes = nodes * masks[depth][each, nodes]
            chosen = nodes[each, np.where(nodes, -expected - gain, np.inf).argsort(kind="stable")[:, :beam]]
            steps.append((nodes, expected, gain, chosen))
            nodes = level.children.host.take(chosen, 0).reshape(len(jobs), -1)
        for index, job in enumerate(jobs):
            job.levels = [Visit(n[index], e[index], g[index], c[index], _NO_SUMMARIES) for n, e, g, c in steps[::-1]]
        return nodes

    @cached_property
    def _levels(self) -> list[tuple[FoldedNodes, RowCache]]:
        network, sizes = self.snapshot.network, (self._contexts.size, self._items.size)
        return [
            (FoldedNodes(network(f"exploitation{n}"), network(f"exploration{n}"), *sizes), RowCache(len(level.names)))
            for n, level in enumerate(self.catalog.refresh().levels)
        ]

    @cached_property
    def _every_arm(self) -> tuple[Array, Array]:
        arms, ids = self._gather(self.catalog.eligible_rows[None])
        return arms.copy(), ids

    def _gather(self, rows: Array) -> tuple[Array, Array]:
        return self._arm_rows.take(rows, self._describe_arms), self.catalog.store.tokens.host[:, 0][rows]

    def _describe_arms(self, rows: Array) -> Array:
        return self._arms.embed(self.catalog.store.host_block(rows), self.catalog.is_newcomer.host.take(rows))

    def _describe_nodes(self, level: Level, nodes: Array) -> Array:
        return lay_out(*self.snapshot.inputs.nodes(*stored_nodes(level, torch.from_numpy(nodes))))
