"""The fully connected ReLU network of Eq. 5, and its gradient by its weights in closed form, for the UCB.

A layer's gradient is the outer product of its input and its error signal, so nothing is differentiated arm by arm.
Weights are [inputs, outputs]; the last has one output. There are no biases: inputs carry a constant.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

Weights = Sequence[Tensor]


def initial_weights(inputs: int, width: int, depth: int, generator: torch.Generator) -> list[Tensor]:
    """Hidden layers are drawn from N(0, 2/m) and the last from N(0, 1/m), for width m."""
    hidden = [
        torch.randn(rows, width, generator=generator) * (2 / width) ** 0.5 for rows in [inputs] + [width] * (depth - 2)
    ]
    return [*hidden, torch.randn(width, 1, generator=generator) / width**0.5]


def forward(weights: Weights, x: Tensor) -> tuple[Tensor, list[Tensor]]:
    """The output, [...], and the input of each layer."""
    inputs = [x]
    for weight in weights[:-1]:
        inputs.append(inputs[-1].matmul(weight).relu_())
    return inputs[-1].matmul(weights[-1].view(-1)), inputs


def error_signals(weights: Weights, hidden: Sequence[Tensor]) -> list[Tensor]:
    """The output's derivative by each hidden layer's product."""
    found = [hidden[-1].sign().mul_(weights[-1].view(-1))]
    for weight, activation in zip(weights[-2:0:-1], hidden[-2::-1], strict=True):
        found.append((found[-1] @ weight.T).mul_(activation.sign()))
    return found[::-1]


def flat_gradients(weights: Weights, inputs: Sequence[Tensor]) -> Tensor:
    """Each row's whole gradient, [..., parameters], given the layers' inputs."""
    pairs = zip(inputs, error_signals(weights, inputs[1:]), strict=False)
    return torch.cat([*((x[..., :, None] * signal[..., None, :]).flatten(-2) for x, signal in pairs), inputs[-1]], -1)


def pooled_gradients(weights: Weights, inputs: Sequence[Tensor]) -> Tensor:
    """The gradient averaged over each hidden unit's incoming weights, then normalised: [..., depth * width]."""
    pairs = zip(inputs, error_signals(weights, inputs[1:]), strict=False)
    pooled = torch.cat([*(signal.mul_(x.mean(-1, keepdim=True)) for x, signal in pairs), inputs[-1]], -1)
    return normalise(pooled)


def normalise(x: Tensor) -> Tensor:
    length: Tensor = torch.linalg.vector_norm(x, dim=-1, keepdim=True)
    return x / length.clamp_min_(1e-12)
