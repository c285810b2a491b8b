"""How a context and an item, or a context and a category, become a network's input.

Shapes: R requests, n arms or nodes each. A leading 1 in place of R is shared by all the requests.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from h2n.encoding.block import Block, sketch
from h2n.encoding.ids import IdTable
from h2n.encoding.tokens import SKETCH_SIZE
from h2n.model.layout import Layout, layouts
from h2n.model.network import normalise
from h2n.model.sizes import LONGEST_MAPPED, Lengths

VECTOR_CLIP = 4.0
# The learned map is stored at this fraction of its size, which weakens the weight penalty on it.
BRIDGE_GAIN = 3.0
PAPER_CONSTANT = 0.01
# Until labels say otherwise, nodes whose arms differ most for this context are the most promising.
SPREAD_PRIOR = 0.5


class Contexts(NamedTuple):
    """`own` describes the context. `query` lies in the items' space, and their product is the interaction."""

    own: Tensor
    query: Tensor

    def take(self, index: Tensor) -> "Contexts":
        return Contexts(self.own[index], self.query[index])


class Looked(NamedTuple):
    """A block after all that training cannot change: scaled vectors, and the rows and weights of its tokens."""

    vectors: Tensor
    rows: Tensor
    weights: Tensor


@dataclass(frozen=True)
class Side:
    scale: Tensor
    table: IdTable

    def look_up(self, block: Block) -> Looked:
        vectors = self.scaled(block.vectors)
        if not block.tokens.shape[1]:
            return Looked(vectors, block.tokens, block.values)
        rows = self.table.rows(block.tokens)
        return Looked(vectors, rows, self.table.weights(rows, block.values))

    def embed(self, looked: Looked) -> Tensor:
        return torch.cat([looked.vectors, self.table.embed(looked.rows, looked.weights)], -1)

    def scaled(self, vectors: Tensor) -> Tensor:
        if vectors.shape[-1] != len(self.scale):
            # The first vectors reach the catalogue before a model that knows their length is published.
            return vectors.new_zeros(*vectors.shape[:-1], len(self.scale))
        return (vectors * self.scale).clamp_(-VECTOR_CLIP, VECTOR_CLIP)


class Interactions:
    """The `default` preset's inputs, as layout.py declares them.

    The query is the context itself where the two sides can share axes, plus a learned linear map where they do not.
    """

    def __init__(self, context: Side, item: Side, bridge: Tensor, gain: Tensor, signals: int) -> None:
        self.context, self.item = context, item
        self.bridge, self.gain = bridge, gain
        self._lengths = Lengths(len(context.scale), len(item.scale))
        self.arm_layout, self.node_layout = layouts(*self._lengths, item.table.embedding.shape[1], signals)
        self.arm_gains = torch.from_numpy(self.arm_layout.gains).to(bridge.device)
        self._node_gains = torch.from_numpy(self.node_layout.gains).to(bridge.device)

    def look_up_contexts(self, block: Block) -> Looked:
        looked = self.context.look_up(block)
        if looked.rows.shape[1] > 1:
            # However many features a context has, their sum keeps the length of one.
            weights = looked.weights.mul_(looked.rows != 0)
            weights.div_(torch.linalg.vector_norm(weights, dim=1, keepdim=True).clamp_min_(1))
        return looked

    def contexts(self, block: Block) -> Contexts:
        own = self.context.embed(self.look_up_contexts(block))
        return Contexts(own, self.query(own))

    def query(self, own: Tensor) -> Tensor:
        return torch.addmm(self.shared_axes(own) * self.gain, fold(own), self.bridge, alpha=BRIDGE_GAIN)

    def shared_axes(self, own: Tensor) -> Tensor:
        if self._lengths.context == self._lengths.item:
            return own
        return pad(own[:, self._lengths.context :], (self._lengths.item, 0))

    def items(self, block: Block) -> Tensor:
        return self.item.embed(self.item.look_up(block))

    def arms(self, contexts: Contexts, items: Tensor, signals: Tensor) -> tuple[Tensor, Tensor]:
        """The arm network's input, [R, n, size] or for one item each [R, size], and `query . item`."""
        x, dot = _join(self.arm_layout, contexts, items, signals=signals)
        return x.mul_(self.arm_gains), dot

    def describe_nodes(self, summaries: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """What no context changes of each node: its mean item, its items' variance, and the rest of its summary."""
        mean, deviation = summaries[..., :-1].chunk(2, -1)
        spread = self.item.scaled(deviation[..., :-SKETCH_SIZE])
        learned = self.item.table.embedding[self.item.table.rows(tokens)]
        centre = torch.cat([self.item.scaled(mean[..., :-SKETCH_SIZE]), learned], -1)
        rest = torch.cat([spread, mean[..., -SKETCH_SIZE:], deviation[..., -SKETCH_SIZE:], summaries[..., -1:] / 2], -1)
        return centre, spread.square(), rest

    def nodes(self, contexts: Contexts, summaries: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """The exploitation network's input, [R, n, size], and its prior."""
        centre, variance, rest = self.describe_nodes(summaries, tokens)
        spread = (variance @ contexts.query[:, : self._lengths.item, None].square()).sqrt_()
        x, _ = _join(self.node_layout, contexts, centre, summary=rest, dot_spread=spread)
        return x.mul_(self._node_gains), spread[..., 0] * SPREAD_PRIOR


class Concatenation:
    """The paper's input: [context, item, 0.01], normalised. A side without vectors uses its tokens' fixed sketch."""

    def __init__(self, context: Side, item: Side) -> None:
        self.context, self.item = context, item

    def contexts(self, block: Block) -> Contexts:
        own = block.vectors if len(self.context.scale) else sketch(block)
        return Contexts(own, own)

    def items(self, block: Block) -> Tensor:
        if not (length := len(self.item.scale)):
            return sketch(block)
        return block.vectors if block.vectors.shape[1] == length else self.item.scaled(block.vectors)

    def arms(self, contexts: Contexts, items: Tensor, signals: Tensor | None = None) -> tuple[Tensor, Tensor]:
        shape = len(contexts.own), items.shape[1], -1
        constant = items.new_full((*shape[:2], 1), PAPER_CONSTANT)
        x = normalise(torch.cat([contexts.own[:, None].expand(shape), items.expand(shape), constant], -1))
        return x, x.new_zeros(shape[:2])

    def nodes(self, contexts: Contexts, summaries: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """The summaries are Eq. 4 over this round's inputs, and are used as they are."""
        return summaries, summaries.new_zeros(summaries.shape[:-1])


Inputs = Interactions | Concatenation


def fold(own: Tensor) -> Tensor:
    if own.shape[1] <= LONGEST_MAPPED:
        return own
    return pad(own, (0, -own.shape[1] % LONGEST_MAPPED)).view(len(own), -1, LONGEST_MAPPED).sum(1)


def _join(layout: Layout, contexts: Contexts, items: Tensor, **parts: Tensor) -> tuple[Tensor, Tensor]:
    own, query = (each[:, None] for each in contexts) if items.ndim == 3 else contexts
    product = query * items
    dot = product.sum(-1, keepdim=True)
    parts.update(context=own, item=items, product=product, dot=dot, constant=torch.ones_like(dot))
    ordered, shape = (parts[name] for name in layout.inputs), dot.shape[:-1]
    whole = [part if part.shape[:-1] == shape else part.expand(*shape, -1) for part in ordered]
    return torch.cat(whole, -1), dot.squeeze(-1)
