"""One pass over the device for a batch of requests: a copy in, both levels, a copy out."""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from h2n.catalog import Catalog
from h2n.catalog.pool import Pool
from h2n.device import Array, fetch, is_host, send
from h2n.features.block import Block, encode_contexts
from h2n.features.history import visitor_keys
from h2n.features.ids import find_row
from h2n.features.tokens import id_token
from h2n.policy.arms import Arms, Bonus
from h2n.policy.categories import CategoryScorer, Step, memberships, open_nodes, summarise_candidates
from h2n.policy.inputs import Contexts
from h2n.policy.snapshot import Snapshot
from h2n.records import Request
from h2n.settings import Settings

# A catalogue up to this size may be embedded whole, once per model.
_MOST_CACHED_ROWS = 16_384
# A CPU is fastest while the hidden layer fits its cache.
_CPU_ARMS_PER_CHUNK = 4096
_FEW = 12
_CAUTION = 0.5
_USER_WEIGHT = 1 / 400
_LEAST_RIVALS = 30
_MOST_RIVALS_WITHOUT_VECTORS = 150


class Visit(NamedTuple):
    """One request's part of a `Step`, on the host."""

    nodes: Array
    exploitation: Array
    exploration: Array
    chosen: Array
    summaries: Array


@dataclass(slots=True)
class Job:
    """Arms to score for one context: `rows`, and with a filter also those of the best open leaves.

    Scoring leaves the distinct eligible arms in `rows`, and fills in the fields after it.
    """

    request: Request
    pool: Pool
    rows: Array
    is_filtered: bool = False
    open_leaves: Array | None = None
    expected: Array = field(init=False)
    bonus: Array = field(init=False)
    levels: list[Visit] = field(default_factory=list)


