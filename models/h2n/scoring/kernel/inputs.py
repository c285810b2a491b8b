"""Contexts and items as the networks see them: model/inputs.py, one row at a time."""

import math

import numpy as np

from h2n.encoding.ids import NUMBER_CLIP
from h2n.encoding.lookup import find_row
from h2n.model.inputs import BRIDGE_GAIN, VECTOR_CLIP
from h2n.model.sizes import LONGEST_MAPPED
from h2n.runtime.arrays import Array
from h2n.runtime.compiled.lanes import compiled, f32, inlined
from h2n.scoring.kernel.tables import Model, Side


@inlined
def scale(side: Side, vector: Array, out: Array) -> None:
    """A vector of another length than the model knows counts as zeros."""
    if len(vector) != len(side.scale):
        out[: len(side.scale)] = 0
        return
    for axis in range(len(vector)):
        out[axis] = min(max(vector[axis] * side.scale[axis], f32(-VECTOR_CLIP)), f32(VECTOR_CLIP))


@inlined
def embed(side: Side, vector: Array, tokens: Array, values: Array, out: Array) -> float:
    """The scaled vector and then the sum of the tokens' rows. Returns the squared length of their weights."""
    scale(side, vector, out)
    learned, squares = out[len(side.scale) : len(side.scale) + side.embedding.shape[1]], 0.0
    learned[:] = 0
    for place in range(len(tokens)):
        row = find_row(side.keys, side.slots, tokens[place])
        if row:
            weight = values[place]
            if side.standard.shape[1]:
                weight = min(max((weight - side.standard[0, row]) * side.standard[1, row], -NUMBER_CLIP), NUMBER_CLIP)
            squares += weight * weight
            for axis in range(len(learned)):
                learned[axis] += f32(weight) * side.embedding[row, axis]
    return squares


@compiled
def embed_context(model: Model, vector: Array, tokens: Array, values: Array) -> tuple[Array, Array]:
    """`Contexts`: its own numbers, and its query in the items' space."""
    side, bridge = model.contexts, model.bridge
    own, query = np.zeros(len(side.scale) + side.embedding.shape[1], np.float32), np.zeros(bridge.shape[1], np.float32)
    squares = embed(side, vector, tokens, values, own)
    if len(tokens) > 1 and squares > 1:
        for axis in range(len(side.scale), len(own)):
            own[axis] /= math.sqrt(squares)
    for source in range(len(own)):
        for axis in range(len(query)):
            query[axis] += f32(BRIDGE_GAIN) * own[source] * bridge[source % LONGEST_MAPPED, axis]
    for axis in range(1, 1 + (len(own) if len(own) == len(query) else side.embedding.shape[1])):
        query[-axis] += model.gain * own[-axis]
    return own, query
