"""Reranking a prior that a request brought: the caller's scores, or what goes with its seeds.

    expected reward = the place's rate * prior * exp(model weight * log ratio) * lift

A *place* is a placement with a kind of prior. Only its own rewards count, so whatever the model has learned elsewhere,
a place starts in the prior's order. The *log ratio* compares the arm network's reward for an item with that for the
prior's favourites, and the *model weight* is how well it has foretold the place's rewards. The *lift* is an item's
rewards over those expected: in the place, and within that for one *anchor*, which stands for the seeds or the query.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from h2n.model.keyed import look_up, scrambled
from h2n.runtime.arrays import Array

# Each figure starts as if this many rewards had come, just as expected.
_RATE_REWARDS = 3.0
_ITEM_REWARDS = 10.0
_ANCHOR_REWARDS = 3.0
# The model weight is what remains of its estimate after this many standard errors.
_DOUBT = 2.0
_MOST_TRUST = 1.5


class PlaceSums(NamedTuple):
    """Over a place's recent labels. A label's `due` is the reward expected of it at a rate of 1."""

    due: float = 0.0
    rewards: float = 0.0
    rewarded_log_ratio: float = 0.0
    # With lifts and without the model: the weight, the sum and the sum of squares of log ratios.
    weight: float = 0.0
    log_ratio: float = 0.0
    log_ratio_squares: float = 0.0

    def rate(self, mean_reward: float) -> float:
        return (self.rewards + _RATE_REWARDS) / (self.due + _RATE_REWARDS / max(mean_reward, 1e-6))

    @property
    def model_weight(self) -> float:
        """Rewards that go as exp(weight * log ratio) shift the mean log ratio by that weight times its variance."""
        if not self.rewards or not self.weight:
            return 0.0
        mean = self.log_ratio / self.weight
        information = 1 + self.rewards * max(0.0, self.log_ratio_squares / self.weight - mean**2)
        estimate = (self.rewarded_log_ratio - self.rewards * mean) / information
        return min(_MOST_TRUST, max(0.0, estimate - _DOUBT / math.sqrt(information)))


def sums_of(places: Mapping[str, Array], place: int) -> PlaceSums:
    found = places["sums"][places["keys"] == place]
    return PlaceSums(*found[0].tolist()) if len(found) else PlaceSums()


def lift_keys(place: int, anchors: Array, ids: Array) -> tuple[Array, Array]:
    return ids ^ place, ids ^ place ^ scrambled(anchors + 1)


def lifts(
    of_items: Mapping[str, Array], of_anchors: Mapping[str, Array], keys: tuple[Array, Array], rate: float
) -> tuple[Array, Array]:
    """Each lift, and its deviation as a share of it. The item's lift is the mean of a Gamma prior on the anchor's."""
    due, rewards = look_up(of_items, keys[0]).T.astype(np.float64)
    of_item = (rewards + _ITEM_REWARDS) / (rate * due + _ITEM_REWARDS)
    due, rewards = look_up(of_anchors, keys[1]).T.astype(np.float64)
    shape = rewards + _ANCHOR_REWARDS
    return shape / (rate * due + _ANCHOR_REWARDS / of_item), shape**-0.5
