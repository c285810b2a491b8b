"""One level of the category tree."""

import numpy as np
import torch

from h2n.catalog.clustering import clustering_features
from h2n.encoding.tokens import category_token
from h2n.runtime.arrays import Array
from h2n.runtime.column import Column


class Level:
    """Nodes by number; node 0 is padding. A leaf's children are item rows, and a group's are nodes one level down.

    A node's summary is [mean, standard deviation, log of size] over its items' fixed features (Eq. 4).
    """

    def __init__(self, device: torch.device) -> None:
        self.names: list[str] = [""]
        self.children = Column(np.int64, 1, device)
        self.summary = Column(np.float32, 0, device)
        self.token = Column(np.int64, None, device)
        self.size = Column(np.int64)
        self.parent = Column(np.int64)
        self._free: list[int] = []
        self._nodes: Array | None = None

    def __len__(self) -> int:
        return len(self.names) - 1 - len(self._free)

    def add(self, name: str) -> int:
        """`name` is one of the user's categories, or empty for a node that stands for none."""
        if self._free:
            node = self._free.pop()
            self.names[node] = name
        else:
            node = len(self.names)
            self.names.append(name)
        self.token.write(node, category_token(name) if name else 0)
        self.parent.write(node, 0)
        self.set_children(node, np.zeros(0, np.int64))
        self.size.write(node, 0)
        self._nodes = None
        return node

    def drop(self, node: int) -> None:
        self.set_children(node, np.zeros(0, np.int64))
        self.size.write(node, 0)
        self._free.append(node)
        self._nodes = None

    def children_of(self, node: int) -> Array:
        row = self.children.host[node]
        return np.asarray(row[row != 0])

    def set_children(self, node: int, children: Array) -> None:
        self.children.write(node, children)

    def describe(self, node: int, mean: Array, variance: Array, size: int) -> None:
        self.summary.write(node, np.concatenate([mean, np.sqrt(variance), [np.log(size)]]))
        self.size.write(node, size)

    def moments(self, nodes: Array) -> tuple[Array, Array]:
        """The means and standard deviations of `nodes`."""
        summaries, half = self.summary.host[nodes].astype(np.float64), self.summary.width // 2
        return summaries[:, :half], summaries[:, half:-1]

    def nearest(self, nodes: Array, features: Array) -> int:
        """The one of `nodes` whose mean is closest to `features`."""
        offsets = clustering_features(self.moments(nodes)[0] - features)
        return int(nodes[(offsets**2).sum(axis=1).argmin()])

    @property
    def nodes(self) -> Array:
        if self._nodes is None:
            self._nodes = np.setdiff1d(np.arange(1, len(self.names)), self._free, assume_unique=True)
        return self._nodes
