"""The arm network's loss: squared error on rewards, plus a penalty on the weights."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from h2n.device import Array
from h2n.features.block import Block
from h2n.features.history import HISTORY_PRIOR
from h2n.features.tokens import ID_FLAG
from h2n.learning.adam import Adam
from h2n.learning.ledger import Ledger
from h2n.policy.inputs import (
    BRIDGE_GAIN,
    DOT,
    OWN_GAIN,
    PRODUCT_GAIN,
    Concatenation,
    Contexts,
    Inputs,
    Interactions,
    Looked,
    fold,
)
from h2n.policy.model import layer_names, make_inputs
from h2n.policy.network import backward, forward
from h2n.tuning import Tuning

# A product of two embeddings can run away under plain gradient steps.
_LONGEST_MOVE = 0.05
_LARGEST_ENTRY = 3.0


class ArmTrainer:
    """`origin` has the untrained weights, toward which the paper's penalty pulls."""

    def __init__(
        self, arrays: Mapping[str, Array], origin: Mapping[str, Array], tuning: Tuning, device: torch.device
    ) -> None:
        layers = layer_names("arm", tuning)
        names = [*layers, "bridge", "gain"]
        self.adam = Adam({name: arrays[name] for name in names}, device)
        self.weights, self._gradients, self.averaged = (
            [views[name] for name in layers] for views in (self.adam.values, self.adam.gradients, self.adam.averages)
        )
        self._origin = Adam({name: origin[name] for name in names}, device).flat

    def train(
        self,
        batches: tuple[Block, Block, Tensor, Tensor],
        ledgers: tuple[Ledger, Ledger],
        tuning: Tuning,
        examples: float,
        rate_share: float,
        dot_prior: float,
    ) -> None:
        """One step for each `tuning.batch_size` rows. `examples` is how many the loss is taken to sum over."""
        contexts, items, history, rewards = batches
        rewards = rewards - history @ history.new_tensor(HISTORY_PRIOR)
        inputs = make_inputs(tuning, [ledger.side(ledger.trained) for ledger in ledgers], self.adam.values)
        steps, rate = len(rewards) // tuning.batch_size, tuning.learning_rate * rate_share
        penalty = (tuning.width * tuning.ridge if tuning.weight_decay is None else tuning.weight_decay) / examples
        if isinstance(inputs, Concatenation):
            x = inputs.join(inputs.contexts(contexts), inputs.items(items)[0][:, None])[:, 0]
            for batch, batch_rewards in zip(x.chunk(steps), rewards.chunk(steps), strict=True):
                self._fit_network(batch, batch_rewards)
                self._step(rate, penalty, tuning)
            return
        looked = inputs.look_up_contexts(contexts), inputs.item.look_up(items)
        rows = [
            _RowUpdates(ledger, side, steps, tuning.embedding_rate * rate_share)
            for ledger, side in zip(ledgers, looked, strict=True)
        ]
        for step, parts in enumerate(
            zip(*(part.chunk(steps) for part in (*looked[0], *looked[1], history, rewards)), strict=True)
        ):
            by_own, by_item = self.differentiate(
                inputs, Looked(*parts[:3]), Looked(*parts[3:6]), parts[6], parts[7], dot_prior
            )
            rows[0].apply(step, by_own)
            rows[1].apply(step, by_item)
            self._step(rate, penalty, tuning)
        rows[0].shrink(np.float32(tuning.user_decay) * ((ledgers[0]["keys"] & ID_FLAG) != 0))
        rows[1].shrink(tuning.embedding_decay)
        for ledger in ledgers:
            ledger.trained.clamp_(-_LARGEST_ENTRY, _LARGEST_ENTRY)

    def serving_inputs(self, ledgers: tuple[Ledger, Ledger], tuning: Tuning) -> Inputs:
        return make_inputs(tuning, [ledger.side(ledger.averaged) for ledger in ledgers], self.adam.averages)

    def differentiate(
        self, inputs: Interactions, context: Looked, item: Looked, history: Tensor, rewards: Tensor, dot_prior: float
    ) -> tuple[Tensor, Tensor]:
        """Fill in the mean loss's gradient by the weights. Returns that by each context's and each item's vector."""
        own, items = inputs.context.embed(context), inputs.item.embed(item)
        query = inputs.query(own)
        x = inputs.join(Contexts(own, query), items[:, None], history[:, None])[:, 0]
        errors, by_first = self._fit_network(x, rewards.sub(x[:, DOT], alpha=dot_prior))
        sizes = [own.shape[1], items.shape[1], items.shape[1], 1, 1 + history.shape[1]]
        by_own, by_item, by_product, by_dot, _ = (by_first @ self.weights[0].T).split_with_sizes(sizes, 1)
        by_product = torch.add(by_dot.add(errors[:, None], alpha=dot_prior), by_product, alpha=PRODUCT_GAIN)
        by_query = by_product * items
        torch.mm(fold(own).T, by_query, out=self.adam.gradients["bridge"]).mul_(BRIDGE_GAIN)
        self.adam.gradients["gain"].copy_((by_query * inputs.shared_axes(own)).sum())

        # Only the embeddings, which are the last columns of each side, are learned.
        width = inputs.item.table.embedding.shape[1]
        bridge = inputs.bridge.roll(-own.shape[1], 0)[-width:]
        by_own = torch.addmm(by_own[:, -width:], by_query, bridge.T, beta=OWN_GAIN, alpha=BRIDGE_GAIN)
        by_own.addcmul_(by_query[:, -width:], inputs.gain)
        return by_own, (by_product[:, -width:] * query[:, -width:]).add_(by_item[:, -width:], alpha=OWN_GAIN)

    def _fit_network(self, x: Tensor, rewards: Tensor) -> tuple[Tensor, Tensor]:
        """The mean loss's gradient by the outputs and by the first layer's product."""
        predictions, layer_inputs = forward(self.weights, x)
        errors = predictions.sub_(rewards).div_(len(x))
        return errors, backward(self.weights, layer_inputs, errors, self._gradients)

    def _step(self, rate: float, penalty: float, tuning: Tuning) -> None:
        pull = self.adam.flat - self._origin if tuning.weight_decay is None else self.adam.flat
        # The gain, which is last, is free: it says whether the two sides share axes at all.
        self.adam.flat_gradient[:-1].add_(pull[:-1], alpha=penalty)
        self.adam.step(rate)


