"""The network of the neural baselines: one hidden layer and no biases (Eq. 5 of the paper with L = 2)."""

from __future__ import annotations

import numpy as np

from h2n.evaluation.arrays import Floats

STEPS, BATCH, TRAIN_EVERY = 10, 128, 10
FIRST_DECAY, SECOND_DECAY = 0.9, 0.999


class Network:
    """Trained by Adam on minibatches of the whole history, with the paper's pull toward the initial weights.

    With `blocks` above 1 an input fills one block of a longer vector that is zero elsewhere.
    """

    def __init__(
        self, length: int, width: int, learning_rate: float, ridge: float, random: np.random.Generator, blocks: int = 1
    ) -> None:
        first = random.normal(0, np.sqrt(2 / width), blocks * length * width)
        self.weights = np.concatenate([first, random.normal(0, np.sqrt(1 / width), width)]).astype(np.float32)
        self.initial = self.weights.copy()
        self._shape = blocks, length, width
        self.first, self.last = self.layers(self.weights)
        self._learning_rate, self._pull, self._random = learning_rate, width * ridge, random
        self._momentum, self._energy = np.zeros((2, len(self.weights)), dtype=np.float32)
        self._steps = self._count = 0
        self._history = np.zeros((1024, length + 2), dtype=np.float32)  # input, block, label

    def layers(self, flat: Floats) -> tuple[Floats, Floats]:
        """Views of a vector laid out as the weights are: [blocks, length, width] and [width]."""
        width = self._shape[2]
        return flat[:-width].reshape(self._shape), flat[-width:]

    def hidden(self, inputs: Floats, block: int = 0) -> Floats:
        hidden: Floats = inputs @ self.first[block]
        return np.maximum(hidden, 0, out=hidden)

    def add(self, features: Floats, label: float, block: int = 0) -> None:
        if self._count == len(self._history):
            self._history = np.concatenate([self._history, np.zeros_like(self._history)])
        self._history[self._count, :-2] = features
        self._history[self._count, -2:] = block, label
        self._count += 1
        if self._count % TRAIN_EVERY == 0:
            for _ in range(STEPS):
                rows = self._history[self._random.integers(self._count, size=BATCH)]
                self._step(self.loss_gradient(rows, self._pull / self._count))

    def loss_gradient(self, rows: Floats, pull: float) -> Floats:
        """Of mean((f - label)^2) / 2 + pull * |weights - initial|^2 / 2."""
        blocks, length, width = self._shape
        spread = np.zeros((len(rows), blocks, length), dtype=np.float32)
        spread[np.arange(len(rows)), rows[:, -2].astype(int)] = rows[:, :-2]
        inputs = spread.reshape(len(rows), -1)
        hidden = np.maximum(inputs @ self.first.reshape(-1, width), 0)
        errors = (hidden @ self.last - rows[:, -1]) / len(rows)
        gradient: Floats = pull * (self.weights - self.initial)
        gradient[:-width] += (inputs.T @ (errors[:, None] * self.last * (hidden > 0))).ravel()
        gradient[-width:] += errors @ hidden
        return gradient

    def _step(self, gradient: Floats) -> None:
        self._steps += 1
        # The tiny terms keep both averages clear of subnormal numbers, which are a hundred times slower.
        self._momentum += (1 - FIRST_DECAY) * (gradient - self._momentum) + 1e-20
        self._energy += (1 - SECOND_DECAY) * (np.square(np.abs(gradient) + 1e-8) - self._energy)
        rate = self._learning_rate * (1 - SECOND_DECAY**self._steps) ** 0.5 / (1 - FIRST_DECAY**self._steps)
        self.weights -= rate * self._momentum / np.sqrt(self._energy)
