"""Matrix products that leave numpy's thread pool asleep: its fight with torch's makes learning four times slower."""

import os

import torch

from h2n.device import Array

_HAS_THREAD_POOL = (os.environ.get("OPENBLAS_NUM_THREADS") or os.environ.get("OMP_NUM_THREADS")) != "1"
_MOST_UNTHREADED_MULTIPLICATIONS = 2**18  # in OpenBLAS


def product(left: Array, right: Array) -> Array:
    """`left @ right`, where `right` is a matrix or a stack of them."""
    if _HAS_THREAD_POOL:
        rows = left.shape[-2] if left.ndim > 1 else 1
        if rows * right.shape[-2] * right.shape[-1] > _MOST_UNTHREADED_MULTIPLICATIONS:
            return torch.matmul(torch.from_numpy(left), torch.from_numpy(right)).numpy()
    result: Array = left @ right
    return result
