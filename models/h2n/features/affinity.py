"""*Affinity*: the chance that the user takes an item next, as a small network judges from the matrix.

It is worked out where the matrix is filled. Sending the matrix to a GPU would take as long as this does.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from h2n.errors import DamagedModel
from h2n.features.matrix import FEATURES, NAMES, WIDTH
from h2n.runtime.arrays import Array
from h2n.runtime.compiled.entry import EntryPoint
from h2n.runtime.compiled.lanes import LANES, exp, full, load, maximum, minimum, store, total, u64
from h2n.runtime.compiled.records import Floats, Integers, Matrix

PRIOR_BIAS = -8.0
PRIORS = np.array([each.prior for each in FEATURES], np.float32)
_AT_ONCE = 5


def layers_of(first: Array, first_bias: Array, last: Array, linear: Array, bias: float) -> dict[str, Array]:
    """One hidden layer that holds a linear term too, as a pair of units: x = relu(x) - relu(-x)."""
    return {
        "first": np.column_stack([first, linear, -linear]).astype(np.float32),
        "first_bias": np.append(first_bias, [bias, -bias]).astype(np.float32),
        "last": np.append(last, [1, -1]).astype(np.float32),
    }


def prior_weights() -> dict[str, Array]:
    """For a log that has taught nothing."""
    return layers_of(np.zeros((len(NAMES), 0)), np.zeros(0), np.zeros(0), PRIORS, PRIOR_BIAS)


class Affinity:
    """The weights are for the features called `inputs`. Each is kept within its `bounds`, if those are given."""

    def __init__(self, inputs: Sequence[str], weights: Mapping[str, Array]) -> None:
        if unknown := [name for name in inputs if name not in NAMES]:
            raise DamagedModel(f"these neighbours take {', '.join(unknown)}, of a later release; upgrade H2N")
        self.inputs, self.weights = inputs, weights
        columns, is_used = np.array([NAMES.index(name) for name in inputs], np.int64), weights["first"].any(axis=1)
        padding = 0, -len(weights["last"]) % LANES
        bounds = np.array([[-np.inf], [np.inf]], np.float32).repeat(WIDTH, 1)
        bounds[:, columns] = weights.get("bounds", bounds[:, :1])
        first = np.pad(np.vstack([weights["first"][is_used], weights["first_bias"]]), ((0, 0), padding))
        self._tables = bounds, columns[is_used], first, np.pad(weights["last"], padding)

    def __call__(self, matrix: Array) -> Array:
        return predict(matrix, *self._tables)


@EntryPoint
def predict(matrix: Matrix, bounds: Matrix, columns: Integers, first: Matrix, last: Floats) -> Array:
    logits, x = np.zeros(len(matrix) + LANES, np.float32), np.empty((_AT_ONCE, bounds.shape[1]), np.float32)
    for start in range(0, len(matrix), _AT_ONCE):
        for at in range(_AT_ONCE):
            row = matrix[min(start + at, len(matrix) - 1)]
            for column in range(0, bounds.shape[1], LANES):
                store(
                    x[at], column, minimum(maximum(load(row, column), load(bounds[0], column)), load(bounds[1], column))
                )
        sums = (full(0.0), full(0.0), full(0.0), full(0.0), full(0.0))
        for unit in range(0, len(last), LANES):
            a = b = c = d = e = load(first[len(columns)], unit)
            for at in range(len(columns)):
                weights, column = load(first[u64(at)], unit), u64(columns[at])
                a, b, c = a + weights * x[0, column], b + weights * x[1, column], c + weights * x[2, column]
                d, e = d + weights * x[3, column], e + weights * x[4, column]
            out = load(last, unit)
            sums = (
                sums[0] + maximum(a, 0.0) * out,
                sums[1] + maximum(b, 0.0) * out,
                sums[2] + maximum(c, 0.0) * out,
                sums[3] + maximum(d, 0.0) * out,
                sums[4] + maximum(e, 0.0) * out,
            )
        for at in range(_AT_ONCE):
            logits[start + at] = total(sums[at])
    for start in range(0, len(matrix), LANES):
        store(logits, start, 1.0 / (exp(-load(logits, start)) + 1.0))
    return logits[: len(matrix)]
