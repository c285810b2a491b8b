"""Torch's Adam over one flat buffer. These networks are small, so a step costs what its number of calls costs."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor
from torch.optim.adam import adam

from h2n.runtime.arrays import Array

_SQUARES_MOMENTUM = 0.999
# A resumed model has no optimiser state, and Adam's first steps would otherwise shake a trained network.
_WARM_UP_STEPS = 20
_TINY = 1e-15


class Adam:
    """`values` and `gradients` are views by name into flat buffers."""

    def __init__(self, arrays: Mapping[str, Array], device: torch.device) -> None:
        self.flat = torch.from_numpy(np.concatenate([array.ravel() for array in arrays.values()])).to(device)
        self.flat_gradient, self._momentum, self._squares = (torch.zeros_like(self.flat) for _ in range(3))
        self.values, self.gradients = _views(self.flat, arrays), _views(self.flat_gradient, arrays)
        self._steps, self._steps_on_device = 0, torch.zeros((), dtype=torch.float32, device=device)

    def step(self, rate: float) -> None:
        self._steps += 1
        # Without it, a dead unit's state decays into subnormal numbers, which are many times slower.
        self.flat_gradient.add_(_TINY)
        # The function, since making a `torch.optim.Adam` imports torch's compiler, which takes 2 s.
        adam(
            [self.flat],
            [self.flat_gradient],
            [self._momentum],
            [self._squares],
            [],
            [self._steps_on_device],
            fused=True,
            lr=rate * min(1, self._steps / _WARM_UP_STEPS),
            beta1=0.9,
            beta2=_SQUARES_MOMENTUM,
            # Added before the correction for bias, as it was when the rates were tuned. Torch adds it after.
            eps=1e-8 / (1 - _SQUARES_MOMENTUM**self._steps) ** 0.5,
            weight_decay=0,
            amsgrad=False,
            maximize=False,
        )

    def export(self) -> dict[str, Array]:
        return {name: value.cpu().numpy().copy() for name, value in self.values.items()}


def _views(flat: Tensor, arrays: Mapping[str, Array]) -> dict[str, Tensor]:
    parts = flat.split_with_sizes([array.size for array in arrays.values()])
    return {name: part.view(array.shape) for (name, array), part in zip(arrays.items(), parts, strict=True)}
