"""A bounded memory of what is costly to compute for a row."""

from collections.abc import Callable

import numpy as np

from h2n.device import Array

_MOST_ROWS = 16_384


class RowCache:
    """For row numbers below `count`. If those are few, all are described at once when as many have been asked for."""

    def __init__(self, count: int) -> None:
        self._count, self._asked = count, 0
        self._every_row: Array | None = None

    def take(self, rows: Array, describe: Callable[[Array], Array]) -> Array:
        """For [R, n] rows, [R, numbers, n] that the caller may change. `describe` gives each row its numbers."""
        if self._every_row is None and self._count <= min(self._asked, _MOST_ROWS):
            self._every_row = describe(np.arange(self._count))
        if self._every_row is not None:
            return self._every_row.take(rows, 0).mT
        self._asked += rows.size
        return describe(rows.ravel()).reshape(*rows.shape, -1).mT
