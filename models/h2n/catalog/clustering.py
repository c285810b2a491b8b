"""Deterministic clustering: the same points in the same order give the same parts, on every replica."""

import math

import numpy as np

from h2n.encoding.tokens import SKETCH_SIZE
from h2n.runtime.arrays import Array

_SAMPLE = 512
_POWER_ITERATIONS = 4
_LLOYD_ITERATIONS = 20


def clustering_features(features: Array) -> Array:
    """Vectors where there are any: the sketch of tokens is mostly noise beside them."""
    return features[..., :-SKETCH_SIZE] if features.shape[-1] > SKETCH_SIZE else features


def split_evenly(points: Array, size: int) -> list[Array]:
    """Indices of near-equal parts of at most `size` points, by cutting across the widest direction again and again.

    Equal parts keep the work per request even, which k-means would not.
    """
    parts: list[Array] = []
    waiting = [(np.arange(len(points)), math.ceil(len(points) / size))]
    while waiting:
        indices, count = waiting.pop()
        if count <= 1:
            parts.append(indices)
            continue
        subset = points[indices]
        order = indices[np.argsort(subset @ _widest_direction(subset), kind="stable")]
        cut = len(indices) * (count // 2) // count
        waiting += [(order[:cut], count // 2), (order[cut:], count - count // 2)]
    return parts


def k_means(points: Array, count: int) -> list[Array]:
    """Indices of at most `count` clusters, by Lloyd's algorithm from an even split."""
    points = points.astype(np.float64)
    parts = split_evenly(points, math.ceil(len(points) / count))
    for _ in range(_LLOYD_ITERATIONS):
        centres = np.stack([points[part].mean(axis=0) for part in parts])
        closest = ((centres**2).sum(axis=1) - 2 * points @ centres.T).argmin(axis=1)
        parts = [np.flatnonzero(closest == cluster) for cluster in np.unique(closest)]
    return parts


def _widest_direction(points: Array) -> Array:
    sample = points[:: max(1, len(points) // _SAMPLE)].astype(np.float64)
    sample -= sample.mean(axis=0)
    direction: Array = sample[(sample**2).sum(axis=1).argmax()]
    for _ in range(_POWER_ITERATIONS):
        direction = (sample @ direction) @ sample
        direction /= np.abs(direction).max() or 1.0
    return direction.astype(points.dtype)
