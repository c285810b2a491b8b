"""The levels above the leaves, which keep the number of nodes scored per request bounded."""

import math
from collections.abc import Iterable

import numpy as np
import torch

from h2n.catalog.clustering import clustering_features, k_means, split_evenly
from h2n.catalog.level import Level
from h2n.runtime.arrays import Array
from h2n.schema.tuning import MOST_LEVELS, Tuning

WIDEST_TOP = 512
GROUP_SIZE = 24
# Groups are built with room to spare, so that few new leaves split one.
GROUP_CAPACITY = 32


class Groups:
    def __init__(self, leaves: Level, tuning: Tuning, device: torch.device) -> None:
        self.levels = [leaves]
        self._tuning = tuning
        self._device = device

    def follow(self, touched: Iterable[int], dropped: Iterable[tuple[int, int]]) -> None:
        """Catch up with leaves that are new or changed, and with (leaf, parent) pairs that are gone."""
        if len(self.levels) == 1:
            self._rebuild()
            return
        leaves, groups = self.levels[:2]
        changed = set()
        for leaf, group in dropped:
            if group:
                siblings = groups.children_of(group)
                groups.set_children(group, siblings[siblings != leaf])
                changed.add(group)
        if not all(len(groups.children_of(group)) for group in changed):
            self._rebuild()
            return
        for leaf in touched:
            group = int(leaves.parent.host[leaf]) or self._adopt(leaf)
            if not group:
                self._rebuild()
                return
            changed.add(group)
        for below, level in zip(self.levels, self.levels[1:], strict=False):
            for node in changed:
                _describe_group(level, node, below)
            changed = {int(level.parent.host[node]) for node in changed}

    def _adopt(self, leaf: int) -> int:
        """Put a new leaf in a group and return that, or 0 if only regrouping makes room."""
        leaves, groups = self.levels[:2]
        group = groups.nearest(groups.nodes, leaves.moments(np.array([leaf]))[0][0])
        members = np.append(groups.children_of(group), leaf)
        parts = [members]
        if self._tuning.levels is None and len(members) > GROUP_CAPACITY:
            if len(self.levels) > 2 or len(groups) >= WIDEST_TOP:
                return 0
            parts = [
                members[part] for part in split_evenly(clustering_features(leaves.moments(members)[0]), GROUP_CAPACITY)
            ]
        for position, children in enumerate(parts):
            _attach(groups, groups.add("") if position else group, children, leaves)
        return int(leaves.parent.host[leaf])

    def _rebuild(self) -> None:
        del self.levels[1:]
        while self._needs_level():
            below, level = self.levels[-1], Level(self._device)
            for children in self._partition(below):
                _attach(level, level.add(""), children, below)
            self.levels.append(level)

    def _needs_level(self) -> bool:
        top = self.levels[-1]
        if self._tuning.levels is None:
            return len(top) > WIDEST_TOP and len(self.levels) < MOST_LEVELS
        # The items count as a level in the setting, as they do in the paper.
        return len(top) > 0 and len(self.levels) + 1 < self._tuning.levels

    def _partition(self, below: Level) -> list[Array]:
        nodes = below.nodes
        means = clustering_features(below.moments(nodes)[0])
        if self._tuning.levels is None:
            parts = split_evenly(means, GROUP_SIZE)
        else:
            parts = k_means(means, self._tuning.groups or math.ceil(math.sqrt(len(nodes))))
        return [nodes[part] for part in parts]


def _attach(level: Level, node: int, children: Array, below: Level) -> None:
    level.set_children(node, children)
    below.parent.write(children, node)
    _describe_group(level, node, below)


def _describe_group(level: Level, node: int, below: Level) -> None:
    children = level.children_of(node)
    sizes = below.size.host[children]
    means, deviations = below.moments(children)
    shares = sizes / sizes.sum()
    mean = shares @ means
    level.describe(node, mean, shares @ (deviations**2 + (means - mean) ** 2), int(sizes.sum()))
