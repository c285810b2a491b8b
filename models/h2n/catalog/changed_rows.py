"""The rows that several writes touched, for an index that catches up with them later."""

from collections.abc import Sequence

import numpy as np

from h2n.runtime.arrays import Array


def distinct_rows(parts: Sequence[Array]) -> Array:
    """Ascending. `np.unique` hashes, which takes a second for a million rows."""
    rows = np.sort(np.concatenate([np.zeros(0, np.int64), *parts]))
    distinct: Array = rows[np.diff(rows, prepend=-1) != 0]
    return distinct
