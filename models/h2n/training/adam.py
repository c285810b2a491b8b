"""Torch's Adam, as its function: making a `torch.optim.Adam` imports torch's compiler, which takes two seconds."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from h2n.runtime.arrays import Array

_SQUARES_MOMENTUM = 0.999
# A resumed model has no optimiser state, and Adam's first steps would otherwise shake a trained network.
_WARM_UP_STEPS = 20
_TINY = 1e-15


def parameters_of(arrays: Mapping[str, Array], device: torch.device) -> dict[str, Tensor]:
    return {name: nn.Parameter(torch.tensor(array, device=device)) for name, array in arrays.items()}


def arrays_of(parameters: Mapping[str, Tensor]) -> dict[str, Array]:
    return {name: value.detach().cpu().numpy().copy() for name, value in parameters.items()}


class Adam:
    def __init__(self, parameters: Sequence[Tensor]) -> None:
        self.parameters, self._steps = list(parameters), 0
        self._momentum, self._squares = ([torch.zeros_like(each) for each in parameters] for _ in range(2))
        self._steps_on_device = [each.new_zeros(()) for each in parameters]

    @torch.no_grad()
    def step(self, gradients: Sequence[Tensor], rate: float) -> None:
        self._steps += 1
        adam(
            self.parameters,
            # Without it, a dead unit's state decays into subnormal numbers, which are many times slower.
            [each.contiguous() + _TINY for each in gradients],
            *(self._momentum, self._squares, [], self._steps_on_device),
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
