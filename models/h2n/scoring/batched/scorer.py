"""A batch's way through the device. No shape depends on a score, so nothing is waited for until a stage ends."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import torch

from h2n.catalog import CatalogView
from h2n.catalog.level import Level
from h2n.encoding.block import Block, HostBlock
from h2n.model.snapshot import Snapshot
from h2n.retrieval.candidates import Query
from h2n.retrieval.pool import Pool
from h2n.runtime.arrays import Array
from h2n.runtime.device import fetch, is_host, send
from h2n.schema.settings import Settings
from h2n.scoring.batched.networks import Batch, Networks
from h2n.scoring.scorer import Candidates, Filtered, Scorer, Scores, Step

# A CPU is fastest while the hidden layer fits its cache. On a GPU the limit is memory.
_ARMS_PER_BATCH = {True: 4096, False: 2**21}


class TorchScorer(Scorer):
    def __init__(self, settings: Settings, snapshot: Snapshot, catalog: CatalogView) -> None:
        super().__init__(settings, snapshot, catalog)
        self.networks, self._is_paper = Networks(self), snapshot.settings.tuning.inputs == "concatenated"

    @torch.inference_mode()
    def filter(self, contexts: HostBlock, queries: Sequence[Query]) -> list[Filtered | None]:
        alike: defaultdict[int, list[int]] = defaultdict(list)
        for index, query in enumerate(queries):
            if query.is_filtered:
                alike[query.widening].append(index)
        found: dict[int, Filtered] = {}
        for indices in alike.values():
            # The paper's Eq. 4 reads every arm.
            for batch in self._batches(indices, self.catalog.count if self._is_paper else len(self.levels[-1])):
                found.update(zip(batch, self._filter(_take(contexts, batch), [queries[n] for n in batch]), strict=True))
        return list(map(found.get, range(len(queries))))

    @torch.inference_mode()
    def score(self, contexts: HostBlock, queries: Sequence[Query], candidates: Iterable[Candidates]) -> list[Scores]:
        found, candidates = [], list(candidates)
        for batch in self._batches(range(len(queries)), max(len(each.rows) for each in candidates)):
            figures = self._score(_take(contexts, batch), [candidates[n] for n in batch])
            for n, (expected, bonus) in zip(batch, figures, strict=True):
                rows, matrix, steps = candidates[n]
                leaders = (
                    self._leaders(rows, expected + bonus, steps[0].kept) if steps and queries[n].is_traced else None
                )
                found.append(Scores(rows, rows, matrix, expected, bonus, steps, leaders))
        return found

    def _filter(self, contexts: HostBlock, queries: Sequence[Query]) -> list[Filtered]:
        masks = _open_nodes(self.levels, [query.open_leaves for query in queries])
        members = _memberships([query.pool for query in queries]) if self._is_paper else []
        *block, nodes = (sent := send([*contexts, self.levels[-1].nodes, *masks, *members], self.snapshot.device))[:4]
        embedded, is_open = self.snapshot.inputs.contexts(Block(*block)), sent[4 : 4 + len(masks)]
        batch = Batch(embedded, self.networks.summarise(embedded, *sent[4 + len(masks) :]) if members else ())
        nodes, steps = nodes.expand(len(queries), -1), list[Step]()
        for depth, level in reversed(list(enumerate(self.levels))):
            beam = self.beams[depth] * queries[0].widening
            expected, gain = self.networks.score_nodes(batch, depth, nodes)
            nodes = nodes * is_open[depth].gather(1, nodes) if is_open else nodes
            best = nodes.gather(1, torch.where(nodes != 0, -expected - gain, torch.inf).argsort(stable=True))
            kept = best[:, :beam]
            summaries = batch.summaries[depth].take_along_dim(kept[..., None], 1) if batch.summaries else gain[:, :0]
            steps.insert(0, Step(nodes, expected, gain, kept, summaries))
            nodes = level.children.tensor[kept].flatten(1) if depth else best[:, : beam * max(q.reach for q in queries)]
        leaves, *parts = fetch([nodes, *(part for step in steps for part in step)])
        fetched = [parts[at : at + len(Step._fields)] for at in range(0, len(parts), len(Step._fields))]
        return [
            Filtered([Step(*(part[n] for part in step)) for step in fetched], leaves[n, : beam * query.reach].copy())
            for n, query in enumerate(queries)
        ]

    def _score(self, contexts: HostBlock, candidates: Sequence[Candidates]) -> list[tuple[Array, Array]]:
        lengths, signals = [len(each.rows) for each in candidates], len(self.snapshot.signals)
        rows = np.zeros((len(lengths), max(1, *lengths)), np.int64)
        columns = np.zeros((*rows.shape, signals + 1), np.float32)
        for n, each in enumerate(candidates):
            rows[n, : lengths[n]], columns[n, : lengths[n]] = each.rows, each.matrix[:, -2 - signals : -1]
        *block, sent_rows, sent = send([*contexts, rows, columns], self.snapshot.device)
        embedded = self.snapshot.inputs.contexts(Block(*block))
        expected, bonus = fetch(self.networks.score_arms(embedded, sent_rows, sent[..., :-1], sent[..., -1]))
        return [(expected[n, :length], bonus[n, :length]) for n, length in enumerate(lengths)]

    def _leaders(self, rows: Array, bounds: Array, leaves: Array) -> Array:
        is_within = (self.catalog.tree.homes.host[rows] == leaves[:, None, None]).any(2) & (leaves[:, None] != 0)
        leaders: Array = np.where(is_within, bounds, -np.inf).max(1, initial=-np.inf)
        return leaders

    def _batches(self, indices: Sequence[int], arms: int) -> Iterator[list[int]]:
        size = max(1, _ARMS_PER_BATCH[is_host(self.snapshot.device)] // max(1, arms))
        return (list(indices[start : start + size]) for start in range(0, len(indices), size))


def _take(contexts: HostBlock, batch: list[int]) -> HostBlock:
    return HostBlock(*(part[batch] for part in contexts))


def _open_nodes(levels: Sequence[Level], open_leaves: Sequence[Array | None]) -> list[Array]:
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


def _memberships(pools: Sequence[Pool]) -> list[Array]:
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
