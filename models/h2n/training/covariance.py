"""The learner's side of the gradient covariance (line 12 of Algorithm 1)."""

import torch
from torch import Tensor

from h2n.model.network import Weights, error_signals, flat_gradients, forward
from h2n.runtime.arrays import Array

_FULL_CHUNK = 1024


class GradientSums:
    """The float64 sum of g g^T / m over the items shown, or its diagonal.

    The ridge is added only when solving, so that forgetting shrinks the sums and leaves the ridge.
    """

    def __init__(self, sums: Array, device: torch.device) -> None:
        self._sums = torch.from_numpy(sums.copy()).to(device)

    def add(self, weights: Weights, x: Tensor, decay: float = 1.0) -> None:
        sums, width = self._sums.mul_(decay), weights[0].shape[1]
        if sums.ndim == 2:
            for chunk in torch.split(x, _FULL_CHUNK):
                gradients = flat_gradients(weights, forward(weights, chunk)[1]).double()
                sums.addmm_(gradients.T, gradients, alpha=1 / width)
            return
        inputs = forward(weights, x)[1]
        pairs = zip(inputs, error_signals(weights, inputs[1:]), strict=False)
        squares = [(layer.double().square().T @ error.double().square()).flatten() for layer, error in pairs]
        sums.add_(torch.cat([*squares, inputs[-1].double().square().sum(0)]), alpha=1 / width)

    def export(self) -> dict[str, Array]:
        return {"covariance": self._sums.cpu().numpy().copy()}
