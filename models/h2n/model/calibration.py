"""Where live rewards depart from what the log led one to expect, by category.

A log cannot know that a department has stopped selling. Gradient steps take thousands of labels to find that out,
and these counts a few dozen.
"""

from collections.abc import Mapping

import numpy as np

from h2n.catalog.store import NUMBERED_CATEGORIES, ItemStore
from h2n.encoding.tokens import category_token
from h2n.model.keyed import look_up
from h2n.runtime.arrays import Array
from h2n.schema.items import cached_by_paths

# An item's first category is its main one, and is also counted as such, under its token with these bits flipped.
_AS_MAIN = 0x0A5A5A5A5A5A5A5A
# A category's counts tell half as much of the others' once this many rewards are expected of it.
_MANY_REWARDS = 10


@cached_by_paths
def category_keys(categories: tuple[str, ...]) -> list[int]:
    tokens = [category_token(path) for path in categories[:NUMBERED_CATEGORIES]]
    return [*tokens, tokens[0] ^ _AS_MAIN] if tokens else []


def category_lifts(table: Mapping[str, Array], affinity_scale: float, items: ItemStore) -> Array:
    """For each list of categories, the log of its rewards over those expected. `table` sums affinities and rewards."""
    variance = _variance_of_lifts(affinity_scale * table["totals"][:, 0], table["totals"][:, 1])

    def lifts(tokens: Array) -> Array:
        affinity, rewards = look_up(table, tokens).T
        ratios: Array = (variance * rewards + 1) / (variance * affinity_scale * affinity + 1)
        return np.log(ratios)

    sets, tokens = items.numbered_categories()
    # An item's categories overlap in what they tell, so their plain sum would overstate it.
    of_all = lifts(tokens)[sets].sum(axis=1) / np.sqrt(np.maximum(np.count_nonzero(sets, axis=1), 1))
    blended: Array = (of_all + lifts(tokens ^ _AS_MAIN)[sets[:, 0]]) / 2
    return blended.astype(np.float32)


def _variance_of_lifts(expected: Array, rewards: Array) -> float:
    """How much categories really differ, less what chance would give. Where they do not, none is lifted."""
    weights = (1 + expected / _MANY_REWARDS) ** -2.0
    excess = weights @ ((rewards - expected) ** 2 - expected)
    return max(0.0, float(excess / (weights @ expected**2 + _MANY_REWARDS**2)))
