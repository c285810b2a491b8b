"""Which scores count as equal, and how to choose among them without drawing."""

import numpy as np

from h2n.encoding.tokens import id_token
from h2n.runtime.arrays import Array
from h2n.schema.records import Request

# Identical items can differ in the last bit, depending on where they stand in a matrix product.
TIE = 1e-6
_MIXER = 0x2545F4914F6CDD1D


def levelled(scores: Array) -> Array:
    """Scores that tie become equal, and so they stay equal when a boost scales them."""
    order = np.argsort(-scores)
    falling = scores.take(order).astype(np.float64)
    starts = np.arange(len(order))
    starts[1:] *= falling[:-1] - falling[1:] > TIE
    leaders = falling.take(np.maximum.accumulate(starts))
    level = np.empty(len(order))
    # A long run of close scores is cut into steps, or its ends would tie though they are far apart.
    level[order] = leaders - np.floor((leaders - falling) / TIE) * TIE
    return level


def salt_of(request: Request) -> int:
    """The same on every replica. It differs between visitors, so that they do not all get the same of equal items."""
    return id_token(repr((request.user_id, request.context)))


def best_first(level_scores: Array, id_tokens: Array, salt: int) -> Array:
    """The places of the scores, from the highest down."""
    return np.lexsort(((id_tokens ^ salt) * _MIXER, -level_scores))
