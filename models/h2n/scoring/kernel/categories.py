"""Lines 5 to 7 of Algorithm 1, compiled: score nodes from the top of the tree down, and keep the best few."""

import numpy as np

from h2n.encoding.lookup import find_row
from h2n.encoding.tokens import SKETCH_SIZE
from h2n.model.inputs import SPREAD_PRIOR
from h2n.runtime.arrays import Array
from h2n.runtime.compiled.lanes import (
    LANES,
    compiled,
    empty_tile,
    full,
    if_positive,
    inlined,
    load,
    maximum,
    new_tile,
    sqrt,
    store,
    u64,
)
from h2n.scoring.kernel.inputs import scale
from h2n.scoring.kernel.layers import fold, multiply, output, weighted_sum
from h2n.scoring.kernel.tables import Catalog, Level, Model, Tables

# The columns of the table of steps, which has a row for each node that was considered, from the top level down.
DEPTH, NODE, EXPLOITATION, EXPLORATION, RANK = range(5)


@compiled
def descend(
    tables: Tables, own: Array, query: Array, open_leaves: Array, widening: int, reach: int
) -> tuple[Array, Array, int]:
    """The table of steps; the best open leaves, `reach` times as many as are kept; and how many are kept."""
    catalog, nodes, steps = tables.catalog, tables.catalog.top_nodes.copy(), np.zeros((0, RANK + 1), np.float32)
    for depth in range(catalog.depth - 1, -1, -1):
        level, count, beam = catalog.levels[depth], 0, tables.beams[depth] * widening
        is_open = _open_nodes(catalog, open_leaves, depth)
        for node in nodes:
            nodes[count] = node
            count += node != 0 and (not len(is_open) or is_open[node])
        scores = _score(tables, level, own, query, nodes[:count])
        best = _in_order(scores, count, beam if depth else beam * reach)

        earlier, steps = steps, np.zeros((len(steps) + count, RANK + 1), np.float32)
        for row in range(len(earlier)):
            for column in range(RANK + 1):
                steps[row, column] = earlier[row, column]
        own_steps = steps[len(earlier) :]
        for at in range(count):
            own_steps[at, DEPTH], own_steps[at, NODE] = depth, nodes[at]
            own_steps[at, EXPLOITATION], own_steps[at, EXPLORATION] = scores[0, at], scores[1, at]
        for rank in range(len(best)):
            own_steps[best[rank], RANK] = (rank + 1) * (rank < beam)
            best[rank] = nodes[best[rank]]
        if depth:
            width = level.children.shape[1]
            nodes = np.empty(len(best) * width, np.int64)
            for at in range(len(nodes)):
                nodes[at] = level.children[best[at // width], at % width]
    return steps, best, min(beam, len(best))


@compiled
def _open_nodes(catalog: Catalog, open_leaves: Array, depth: int) -> Array:
    """A mask of those with an open leaf below, or an empty one if all are open."""
    mask = open_leaves
    for below in range(depth if len(mask) else 0):
        above, parent = np.zeros(len(catalog.levels[below + 1].is_described), np.bool_), catalog.levels[below].parent
        for node in range(len(mask)):
            above[parent[node]] |= mask[node]
        mask = above
    return mask


@compiled
def _in_order(scores: Array, count: int, most: int) -> Array:
    """The places of the best, by insertion. Of equal ones, the first comes first."""
    best, totals = np.zeros(min(most, count), np.int64), np.zeros(min(most, count), np.float32)
    for place in range(count):
        total, at = scores[0, place] + scores[1, place], min(place, len(best))
        while at and totals[at - 1] < total:
            if at < len(best):
                best[at], totals[at] = best[at - 1], totals[at - 1]
            at -= 1
        if at < len(best):
            best[at], totals[at] = place, total
    return best


@compiled
def _score(tables: Tables, level: Level, own: Array, query: Array, nodes: Array) -> Array:
    """[2, nodes or more]: each one's expected reward, and the gain that exploring it promises."""
    model, layout, width = tables.model, tables.model.node_layout, len(level.last)
    first, x = fold(level.first, layout, own, query, False), new_tile(layout.size)
    products, pooled, gains = (
        empty_tile(first.shape[1]),
        empty_tile(2 * width),
        empty_tile(level.exploration_first.shape[1]),
    )
    scores = np.zeros((2, len(nodes) + LANES), np.float32)
    for start in range(0, len(nodes), LANES):
        for lane in range(min(LANES, len(nodes) - start)):
            node = u64(nodes[start + lane])
            if not level.is_described[node]:
                _describe(model, level, node)
            for row in range(layout.size):
                x[row, lane] = level.described[node, row]
        variance = full(0.0)
        for axis in range(len(model.items.scale)):
            part = load(x, layout.own + axis) * query[axis]
            variance += part * part
        store(x, layout.spread, sqrt(variance))
        store(x, layout.dot, weighted_sum(query, x))
        store(x, layout.constant, 1.0)
        multiply(first, x, products)
        store(scores[0], start, output(level.last, products) + load(x, layout.spread) * SPREAD_PRIOR)
        if tables.explores_categories:
            mean, squares = load(products, width), full(0.0)
            for unit in range(width):
                hidden = maximum(load(products, unit), 0.0)
                gradient = if_positive(hidden, mean * level.last[unit])
                store(pooled, unit, gradient)
                store(pooled, width + unit, hidden)
                squares += gradient * gradient + hidden * hidden
            multiply(level.exploration_first, pooled, gains)
            # The network has no biases, so normalising its input only scales its output.
            store(scores[1], start, output(level.exploration_last, gains) / maximum(sqrt(squares), 1e-12))
    return scores


@inlined
def _describe(model: Model, level: Level, node: int) -> None:
    """`Interactions.describe_nodes`."""
    side, summary, out = model.items, level.summary[node], level.described[node]
    half, length = len(summary) // 2, len(side.scale)
    scale(side, summary[: half - SKETCH_SIZE], out)
    learned = find_row(side.keys, side.slots, level.token[node])
    for axis in range(side.embedding.shape[1]):
        out[length + axis] = side.embedding[learned, axis]
    rest = out[model.node_layout.own :]
    scale(side, summary[half : 2 * half - SKETCH_SIZE], rest)
    for axis in range(SKETCH_SIZE):
        rest[length + axis] = summary[half - SKETCH_SIZE + axis]
        rest[length + SKETCH_SIZE + axis] = summary[2 * half - SKETCH_SIZE + axis]
    rest[length + 2 * SKETCH_SIZE] = summary[-1] / 2
    level.is_described[node] = True