class Scorer:
    """For one snapshot and one state of a catalogue."""

    def __init__(self, settings: Settings, snapshot: Snapshot, catalog: Catalog) -> None:
        self.settings, self.snapshot, self.catalog = settings, snapshot, catalog
        self.catalog_version = catalog.version
        self.rounds_traced = 0
        self._categories: CategoryScorer | None = None
        self._rarity = snapshot.totals.rarity(settings.tuning)
        self._arms_embedded = 0
        self._every_arm: tuple[Tensor, Tensor] | None = None
        self._eligible_arms: Arms | None = None
        self._shortlist: Array | None = None

    @property
    def shortlist(self) -> Array:
        """Only chosen categories get labels, so the filter can starve a good item. These are always scored."""
        if self._shortlist is None:
            champions = self.catalog.store.rows(self.snapshot.champions)
            champions = champions[self.catalog.is_eligible.host[champions]][: self.settings.tuning.shortlist]
            self._shortlist = np.append(champions, self.catalog.store.rows(self.catalog.newcomers))
        return self._shortlist

    def run(self, jobs: Sequence[Job], seconds: defaultdict[str, float], widening: int = 1) -> None:
        """The jobs are all filtered or all not. `widening` multiplies the number of nodes kept at each level."""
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
        block = encode_contexts(
            [job.request for job in jobs], snapshot.lengths.context, snapshot.settings.feature_types
        )
        id_weights = np.array([[self._id_weights(job)] for job in jobs], np.float32)
        host_rows = np.zeros(0, np.int64) if is_whole else _padded([job.rows for job in jobs])
        visitor_list = visitor_keys(block, [job.request for job in jobs]).reshape(-1, 1, 1)
        vectors, tokens, values, visitors, weights, rows, *rest = send(
            [*block, visitor_list, id_weights, host_rows, *masks, *members], snapshot.device
        )
        contexts = snapshot.inputs.contexts(Block(vectors, tokens, values))
        encoded = time.perf_counter()

        steps: list[Step] = []
        is_sifted = True
        if is_filtered:
            steps, found = self._descend(contexts, rest[: len(masks)], rest[len(masks) :], widening)
            rows = torch.cat([found, rows], 1)
            # A GPU would have to stop and wait for this, so it scores the padding and the repeats too.
            if is_sifted := is_host(snapshot.device):
                for job, job_rows in zip(jobs, rows.numpy(), strict=True):
                    job.rows = job.pool.sift(job_rows)
                rows = torch.from_numpy(_padded([job.rows for job in jobs]))
        descended = time.perf_counter()

        results = [
            *self._score_arms(contexts, visitors, None if is_whole else rows, weights),
            *(part for s in steps for part in s),
        ]
        self._deliver(jobs, results, None if is_sifted else rows)
        seconds["encode"] += encoded - started
        seconds["categories"] += descended - encoded
        seconds["arms"] += time.perf_counter() - descended

    def _id_weights(self, job: Job) -> tuple[float, float, float]:
        """The weights of the item's count term, the newcomer's, and the user's."""
        weight, arrays, of_user = self.settings.tuning.count_bonus**2, self.snapshot.arrays, 0.0
        if job.request.user_id is not None:
            row = find_row(arrays["context.keys"], arrays["context.slots"], id_token(job.request.user_id))
            of_user = _USER_WEIGHT / (self._rarity + arrays["context.recently_labelled"][row])
        return weight / self._rivals(job.pool), weight, weight * of_user

    def _rivals(self, pool: Pool) -> int:
        """The more items are in play, the less it pays to try each. Without vectors, it is the only way to know."""
        if self.snapshot.lengths.item:
            return _LEAST_RIVALS + max(pool.count, len(self.catalog), len(self.snapshot.arrays["item.keys"]))
        return _LEAST_RIVALS + min(pool.count, _MOST_RIVALS_WITHOUT_VECTORS)

    def _descend(
        self, contexts: Contexts, masks: Sequence[Tensor], members: Sequence[Tensor], widening: int
    ) -> tuple[list[Step], Tensor]:
        tuning, top = self.settings.tuning, self.settings.top_categories
        if self._categories is None:
            self._categories = CategoryScorer(self.snapshot, self.catalog, explores=tuning.category_exploration)
        above = self.catalog.refresh().levels[1:]
        beams = [top, *(tuning.top_groups or min(top, (len(level) + 1) // 2) for level in above)]
        summaries = summarise_candidates(self.snapshot, self.catalog, contexts, members) if members else []
        return self._categories.descend(contexts, [beam * widening for beam in beams], masks, summaries)

    def _score_arms(
        self, contexts: Contexts, visitors: Tensor, rows: Tensor | None, id_weights: Tensor
    ) -> tuple[Tensor, ...]:
        tuning, score = self.settings.tuning, self.snapshot.arms.score
        spread = self.snapshot.totals.spread if tuning.scale_bonus else 1.0
        weights = self.settings.bonus_weight * spread, _CAUTION * spread if tuning.count_bonus else 0.0
        requests, width = len(id_weights), len(self.catalog) if rows is None else rows.shape[1]
        step = max(1, _CPU_ARMS_PER_CHUNK // width) if is_host(self.snapshot.device) else requests
        if step >= requests:
            return score(contexts, visitors, self._arms(rows), Bonus(id_weights, *weights))
        parts = []
        for start in range(0, requests, step):
            chunk = slice(start, start + step)
            arms = self._arms(None if rows is None else rows[chunk])
            parts.append(score(contexts.take(chunk), visitors[chunk], arms, Bonus(id_weights[chunk], *weights)))
        return tuple(torch.cat(part) for part in zip(*parts, strict=True))

    def _arms(self, rows: Tensor | None) -> Arms:
        """With no rows, every eligible arm."""
        if rows is None:
            if self._eligible_arms is None:
                features, ids = self._embed(torch.from_numpy(self.catalog.eligible_rows).to(self.snapshot.device))
                self._eligible_arms = Arms(features.T.contiguous()[None], ids[None, None])
            return self._eligible_arms
        flat, stored = rows.view(-1), len(self.catalog.store.ids)
        # Embedding every row pays once this model has served a good part of that many.
        self._arms_embedded += len(flat)
        if self._every_arm is None and stored <= min(_MOST_CACHED_ROWS, 2 * self._arms_embedded - 2 * len(flat)):
            self._every_arm = self._embed(torch.arange(stored, device=flat.device))
        if self._every_arm is None:
            features, ids = self._embed(flat)
        else:
            features, ids = (part.index_select(0, flat) for part in self._every_arm)
        return Arms(features.view(*rows.shape, -1).mT, ids.view(len(rows), 1, -1))

    def _embed(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        block = self.catalog.store.block.take(rows)
        features = self.snapshot.arms.embed(block, self.catalog.is_newcomer.tensor.index_select(0, rows))
        return features, block.tokens.select(1, 0).contiguous()

    def _deliver(self, jobs: Sequence[Job], results: list[Tensor], unsifted: Tensor | None) -> None:
        fetched = fetch(results if unsifted is None else [*results, unsifted])
        expected, bonus = fetched[:2]
        steps = [fetched[start : start + len(Step._fields)] for start in range(2, len(results), len(Step._fields))]
        for index, job in enumerate(jobs):
            kept: slice | Array = slice(len(job.rows))
            if unsifted is not None:
                job.rows = job.pool.sift(fetched[-1][index])
                kept = positions(fetched[-1][index], job.rows)
            job.expected, job.bonus = expected[index, 0, kept], bonus[index, 0, kept]
            job.levels = [Visit(*[part[index] for part in step]) for step in steps]


def positions(rows: Array, wanted: Sequence[int] | Array) -> Array:
    """Where in `rows` each of `wanted` stands."""
    if len(wanted) <= _FEW:
        return np.array([(rows == row).argmax() for row in wanted], np.int64)
    order = np.argsort(rows)
    return order[np.searchsorted(rows, wanted, sorter=order)]


def _padded(lists: Sequence[Array]) -> Array:
    if len(lists) == 1 and len(lists[0]):
        return lists[0][None]
    padded = np.zeros((len(lists), max(1, *map(len, lists))), np.int64)
    for row, values in zip(padded, lists, strict=True):
        row[: len(values)] = values
    return padded
