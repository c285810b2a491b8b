"""The CPU's scorer for the `default` network: the torch scorer's numbers, from far fewer operations, in numpy.

It finds every column by its name in the layout. Arms and nodes are [R, numbers, n].
"""

import os
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
import torch
from torch.nn.functional import embedding_bag

from h2n.archive import unnest
from h2n.arrays import Array
from h2n.catalog import CatalogView
from h2n.device import is_host
from h2n.features.block import HostBlock
from h2n.features.ids import NUMBER_CLIP, find_rows
from h2n.model.bonus import TERMS, VARIANCE
from h2n.model.covariance import Diagonal
from h2n.model.inputs import BRIDGE_GAIN, LONGEST_MAPPED, SPREAD_PRIOR, VECTOR_CLIP, Interactions, Side
from h2n.model.layout import Layout
from h2n.model.scorer import Batch, Candidates, Scorer, Users
from h2n.model.signals import SOURCES
from h2n.model.snapshot import Snapshot
from h2n.settings import Settings

# More requests share each call, and fewer keep their arms in the cache.
_REQUESTS_PER_BATCH = 8
_ARMS_PER_BLOCK = 2048
_MOST_CACHED_ROWS = 16_384
# Well above both a tie and the rounding error of a bound.
_MARGIN = 1e-4
# Up to this many tokens, copying their embeddings costs less than a call of torch.
_FEW_TOKENS = 512
_HAS_THREAD_POOL = (os.environ.get("OPENBLAS_NUM_THREADS") or os.environ.get("OMP_NUM_THREADS")) != "1"
_MOST_UNTHREADED_MULTIPLICATIONS = 2**18  # in OpenBLAS


def has_kernel(snapshot: Snapshot) -> bool:
    tuning = snapshot.settings.tuning
    shape = tuning.inputs, tuning.covariance, tuning.depth
    return is_host(snapshot.device) and shape == ("interactions", "diagonal", 2)


