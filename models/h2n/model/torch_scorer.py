"""The scorer for any network on any device. On a GPU a batch is one copy in, both levels, and one copy out."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from h2n.arrays import Array
from h2n.catalog import CatalogView
from h2n.column import Column
from h2n.device import fetch, is_host, send
from h2n.features.block import Block
from h2n.model.bonus import TERMS, VARIANCE
from h2n.model.inputs import Contexts
from h2n.model.network import forward, pooled_gradients
from h2n.model.scorer import Batch, Candidates, Grid, Scorer, Users
from h2n.model.snapshot import Snapshot
from h2n.settings import Settings

# A CPU is fastest while the hidden layer fits its cache. On a GPU the limit is memory.
_ARMS_PER_BATCH = {True: 4096, False: 2**21}
_USUAL_FILTERED_ARMS = 1024


class TorchScorer(Scorer):
    def __init__(self, settings: Settings, snapshot: Snapshot, catalog: CatalogView) -> None:
        super().__init__(settings, snapshot, catalog)
        self._is_host = is_host(snapshot.device)
        self.arrays = np if self._is_host else torch
        self._item_terms, self._pair_keys, self._pair_signals, self._signal_prior = snapshot.tables_on_device
        # New items have terms of their own, after the table's. For each row of the catalogue: which, or 0.
        self._new_terms: Tensor | None = None
        if len(self.new_rows):
            places = (self.is_new.cumsum() + len(self._item_terms) - 1) * self.is_new
            self._new_terms, terms = (
                torch.from_numpy(a).to(snapshot.device) for a in (places, self.item_terms_of_new(self.new_rows))
            )
            self._item_terms = torch.cat([self._item_terms, terms])

    def batch_size(self, *, is_filtered: bool) -> int:
        arms = self.catalog.count
        if is_filtered and self.snapshot.settings.tuning.inputs != "concatenated":
            arms = max(_USUAL_FILTERED_ARMS, self.settings.top_categories * self.levels[0].children.width)
        return max(1, _ARMS_PER_BATCH[self._is_host] // max(1, arms))

    @torch.inference_mode()
    def load(
        self, users: Users, pool_sizes: Sequence[int], arrays: Sequence[Array], members: Sequence[Array] = ()
    ) -> tuple[Batch, Sequence[Grid]]:
        everything = [*users.block, users.visitors, self._count_weights(pool_sizes), *members, *arrays]
        vectors, tokens, values, visitors, count_weights, *rest = send(everything, self.snapshot.device)
        contexts = self.snapshot.inputs.contexts(Block(vectors, tokens, values))
        summaries = self._summarise(contexts, *rest[: len(members)]) if members else []
        batch = Batch(*contexts, visitors, count_weights, self._grids(*summaries))
        return batch, self._grids(*rest[len(members) :])

    def node_inputs(self, batch: Batch, depth: int, nodes: Tensor) -> tuple[Tensor, Tensor]:
        """The exploitation network's input, and its prior."""
        level = self.levels[depth]
        if batch.summaries:
            summaries = torch.as_tensor(batch.summaries[depth]).take_along_dim(nodes[..., None], 1)
        else:
            nodes = nodes[:1] if level is self.levels[-1] else nodes  # every request starts from the same nodes
            summaries = level.summary.tensor[nodes]
        return self.snapshot.inputs.nodes(Contexts(batch.own, batch.query), summaries, level.token.tensor[nodes])

    def arm_inputs(self, batch: Batch, rows: Tensor, evidence: Array | None) -> tuple[Tensor, Tensor, Tensor]:
        """The arm network's input, its prior, and what counts add to the variance."""
        block = self.catalog.items.block.take(rows.reshape(-1))
        vectors, id_rows = self.snapshot.inputs.items(block)
        if self._new_terms is not None:
            id_rows = torch.maximum(id_rows, self._new_terms[rows.reshape(-1)])
        terms = self._item_terms.index_select(0, id_rows).view(*rows.shape, -1)
        # A pair lives in the slot that its low bits name, or nowhere.
        pairs = block.tokens[:, 0].reshape(rows.shape) ^ batch.visitors[:, None]
        slots = pairs & (len(self._pair_keys) - 1)
        signals = torch.cat([terms[..., :-TERMS], self._pair_signals[slots * (self._pair_keys[slots] == pairs)]], -1)
        if evidence is not None:
            signals = torch.cat([signals, torch.from_numpy(evidence).to(signals.device)], -1)
        x, dot = self.snapshot.inputs.arms(Contexts(batch.own, batch.query), vectors.view(*rows.shape, -1), signals)
        variance = terms[..., VARIANCE] * batch.count_weights
        return x, signals @ self._signal_prior + self._dot_prior * dot, variance

    @torch.inference_mode()
    def score_nodes(self, batch: Batch, depth: int, nodes: Grid) -> tuple[Grid, Grid]:
        x, prior = self.node_inputs(batch, depth, torch.as_tensor(nodes))
        weights = self.snapshot.network(f"exploitation{depth}")
        expected, layer_inputs = forward(weights, x)
        gain = torch.zeros_like(expected)
        if self.settings.tuning.category_exploration:
            gain = forward(self.snapshot.network(f"exploration{depth}"), pooled_gradients(weights, layer_inputs))[0]
        return self._grids(expected.add_(prior), gain)

    @torch.inference_mode()
    def score_arms(self, candidates: Candidates) -> tuple[Grid, Grid]:
        x, prior, variance = self.arm_inputs(candidates.batch, torch.as_tensor(candidates.rows), candidates.evidence)
        expected, layer_inputs = forward(self.snapshot.network("arm"), x)
        variance += self.snapshot.covariance.variance(layer_inputs)
        return self._grids(expected.add_(prior), variance.sqrt_().mul_(self._alpha))

    def grid(self, column: Column) -> Grid:
        return column.host if self._is_host else column.tensor

    def fetch(self, grids: list[Grid]) -> list[Array]:
        return grids if self._is_host else fetch(grids)

    def _grids(self, *tensors: Tensor) -> tuple[Grid, ...]:
        return tuple(tensor.numpy() for tensor in tensors) if self._is_host else tensors

    def _summarise(self, contexts: Contexts, requests: Tensor, rows: Tensor, *nodes: Tensor) -> list[Tensor]:
        """Eq. 4 as written, over each request's own inputs. It reads every arm."""
        inputs, count = self.snapshot.inputs, len(contexts.own)
        items = inputs.items(self.catalog.items.block.take(rows))[0][:, None]
        x = inputs.arms(contexts.take(requests), items, items[..., :0])[0][:, 0].double()
        powers = torch.cat([x, x.square(), torch.ones_like(x[:, :1])], 1)
        summaries = []
        for level, level_nodes in zip(self.levels, nodes, strict=True):
            sums = x.new_zeros(count * len(level.names), powers.shape[1])
            sums.index_add_(0, requests * len(level.names) + level_nodes, powers)
            mean, square = (sums[:, :-1] / sums[:, -1:].clamp_min(1)).chunk(2, 1)
            deviation = (square - mean.square()).clamp_min_(0).sqrt_()
            summaries.append(torch.cat([mean, deviation], 1).float().view(count, len(level.names), -1))
        return summaries
