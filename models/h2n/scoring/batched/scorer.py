"""A batch's way through the device. No shape depends on a score, so nothing is waited for until the end."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import islice
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from h2n.catalog import CatalogView
from h2n.encoding.block import Block, HostBlock
from h2n.history.affinity import HistoryModel
from h2n.history.events import NO_EVENTS
from h2n.history.evidence import MOST_PROPOSED
from h2n.model import Snapshot
from h2n.model.fading import find_fades
from h2n.retrieval.candidates import Query
from h2n.runtime.arrays import Array
from h2n.runtime.device import fetch, is_host, send
from h2n.schema.settings import Settings
from h2n.scoring.batched.history import Profiles, Resident, Tastes, first, read_tastes
from h2n.scoring.batched.networks import Batch, Networks
from h2n.scoring.batched.pools import Pools, memberships, open_nodes, read_pools
from h2n.scoring.scorer import Scorer, Scores, Step, Users

# A CPU is fastest while the hidden layer fits its cache. On a GPU the limit is memory.
_ARMS_PER_BATCH = {True: 4096, False: 2**21}
# A request's sums over this many items with neighbours take as much memory as one arm.
_ITEMS_PER_ARM = 16
_resident = WeakKeyDictionary[HistoryModel, Resident]()


class TorchScorer(Scorer):
    def __init__(self, settings: Settings, snapshot: Snapshot, catalog: CatalogView) -> None:
        super().__init__(settings, snapshot, catalog)
        self.networks, self._is_paper = Networks(self), snapshot.settings.tuning.inputs == "concatenated"
        if snapshot.history is not None and snapshot.history not in _resident:
            _resident[snapshot.history] = Resident(snapshot.history, snapshot.device)

    @torch.inference_mode()
    def score(self, users: Users, queries: Sequence[Query]) -> list[Scores]:
        alike: defaultdict[tuple[bool, int], list[int]] = defaultdict(list)
        for index, query in enumerate(queries):
            alike[query.is_filtered, query.widening].append(index)
        scores: dict[int, Scores] = {}
        for indices in alike.values():
            size = self._batch_size([queries[index] for index in indices])
            for start in range(0, len(indices), size):
                batch = indices[start : start + size]
                some = Users(HostBlock(*(part[batch] for part in users.block)), users.visitors[batch])
                scores.update(zip(batch, self._score_batch(some, [queries[index] for index in batch]), strict=True))
        return [scores[index] for index in range(len(queries))]

    def _score_batch(self, users: Users, queries: Sequence[Query]) -> list[Scores]:
        arrays, link_counts = self._read(users, queries)
        sent = iter(send([array for group in arrays.values() for array in group], self.snapshot.device))
        loaded = {name: list(islice(sent, len(group))) for name, group in arrays.items()}

        contexts, (rows, visitors, count_weights) = (
            self.snapshot.inputs.contexts(Block(*loaded["block"])),
            loaded["own"],
        )
        summaries = self.networks.summarise(contexts, *loaded["members"]) if "members" in loaded else ()
        batch, profiles, steps, evidence = Batch(contexts, visitors, count_weights, summaries), None, list[Step](), None
        if self.snapshot.history is not None:
            profiles = Profiles(_resident[self.snapshot.history], Tastes(*loaded["tastes"]), link_counts)
        if queries[0].is_filtered:
            steps, rows = self._retrieve(batch, profiles, loaded, queries)
        if profiles is not None:
            tokens, (sets, categories, lifts, taken) = self.catalog.items.tokens.tensor[rows, 0], self._categories
            evidence = profiles.signals(tokens, sets[rows], categories, self._category_count, lifts)[..., taken]
        expected, bonus = self.networks.score_arms(batch, rows, evidence)

        leaders = expected[:, :0]
        if steps and any(query.is_traced for query in queries):
            homes, kept = self.catalog.tree.homes.tensor[rows][:, None], steps[0].kept[..., None, None]
            in_leaf = ((homes == kept) & (kept != 0)).any(3)
            leaders = torch.where(in_leaf, (expected + bonus)[:, None], -torch.inf).amax(2)
        found = [rows, expected, bonus, expected[:, :0] if evidence is None else evidence, leaders]
        fetched = fetch([*found, *(part for step in steps for part in step)])
        return [
            self._scores(query, users.visitors.item(n), [part[n] for part in fetched])
            for n, query in enumerate(queries)
        ]

    def _read(self, users: Users, queries: Sequence[Query]) -> tuple[dict[str, Sequence[Array]], list[int]]:
        """All that the device needs of a batch, and the number of its tastes' links of each kind."""
        pools, link_counts = [query.pool for query in queries], list[int]()
        count_weights = np.array([[self.count_weight(pool.count)] for pool in pools], np.float32)
        arrays: dict[str, Sequence[Array]] = {"block": users.block}
        arrays["own"] = _padded([query.rows for query in queries]), users.visitors, count_weights
        if self.snapshot.history is not None:
            histories = [NO_EVENTS if query.request.history is None else query.request.history for query in queries]
            arrays["tastes"], link_counts = read_tastes(_resident[self.snapshot.history], self.catalog.items, histories)
        if queries[0].is_filtered:
            arrays["pools"] = read_pools(pools)
            arrays["open"] = open_nodes(self.levels, [query.open_leaves for query in queries])
            arrays["search"] = self.levels[-1].nodes, np.array([[query.reach] for query in queries])
            if self._is_paper:
                arrays["members"] = memberships(pools)
        return arrays, link_counts

    def _retrieve(
        self, batch: Batch, profiles: Profiles | None, loaded: Mapping[str, list[Tensor]], queries: Sequence[Query]
    ) -> tuple[list[Step], Tensor]:
        """Lines 5 to 7 of Algorithm 1: the steps from the leaves up, and the candidates, ascending."""
        pools, (nodes, reaches), steps = Pools(*loaded["pools"]), loaded["search"], []
        nodes, longest = nodes.expand(len(queries), -1), max(query.reach for query in queries)
        for depth, level in reversed(list(enumerate(self.levels))):
            beam = self.beams[depth] * queries[0].widening
            expected, gain = self.networks.score_nodes(batch, depth, nodes)
            if masks := loaded["open"]:
                nodes = nodes * masks[depth].gather(1, nodes)
            order = torch.where(nodes != 0, -expected - gain, torch.inf).argsort(stable=True)
            kept = opened = nodes.gather(1, order[:, :beam])
            summaries = batch.summaries[depth].take_along_dim(kept[..., None], 1) if batch.summaries else gain[:, :0]
            steps.append(Step(nodes, expected, gain, kept, summaries))
            if not depth and longest > 1:
                opened = nodes.gather(1, order[:, : beam * longest])
                opened *= torch.arange(opened.shape[1], device=opened.device) < beam * reaches
            nodes = level.children.tensor[opened].flatten(1)
        if len(pools.octets):
            nodes = first(nodes, pools.match(nodes), beam * level.children.width)

        sources = [nodes, loaded["own"][0]]
        if profiles is not None:
            rows_of_items, is_eligible = self._eligibility
            sources.append(
                profiles.proposals(rows_of_items, lambda rows: pools.hold(rows, is_eligible, self._categories[0]))
            )
        rows = torch.cat(sources, 1).sort().values
        is_kept = pools.allow(rows)
        is_kept[:, 1:] &= rows[:, 1:] != rows[:, :-1]
        rows = (rows * is_kept).sort().values
        # A GPU scores the padding too, as it would have to wait to learn how much there is.
        return steps[::-1], rows[:, min(-1, -int((rows != 0).sum(1).max())) :] if is_host(rows.device) else rows

    def _scores(self, query: Query, visitor: int, parts: Sequence[Array]) -> Scores:
        start, size = parts[0].searchsorted(1), len(Step._fields)
        rows, expected, bonus, signals = (part[start:] for part in parts[:4])
        evidence, fades = None if self.snapshot.history is None else signals, None
        if self.may_fade(query):
            snapshot, uncounted = self.snapshot, query.request.uncounted_showings
            fades = find_fades(
                snapshot.ignored, snapshot.signals, self.catalog.items, visitor, uncounted, rows, evidence
            )
        steps = [Step(*parts[at : at + size]) for at in range(5, len(parts), size)]
        return Scores(
            rows, rows, expected, bonus, evidence, fades, steps, parts[4] if steps and query.is_traced else None
        )

    def _batch_size(self, queries: Sequence[Query]) -> int:
        arms = max(len(query.rows) for query in queries)
        if queries[0].is_filtered:
            in_leaves = self.beams[0] * queries[0].widening * self.levels[0].children.width
            arms += self.catalog.count if self._is_paper else in_leaves + MOST_PROPOSED
        if self.snapshot.history is not None:
            arms += _resident[self.snapshot.history].count // _ITEMS_PER_ARM
        return max(1, _ARMS_PER_BATCH[is_host(self.snapshot.device)] // max(1, arms))

    @cached_property
    def _categories(self) -> list[Tensor]:
        """Each row's list, each list's categories and its lift, and the history's signals that the model takes."""
        items = self.catalog.items
        sets, categories = items.category_set.host, items.numbered_categories()[0].astype(np.int64)
        return self._moved(sets, categories, self.category_lifts(), self.snapshot.signals.of_history)

    @cached_property
    def _category_count(self) -> int:
        return len(self.catalog.items.numbered_categories()[1])

    @cached_property
    def _eligibility(self) -> list[Tensor]:
        return self._moved(np.append(self.rows_of_items, 0), self.catalog.is_eligible)

    def _moved(self, *arrays: Array) -> list[Tensor]:
        return [torch.from_numpy(array).to(self.snapshot.device) for array in arrays]


def _padded(parts: Sequence[Array]) -> Array:
    padded = np.zeros((len(parts), max(1, *map(len, parts))), np.int64)
    for rows, part in zip(padded, parts, strict=True):
        rows[len(rows) - len(part) :] = part
    return padded
