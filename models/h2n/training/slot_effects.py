"""How much each slot of a placement is looked at, beside its first: the slot's *exposure*.

Better items are shown first, so the mean reward of a slot would overstate it. This compares each item only with itself
in other slots, and allows for how well the policy expected it to suit each request. That is a Poisson regression with a
free level for each item, which drops out of the likelihood once it is conditioned on the item's total reward.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from h2n.model.logged import Logged
from h2n.model.parameters import MOST_PLACES, SLOT_BENDS
from h2n.runtime.arrays import Array

# Log exposure is a line in the log of the position, with a bend at each of these positions.
_SLOTS = 128
_BASIS = np.maximum(np.log(np.arange(1, _SLOTS + 1)[:, None] / 2.0 ** np.arange(SLOT_BENDS)), 0)
_PRIOR_PRECISION = np.diag([2.0] + [4.0] * (SLOT_BENDS - 1))
# What the policy expected is all but free, so whatever cannot be told from it is not put down to the slot.
_CONTROL_PRECISION = 0.02
# A slate whose order has settled teaches little of its slots, and the last item would stay blamed for ever. So each
# slot is taken to be this many standard errors less visible than it seems. Items that are close then trade places.
_DOUBT = 1.5
_MOST_DOUBT = 0.5 * _BASIS[:, 0]
_EXPOSURES = 0.02, 2.0
_LEAST_DISPERSION = 0.02
# Labels are fitted in spans of this many. Items' levels may differ between spans, and only the slots' part is kept.
_SPAN = 8192
_KEPT_PER_SPAN = 0.98
_FEWEST_NEW_LABELS = 200
_NEWTON_STEPS = 6


@dataclass
class _Placement:
    """What is known of the curve, in a Gaussian's natural form: its precision, beside that times its mean."""

    known: Array = field(default_factory=lambda: np.zeros((SLOT_BENDS, SLOT_BENDS + 1)))
    before_span: Array | None = None
    span: list[tuple[Array, ...]] = field(default_factory=list)
    labels: int = 0
    fitted: int = 0


class SlotEffects:
    def __init__(self, arrays: Mapping[str, Array]) -> None:
        stored = zip(arrays["slots.keys"].tolist(), arrays["slots.known"], strict=True)
        # The placement that was longest without a label comes first.
        self._placements = {key: _Placement(known) for key, known in stored}
        self._curves = {key: _curve(each.known) for key, each in self._placements.items()}

    def exposures(self, placements: Array, slots: Array) -> Array:
        found = np.ones(len(slots), np.float32)
        for key in self._curves.keys() & set(placements.tolist()) if self._curves else ():
            is_here = placements == key
            found[is_here] = self._curves[key].take(slots[is_here], mode="clip")
        return found

    def add(self, key: int, ids: Array, slots: Array, controls: Array, rewards: Array) -> None:
        """The labels of one placement. `controls` has a row for each, of what the policy expected."""
        if key not in self._placements and not slots.any():
            return
        self._placements[key] = placement = self._placements.pop(key, None) or _Placement()
        if len(self._placements) > MOST_PLACES:
            self._curves.pop(oldest := next(iter(self._placements)), None)
            del self._placements[oldest]
        placement.span.append((ids, slots, controls, rewards))
        placement.labels += len(ids)
        if placement.labels < min(_SPAN, placement.fitted + max(_FEWEST_NEW_LABELS, placement.fitted // 4)):
            return
        if placement.before_span is None:
            placement.before_span = _KEPT_PER_SPAN * placement.known
        placement.span, placement.fitted = (
            [tuple(map(np.concatenate, zip(*placement.span, strict=True)))],
            placement.labels,
        )
        placement.known = _fit(placement.before_span, *placement.span[0])
        if placement.labels >= _SPAN:
            self._placements[key] = _Placement(placement.known)
        self._curves.pop(key, None)  # they are stored in this order
        self._curves[key] = _curve(placement.known)

    def export(self) -> dict[str, Array]:
        known = np.array([self._placements[key].known for key in self._curves]).reshape(-1, SLOT_BENDS, SLOT_BENDS + 1)
        return {"slots.keys": np.array([*self._curves], np.int64), "slots.known": known}


def controls_of(logged: Logged, mean_reward: float) -> Array:
    """What the policy knew of each item's worth to its request, and so what its slot may stand for."""
    odds = np.log(logged.expected / max(mean_reward, 1e-6) + 0.2)
    return np.column_stack([odds, odds**2, np.log(np.where(logged.priors > 0, logged.priors, 1))])


def _curve(known: Array) -> Array:
    """Each slot's exposure."""
    spread = _BASIS @ np.linalg.inv(known[:, :-1] + _PRIOR_PRECISION)
    doubt = np.minimum(_DOUBT * np.sqrt(np.vecdot(spread, _BASIS)), _MOST_DOUBT)
    curve: Array = np.exp(spread @ known[:, -1] - doubt).clip(*_EXPOSURES)
    return curve


def _fit(before: Array, ids: Array, slots: Array, controls: Array, rewards: Array) -> Array:
    """What is known after these labels too, by Newton's method and Laplace's approximation."""
    items = np.unique(ids, return_inverse=True)[1]
    x, curve = np.column_stack([_BASIS.take(slots, 0, mode="clip"), controls]), slice(SLOT_BENDS)
    totals = np.bincount(items, rewards)
    precision, pull = _CONTROL_PRECISION * np.eye(x.shape[1]), np.zeros(x.shape[1])
    precision[curve, curve], pull[curve] = before[:, :-1] + _PRIOR_PRECISION, before[:, -1]
    weights = np.linalg.solve(precision, pull)
    for _ in range(_NEWTON_STEPS):
        odds = np.exp((x @ weights).clip(-30, 30))
        shares = odds / np.bincount(items, odds)[items]
        centred = x - np.column_stack([np.bincount(items, shares * column) for column in x.T])[items]
        means = shares * totals[items]
        # Ratings vary far less than clicks do, and so tell more.
        dispersion = max(_LEAST_DISPERSION, (np.square(rewards - means).sum() + 1) / (means @ (1 - shares) + 1))
        hessian = precision + np.einsum("ni,nj->ij", centred * means[:, None], centred) / dispersion
        step = np.linalg.solve(hessian, rewards @ centred / dispersion + pull - precision @ weights)
        weights += step / max(1, np.abs(step).max())
        if np.abs(step).max() < 0.01:
            break
    of_curve = np.linalg.inv(np.linalg.inv(hessian)[curve, curve])
    return np.column_stack([of_curve - _PRIOR_PRECISION, of_curve @ weights[curve]])