class KernelScorer(Scorer):
    def __init__(self, settings: Settings, snapshot: Snapshot, catalog: CatalogView) -> None:
        super().__init__(settings, snapshot, catalog)
        assert isinstance(snapshot.inputs, Interactions)
        assert isinstance(snapshot.covariance, Diagonal)
        self._inputs = inputs = snapshot.inputs
        arrays, layout = snapshot.arrays, inputs.arm_layout
        self._contexts = _Side(inputs.context, unnest("context", arrays))
        self._items = _Side(inputs.item, unnest("item", arrays))
        self._bridge, self._last = BRIDGE_GAIN * arrays["bridge"], arrays["arm.1"][:, 0]
        first_inverse, last_inverse = (part.numpy() for part in snapshot.covariance.inverse)
        # A unit's squared signal is either 0 or its squared output weight, so that folds in too.
        first_inverse, self._last_inverse = first_inverse * self._last**2, last_inverse[:, 0]
        self._units = _FoldedLayer(arrays["arm.0"], layout, 1)
        self._inverse = _FoldedLayer(first_inverse, layout, 2)
        self._all_active = _FoldedLayer(first_inverse.sum(1, keepdims=True), layout, 2)
        self._columns = columns = layout.folded.columns
        start = columns["signals"].start
        self._item_signals, self._pair_signals, self._evidence = (
            slice(start + each.start, start + each.stop) for each in map(snapshot.signals.columns, SOURCES)
        )
        prior = np.zeros(layout.folded.size, np.float32)
        prior[columns["dot"]], prior[columns["signals"]] = self._dot_prior, snapshot.signals.prior(snapshot.totals)
        self._with_prior = slice(int((prior != 0).argmax()), None)
        self._prior, self._size = prior[self._with_prior], len(prior)
        self._pairs = snapshot.pair_signals.T
        self._arms = _RowCache(len(catalog.items.ids))

    def batch_size(self, *, is_filtered: bool) -> int:
        # Unfiltered requests can differ a thousandfold in size, so they share nothing.
        return _REQUESTS_PER_BATCH if is_filtered else 1

    def load(
        self, users: Users, pool_sizes: Sequence[int], arrays: Sequence[Array], members: Sequence[Array] = ()
    ) -> tuple[Batch, Sequence[Array]]:
        own = np.zeros((len(pool_sizes), self._contexts.size), np.float32)
        self._contexts.embed(users.block, own, bounded=True)
        query = _product(own[:, :LONGEST_MAPPED], self._bridge)
        for start in range(LONGEST_MAPPED, own.shape[1], LONGEST_MAPPED):
            query += _product(own[:, start : start + LONGEST_MAPPED], self._bridge[: own.shape[1] - start])
        shared = own.shape[1] if self._contexts.length == self._items.length else own.shape[1] - self._contexts.length
        query[:, -shared:] += self.snapshot.arrays["gain"] * own[:, -shared:]
        return Batch(own, query, users.visitors, self._count_weights(pool_sizes)), arrays

    def score_nodes(self, batch: Batch, depth: int, nodes: Array) -> tuple[Array, Array]:
        (layer, cache), layout, arrays = self._levels[depth], self._inputs.node_layout.folded, self.snapshot.arrays
        described = cache.take(nodes, lambda some: self._describe_nodes(depth, some))
        x, variance = described[:, : layout.size], described[:, layout.size :]
        x[:, layout.columns["dot"]] = _product(batch.query[:, None], x[:, layout.columns["item"]])
        spread = np.sqrt(np.square(batch.query[:, None, : variance.shape[1]]) @ variance)
        x[:, layout.columns["dot_spread"]] = spread
        units, last = _product(layer.fold(batch.own, batch.query), x), arrays[f"exploitation{depth}.1"]
        pooled = np.empty((len(units), 2 * len(last), units.shape[2]), np.float32)
        # Against zeros of the same shape, numpy's maximum is four times faster than against a number.
        zeros = np.zeros((len(last), units.shape[2]), np.float32)
        hidden = np.maximum(units[:, :-1], zeros, out=pooled[:, len(last) :])
        expected = last[:, 0] @ hidden + SPREAD_PRIOR * spread[:, 0]
        if not self.settings.tuning.category_exploration:
            return expected, np.zeros_like(expected)
        np.multiply(last * units[:, -1:], units[:, :-1] > zeros, out=pooled[:, : len(last)])
        hidden = np.maximum(_product(arrays[f"exploration{depth}.0"].T, pooled), zeros)
        # The network has no biases, so normalising its input only scales its output.
        length = np.maximum(np.sqrt(np.einsum("rgn,rgn->rn", pooled, pooled)), 1e-12)
        return expected, arrays[f"exploration{depth}.1"][:, 0] @ hidden / length

    def score_arms(self, candidates: Candidates) -> tuple[Array, Array]:
        (own, query, visitors, count_weights, _), rows = candidates.batch, candidates.rows
        is_whole = rows.shape == (1, self.catalog.count) and rows[0, 0]
        arms, ids = self._every_arm if is_whole else self._gather(rows)
        x, pair_keys, pairs = arms[:, :-TERMS], self.snapshot.arrays["pairs.keys"], ids ^ visitors[:, None]
        slots = pairs & (len(pair_keys) - 1)
        x[:, self._pair_signals] = self._pairs.take(slots * (pair_keys.take(slots) == pairs), 1).swapaxes(0, 1)
        if candidates.evidence is not None:
            x[:, self._evidence] = candidates.evidence.mT
        x[:, self._columns["dot"]] = _product(query[:, None], x[:, self._columns["item"]])
        expected, variance = self._prior @ x[:, self._with_prior], arms[:, VARIANCE] * count_weights
        starts, zeros = [int(each.searchsorted(1)) for each in rows], np.zeros(rows.shape[1], np.float32)
        for index, weights in enumerate(self._units.fold(own, query)):
            # A block at a time and in place, so that the hidden layer stays in the cache.
            for start in range(starts[index], rows.shape[1], _ARMS_PER_BLOCK):
                block = slice(start, start + _ARMS_PER_BLOCK)
                hidden = _product(weights, x[index, :, block])
                expected[index, block] += _product(self._last, np.maximum(hidden, zeros[block], out=hidden))
                variance[index, block] += _product(self._last_inverse, np.square(hidden, out=hidden))

        # The first layer's share of the variance costs as much as the network. It is at least nothing, and at most
        # what it would be with every unit active. Those bounds leave few arms in the running.
        most = _product(self._all_active.fold(own * own, query * query), (arms * arms)[:, :-TERMS])[:, 0]
        bonus = self._alpha * np.sqrt(variance + most)
        lowest, can_win = expected + self._alpha * np.sqrt(variance), np.zeros(rows.shape, np.bool_)
        for index, (start, highest) in enumerate(zip(starts, expected + bonus, strict=True)):
            bar = _lowest_winning_score(candidates, index, start, lowest[index, start:]) - _MARGIN
            np.greater_equal(highest[start:], bar, out=can_win[index, start:])
        found = requests, places = np.divmod(can_win.ravel().nonzero()[0], rows.shape[1])
        running = x[requests, :, places]
        inputs = np.concatenate(
            [own.take(requests, 0), query.take(requests, 0) * running[:, self._columns["item"]], running], 1
        )
        share = np.vecdot(_product(inputs * inputs, self._inverse.weights), _product(inputs, self._units.weights) > 0)
        bonus[found] = self._alpha * np.sqrt(variance[found] + share)
        return expected, bonus

    @cached_property
    def _levels(self) -> list[tuple["_FoldedLayer", "_RowCache"]]:
        layout, levels = self._inputs.node_layout, []
        for depth, level in enumerate(self.levels):
            # One more unit gives the mean of the inputs, which the pooled gradient needs.
            mean = np.full(layout.size, 1 / layout.size, np.float32)
            first = np.column_stack([self.snapshot.arrays[f"exploitation{depth}.0"], mean])
            levels.append((_FoldedLayer(first, layout, 1), _RowCache(len(level.names))))
        return levels

    @cached_property
    def _every_arm(self) -> tuple[Array, Array]:
        arms, ids = self._gather(self.catalog.eligible_rows[None])
        return arms.copy(), ids

    def _gather(self, rows: Array) -> tuple[Array, Array]:
        return self._arms.take(rows, self._describe_arms), self.catalog.items.tokens.host[:, 0][rows]

    def _describe_arms(self, rows: Array) -> Array:
        """The folded layout, with room for what follows the request, and then the bonus's terms."""
        arms = np.zeros((len(rows), self._size + TERMS), np.float32)
        id_rows = self._items.embed(self.catalog.items.host_block(rows), arms[:, self._columns["item"]], bounded=False)
        terms = self.snapshot.item_terms.take(id_rows[:, 0], 0)
        if len(self.new_rows) and (is_new := self.is_new.take(rows)).any():
            terms[is_new] = self.item_terms_of_new(rows[is_new])
        arms[:, self._item_signals], arms[:, -TERMS:] = terms[:, :-TERMS], terms[:, -TERMS:]
        arms[:, self._columns["constant"]] = 1
        return arms

    def _describe_nodes(self, depth: int, nodes: Array) -> Array:
        """The folded layout, and then the variance of each node's items."""
        level, layout = self.levels[depth], self._inputs.node_layout.folded
        stored = (torch.from_numpy(column.host.take(nodes, 0)) for column in (level.summary, level.token))
        centre, variance, rest = (part.numpy() for part in self._inputs.describe_nodes(*stored))
        x = np.ones((len(nodes), layout.size), np.float32)
        x[:, layout.columns["item"]], x[:, layout.columns["summary"]] = centre, rest
        return np.concatenate([x, variance], 1)


