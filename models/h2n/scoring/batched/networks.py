"""The three networks on a batch, for any inputs, depth and covariance. Shapes: R requests, n arms or nodes each."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from h2n.model.inputs import Contexts
from h2n.model.network import forward, pooled_gradients
from h2n.scoring.scorer import Scorer


class Batch(NamedTuple):
    """The contexts, embedded. `summaries` is Eq. 4 per level, [R, nodes, size], where it depends on the request."""

    contexts: Contexts
    summaries: Sequence[Tensor] = ()


class Networks:
    def __init__(self, scorer: Scorer) -> None:
        snapshot = self._snapshot = scorer.snapshot
        self._catalog, self._levels = scorer.catalog, scorer.levels
        self._alpha, self._dot_prior = scorer.alpha, scorer.dot_prior
        self._explores = scorer.settings.tuning.category_exploration
        self._signal_prior = torch.from_numpy(snapshot.signals.prior(snapshot.totals)).to(snapshot.device)

    def node_inputs(self, batch: Batch, depth: int, nodes: Tensor) -> tuple[Tensor, Tensor]:
        """The exploitation network's input, and its prior."""
        level = self._levels[depth]
        if batch.summaries:
            summaries = batch.summaries[depth].take_along_dim(nodes[..., None], 1)
        else:
            nodes = nodes[:1] if level is self._levels[-1] else nodes  # every request starts from the same nodes
            summaries = level.summary.tensor[nodes]
        return self._snapshot.inputs.nodes(batch.contexts, summaries, level.token.tensor[nodes])

    def arm_inputs(self, contexts: Contexts, rows: Tensor, signals: Tensor) -> tuple[Tensor, Tensor]:
        """The arm network's input, and its prior."""
        inputs = self._snapshot.inputs
        vectors = inputs.items(self._catalog.items.block.take(rows.reshape(-1)))
        x, dot = inputs.arms(contexts, vectors.view(*rows.shape, -1), signals)
        return x, signals @ self._signal_prior + self._dot_prior * dot

    def score_nodes(self, batch: Batch, depth: int, nodes: Tensor) -> tuple[Tensor, Tensor]:
        """Line 6 of Algorithm 1: each node's expected reward, and the gain that exploring it promises."""
        x, prior = self.node_inputs(batch, depth, nodes)
        weights = self._snapshot.network(f"exploitation{depth}")
        expected, layer_inputs = forward(weights, x)
        gain = torch.zeros_like(expected)
        if self._explores:
            gain = forward(self._snapshot.network(f"exploration{depth}"), pooled_gradients(weights, layer_inputs))[0]
        return expected.add_(prior), gain

    def score_arms(self, contexts: Contexts, rows: Tensor, signals: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
        """Line 9: each arm's expected reward and its bonus. `variance` is what counts add."""
        x, prior = self.arm_inputs(contexts, rows, signals)
        expected, layer_inputs = forward(self._snapshot.network("arm"), x)
        return expected.add_(prior), self._snapshot.covariance.variance(layer_inputs).add_(variance).sqrt_().mul_(
            self._alpha
        )

    def summarise(self, contexts: Contexts, requests: Tensor, rows: Tensor, *nodes: Tensor) -> list[Tensor]:
        """Eq. 4 as written, over each request's own inputs. It reads every arm."""
        inputs, count = self._snapshot.inputs, len(contexts.own)
        items = inputs.items(self._catalog.items.block.take(rows))[:, None]
        x = inputs.arms(contexts.take(requests), items, items[..., :0])[0][:, 0].double()
        powers = torch.cat([x, x.square(), torch.ones_like(x[:, :1])], 1)
        summaries = []
        for level, level_nodes in zip(self._levels, nodes, strict=True):
            sums = x.new_zeros(count * len(level.names), powers.shape[1])
            sums.index_add_(0, requests * len(level.names) + level_nodes, powers)
            mean, square = (sums[:, :-1] / sums[:, -1:].clamp_min(1)).chunk(2, 1)
            deviation = (square - mean.square()).clamp_min_(0).sqrt_()
            summaries.append(torch.cat([mean, deviation], 1).float().view(count, len(level.names), -1))
        return summaries
