"""The two measures: NDCG@10 on day one, and hits per slot live."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from statistics import fmean
from typing import Protocol

from h2n.errors import H2NError
from h2n.evaluation.own_log.tasks import Task

DAY_ONE_SLOTS, LIVE_SLOTS = 10, 5


class Recommender(Protocol):
    """Users and items are numbers, as in the log."""

    def recommend(self, user: int, k: int, exclude: Sequence[int]) -> list[int]: ...

    def learn(self, user: int, rewards: Mapping[int, float]) -> None:
        """What each item of the last recommendation paid."""


def play(task: Task, recommender: Recommender, step: Callable[[], None] = lambda: None) -> dict[str, float]:
    """Day one, if the task has one, and then live. `step` is called after each request."""
    first = {"day_one": day_one(task, recommender, step)} if len(task.day_one_users) else {}
    return {**first, "live": live(task, recommender, step)}


def day_one(task: Task, recommender: Recommender, step: Callable[[], None] = lambda: None) -> float:
    gains = []
    for user in task.day_one_users.tolist():
        shown = _ask(recommender, user, DAY_ONE_SLOTS, task.barred(user))
        gains.append(ndcg(shown, set(task.future[user].tolist())))
        step()
    return fmean(gains)


def live(task: Task, recommender: Recommender, step: Callable[[], None] = lambda: None) -> float:
    """A slot left empty is a miss."""
    seen: dict[int, list[int]] = {}
    hits = 0.0
    for user in task.visits.tolist():
        shown = _ask(recommender, user, LIVE_SLOTS, task.barred(user) + seen.setdefault(user, []))
        seen[user] += shown
        wanted = set(task.future[user].tolist())
        if rewards := {item: float(item in wanted) for item in shown}:
            recommender.learn(user, rewards)
        hits += sum(rewards.values())
        step()
    return hits / (LIVE_SLOTS * len(task.visits))


def ndcg(shown: Sequence[int], wanted: Collection[int]) -> float:
    discounts = [1 / math.log2(place + 2) for place in range(DAY_ONE_SLOTS)]
    gain = sum(discount for discount, item in zip(discounts, shown, strict=False) if item in wanted)
    return gain / sum(discounts[: len(wanted)])


def _ask(recommender: Recommender, user: int, k: int, exclude: list[int]) -> list[int]:
    shown = recommender.recommend(user, k, exclude)
    if len(shown) > k or len(set(shown).difference(exclude)) < len(shown):
        raise H2NError(f"{type(recommender).__name__} showed too many items, an excluded one, or one twice.")
    return shown
