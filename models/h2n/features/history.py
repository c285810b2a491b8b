"""How an item has done so far, overall and for this same user, as inputs to the arm network.

A label changes these at once, where gradient steps take hundreds of rounds to absorb it. The network learns what they
are worth, and of which sign: a shop's customers buy milk again, and a paper's readers do not reread.
"""

from collections.abc import Sequence
from hashlib import blake2b
from typing import Any

import numpy as np

from h2n.device import Array
from h2n.features.block import HostBlock
from h2n.features.tokens import ID_FLAG, NUMBER_FLAG

# The network predicts what is left after this weighting of the history. With no such prior it would never show a
# rewarded item again, and so never learn that it should.
HISTORY_PRIOR = (0.6, 0.0, 0.0, 0.4)
HISTORY_SIZE = len(HISTORY_PRIOR)
# Users and items hash their ids alike, and this keeps user 3 with item 7 apart from user 7 with item 3.
_SCRAMBLE = 0x1E3779B97F4A7C15


def visitor_keys(contexts: HostBlock, sources: Sequence[Any]) -> Array:
    """Who is asking: the user id, or failing that the context's vector or its labels. 0 for no one in particular."""
    keys = []
    for index, (source, tokens) in enumerate(zip(sources, contexts.tokens.tolist(), strict=True)):
        if source.user_id is not None:
            key = tokens[0]
        elif contexts.vectors.shape[1]:
            key = int.from_bytes(blake2b(contexts.vectors[index].tobytes(), digest_size=8).digest(), "little")
        else:
            key = sum(token for token in tokens if token < NUMBER_FLAG)
        keys.append(key * _SCRAMBLE % ID_FLAG)
    return np.array(keys, np.int64)


def item_history(labels: Array, rewards: Array, guesses: Array, rarity: float, trials: float) -> Array:
    """[2, n], from each item's number of labels, their sum, and a guess that is worth `trials` more labels."""
    start = (2 + trials) * rarity
    mean = (rewards + start * guesses) / (labels + start)
    return np.stack([mean, 1 / np.sqrt(labels / rarity + 1)], dtype=np.float32)


def pair_history(labels: Array, rewards: Array) -> Array:
    """[2, n], from each pair's number of labels and their sum."""
    return np.stack([labels / (labels + 0.5), rewards / (labels + 0.5)], dtype=np.float32)
