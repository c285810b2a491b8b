"""The scale of a side's vectors, from statistics that one wild value cannot ruin."""

import numpy as np

from h2n.runtime.arrays import Array

# For a Gaussian, the root mean square over the geometric mean of magnitudes.
_GEOMETRIC_TO_RMS = 1.89
# Within this factor of the median, differing scales are information, as in an SVD. Beyond it they are units.
_KEPT_SPREAD = 4.0


def empty_statistics(length: int) -> Array:
    """Per dimension: the sum of log magnitudes, the count of non-zeros, and the count of vectors."""
    return np.zeros((3, length))


def update_statistics(statistics: Array, vectors: Array) -> None:
    present = vectors != 0
    statistics[0] += np.log(np.abs(vectors, dtype=np.float64), where=present, out=np.zeros(vectors.shape)).sum(axis=0)
    statistics[1] += present.sum(axis=0)
    statistics[2] += present.any(axis=1).sum()


def scale_of(statistics: Array) -> Array:
    """Factors per dimension that bring a typical vector to unit length."""
    log_sums, non_zeros, counts = statistics
    seen = non_zeros > 0
    if not seen.any():
        return np.ones(len(seen), np.float32)
    typical = np.exp(log_sums / np.maximum(non_zeros, 1))
    median = np.median(typical[seen])
    typical[~seen] = median
    relative = np.clip(typical / median, 1 / _KEPT_SPREAD, _KEPT_SPREAD)
    length = _GEOMETRIC_TO_RMS * np.sqrt((relative**2 * non_zeros / counts).sum())
    scale: Array = np.minimum(relative / typical / length, 1e30).astype(np.float32)
    return scale
