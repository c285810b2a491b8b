"""A surge counts only beyond what the bandit's own showings explain.

Otherwise it would feed on itself: an item that is shown to everyone gets most of the events, and so stays on top.
"""

import math

import numpy as np

from h2n.encoding.ids import find_rows
from h2n.features.matrix import FEATURES, NAMES, value_of
from h2n.model.snapshot import Snapshot
from h2n.runtime.arrays import Array

_COLUMN = NAMES.index("surge")
# An item is expected to get so many times its share of the showings in events, as it is shown first and suits many.
_EVENTS_PER_SHOWING = 3


def discount_surges(matrix: Array, rows: Array, tokens: Array, snapshot: Snapshot) -> None:
    """`tokens` are the catalogue's, by row."""
    if len(surging := matrix[:, _COLUMN].nonzero()[0]):
        arrays, tuning = snapshot.arrays, snapshot.settings.tuning
        known = find_rows(arrays["item.keys"], arrays["item.slots"], tokens[rows[surging], 0])
        # All that the counts would hold on a busy site, so that the first few showings do not end a surge.
        memory = (tuning.half_life or snapshot.totals.labels + 1) * snapshot.totals.label_scale(tuning) / math.log(2)
        left = value_of(matrix[surging], "surge") - _EVENTS_PER_SHOWING * arrays["item.recently_shown"][known] / memory
        matrix[surging, _COLUMN] = np.log2(1 + FEATURES[_COLUMN].scale * left.clip(0))
