"""The learner's side of model/fading.py: how often each user has seen each item since they last rewarded it."""

import math
from collections.abc import Mapping

import numpy as np

from h2n.model.fading import MOST_SHOWINGS
from h2n.model.logged import Logged
from h2n.model.totals import Totals
from h2n.runtime.arrays import Array, nest, unnest
from h2n.training.keyed_totals import KeyedTotals

_HALF_LIFE_SECONDS = 30 * 86_400
# Forgetting touches every count, so it goes by the hour.
_TICK_SECONDS = 3600
# In rewards, times the square of their items' showings. With a limit, the estimate never stops following.
_PRIOR_EVIDENCE, _MOST_EVIDENCE = 100, 1000
_LEAST_KEPT, _MOST_KEPT = 0.5, 0.99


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


def learn_fading(totals: Totals, logged: Logged, rewards: Array, exposures: Array) -> None:
    """A step of Newton's method for a Poisson regression. Milk that was ignored twice is still bought."""
    expected = logged.expected * exposures
    totals.fading_evidence = min(_MOST_EVIDENCE, totals.fading_evidence + float(logged.ignored**2 @ expected))
    step = float(logged.ignored @ (rewards - expected)) / (totals.fading_evidence + _PRIOR_EVIDENCE)
    totals.kept_per_showing = min(max(totals.kept_per_showing * math.exp(min(step, 1)), _LEAST_KEPT), _MOST_KEPT)