def _lowest_winning_score(candidates: Candidates, index: int, start: int, scores: Array) -> float:
    top = candidates.top[index]
    if top is None or top >= len(scores):
        return -np.inf
    bar = float(scores[scores.argmax()] if top == 1 else np.partition(scores, -top)[-top])
    if candidates.in_leaf is None or not candidates.is_traced[index]:
        return bar
    leaders = np.where(candidates.in_leaf[index, :, start:], scores, -np.inf).max(1).tolist()
    return min([bar, *(best for best in leaders if best > -np.inf)])


class _FoldedLayer:
    """A first layer, with its gains. With `power` 2, its weights are on the squares of the inputs."""

    def __init__(self, weights: Array, layout: Layout, power: int) -> None:
        order = layout.folding_order
        self.weights = weights.take(order, 0) * layout.gains.take(order)[:, None] ** power
        context, product = layout.sizes["context"], layout.sizes["product"]
        self._context, self._product = self.weights[:context], self.weights[context : context + product]
        self._fixed, self._columns = self.weights[None, context + product :], layout.folded.columns

    def fold(self, own: Array, query: Array) -> Array:
        """[R, units, folded layout]. A request's context is a bias, and its product scales the item's weights."""
        weights = self._fixed.repeat(len(own), 0)
        weights[:, self._columns["item"]] += self._product * query[:, :, None]
        weights[:, self._columns["constant"].start] += _product(own, self._context)
        return weights.mT


