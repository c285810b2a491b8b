"""All that a log has taught. It is built and stored whole, and then its activity follows each new event."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from h2n.history.activity import DAY, Activity
from h2n.history.neighbours import Neighbours
from h2n.runtime.arrays import Array

# With fewer examples than these, a log cannot tell what its features are worth.
FEWEST_HITS = 30
# The arm network is given affinities in a unit that makes a user's best few this large.
TYPICAL_SIGNAL = 0.1


@dataclass(frozen=True, eq=False)
class HistoryModel:
    neighbours: Neighbours
    activity: Activity
    # The affinity network, and the names of its features.
    weights: Mapping[str, Array]
    inputs: Sequence[str]
    # How many events the affinity network learned to foretell, and the mean affinity of a user's best few items.
    hits: int
    typical_affinity: float
    # The strongest taste after which the log shows users taking an item again.
    repeats_up_to: float
    # The log had every event that was stored by then. None if that is not known.
    built_at: float | None = None
    half_life: float = DAY  # of the trending order
    # What a purchase of each of the neighbours' items is usually worth, or 0. Empty for a log without values.
    values: Array = field(default_factory=lambda: np.zeros(0, np.float32))

    @property
    def affinity_unit(self) -> float:
        return self.typical_affinity / TYPICAL_SIGNAL

    @property
    def is_fitted(self) -> bool:
        """Otherwise the features have their prior weights."""
        return self.hits >= FEWEST_HITS

    def is_worth_using(self, *, has_events: bool, has_forerunner: bool) -> bool:
        """A small log of rewards teaches more as labels than under prior weights. Events have no other way in."""
        return self.is_fitted or has_events or has_forerunner
