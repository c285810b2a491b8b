"""The arm level: each arm's expected reward and its exploration bonus (Eq. 7)."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from h2n.device import Array
from h2n.features.block import Block
from h2n.features.history import HISTORY_PRIOR, item_history, pair_history
from h2n.policy.covariance import Diagonal, Full
from h2n.policy.inputs import DOT, Contexts, Inputs
from h2n.policy.network import Weights, forward
from h2n.policy.totals import Totals
from h2n.tuning import Tuning

# A newcomer is explored as if it had few rivals, until it has been shown this often.
_NEWCOMER_TRIALS = 200
_NEWCOMER_WEIGHT = 1 / 12
# Unanswered showings per label, at which an item's uncertainty counts half against it.
_PATIENCE = 20
# An arm's vector is followed by its history and then the bonus's terms: its id's variance, its variance as a newcomer,
# its embedding's squared length, and its caution.
COUNTS, BONUS_TERMS = 6, 4
NEWCOMER, LENGTH = 3, 4


class Arms(NamedTuple):
    """What no context changes: `features` is [R or 1, n, vector + counts], and `ids` is [R or 1, n]."""

    features: Tensor
    ids: Tensor


class Bonus(NamedTuple):
    """`ids`, [R, 3], weighs the variances that come from counts, `alpha` the root of all, and `caution` its term."""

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
        self._inputs, self.weights, self.dot_prior = inputs, weights, totals.dot_prior(tuning)
        ridge = tuning.ridge * totals.rarity(tuning)
        self.covariance = (Full if tuning.covariance == "full" else Diagonal)(sums, ridge, weights)
        prior, pairs = np.array(HISTORY_PRIOR, np.float32), pair_history(*arrays["pairs.totals"].T)
        self.counts, self._prior, self.pair_keys, self.pairs = (
            torch.from_numpy(array).to(sums.device)
            for array in (_count_terms(arrays, tuning, totals), prior, arrays["pairs.keys"], pairs)
        )

    def embed(self, block: Block, is_newcomer: Tensor | float = 0.0) -> Tensor:
        """[n, vector + counts]."""
        vectors, id_rows = self._inputs.items(block)
        counts = self.counts.index_select(0, id_rows)
        counts.select(1, NEWCOMER).mul_(is_newcomer)
        # The gradient by a user's row lies along the item's embedding, so a new user tries the items that divide users.
        learned = vectors[:, len(self._inputs.item.scale) :]
        counts.select(1, LENGTH).copy_(torch.linalg.vecdot(learned, learned))
        return torch.cat([vectors, counts], 1)

    def pair_history(self, visitors: Tensor, ids: Tensor) -> Tensor:
        """[R, n, 2]. A pair lives in the slot that its low bits name, or nowhere."""
        wanted = ids ^ visitors[:, None]
        slots = wanted & (len(self.pair_keys) - 1)
        return self.pairs.T[slots * (self.pair_keys[slots] == wanted)]

    def predict(self, contexts: Contexts, visitors: Tensor, arms: Arms) -> tuple[Tensor, Tensor]:
        """The expected reward, and the squared norm of g / sqrt(m) in the inverse covariance. Both are [R, n]."""
        vectors, of_items, _ = arms.features.expand(len(visitors), -1, -1).tensor_split((-COUNTS, -BONUS_TERMS), -1)
        history = torch.cat([of_items, self.pair_history(visitors, arms.ids)], -1)
        mean, layer_inputs = forward(self.weights, self._inputs.join(contexts, vectors, history))
        if self.dot_prior:
            mean.add_(layer_inputs[0][..., DOT], alpha=self.dot_prior)
        return mean.add_(history @ self._prior), self.covariance.variance(layer_inputs)

    def score(self, contexts: Contexts, visitors: Tensor, arms: Arms, bonus: Bonus) -> tuple[Tensor, Tensor]:
        """Expected rewards and bonuses, [R, n]."""
        mean, variance = self.predict(contexts, visitors, arms)
        variance.add_(torch.linalg.vecdot(arms.features[..., -BONUS_TERMS:-1], bonus.ids[:, None]))
        return mean, variance.sqrt_().mul_(bonus.alpha).sub_(arms.features[..., -1], alpha=bonus.caution)


def _count_terms(arrays: Mapping[str, Array], tuning: Tuning, totals: Totals) -> Array:
    shown, labelled, rarity = arrays["item.shown"], arrays["item.labelled"], totals.rarity(tuning)
    unanswered = np.maximum(shown - labelled, 0)
    terms = np.zeros((len(shown), COUNTS), np.float32)
    if tuning.item_history:
        guesses = arrays["item.implied"] * totals.implied_reward
        recent = arrays["item.recently_labelled"], arrays["item.recent_reward"]
        terms[:, :2] = item_history(*recent, guesses, rarity, totals.implied_trials).T
    terms[:, 2] = 1 / (rarity * (1 + totals.implied_trials) + arrays["item.recently_shown"])
    terms[:, NEWCOMER] = _NEWCOMER_WEIGHT * (shown < _NEWCOMER_TRIALS * rarity) / (rarity + shown)
    # Counting showings only removes the bonus. Too high a guess must also stop winning while its labels are out.
    terms[:, -1] = unanswered / (unanswered + _PATIENCE * (rarity + labelled)) / np.sqrt(rarity + labelled)
    return terms
