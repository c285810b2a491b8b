"""The learner's side of model/fading.py: how often each user has seen each item since they last rewarded it."""

from collections.abc import Mapping

import numpy as np

from h2n.model.fading import MOST_SHOWINGS
from h2n.runtime.arrays import Array, nest, unnest
from h2n.training.keyed_totals import KeyedTotals

_HALF_LIFE_SECONDS = 30 * 86_400
# Forgetting touches every count, so it goes by the hour.
_TICK_SECONDS = 3600


class Ignored:
    def __init__(self, arrays: Mapping[str, Array]) -> None:
        self._showings = KeyedTotals(unnest("ignored", arrays), fewest_keys=256)

    def pass_time(self, since: float, until: float) -> None:
        """Where rounds carry times, a faded item comes back by itself."""
        if since and (ticks := until // _TICK_SECONDS - since // _TICK_SECONDS) > 0:
            self._showings.decay(0.5 ** (ticks * _TICK_SECONDS / _HALF_LIFE_SECONDS))

    def add(self, keys: Array, most_slots: int) -> None:
        if len(keys):
            self._showings.add(keys, np.ones(len(keys)), np.zeros(len(keys)), most_slots, MOST_SHOWINGS)

    def forgive(self, keys: Array) -> None:
        if len(keys):
            self._showings.remove(keys)

    def export(self) -> dict[str, Array]:
        return nest("ignored", self._showings.export())
