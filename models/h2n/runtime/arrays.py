"""Numpy arrays, alone and by name. They are apart from `device`, so that naming one does not import torch."""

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
