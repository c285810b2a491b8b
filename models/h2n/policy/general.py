"""The scorer for any network on any device. A batch is one pass: a copy in, both levels, a copy out."""

import time
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from h2n.device import Array, fetch, is_host, send
from h2n.features.block import Block
from h2n.policy.arms import Arms, Bonus
from h2n.policy.categories import CategoryScorer, Step, memberships, open_nodes, summarise_candidates
from h2n.policy.inputs import Contexts
from h2n.policy.jobs import Job, Visit, padded_rows, positions
from h2n.policy.scoring import Scorer

# A CPU is fastest while the hidden layer fits its cache.
_CPU_ARMS_PER_CHUNK = 4096


class GeneralScorer(Scorer):
    def run(self, jobs: Sequence[Job], seconds: defaultdict[str, float], widening: int = 1) -> None:
        started = time.perf_counter()
        snapshot, is_filtered = self.snapshot, jobs[0].is_filtered
        is_whole = not is_filtered and all(len(job.rows) == len(self.catalog) for job in jobs)
        if is_whole:
            for job in jobs:
                job.rows = self.catalog.eligible_rows
        masks: list[Array] = []
        members: list[Array] = []
        if is_filtered:
            masks = open_nodes(self.catalog.refresh().levels, [job.open_leaves for job in jobs])
            if snapshot.settings.tuning.inputs == "concatenated":
                members = memberships([job.pool for job in jobs])
        block, host_visitors = self._encode(jobs)
        id_weights = self._id_weights(jobs)
        host_rows = np.zeros(0, np.int64) if is_whole else padded_rows(jobs)
        vectors, tokens, values, visitors, weights, rows, *rest = send(
            [*block, host_visitors, id_weights, host_rows, *masks, *members], snapshot.device
        )
        contexts = snapshot.inputs.contexts(Block(vectors, tokens, values))
        encoded = time.perf_counter()

        steps: list[Step] = []
        is_sifted = True
        if is_filtered:
            summaries = summarise_candidates(snapshot, self.catalog, contexts, rest[len(masks) :]) if members else []
            steps, found = self._categories.descend(contexts, self._beams(widening), rest[: len(masks)], summaries)
            rows = torch.cat([found, rows], 1)
            # A GPU would have to stop and wait for this, so it scores the padding and the repeats too.
            if is_sifted := is_host(snapshot.device):
                for job, job_rows in zip(jobs, rows.numpy(), strict=True):
                    job.rows = job.pool.sift(job_rows)
                rows = torch.from_numpy(padded_rows(jobs))
        descended = time.perf_counter()

        scores = self._score_arms(contexts, visitors, None if is_whole else rows, weights)
        _deliver(jobs, [*scores, *(part for step in steps for part in step)], None if is_sifted else rows)
        seconds["encode"] += encoded - started
        seconds["categories"] += descended - encoded
        seconds["arms"] += time.perf_counter() - descended

    @cached_property
    def _categories(self) -> CategoryScorer:
        return CategoryScorer(self.snapshot, self.catalog, explores=self.settings.tuning.category_exploration)

    @cached_property
    def _every_arm(self) -> Arms:
        return self._arms(torch.from_numpy(self.catalog.eligible_rows).to(self.snapshot.device)[None])

    def _arms(self, rows: Tensor) -> Arms:
        flat = rows.reshape(-1)
        block = self.catalog.store.block.take(flat)
        features = self.snapshot.arms.embed(block, self.catalog.is_newcomer.tensor.index_select(0, flat))
        return Arms(features.view(*rows.shape, -1), block.tokens[:, 0].reshape(rows.shape))

    def _score_arms(
        self, contexts: Contexts, visitors: Tensor, rows: Tensor | None, id_weights: Tensor
    ) -> tuple[Tensor, ...]:
        """With no rows, every eligible arm."""
        requests, width = len(visitors), len(self.catalog) if rows is None else rows.shape[1]
        step = max(1, _CPU_ARMS_PER_CHUNK // width) if is_host(self.snapshot.device) else requests
        parts = []
        for start in range(0, requests, step):
            chunk = slice(start, start + step)
            arms = self._every_arm if rows is None else self._arms(rows[chunk])
            bonus = Bonus(id_weights[chunk], self._alpha, self._caution)
            parts.append(self.snapshot.arms.score(contexts.take(chunk), visitors[chunk], arms, bonus))
        return tuple(torch.cat(part) for part in zip(*parts, strict=True))


def _deliver(jobs: Sequence[Job], results: list[Tensor], unsifted: Tensor | None) -> None:
    fetched = fetch(results if unsifted is None else [*results, unsifted])
    expected, bonus = fetched[:2]
    steps = [fetched[start : start + len(Step._fields)] for start in range(2, len(results), len(Step._fields))]
    for index, job in enumerate(jobs):
        kept: slice | Array = slice(len(job.rows))
        if unsifted is not None:
            job.rows = job.pool.sift(fetched[-1][index])
            kept = positions(fetched[-1][index], job.rows)
        job.expected, job.bonus = expected[index, kept], bonus[index, kept]
        job.levels = [Visit(*[part[index] for part in step]) for step in steps]
