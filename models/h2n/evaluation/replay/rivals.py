"""What a site would try before a learned model. Each hears of every event at once."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from h2n.evaluation.arrays import Floats, Ints
from h2n.evaluation.own_log.rivals import RIVALS as BATCH_RIVALS
from h2n.evaluation.own_log.rivals.ease import EASE
from h2n.evaluation.replay.past import Past

HOUR = 3600
_LAST_ITEMS, _LATEST_TAKERS = 10, 300
_STAN_REACH = np.arange(-20, 21)


class Model(Protocol):
    def scores(self, user: int, time: float) -> Floats:
        """One for each item."""


class Trending:
    """Each item's events, whose weight halves every `hours`."""

    def __init__(self, past: Past, hours: float) -> None:
        self._past, self._half_life = past, hours * HOUR
        self._counts, self._counted = np.zeros(len(past.counts)), 0

    def scores(self, user: int, time: float) -> Floats:
        past, times = self._past, self._past.times
        if self._counted:
            self._counts *= 0.5 ** ((times[-1] - times[self._counted - 1]) / self._half_life)
        new = slice(self._counted, None)
        np.add.at(self._counts, past.items[new], 0.5 ** ((times[-1] - times[new]) / self._half_life))
        self._counted = len(past)
        return self._counts


class BuyAgain:
    """The user's own events, whose weight halves every `hours`."""

    def __init__(self, past: Past, hours: float) -> None:
        self._past, self._half_life = past, hours * HOUR

    def scores(self, user: int, time: float) -> Floats:
        past, own = self._past, self._past.of_user(user)
        ages = past.times[own[-1:]] - past.times[own]
        return _sums(past, past.items[own], 0.5 ** (ages / self._half_life))


class RecentNeighbours:
    """What the latest takers of the user's last items took in their next `reach` events, times trending to a `power`.

    Each of the user's items counts `decay` times as much as the one after it.
    """

    def __init__(self, past: Past, reach: int, decay: float, power: float, hours: float) -> None:
        self._past, self._offsets, self._decay, self._power = past, np.arange(1, reach + 1), decay, power
        self._trending = Trending(past, hours)

    def scores(self, user: int, time: float) -> Floats:
        takings, ages, shares = _takings(self._past, user)
        origins, _, items = self._past.beside(takings, self._offsets)
        votes = _sums(self._past, items, (self._decay**ages * shares)[origins])
        scores: Floats = votes * self._trending.scores(user, time) ** self._power
        return scores


class Stan:
    """STAN (Garg and others, 2019): the items of the `neighbours` users who are most like this one.

    Weights fall by e with every `own_steps` back in the user's history, every `hours` of a neighbour's age, and every
    `their_steps` from the latest item that the two share. Neighbours are sought among the latest takers.
    """

    def __init__(self, past: Past, neighbours: int, own_steps: float, their_steps: float, hours: float) -> None:
        self._past, self._neighbours = past, neighbours
        self._own_steps, self._their_steps, self._seconds = own_steps, their_steps, hours * HOUR

    def scores(self, user: int, time: float) -> Floats:
        past = self._past
        takings, ages, _ = _takings(past, user)
        # Of each neighbour and each shared item, the latest event; a neighbour's come in the order of `ages`.
        pairs, latest = np.unique((past.users[takings] * _LAST_ITEMS + ages)[::-1], return_index=True)
        users, firsts, owners = np.unique(pairs // _LAST_ITEMS, return_index=True, return_inverse=True)
        anchors = takings[::-1][latest][firsts]
        overlaps = np.bincount(owners, np.exp(-(pairs % _LAST_ITEMS) / self._own_steps), len(users))
        likeness = overlaps / np.sqrt(past.lengths[users]) * np.exp((past.times[anchors] - time) / self._seconds)
        best = np.argsort(-likeness * (users != user), kind="stable")[: self._neighbours]
        best = best[users[best] != user]
        origins, offsets, items = past.beside(anchors[best], _STAN_REACH)
        return _sums(past, items, likeness[best][origins] * np.exp(-abs(offsets) / self._their_steps))


class RefittedEase:
    """EASE, fitted again whenever it is `period` seconds old. The user's own history is always up to date."""

    def __init__(self, past: Past, ridge: float, period: float) -> None:
        self._past, self._ridge, self._period = past, ridge, period
        self._fit: tuple[float, EASE] | None = None

    def scores(self, user: int, time: float) -> Floats:
        past = self._past
        if self._fit is None or time >= self._fit[0] + self._period:
            self._fit = None  # so that two tables are not held at once
            self._fit = time, EASE(past.as_log(), self._ridge)
        return self._fit[1].scores(user, np.unique(past.items[past.of_user(user)]))


def _takings(past: Past, user: int) -> tuple[Ints, Ints, Floats]:
    """The latest events of the user's last items. For each: its item's age among those, and its share of the item's."""
    last = list(dict.fromkeys(past.items[past.of_user(user, 10 * _LAST_ITEMS)][::-1].tolist()))[:_LAST_ITEMS]
    takings = [past.of_item(item, _LATEST_TAKERS) for item in last]
    counts = np.array(list(map(len, takings)), np.int64)
    ages = np.arange(len(last)).repeat(counts)
    return np.concatenate([past.items[:0], *takings]), ages, 1 / counts[ages]


def _sums(past: Past, items: Ints, weights: Floats) -> Floats:
    return np.bincount(items, weights, len(past.counts)).astype(np.float64)


class Rival(NamedTuple):
    """Tuning starts from the middle of each ladder."""

    make: Callable[..., Model]
    ladders: Mapping[str, Sequence[float]]


_HOURS = (0.1, 0.25, 0.5, 1, 2, 6, 24, 72, 168, 480, 1440, 4320, 17_280)
_STEPS = (0.25, 0.5, 1, 2, 4, 10, 100)
RIVALS = {
    "trending": Rival(Trending, {"hours": _HOURS}),
    "buy-again": Rival(BuyAgain, {"hours": _HOURS}),
    "recent-neighbours": Rival(
        RecentNeighbours,
        {
            "hours": _HOURS,  # first, as it has no effect once the power is 0
            "power": (0, 0.1, 0.25, 0.5, 1, 2, 4),
            "reach": (1, 2, 5, 10, 30),
            "decay": (0.1, 0.3, 0.6, 0.8, 1),
        },
    ),
    "stan": Rival(
        Stan, {"hours": _HOURS, "own_steps": _STEPS, "their_steps": _STEPS, "neighbours": (30, 100, 300, 1000, 3000)}
    ),
    "ease": Rival(RefittedEase, BATCH_RIVALS["ease"].ladders),
}
