"""The arm network's loss: squared error on rewards, plus a penalty on the weights."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from h2n.encoding.block import Block
from h2n.encoding.tokens import ID_FLAG
from h2n.model.inputs import Contexts, Inputs, Interactions, Looked
from h2n.model.network import forward
from h2n.model.parameters import layer_names, make_inputs
from h2n.model.signals import Signals
from h2n.model.totals import Totals
from h2n.runtime.arrays import Array
from h2n.runtime.device import send
from h2n.schema.tuning import Tuning
from h2n.training.adam import Adam, arrays_of, parameters_of
from h2n.training.embeddings import EmbeddingTable
from h2n.training.replay import Examples

_MOST_STEPS = 256
# Past this many labels without a change, each new one gets fewer and smaller steps: it changes less of what is known.
_MATURE_LABELS = 5000
_LEAST_STEP_SHARE = 0.05
_LEAST_RATE_SHARE = 0.3
# The gaps between a user's best items are smaller than the noise of full steps on a few labels.
_HISTORY_SLOWDOWN = 0.8
_HISTORY_DECAY = 30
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
        self._parameters = parameters_of({name: arrays[name] for name in [*layers, "bridge", "gain"]}, device)
        self.weights, self._adam = [self._parameters[name] for name in layers], Adam([*self._parameters.values()])
        # The gain is free of the penalty: it says whether the two sides share axes at all.
        self._origin = [torch.from_numpy(origin[name]).to(device) for name in [*layers, "bridge"]]
        self._tables, self._signals, self._device = tables, signals, device
        self._steps_owed = 0.0

    def inputs(self, tuning: Tuning) -> Inputs:
        return make_inputs(tuning, [table.side() for table in self._tables], self._parameters, self._signals)

    def export(self) -> dict[str, Array]:
        return arrays_of(self._parameters)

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
        rate_share *= 1 - _HISTORY_SLOWDOWN * totals.history_weight
        strength = tuning.width * tuning.ridge if tuning.weight_decay is None else tuning.weight_decay
        rate, penalty = (
            tuning.learning_rate * rate_share,
            (strength + _HISTORY_DECAY * totals.history_weight) * totals.label_scale(tuning) / known,
        )
        if not isinstance(inputs, Interactions):
            x = inputs.arms(inputs.contexts(contexts), inputs.items(items)[:, None])[0][:, 0]
            for batch, wanted, counted in zip(*(part.chunk(steps) for part in (x, rewards, weights)), strict=True):
                with torch.enable_grad():
                    self._descend(forward(self.weights, batch)[0] - wanted, counted, [], rate, penalty, tuning)
            return
        looked = inputs.look_up_contexts(contexts), inputs.item.look_up(items)
        updates = [
            _RowUpdates(table, side, steps, tuning.embedding_rate * rate_share)
            for table, side in zip(self._tables, looked, strict=True)
        ]
        batches = zip(*(part.chunk(steps) for part in (*looked[0], *looked[1], signals, rewards, weights)), strict=True)
        for step, (*sides, known_of_arms, wanted, counted) in enumerate(batches):
            # Only their rows in use are stepped, so the embeddings are the leaves and not their tables.
            embedded = [inputs.context.embed(Looked(*sides[:3])), inputs.item.embed(Looked(*sides[3:]))]
            with torch.enable_grad():
                own, item = (each.requires_grad_() for each in embedded)
                errors = self._outputs(inputs, own, item, known_of_arms, totals.dot_prior(tuning)) - wanted
                slopes = self._descend(errors, counted, embedded, rate, penalty, tuning)
            for update, slope in zip(updates, slopes, strict=True):
                update.apply(step, slope[:, -tuning.embedding_size :])
        updates[0].shrink(np.float32(tuning.user_decay) * ((self._tables[0]["keys"] & ID_FLAG) != 0))

    def predict(self, examples: Examples, totals: Totals, tuning: Tuning) -> Array:
        """What the network adds to the signals' prior."""
        *parts, signals = send([*examples.contexts, *examples.items, examples.signals], self._device)
        inputs = self.inputs(tuning)
        assert isinstance(inputs, Interactions)
        own, items = inputs.contexts(Block(*parts[:3])).own, inputs.items(Block(*parts[3:]))
        return self._outputs(inputs, own, items, signals, totals.dot_prior(tuning)).cpu().numpy()

    def _outputs(self, inputs: Interactions, own: Tensor, items: Tensor, signals: Tensor, dot_prior: float) -> Tensor:
        x, dot = inputs.arms(Contexts(own, inputs.query(own)), items, signals)
        return forward(self.weights, x)[0].add(dot, alpha=dot_prior)

    def _descend(
        self, errors: Tensor, weights: Tensor, leaves: list[Tensor], rate: float, penalty: float, tuning: Tuning
    ) -> Sequence[Tensor]:
        """A step on half the mean squared error and the penalty. Returns the gradients by the other `leaves`."""
        own = self._adam.parameters
        slopes = errors.detach() * weights / len(errors)
        gradients = torch.autograd.grad(errors, [*own, *leaves], slopes, materialize_grads=True)
        with torch.no_grad():
            for gradient, weight, origin in zip(gradients, own, self._origin, strict=False):
                gradient.add_(weight - origin if tuning.weight_decay is None else weight, alpha=penalty)
        self._adam.step(gradients[: len(own)], rate)
        return gradients[len(own) :]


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
