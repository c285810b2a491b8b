"""What a round logged for the learner."""

import math
from collections.abc import Sequence

from h2n.model.logged import LENGTHS, PLAIN, WITH_PRIOR
from h2n.model.signals import FEATURE_GAIN

# Format 2 gave the arm network these three of a history, and then 18 kinds of evidence that are measured otherwise now.
KEPT_SIGNALS = ["affinity", "category_lift", "live_affinity"]
_OWN_COUNT = len(KEPT_SIGNALS) + 15


def logged_row(row: Sequence[float]) -> Sequence[float]:
    """What a round logged of one item. Its mark was minus the length of its header, and at first it had none."""
    if not len(row) or row[0] in LENGTHS:
        return row
    end = 1 - int(row[0]) if row[0] < 0 else 0
    header, signals = [WITH_PRIOR if end > 2 else PLAIN, row[1] if end else 0.0, 0.0, *row[2:end]], row[end:]
    if len(signals) <= _OWN_COUNT:
        return header
    fraction, doublings = math.frexp(round(math.exp(signals[_OWN_COUNT] / 0.15)))
    return [*header, *signals[: len(KEPT_SIGNALS)], (doublings - 2 + 2 * fraction) * FEATURE_GAIN]
