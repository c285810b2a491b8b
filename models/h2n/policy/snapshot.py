"""An immutable model, ready to serve."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Self

import torch
from torch import Tensor

from h2n.archive import pack, unnest, unpack
from h2n.device import Array
from h2n.features.ids import IdTable
from h2n.policy.arms import ArmScorer
from h2n.policy.inputs import Lengths, Side
from h2n.policy.model import SIDES, initial_arrays, layer_names, make_inputs
from h2n.policy.totals import Totals
from h2n.settings import Settings

_KIND = "model"


class Snapshot:
    """The three networks, the covariance and the id tables, with no optimiser state.

    `champions` are the ids of the best-performing items, which the filter may not hide.
    """

    @torch.inference_mode()
    def __init__(
        self,
        settings: Settings,
        version: int,
        totals: Totals,
        champions: list[str],
        arrays: Mapping[str, Array],
        device: torch.device,
    ) -> None:
        self.settings, self.version, self.totals, self.champions = settings, version, totals, champions
        self.arrays, self.device = arrays, device
        tuning = settings.tuning
        context, item = (
            Side(
                self._tensor(f"{side}.scale"),
                IdTable(unnest(side, arrays), self._tensor(f"{side}.embedding")),
            )
            for side in SIDES
        )
        self.lengths = Lengths(len(context.scale), len(item.scale))
        self.inputs = make_inputs(tuning, (context, item), {name: self._tensor(name) for name in ("bridge", "gain")})
        self._networks: dict[str, list[Tensor]] = {}
        self.arms = ArmScorer(self.inputs, self.network("arm"), self._tensor("covariance"), arrays, tuning, totals)

    @classmethod
    def initial(cls, settings: Settings, device: torch.device) -> Self:
        return cls(settings, 0, Totals(), [], initial_arrays(settings), device)

    @classmethod
    def from_bytes(cls, data: bytes, device: torch.device) -> Self:
        document, arrays = unpack(_KIND, data)
        settings, totals = Settings.from_dict(document["settings"]), Totals(**document["totals"])
        # A model keeps the shape it was trained with, though a later release's preset may have another.
        kept = dict(document["network"].items() - settings.tuning.network_shape.items())
        settings = replace(settings, advanced={**settings.advanced, **kept}) if kept else settings
        return cls(settings, document["version"], totals, document["champions"], arrays, device)

    def to_bytes(self) -> bytes:
        document = {
            "settings": self.settings.to_dict(),
            "network": self.settings.tuning.network_shape,
            "version": self.version,
            "totals": asdict(self.totals),
            "champions": self.champions,
        }
        return pack(_KIND, document, self.arrays)

    @property
    def labels_learned(self) -> int:
        return self.totals.labels

    def network(self, name: str) -> list[Tensor]:
        if name not in self._networks:
            self._networks[name] = [self._tensor(layer) for layer in layer_names(name, self.settings.tuning)]
        return self._networks[name]

    def _tensor(self, name: str) -> Tensor:
        return torch.from_numpy(self.arrays[name]).to(self.device)
