"""Eq. 7's norm in the inverse covariance, whole or as its diagonal. `sums` are the learner's, without the ridge."""

from collections.abc import Sequence

import torch
from torch import Tensor

from h2n.errors import DamagedModel
from h2n.model.network import Weights, error_signals, flat_gradients

_FULL_CHUNK = 1024


class Diagonal:
    def __init__(self, sums: Tensor, ridge: float, weights: Weights) -> None:
        inverse = (
            (1 / ((sums + ridge) * weights[0].shape[1]))
            .float()
            .split_with_sizes([weight.numel() for weight in weights])
        )
        # Shaped like the weights, with the 1/m of Eq. 7 folded in.
        self.inverse = [part.view(weight.shape) for part, weight in zip(inverse, weights, strict=True)]
        self._weights = weights

    def variance(self, inputs: Sequence[Tensor]) -> Tensor:
        """The squared norm of g / sqrt(m) in the inverse covariance: one more matrix product per layer."""
        total = inputs[-1].square() @ self.inverse[-1][:, 0]
        for x, signal, inverse in zip(inputs, error_signals(self._weights, inputs[1:]), self.inverse, strict=False):
            total += (x.square() @ inverse).mul_(signal.square_()).sum(-1)
        return total


class Full:
    def __init__(self, sums: Tensor, ridge: float, weights: Weights) -> None:
        covariance = (sums + sums.T) / 2
        covariance.diagonal().add_(ridge)
        self._factor, failed = torch.linalg.cholesky_ex(covariance)
        if failed:
            raise DamagedModel("the covariance is not positive definite; raise advanced.ridge")
        self._weights = weights

    def variance(self, inputs: Sequence[Tensor]) -> Tensor:
        rows = [torch.split(x.flatten(0, -2), _FULL_CHUNK) for x in inputs]
        parts = []
        for chunk in zip(*rows, strict=True):
            gradients = flat_gradients(self._weights, chunk).double()
            parts.append(torch.linalg.solve_triangular(self._factor, gradients.T, upper=False).square_().sum(0))
        return (torch.cat(parts) / self._weights[0].shape[1]).float().view(inputs[0].shape[:-1])
