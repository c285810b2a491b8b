"""H2N itself, through its public interface."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from h2n import Bandit, Decision
from h2n.evaluation.event_log import EventLog


class BanditRecommender:
    def __init__(self, past: EventLog, seed: int, settings: Mapping[str, Any]) -> None:
        self.bandit = Bandit(**{"seed": seed, **settings})
        self.bandit.upsert(past.catalogue)
        self._user_ids = past.user_ids
        self._item_ids = [item.id for item in past.catalogue]
        self._numbers = {item_id: number for number, item_id in enumerate(self._item_ids)}
        self._decision: Decision
        self._hand_over(past)

    def _hand_over(self, past: EventLog) -> None:
        rows: list[dict[str, Any]] = [
            {"user_id": self._user_ids[user], "item_id": self._item_ids[item], "type": "purchase"}
            for user, item in zip(past.users.tolist(), past.items.tolist(), strict=True)
        ]
        if past.times is not None:
            for row, time in zip(rows, past.times.tolist(), strict=True):
                row["time"] = time
        self.bandit.record(rows)

    def recommend(self, user: int, k: int, exclude: Sequence[int]) -> list[int]:
        excluded = [self._item_ids[item] for item in exclude]
        self._decision = self.bandit.recommend(user_id=self._user_ids[user], k=k, exclude=excluded)
        return [self._numbers[choice.id] for choice in self._decision.items]

    def related(self, relation: str, seeds: Sequence[int], k: int, exclude: Sequence[int]) -> list[int]:
        seed_ids, excluded = ([self._item_ids[item] for item in items] for items in (seeds, exclude))
        decision = self.bandit.recommend(seed_items=seed_ids, relation=relation, k=k, exclude=excluded)
        return [self._numbers[choice.id] for choice in decision.items]

    def learn(self, user: int, rewards: Mapping[int, float]) -> None:
        self.bandit.learn(self._decision, rewards={self._item_ids[item]: paid for item, paid in rewards.items()})
