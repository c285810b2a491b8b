"""The arm level. Every arm gets its expected reward, but only those that can win get their exact bonus."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from h2n.device import Array
from h2n.features.block import HostBlock
from h2n.features.history import HISTORY_PRIOR, HISTORY_SIZE
from h2n.policy.arms import BONUS_TERMS, LENGTH, NEWCOMER, ArmScorer
from h2n.policy.covariance import Diagonal
from h2n.policy.folded.layer import FoldedLayer
from h2n.policy.folded.product import product
from h2n.policy.folded.sides import HostSide
from h2n.policy.inputs import OWN_GAIN, PRODUCT_GAIN
from h2n.policy.jobs import Job, leaf_maxima
from h2n.policy.slate import TIE

# Well above both a tie and the rounding error of a bound.
_MARGIN = 100 * TIE
_ARMS_PER_BLOCK = 2048


class Askers(NamedTuple):
    """What the requests bring to their arms, a row each."""

    own: Array
    query: Array
    visitors: Array
    id_weights: Array


class FoldedArms:
    """An arm is [vector, dot product, 1, its history, the pair's history, the bonus's terms]."""

    def __init__(self, arms: ArmScorer, items: HostSide, context_size: int, alpha: float, caution: float) -> None:
        assert isinstance(arms.covariance, Diagonal)
        first, last = arms.weights[0].numpy(), arms.weights[1].numpy()[:, 0]
        self._items, self._alpha, self._caution = items, alpha, caution
        self._counts, self._pair_keys, self._pairs = arms.counts.numpy(), arms.pair_keys.numpy(), arms.pairs.numpy()

        self._units = FoldedLayer(first, context_size, items.size)
        self._prior = np.array([arms.dot_prior, 0, *HISTORY_PRIOR], np.float32)
        # A unit's squared signal is either 0 or its squared output weight, so that folds in too.
        self._first_inverse = arms.covariance.inverse[0].numpy() * last**2
        self._all_active = FoldedLayer(self._first_inverse.sum(1, keepdims=True), context_size, items.size, power=2)
        self._first, self._last, self._last_inverse = first, last, arms.covariance.inverse[1].numpy()[:, 0]

    def embed(self, block: HostBlock, is_newcomer: Array) -> Array:
        """As `ArmScorer.embed` does, with room for what follows the request."""
        size = self._items.size
        arms = np.zeros((len(is_newcomer), size + 2 + HISTORY_SIZE + BONUS_TERMS), np.float32)
        counts = self._counts.take(self._items.embed(block, arms[:, :size], bounded=False)[:, 0], 0)
        learned = arms[:, self._items.length : size]
        counts[:, NEWCOMER] *= is_newcomer
        counts[:, LENGTH] = np.einsum("ne,ne->n", learned, learned)
        arms[:, size + 1] = 1
        arms[:, size + 2 : size + 4], arms[:, -BONUS_TERMS:] = counts[:, :-BONUS_TERMS], counts[:, -BONUS_TERMS:]
        return arms

    def score(self, jobs: Sequence[Job], askers: Askers, arms: Array, ids: Array) -> None:
        """`arms` is [R, numbers, n], padded, and what follows the request is written into it."""
        own, query, visitors, id_weights = askers
        size, x = self._items.size, arms[:, :-BONUS_TERMS]
        x[:, size : size + 1] = product(query[:, None], x[:, :size])
        x[:, -2:] = self._pair_history(ids ^ visitors[:, None]).swapaxes(0, 1)
        expected, variance = self._prior @ x[:, size:], (id_weights[:, None] @ arms[:, -BONUS_TERMS:-1])[:, 0]
        most = product(self._all_active.fold(own * own, query * query), (arms * arms)[:, :-BONUS_TERMS])[:, 0]
        # Against an array, numpy's maximum is three times faster than against a number.
        zeros = np.zeros(ids.shape[1], np.float32)
        for index, (job, weights) in enumerate(zip(jobs, self._units.fold(own, query), strict=True)):
            # A block at a time and in place, so that the hidden layer stays in the cache.
            for start in range(0, len(job.rows), _ARMS_PER_BLOCK):
                block = slice(start, min(start + _ARMS_PER_BLOCK, len(job.rows)))
                hidden = product(weights, x[index, :, block])
                expected[index, block] += product(self._last, np.maximum(hidden, zeros[block], out=hidden))
                variance[index, block] += product(self._last_inverse, np.square(hidden, out=hidden))

        # The first layer's share of the variance costs as much as the network. It is at least nothing, and at most
        # what it would be with every unit active. Those bounds leave few arms in the running.
        penalty = self._caution * arms[:, -1]
        bonus = self._alpha * np.sqrt(variance + most) - penalty
        lowest, highest = expected + self._alpha * np.sqrt(variance) - penalty, expected + bonus
        can_win = np.zeros(ids.shape, np.bool_)
        for index, job in enumerate(jobs):
            count = len(job.rows)
            job.expected, job.bonus = expected[index, :count], bonus[index, :count]
            bar = _lowest_winning_score(job, lowest[index, :count]) - _MARGIN
            np.greater_equal(highest[index, :count], bar, out=can_win[index, :count])
        found = requests, places = np.divmod(can_win.ravel().nonzero()[0], ids.shape[1])
        share = self._first_share(own.take(requests, 0), query.take(requests, 0), x[requests, :, places])
        bonus[found] = self._alpha * np.sqrt(variance[found] + share) - penalty[found]

    def _first_share(self, own: Array, query: Array, arms: Array) -> Array:
        """With one arm and its request in each row."""
        items, rest = arms[:, : query.shape[1]], arms[:, query.shape[1] :]
        x = np.concatenate([OWN_GAIN * own, OWN_GAIN * items, PRODUCT_GAIN * query * items, rest], 1)
        share: Array = np.vecdot(product(x * x, self._first_inverse), product(x, self._first) > 0)
        return share

    def _pair_history(self, wanted: Array) -> Array:
        slots = wanted & (len(self._pair_keys) - 1)
        return self._pairs.take(np.where(self._pair_keys.take(slots) == wanted, slots, 0), 1)


def _lowest_winning_score(job: Job, scores: Array) -> float:
    """Among the slate's arms and, if a trace needs them, each chosen leaf's best."""
    if job.top is None or job.top >= len(scores):
        return -np.inf
    bar = float(scores[scores.argmax()] if job.top == 1 else np.partition(scores, -job.top)[-job.top])
    if not job.is_traced:
        return bar
    return min([bar, *(best for best in leaf_maxima(job, scores).tolist() if best > -np.inf)])
