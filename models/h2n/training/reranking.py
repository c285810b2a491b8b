"""The learner's side of model/reranking.py: sums over the labels of requests that brought a prior."""

from collections.abc import Mapping

import numpy as np

from h2n.model.logged import Logged
from h2n.model.parameters import MOST_PLACES
from h2n.model.reranking import PlaceSums, lift_keys, lifts
from h2n.model.sizes import ANCHORS_PER_ROW
from h2n.runtime.arrays import Array, nest, unnest
from h2n.training.keyed_totals import KeyedTotals

# Memories count in rewards, so that they hold as much at any click rate.
_PLACE_HALF_LIFE = 1000
_LIFT_MEMORY = 200


class RerankingTotals:
    def __init__(self, arrays: Mapping[str, Array]) -> None:
        # The place that was longest without a label comes first.
        self._sums = dict(zip(arrays["places.keys"].tolist(), arrays["places.sums"], strict=True))
        self._of_items, self._of_anchors = (
            KeyedTotals(unnest(name, arrays), fewest_keys=256) for name in ("lifts", "anchors")
        )

    def add(
        self, place: int, ids: Array, logged: Logged, rewards: Array, exposures: Array, mean_reward: float, rows: int
    ) -> None:
        """The labels of one place. `rows` is the size of an id table, which bounds these tables too."""
        before = PlaceSums(*self._sums.pop(place, ()))
        rate, keys, log_ratios = before.rate(mean_reward), lift_keys(place, logged.anchors, ids), logged.log_ratios
        weights = exposures * logged.priors * lifts(self._of_items.arrays, self._of_anchors.arrays, keys, rate)[0]
        due = exposures * logged.priors * np.exp(before.model_weight * log_ratios)
        added = PlaceSums(
            *np.sum([due, rewards, rewards * log_ratios, weights, weights * log_ratios, weights * log_ratios**2], 1)
        )
        self._sums[place] = np.array(before) * 0.5 ** (added.rewards / _PLACE_HALF_LIFE) + added
        if len(self._sums) > MOST_PLACES:
            del self._sums[next(iter(self._sums))]
        self._of_items.add(keys[0], due, rewards, rows, _LIFT_MEMORY / rate)
        self._of_anchors.add(keys[1], due, rewards, ANCHORS_PER_ROW * rows, _LIFT_MEMORY / rate)

    def export(self) -> dict[str, Array]:
        sums = np.array([*self._sums.values()]).reshape(-1, len(PlaceSums._fields))
        places = nest("places", {"keys": np.array([*self._sums], np.int64), "sums": sums})
        return places | nest("lifts", self._of_items.export()) | nest("anchors", self._of_anchors.export())
