"""Boosts multiply scores, which are measured from the bottom of the reward range."""

import numpy as np

from h2n.catalog import CatalogView
from h2n.runtime.arrays import Array
from h2n.schema.records import Request


def boost_factors(catalog: CatalogView, request: Request, rows: Array) -> Array | None:
    """For each row, the product of the factors of the boosts that it matches. None if the request has none."""
    if request.rules is None or not request.rules.boost:
        return None
    factors = np.ones(len(rows))
    for where, factor in request.rules.boost:
        factors[catalog.matcher.matching(where, request.now).holds(rows)] *= factor
    return factors


def boosted(scores: Array, factors: Array) -> Array:
    """A model may put an item below the range. Such a score is divided, so that a boost never lowers one."""
    return np.where(scores < 0, scores / factors, scores * factors)
