"""What the `default` preset adds to Eq. 7 from counts. Eq. 7's diagonal alone locks onto an early item."""

from collections.abc import Mapping

import numpy as np

from h2n.device import Array
from h2n.model.totals import Totals
from h2n.tuning import Tuning

# The columns of `count_terms`: an item's variance, and its variance as a newcomer.
TERMS = 2
VARIANCE, NEWCOMER = range(-TERMS, 0)

# A newcomer is explored as if it had few rivals, until it has been shown this often.
_NEWCOMER_TRIALS = 200
_NEWCOMER_RIVALS = 12
# What the users' histories are worth for each item, once they have settled all they can.
_SETTLED_SHOWINGS = 1000


def count_terms(items: Mapping[str, Array], tuning: Tuning, totals: Totals) -> Array:
    """[rows of the items' table, TERMS], before a scorer's weights."""
    shown, rarity = items["shown"], totals.rarity(tuning)
    variance = 1 / (rarity * (1 + totals.implied_trials + _SETTLED_SHOWINGS * totals.settled) + items["recently_shown"])
    as_newcomer = (shown < _NEWCOMER_TRIALS * rarity) / (rarity + shown) / _NEWCOMER_RIVALS
    return np.stack([variance, as_newcomer], 1, dtype=np.float32)
