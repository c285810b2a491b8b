"""An immutable model, ready to serve."""

from collections.abc import Mapping
from copy import copy
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from h2n.encoding.ids import IdTable
from h2n.encoding.tokens import ID_FLAG
from h2n.model.bonus import count_terms
from h2n.model.covariance import Diagonal, Full
from h2n.model.fading import FREE_SHOWINGS
from h2n.model.history import HistoryModel
from h2n.model.inputs import Side
from h2n.model.parameters import SIDES, initial_arrays, layer_names, make_inputs
from h2n.model.signals import ITEM_COUNTS, Signals, item_votes
from h2n.model.sizes import Lengths
from h2n.model.totals import Totals
from h2n.runtime.arrays import Array, unnest
from h2n.schema.settings import Settings


class Snapshot:
    """The three networks, the covariance and the id tables, with no optimiser state.

    `top_items` are the ids of the best-performing items, which the filter may not hide. `history` is stored apart.
    """

    @torch.inference_mode()
    def __init__(
        self,
        settings: Settings,
        version: int,
        totals: Totals,
        top_items: list[str],
        signals: Signals,
        arrays: Mapping[str, Array],
        device: torch.device,
        history: HistoryModel | None = None,
    ) -> None:
        self.settings, self.version, self.totals, self.top_items = settings, version, totals, top_items
        self.signals, self.arrays, self.device, self.history = signals, arrays, device, history
        tuning, items = settings.tuning, unnest("item", arrays)
        context, item = (
            Side(self._tensor(f"{side}.scale"), IdTable(unnest(side, arrays), self._tensor(f"{side}.embedding")))
            for side in SIDES
        )
        self.lengths = Lengths(len(context.scale), len(item.scale))
        parameters = {name: self._tensor(name) for name in ("bridge", "gain")}
        self.inputs = make_inputs(tuning, (context, item), parameters, signals)
        self._networks: dict[str, list[Tensor]] = {}
        self.network("arm")[-1] = self.network("arm")[-1] * totals.weights.network
        self.covariance = (Full if tuning.covariance == "full" else Diagonal)(
            self._tensor("covariance"),
            (tuning.ridge + totals.history_weight) * totals.label_scale(tuning),
            self.network("arm"),
        )
        of_items = signals.of_items(np.stack([items[name] for name in ITEM_COUNTS]).T, totals, tuning)
        # By row of the items' table: their signals, and then the bonus's terms. And by slot, each pair's signals.
        self.item_terms = np.ascontiguousarray(np.concatenate([of_items, count_terms(items, tuning, totals)], 1))
        self.pair_signals = np.ascontiguousarray(signals.of_pairs(arrays["pairs.totals"], tuning))

    @classmethod
    def initial(cls, settings: Settings, device: torch.device) -> Self:
        signals = Signals()
        return cls(settings, 0, Totals(), [], signals, initial_arrays(settings, signals), device)

    def with_history(self, history: HistoryModel) -> Self:
        """Another copy of the same one."""
        if history is self.history:
            return self
        twin = copy(self)
        twin.history = history
        return twin

    @property
    def labels_learned(self) -> int:
        return self.totals.labels

    @cached_property
    def typical_item_reward(self) -> float:
        """The mean over items, weighted as the counts of their features are."""
        items = unnest("item", self.arrays)
        labels = items["recently_labelled"]
        votes = item_votes(labels, self.totals.label_scale(self.settings.tuning)) * (items["keys"] & ID_FLAG != 0)
        return float((votes * items["recent_reward"]).sum() / ((votes * labels).sum() + 1e-9))

    @cached_property
    def ignored(self) -> Mapping[str, Array]:
        return unnest("ignored", self.arrays)

    @cached_property
    def has_faded_items(self) -> bool:
        return bool(self.ignored["totals"].max() > FREE_SHOWINGS)

    def network(self, name: str) -> list[Tensor]:
        if name not in self._networks:
            self._networks[name] = [self._tensor(layer) for layer in layer_names(name, self.settings.tuning)]
        return self._networks[name]

    def _tensor(self, name: str) -> Tensor:
        return torch.from_numpy(self.arrays[name]).to(self.device)
