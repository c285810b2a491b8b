"""Numpy arrays, alone and by name. They are apart from `device`, so that naming one does not import torch."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from h2n.errors import DamagedModel

Array = NDArray[Any]
# What a formula takes, so that every scorer can run it: an array, a tensor or the kernel's lanes.
Numbers = Any


def check_finite(arrays: Mapping[str, Array]) -> None:
    for name, array in arrays.items():
        if array.dtype.kind == "f" and not np.isfinite(array).all():
            raise DamagedModel(f"the model holds NaN or infinity in {name}")


def nest(prefix: str, arrays: Mapping[str, Array]) -> dict[str, Array]:
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def unnest(prefix: str, arrays: Mapping[str, Array]) -> dict[str, Array]:
    start = f"{prefix}."
    return {name.removeprefix(start): array for name, array in arrays.items() if name.startswith(start)}


def largest(values: Array, count: int) -> Array:
    """The places of at most `count` of the largest values above 0, in no order."""
    places = np.argpartition(-values, count)[:count] if len(values) > count else np.arange(len(values))
    return places[values[places] > 0]


def expanded(compressed: Array) -> Array:
    """The inverse of compiled/lanes.py's `compress`."""
    parts, doublings = np.modf(np.abs(compressed))
    values: Array = np.copysign(2**doublings * (1 + parts) - 1, compressed)
    return values


def aligned(array: Array, length: int | None = None) -> Array:
    """A copy that starts on a line of the processor's cache, with zeros added up to `length` rows."""
    shape = (length or len(array), *array.shape[1:])
    size = math.prod(shape) * array.itemsize
    room = np.zeros(size + 64, np.uint8)
    copy = room[-room.ctypes.data % 64 :][:size].view(array.dtype).reshape(shape)
    copy[: len(array)] = array
    return copy
