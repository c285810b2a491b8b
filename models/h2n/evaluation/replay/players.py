"""The two kinds of policy in a replay: a rival, and H2N through its public interface."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from h2n.evaluation.replay.past import Past
from h2n.evaluation.replay.rivals import Model

# Smaller than any difference of scores that means something.
_TIE = 1e-12


class Player(Protocol):
    """Users and items are numbers, as in the log."""

    def recommend(self, user: int, time: float, k: int, exclude: Sequence[int]) -> list[int]: ...

    def learn(self, taken: Collection[int]) -> None:
        """What the user of the last recommendation then took. It is about to join the past."""


class RivalPlayer:
    """Equal scores go by trending, so that a stranger gets that list."""

    def __init__(self, past: Past, model: Model, trending: Model) -> None:
        self._past, self._model, self._trending = past, model, trending

    def recommend(self, user: int, time: float, k: int, exclude: Sequence[int]) -> list[int]:
        own, trend = (each.scores(user, time).astype(np.float64) for each in (self._model, self._trending))
        scores = own / (abs(own).max() or 1) + _TIE * trend / trend.max()
        scores[self._past.counts == 0] = scores[list(exclude)] = -np.inf
        best = np.argpartition(-scores, min(k, len(scores)) - 1)[:k]
        return [item for item in best[np.argsort(-scores[best])].tolist() if scores[item] > -np.inf]

    def learn(self, taken: Collection[int]) -> None:
        """The past tells it all that it uses."""


class BanditPlayer:
    """With `rewards`, each slot is a hit or a miss. Without, the bandit hears only of events."""

    def __init__(self, past: Past, seed: int, settings: Mapping[str, Any], *, rewards: bool) -> None:
        from h2n import Bandit, Decision  # the only policy that needs torch

        self.bandit, self._past, self._rewards = Bandit(**{"seed": seed, **settings}), past, rewards
        log = past.as_log()
        self._user_ids, self._catalogue = log.user_ids, log.catalogue
        self._numbers: dict[str, int] = {}
        self._told, self._rewarded = 0, set[tuple[int, int, float]]()
        self._last: tuple[Decision, int, float]

    def recommend(self, user: int, time: float, k: int, exclude: Sequence[int]) -> list[int]:
        self._catch_up()
        excluded = [self._catalogue[item].id for item in exclude]
        decision = self.bandit.recommend(user_id=self._user_ids[user], k=k, exclude=excluded, time=time)
        self._last = decision, user, time
        return [self._numbers[choice.id] for choice in decision.items]

    def learn(self, taken: Collection[int]) -> None:
        decision, user, time = self._last
        if self._rewards and decision.items:
            hits = {choice.id: self._numbers[choice.id] in taken for choice in decision.items}
            self.bandit.learn(decision, rewards={item_id: float(is_hit) for item_id, is_hit in hits.items()})
            self._rewarded = {(user, self._numbers[item_id], time) for item_id, is_hit in hits.items() if is_hit}

    def _catch_up(self) -> None:
        past, new = self._past, slice(self._told, None)
        events = list(zip(past.users[new].tolist(), past.items[new].tolist(), past.times[new].tolist(), strict=True))
        arrivals = {own.id: item for _, item, _ in events if (own := self._catalogue[item]).id not in self._numbers}
        self.bandit.upsert(self._catalogue[item] for item in arrivals.values())
        self._numbers |= arrivals
        # A reward is in the history already, as a server makes one entry of an event that it credits.
        self.bandit.record(
            {"user_id": self._user_ids[user], "item_id": self._catalogue[item].id, "type": "purchase", "time": time}
            for user, item, time in events
            if (user, item, time) not in self._rewarded
        )
        self._told = len(past)
