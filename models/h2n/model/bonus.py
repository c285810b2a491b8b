"""What the `default` preset adds to Eq. 7 from counts. Eq. 7's diagonal alone locks onto an early item."""

from collections.abc import Mapping

import numpy as np

from h2n.model.totals import Totals
from h2n.runtime.arrays import Array
from h2n.schema.tuning import Tuning

# The columns of `count_terms`: an item's variance.
TERMS = 1
VARIANCE = -1

# What the users' histories are worth for each item, at full weight.
_HISTORY_SHOWINGS = 1000


def count_terms(items: Mapping[str, Array], tuning: Tuning, totals: Totals) -> Array:
    """[rows of the items' table, TERMS], before a scorer's weights."""
    label_scale = totals.label_scale(tuning)
    variance = 1 / (
        label_scale * (1 + totals.implied_trials + _HISTORY_SHOWINGS * totals.history_weight) + items["recently_shown"]
    )
    return np.stack([variance], 1, dtype=np.float32)
