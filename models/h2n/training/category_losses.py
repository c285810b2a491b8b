"""The two losses of a category level: pseudo-rewards for the exploitation network, its residuals for exploration."""

import math
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import mse_loss

from h2n.model.network import forward, pooled_gradients
from h2n.model.parameters import layer_names
from h2n.runtime.arrays import Array
from h2n.runtime.device import send
from h2n.schema.tuning import Tuning
from h2n.training.adam import Adam, arrays_of, parameters_of
from h2n.training.replay import Ring

# Pseudo-rewards go stale as the arm network learns, so this memory is short.
_REPLAY_SIZE = 8000
_EXAMPLES_PER_STEP = 16
_MOST_STEPS = 64


class CategoryLosses:
    """After a restart, `least_examples` keeps the first few rounds from overwriting what a level has learned."""

    def __init__(
        self, level: int, arrays: Mapping[str, Array], tuning: Tuning, least_examples: int, device: torch.device
    ) -> None:
        layers = [layer_names(f"{role}{level}", tuning) for role in ("exploitation", "exploration")]
        self._weights = parameters_of({name: arrays[name] for names in layers for name in names}, device)
        self._exploitation, self._exploration = (Adam([self._weights[name] for name in names]) for names in layers)
        self._replay = Ring(_REPLAY_SIZE)
        self._least_examples = least_examples
        self._unlearned = 0
        self._device = device
        self._exported: dict[str, Array] | None = None

    @torch.no_grad()
    def add(self, x: Tensor, pseudo_rewards: Tensor) -> None:
        """The gradient and the residual are those of the network as it is now, before it trains on these."""
        weights = self._exploitation.parameters
        expected, layer_inputs = forward(weights, x)
        gradients, gains = pooled_gradients(weights, layer_inputs), pseudo_rewards - expected
        tensors = {"x": x, "pseudo_rewards": pseudo_rewards, "gradients": gradients, "gains": gains}
        self._replay.add({name: tensor.cpu().numpy() for name, tensor in tensors.items()})
        self._unlearned += len(x)

    def train(self, tuning: Tuning, random: np.random.Generator) -> None:
        if not self._unlearned or len(self._replay) < min(self._least_examples, self._replay.capacity):
            return
        steps = min(_MOST_STEPS, math.ceil(self._unlearned / _EXAMPLES_PER_STEP))
        self._unlearned, self._exported = 0, None
        x, pseudo_rewards, gradients, gains = send(
            list(self._replay.sample((steps, tuning.batch_size), random).values()), self._device
        )
        _regress(self._exploitation, x, pseudo_rewards, tuning.learning_rate)
        if tuning.category_exploration:
            _regress(self._exploration, gradients, gains, tuning.learning_rate)

    def export(self) -> dict[str, Array]:
        if self._exported is None:
            self._exported = arrays_of(self._weights)
        return self._exported


@torch.enable_grad()
def _regress(adam: Adam, batches: Tensor, targets: Tensor, rate: float) -> None:
    for x, target in zip(batches, targets, strict=True):
        loss = mse_loss(forward(adam.parameters, x)[0], target) / 2
        adam.step(torch.autograd.grad(loss, adam.parameters), rate)