class _RowCache:
    """For row numbers below `count`. If those are few, all are described at once when as many have been asked for."""

    def __init__(self, count: int) -> None:
        self._count, self._asked = count, 0
        self._every_row: Array | None = None

    def take(self, rows: Array, describe: Callable[[Array], Array]) -> Array:
        """For [R, n] rows, [R, numbers, n] that the caller may change. `describe` gives each row its numbers."""
        if self._every_row is None and self._count <= min(self._asked, _MOST_CACHED_ROWS):
            self._every_row = describe(np.arange(self._count))
        if self._every_row is not None:
            return self._every_row.take(rows, 0).mT
        self._asked += rows.size
        return describe(rows.ravel()).reshape(*rows.shape, -1).mT


class _Side:
    """`Side` in numpy, whose small operations cost a fraction of torch's."""

    def __init__(self, side: Side, arrays: dict[str, Array]) -> None:
        self._keys, self._slots = arrays["keys"], arrays["slots"]
        self._scale, self._embedding = arrays["scale"], arrays["embedding"]
        self._standard = None if side.table.standard is None else side.table.standard.numpy()
        # Clipping comes first, as scaling a wild number could overflow.
        self._bound, self.length = VECTOR_CLIP / self._scale, len(self._scale)
        self.size = self.length + self._embedding.shape[1]

    def embed(self, block: HostBlock, out: Array, *, bounded: bool) -> Array:
        """Fills in `out`, [n, size] zeros, and returns the tokens' rows. `bounded` caps a row's weights at length 1."""
        vectors, tokens, weights = block
        if vectors.shape[1] == self.length:
            out[:, : self.length] = _clip(vectors, self._bound) * self._scale
        if not tokens.shape[1]:
            return tokens
        rows = find_rows(self._keys, self._slots, tokens)
        if self._standard is not None:
            mean, scale = self._standard.take(rows, 1)
            weights = _clip((weights - mean) * scale, NUMBER_CLIP)
        weights = weights.astype(np.float32)
        if bounded and rows.shape[1] > 1:
            weights *= rows != 0
            weights /= np.maximum(np.sqrt(np.vecdot(weights, weights)), 1)[:, None]
        if rows.size <= _FEW_TOKENS:
            out[:, self.length :] = (weights[:, None] @ self._embedding.take(rows, 0))[:, 0]
        else:
            indices, table, factors = map(torch.from_numpy, (rows, self._embedding, weights))
            out[:, self.length :] = embedding_bag(indices, table, per_sample_weights=factors, mode="sum").numpy()
        return rows


def _clip(values: Array, bound: float | Array) -> Array:
    clipped: Array = np.maximum(np.minimum(values, bound), -bound)
    return clipped


def _product(left: Array, right: Array) -> Array:
    """`left @ right`, leaving numpy's thread pool asleep: its fight with torch's makes learning four times slower."""
    if _HAS_THREAD_POOL:
        rows = left.shape[-2] if left.ndim > 1 else 1
        if rows * right.shape[-2] * right.shape[-1] > _MOST_UNTHREADED_MULTIPLICATIONS:
            return torch.matmul(torch.from_numpy(left), torch.from_numpy(right)).numpy()
    result: Array = left @ right
    return result
