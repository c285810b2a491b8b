"""H2N itself, through its public interface."""

from __future__ import annotations

from typing import Any

import numpy as np

from h2n import Bandit
from h2n.evaluation.policies.base import Pick
from h2n.evaluation.protocol import Shop, Turn


class BanditPlayer:
    def __init__(self, shop: Shop, seed: int, *, debug: bool = False, **settings: Any) -> None:
        self.bandit = Bandit(**{"seed": seed, **settings})
        self.bandit.upsert(shop.items)
        self._shop = shop
        self._debug = debug
        self._ids = np.array([item.id for item in shop.items], dtype=object)
        self._numbers = {item.id: number for number, item in enumerate(shop.items)}

    def choose(self, turn: Turn) -> Pick:
        shop = self._shop
        user_id = shop.user_ids[turn.user]
        decision = self.bandit.recommend(
            shop.user_features.get(user_id) if shop.raw else shop.user_vectors[turn.user],
            user_id=user_id if shop.raw else None,
            only=self._ids[turn.candidates].tolist() if turn.excluded is None else None,
            exclude=None if turn.excluded is None else self._ids[turn.excluded].tolist(),
            debug=self._debug,
        )
        return Pick(self._numbers[decision.items[0].id], decision.arms_scored, decision)

    def learn(self, turn: Turn, pick: Pick, reward: float) -> None:
        self.bandit.learn(pick.memo, reward=reward)
