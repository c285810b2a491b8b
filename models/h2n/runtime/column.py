"""A growing array in host memory, with a copy on the device that follows it."""

from typing import Any

import numpy as np
import torch
from numpy.typing import DTypeLike
from torch import Tensor

from h2n.runtime.arrays import Array
from h2n.runtime.device import CPU


class Column:
    """Rows of `width` values, or of one value if `width` is None. What was never written is zero."""

    def __init__(self, dtype: DTypeLike, width: int | None = None, device: torch.device = CPU) -> None:
        self.host: Array = np.zeros((1,) if width is None else (1, width), dtype)
        self._device = device
        self._tensor: Tensor | None = None
        self._stale_rows: list[Array] = []

    def __getstate__(self) -> dict[str, Any]:
        """A copy makes its own tensor, or on the CPU the two would no longer share memory."""
        return vars(self) | {"_tensor": None, "_stale_rows": []}

    @property
    def width(self) -> int:
        return int(self.host.shape[1])

    def reserve(self, rows: int, width: int = 0) -> None:
        """Grow by doubling, so that a write costs the same on average at any size."""
        length, *tail = self.host.shape
        shape = (length if rows <= length else max(rows, 2 * length), *(max(size, width) for size in tail))
        if shape != self.host.shape:
            grown = np.zeros(shape, self.host.dtype)
            grown[tuple(map(slice, self.host.shape))] = self.host
            self.host, self._tensor = grown, None

    def write(self, rows: Any, values: Any) -> None:
        """Set whole rows. Values narrower than the column are padded, and wider ones widen it."""
        rows = np.atleast_1d(np.asarray(rows, np.int64))
        if not len(rows):
            return
        if self.host.ndim == 1:
            self.reserve(int(rows.max()) + 1)
            self.host[rows] = values
        else:
            width = np.shape(values)[-1]
            self.reserve(int(rows.max()) + 1, width)
            self.host[rows, :width] = values
            if width < self.width:
                self.host[rows, width:] = 0
        if self._tensor is not None and self._device.type != "cpu":
            self._stale_rows.append(rows)

    @property
    def tensor(self) -> Tensor:
        """Shares the host's memory on the CPU. On a GPU, only the rows that changed are copied."""
        if self._tensor is None:
            self._tensor = torch.from_numpy(self.host).to(self._device)
        elif self._stale_rows:
            rows = np.unique(np.concatenate(self._stale_rows))
            with torch.inference_mode():
                changed = torch.from_numpy(self.host[rows]).to(self._device)
                self._tensor.index_copy_(0, torch.from_numpy(rows).to(self._device), changed)
        self._stale_rows.clear()
        return self._tensor
