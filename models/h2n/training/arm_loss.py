"""The arm network's loss: squared error on rewards, plus a penalty on the weights."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from h2n.encoding.block import Block
from h2n.encoding.tokens import ID_FLAG
from h2n.model.inputs import BRIDGE_GAIN, Concatenation, Contexts, Inputs, Interactions, Looked, fold
from h2n.model.network import backward, forward
from h2n.model.parameters import layer_names, make_inputs
from h2n.model.signals import Signals
from h2n.model.totals import Totals
from h2n.runtime.arrays import Array
from h2n.runtime.device import send
from h2n.schema.tuning import Tuning
from h2n.training.adam import Adam
from h2n.training.embeddings import EmbeddingTable
from h2n.training.replay import Examples

_MOST_STEPS = 256
# Past this many labels without a change, each new one gets fewer and smaller steps: it changes less of what is known.
_MATURE_LABELS = 5000
_LEAST_STEP_SHARE = 0.05
_LEAST_RATE_SHARE = 0.3
# The gaps between a user's best items are smaller than the noise of full steps on a few labels.
_SETTLED_SLOWDOWN = 0.8
_SETTLED_DECAY = 30
# A product of two embeddings can run away under plain gradient steps.
_LONGEST_MOVE = 0.05


class ArmLoss:
    """Trains the arm network and the embeddings. The paper's penalty pulls toward `origin`, the untrained weights."""

    def __init__(
        self,
        arrays: Mapping[str, Array],
        origin: Mapping[str, Array],
        tables: Sequence[EmbeddingTable],
        signals: Signals,
        tuning: Tuning,
        device: torch.device,
    ) -> None:
        layers = layer_names("arm", tuning)
        names = [*layers, "bridge", "gain"]
        self.adam = Adam({name: arrays[name] for name in names}, device)
        self.weights = [self.adam.values[name] for name in layers]
        self._gradients = [self.adam.gradients[name] for name in layers]
        self._origin = Adam({name: origin[name] for name in names}, device).flat
        self._tables, self._signals, self._device = tables, signals, device
        self._steps_owed = 0.0

    def inputs(self, tuning: Tuning) -> Inputs:
        return make_inputs(tuning, [table.side() for table in self._tables], self.adam.values, self._signals)

    def export(self) -> dict[str, Array]:
        return self.adam.export()

    def steps_due(self, labels: int, totals: Totals, tuning: Tuning) -> int:
        self._steps_owed += labels * tuning.steps_per_reward * max(_LEAST_STEP_SHARE, _youth(totals))
        steps = min(_MOST_STEPS, math.ceil(self._steps_owed))
        self._steps_owed = min(0.0, self._steps_owed - steps)
        return steps

    def train(
        self,
        sample: Examples,
        exposures: Array,
        known: int,
        totals: Totals,
        tuning: Tuning,
        random: np.random.Generator,
    ) -> None:
        """One step for each `tuning.batch_size` examples. The loss is taken to sum over `known` examples.

        The network predicts the reward in the first slot. A label from a slot with a fifth of its exposure counts as
        a fifth of a label, with five times the reward.
        """
        _hide_users(sample.contexts.tokens, tuning.user_dropout, random)
        residuals = sample.rewards / exposures - sample.signals @ self._signals.prior(totals)
        arrays = [*sample.contexts, *sample.items, sample.signals, residuals, exposures]
        *parts, signals, rewards, weights = send(arrays, self._device)
        contexts, items, inputs = Block(*parts[:3]), Block(*parts[3:]), self.inputs(tuning)
        steps, rate_share = len(rewards) // tuning.batch_size, max(_LEAST_RATE_SHARE, _youth(totals) ** 0.5)
        rate_share *= 1 - _SETTLED_SLOWDOWN * totals.settled
        strength = tuning.width * tuning.ridge if tuning.weight_decay is None else tuning.weight_decay
        rate, penalty = (
            tuning.learning_rate * rate_share,
            (strength + _SETTLED_DECAY * totals.settled) * totals.rarity(tuning) / known,
        )
        if isinstance(inputs, Concatenation):
            x = inputs.arms(inputs.contexts(contexts), inputs.items(items)[0][:, None])[0][:, 0]
            for batch, batch_rewards in zip(x.chunk(steps), rewards.chunk(steps), strict=True):
                self._fit_network(batch, batch_rewards)
                self._step(rate, penalty, tuning)
            return
        looked = inputs.look_up_contexts(contexts), inputs.item.look_up(items)
        of_contexts, of_items = (
            _RowUpdates(table, side, steps, tuning.embedding_rate * rate_share)
            for table, side in zip(self._tables, looked, strict=True)
        )
        batches = zip(*(part.chunk(steps) for part in (*looked[0], *looked[1], signals, rewards, weights)), strict=True)
        for step, each in enumerate(batches):
            sides, dot_prior = (Looked(*each[:3]), Looked(*each[3:6])), totals.dot_prior(tuning)
            by_own, by_item = self.differentiate(inputs, *sides, each[6], each[7], dot_prior, each[8])
            of_contexts.apply(step, by_own)
            of_items.apply(step, by_item)
            self._step(rate, penalty, tuning)
        of_contexts.shrink(np.float32(tuning.user_decay) * ((self._tables[0]["keys"] & ID_FLAG) != 0))

    def differentiate(
        self,
        inputs: Interactions,
        context: Looked,
        item: Looked,
        signals: Tensor,
        rewards: Tensor,
        dot_prior: float,
        weights: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Fill in the mean loss's gradient by the weights. Returns that by each context's and each item's embedding."""
        own, items = inputs.context.embed(context), inputs.item.embed(item)
        query = inputs.query(own)
        x, dot = inputs.arms(Contexts(own, query), items[:, None], signals[:, None])
        errors, by_first = self._fit_network(x[:, 0], rewards.sub(dot[:, 0], alpha=dot_prior), weights)
        by_x, sizes = (by_first @ self.weights[0].T).mul_(inputs.arm_gains), inputs.arm_layout.sizes
        by = dict(zip(sizes, by_x.split_with_sizes(list(sizes.values()), 1), strict=True))
        by_product = by["product"] + by["dot"].add(errors[:, None], alpha=dot_prior)
        by_query = by_product * items
        torch.mm(fold(own).T, by_query, out=self.adam.gradients["bridge"]).mul_(BRIDGE_GAIN)
        self.adam.gradients["gain"].copy_((by_query * inputs.shared_axes(own)).sum())

        # Only the embeddings, which are the last columns of each side, are learned.
        width = inputs.item.table.embedding.shape[1]
        bridge = inputs.bridge.roll(-own.shape[1], 0)[-width:]
        by_own = torch.addmm(by["context"][:, -width:], by_query, bridge.T, alpha=BRIDGE_GAIN)
        by_own.addcmul_(by_query[:, -width:], inputs.gain)
        return by_own, by["item"][:, -width:].addcmul(by_product[:, -width:], query[:, -width:])

    def _fit_network(self, x: Tensor, rewards: Tensor, weights: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The mean loss's gradient by the outputs and by the first layer's product."""
        predictions, layer_inputs = forward(self.weights, x)
        errors = predictions.sub_(rewards).div_(len(x))
        if weights is not None:
            errors.mul_(weights)
        return errors, backward(self.weights, layer_inputs, errors, self._gradients)

    def _step(self, rate: float, penalty: float, tuning: Tuning) -> None:
        pull = self.adam.flat - self._origin if tuning.weight_decay is None else self.adam.flat
        # The gain, which is last, is free: it says whether the two sides share axes at all.
        self.adam.flat_gradient[:-1].add_(pull[:-1], alpha=penalty)
        self.adam.step(rate)


class _RowUpdates:
    """Plain gradient steps on the embeddings in use. Each row takes the mean over its examples, however rare it is."""

    def __init__(self, table: EmbeddingTable, looked: Looked, steps: int, rate: float) -> None:
        self._table, self._embedding = table, table.embedding
        self._is_used = looked.rows.shape[1] > 0
        if self._is_used:
            rows = looked.rows.long()
            uses = self._embedding.new_zeros(table.size).index_add_(0, rows.view(-1), looked.weights.square().view(-1))
            rates = rate / (uses / steps).clamp_min_(1)
            rates[0] = 0
            self._distance = rates * uses
            self._rows = rows.view(steps, -1)
            batch = len(rows) // steps
            self._factors = (looked.weights * rates[rows]).mul_(-batch).view(steps, batch, -1, 1)

    def apply(self, step: int, gradients: Tensor) -> None:
        if self._is_used:
            moves = (self._factors[step] * gradients[:, None]).clamp_(-_LONGEST_MOVE, _LONGEST_MOVE)
            self._embedding.index_add_(0, self._rows[step], moves.flatten(0, 1))

    def shrink(self, decay: Array) -> None:
        """A Gaussian prior on each row, which counts for less as its labels add up."""
        if self._is_used:
            labels = self._table["recently_labelled"] + self._table["implied"]
            pull = torch.from_numpy(decay / (1 + labels)).to(self._embedding)
            self._embedding.mul_((self._distance * pull).neg_().exp_()[:, None])


def _youth(totals: Totals) -> float:
    return min(1, _MATURE_LABELS / max(1, totals.current_labels))


def _hide_users(context_tokens: Array, share: float, random: np.random.Generator) -> None:
    """Blanks some user ids. Otherwise their rows memorise every hit, and unseen pairs are all predicted to fail."""
    first = context_tokens[:, :1]
    has_user = (first & ID_FLAG) != 0
    if share and has_user.any():
        first[has_user & (random.random(first.shape) < share)] = 0
