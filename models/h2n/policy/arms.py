"""The arm level: each arm's expected reward and its exploration bonus (Eq. 7)."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from h2n.device import Array
from h2n.features.block import Block
from h2n.features.history import HISTORY_PRIOR, HISTORY_SIZE, item_history, pair_history
from h2n.policy.covariance import Diagonal, Full
from h2n.policy.inputs import DOT, OWN_GAIN, PRODUCT_GAIN, Contexts, Inputs, Interactions
from h2n.policy.network import Weights, forward
from h2n.policy.totals import Totals
from h2n.tuning import Tuning

# A newcomer is explored as if it had few rivals, until it has been shown this often.
_NEWCOMER_TRIALS = 200
_NEWCOMER_WEIGHT = 1 / 12
# Unanswered showings per label, at which an item's uncertainty counts half against it.
_PATIENCE = 20
# After an arm's vector: its history, its id's variance, its variance as a newcomer, its embedding's squared length,
# and its caution.
_COUNTS = 6
_NEWCOMER, _LENGTH = 3, 4


class Arms(NamedTuple):
    """What no context changes: `features` is [R or 1, vector + counts, n], and `ids` is [R or 1, 1, n].

    Arms run along the last axis, where sums over features and over units are fastest.
    """

    features: Tensor
    ids: Tensor


class Bonus(NamedTuple):
    """`ids`, [R, 1, 3], weighs the variances that come from counts, `alpha` the root of all, and `caution` its term."""

    ids: Tensor
    alpha: float
    caution: float


class ArmScorer:
    def __init__(
        self,
        inputs: Inputs,
        weights: Weights,
        sums: Tensor,
        arrays: Mapping[str, Array],
        tuning: Tuning,
        totals: Totals,
    ) -> None:
        rarity, self._dot_prior = totals.rarity(tuning), totals.dot_prior(tuning)
        self._inputs, self._weights = inputs, weights
        self._covariance = (Full if tuning.covariance == "full" else Diagonal)(sums, tuning.ridge * rarity, weights)
        prior, pairs = np.array([HISTORY_PRIOR], np.float32), pair_history(*arrays["pairs.totals"].T)
        self._counts, self._prior, self._pair_keys, self._pairs = (
            torch.from_numpy(array).to(sums.device)
            for array in (_count_terms(arrays, tuning, totals), prior, arrays["pairs.keys"], pairs)
        )
        self._pair_mask = torch.tensor(len(self._pair_keys) - 1)
        self._folded: _Folded | None = None
        if isinstance(inputs, Interactions) and isinstance(self._covariance, Diagonal) and len(weights) == 2:
            self._folded = _Folded(weights, self._covariance, self._prior, inputs.bridge.shape[1])

    def embed(self, block: Block, is_newcomer: Tensor | float = 0.0) -> Tensor:
        """[n, vector + counts]."""
        vectors, id_rows = self._inputs.items(block)
        counts = self._counts.index_select(0, id_rows)
        counts.select(1, _NEWCOMER).mul_(is_newcomer)
        # The gradient by a user's row lies along the item's embedding, so a new user tries the items that divide users.
        learned = vectors[:, len(self._inputs.item.scale) :]
        counts.select(1, _LENGTH).copy_(torch.linalg.vecdot(learned, learned))
        return torch.cat([vectors, counts], 1)

    def pair_history(self, visitors: Tensor, ids: Tensor) -> Tensor:
        """[R, 2, n], for `visitors` of shape [R, 1, 1]. A pair lives in the slot that its low bits name, or nowhere."""
        wanted = torch.bitwise_xor(ids, visitors).view(-1)
        slots = wanted.bitwise_and(self._pair_mask)
        slots.mul_(self._pair_keys.index_select(0, slots).eq_(wanted))
        return self._pairs.index_select(1, slots).view(2, visitors.shape[0], -1).transpose(0, 1)

    def predict(self, contexts: Contexts, visitors: Tensor, arms: Arms) -> tuple[Tensor, Tensor]:
        """The expected reward, and the squared norm of g / sqrt(m) in the inverse covariance. Both are [R, 1, n]."""
        pairs, size = self.pair_history(visitors, arms.ids), arms.features.shape[1] - _COUNTS
        features = _for_each(arms.features, visitors.shape[0])
        if self._folded is not None:
            return self._folded.predict(contexts, features, pairs, self._dot_prior)
        history = torch.cat([features[:, size : size + 2], pairs], 1)
        mean, layer_inputs = forward(self._weights, self._inputs.join(contexts, features[:, :size].mT, history.mT))
        if self._dot_prior:
            mean.add_(layer_inputs[0][..., DOT], alpha=self._dot_prior)
        return mean[:, None] + self._prior @ history, self._covariance.variance(layer_inputs)[:, None]

    def score(self, contexts: Contexts, visitors: Tensor, arms: Arms, bonus: Bonus) -> tuple[Tensor, Tensor]:
        """Expected rewards and bonuses, [R, 1, n]."""
        mean, variance = self.predict(contexts, visitors, arms)
        _, of_ids, caution = arms.features.tensor_split((-4, -1), 1)
        variance.baddbmm_(bonus.ids, _for_each(of_ids, visitors.shape[0])).sqrt_()
        return mean, variance.mul_(bonus.alpha).sub_(caution, alpha=bonus.caution)


def _for_each(shared: Tensor, requests: int) -> Tensor:
    return shared if shared.shape[0] == requests else shared.expand(requests, -1, -1)


def _count_terms(arrays: Mapping[str, Array], tuning: Tuning, totals: Totals) -> Array:
    shown, labelled, rarity = arrays["item.shown"], arrays["item.labelled"], totals.rarity(tuning)
    unanswered = np.maximum(shown - labelled, 0)
    terms = np.zeros((len(shown), _COUNTS), np.float32)
    if tuning.item_history:
        guesses = arrays["item.implied"] * totals.implied_reward
        recent = arrays["item.recently_labelled"], arrays["item.recent_reward"]
        terms[:, :2] = item_history(*recent, guesses, rarity, totals.implied_trials).T
    terms[:, 2] = 1 / (rarity * (1 + totals.implied_trials) + arrays["item.recently_shown"])
    terms[:, _NEWCOMER] = _NEWCOMER_WEIGHT * (shown < _NEWCOMER_TRIALS * rarity) / (rarity + shown)
    # Counting showings only removes the bonus. Too high a guess must also stop winning while its labels are out.
    terms[:, -1] = unanswered / (unanswered + _PATIENCE * (rarity + labelled)) / np.sqrt(rarity + labelled)
    return terms


class _Folded:
    """The general path's numbers for one hidden layer, from a third of the inputs.

    Within a request the context is fixed, so its part of the first layer is a bias, and the product term folds into
    the item's weights. The same holds for the inverse diagonal, with squares. A unit's squared signal is either 0 or
    its squared output weight, so that folds in too. The history's prior is never negative, so it is one more unit.
    """

    def __init__(self, weights: Weights, covariance: Diagonal, prior: Tensor, item_size: int) -> None:
        self._output = pad(weights[1].T, (0, 1), value=1)[None]
        self._inverse_output = pad(covariance.inverse[1].T, (0, 1))[None]
        # The weights and the inverse diagonal fold alike, so they are stacked: [2, inputs, units].
        both = pad(torch.stack([weights[0], covariance.inverse[0] * weights[1][:, 0].square()]), (0, 1))
        both[0, -HISTORY_SIZE:, -1] = prior[0]
        sizes = [len(weights[0]) - 2 * item_size - 2 - HISTORY_SIZE, item_size, item_size, 1, 1, HISTORY_SIZE]
        own, item, product, dot, bias, history = both.split_with_sizes(sizes, 1)
        own_gain, product_gain = (both.new_tensor([gain, gain**2])[:, None, None] for gain in (OWN_GAIN, PRODUCT_GAIN))
        self._own, self._product = own * own_gain, (product * product_gain)[:, None]
        self._fixed = torch.cat([item * own_gain, history, dot, bias], 1)[:, None]
        self._size = item_size
        self._one = both.new_ones(1, 1, 1)

    def predict(self, contexts: Contexts, features: Tensor, pairs: Tensor, dot_prior: float) -> tuple[Tensor, Tensor]:
        own, query = contexts
        requests, size = own.shape[0], self._size
        folded = torch.cat([self._fixed] * requests, 1)
        folded.narrow(2, 0, size).addcmul_(self._product, torch.stack([query, query * query]).unsqueeze(3))
        folded.select(2, -1).add_(torch.bmm(torch.stack([own, own * own]), self._own))
        first, inverse = folded.unbind()

        dot = torch.bmm(query.unsqueeze(1), features.narrow(1, 0, size))
        x = torch.cat([features.narrow(1, 0, size + 2), pairs, dot, self._one.expand_as(dot)], 1)
        hidden = torch.bmm(first.mT, x).relu_()
        mean = torch.bmm(_for_each(self._output, requests), hidden)
        # In place throughout: a second array of this size would not fit the cache.
        variance = torch.bmm(_for_each(self._inverse_output, requests), hidden.mul_(hidden))
        return mean.add_(dot, alpha=dot_prior), variance.add_(
            torch.bmm(inverse, hidden.sign_()).mul_(x.mul_(x)).sum(1, keepdim=True)
        )