class _RowUpdates:
    """Plain gradient steps on the embeddings in use. Each row takes the mean over its examples, however rare it is."""

    def __init__(self, ledger: Ledger, looked: Looked, steps: int, rate: float) -> None:
        self._ledger, self._table = ledger, ledger.trained
        self._is_used = looked.rows.shape[1] > 0
        if self._is_used:
            rows = looked.rows.long()
            uses = self._table.new_zeros(ledger.size).index_add_(0, rows.view(-1), looked.weights.square().view(-1))
            rates = rate / (uses / steps).clamp_min_(1)
            rates[0] = 0
            self._distance = rates * uses
            self._rows = rows.view(steps, -1)
            batch = len(rows) // steps
            self._factors = (looked.weights * rates[rows]).mul_(-batch).view(steps, batch, -1, 1)

    def apply(self, step: int, gradients: Tensor) -> None:
        if self._is_used:
            moves = (self._factors[step] * gradients[:, None]).clamp_(-_LONGEST_MOVE, _LONGEST_MOVE)
            self._table.index_add_(0, self._rows[step], moves.flatten(0, 1))

    def shrink(self, decay: float | Array) -> None:
        """A Gaussian prior on each row, which counts for less as its labels add up."""
        if self._is_used:
            labels = self._ledger["recently_labelled"] + self._ledger["implied"]
            pull = torch.from_numpy(decay / (1 + labels)).to(self._table)
            self._table.mul_((self._distance * pull).neg_().exp_()[:, None])


def hide_users(context_tokens: Array, share: float, random: np.random.Generator) -> None:
    """Blanks some user ids. Otherwise their rows memorise every hit, and unseen pairs are all predicted to fail."""
    first = context_tokens[:, :1]
    has_user = (first & ID_FLAG) != 0
    if share and has_user.any():
        first[has_user & (random.random(first.shape) < share)] = 0
