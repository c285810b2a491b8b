"""One log under one set of rules: its tasks, and the tuning and fits that its seeds can share."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from h2n.errors import InvalidInput
from h2n.evaluation.event_log import EventLog
from h2n.evaluation.own_log.play import Recommender, day_one, play
from h2n.evaluation.own_log.policies import H2N, TOLD, rival_of
from h2n.evaluation.own_log.rivals import RIVALS
from h2n.evaluation.own_log.rivals.base import BatchModel, RivalRecommender
from h2n.evaluation.own_log.split import Rules, settled_past, split, validation_rules
from h2n.evaluation.own_log.tasks import VARIANTS, NothingToFind, Task, cut, new_task
from h2n.evaluation.tuning import climb

_ENOUGH_SETTLED = 0.9


class Study:
    """Where the rules count repeats, `repeats=False` asks for the task of new items alone."""

    def __init__(self, log: EventLog, rules: Rules, variant: str = "plain") -> None:
        if variant not in VARIANTS:
            raise InvalidInput("variant", f"must be one of {', '.join(VARIANTS)} in the own-log protocol")
        self.log, self.rules, self.variant = log, rules, variant
        self._tasks: dict[tuple[int, bool], Task] = {}
        self._tuned: dict[object, dict[str, float]] = {}
        self._last_fit: tuple[object, BatchModel] | None = None
        past, future = cut(log, rules, variant, 0)
        settled = settled_past(past, future)
        # One tuning serves every seed only if it sees no event that some seed holds out.
        shared = variant != "shuffled" and len(settled) >= _ENOUGH_SETTLED * len(past)
        self._settled = settled if shared else None

    def task(self, seed: int, repeats: bool) -> Task:
        if (seed, repeats) not in self._tasks:
            past, future = cut(self.log, self.rules, self.variant, seed)
            self._tasks[seed, repeats] = new_task(
                past, future, seed, repeats=repeats, shifted=self.variant == "shifted"
            )
        return self._tasks[seed, repeats]

    def validation(self, seed: int, repeats: bool) -> Task:
        """A task cut from the past as the real one is from the log."""
        past = self.task(seed, repeats).past if self._settled is None else self._settled
        earlier, later = split(past, validation_rules(past, self.rules), np.random.default_rng(0))
        return new_task(earlier, later, 0, repeats=repeats)

    def tuning_seed(self, seed: int) -> int | None:
        """None if all seeds share one tuning."""
        return seed if self._settled is None else None

    def settings(self, name: str, given: Mapping[str, Any], seed: int, repeats: bool) -> dict[str, Any]:
        """Those given, and for a rival the tuned values of the others."""
        if name == H2N:
            return dict(given)
        key = rival_of(name), tuple(sorted(given.items())), self.tuning_seed(seed), repeats
        if key not in self._tuned:
            rival = RIVALS[rival_of(name)]
            ladders = {**rival.ladders, **{setting: [value] for setting, value in given.items()}}
            try:
                task = self.validation(seed, repeats)
            except NothingToFind:  # no setting can be told from another, so the usual ones play
                return climb(ladders, lambda _: 0.0)
            self._tuned[key] = climb(
                ladders, lambda tried: day_one(task, RivalRecommender(rival.fit(task.past, **tried), task.past))
            )
        return dict(self._tuned[key])

    def play(
        self, name: str, settings: Mapping[str, Any], seed: int, repeats: bool, step: Callable[[], None] = lambda: None
    ) -> dict[str, float]:
        """The measures of a policy that has seen only the past. A rival needs all of its `settings`."""
        task = self.task(seed, repeats)
        return play(task, self._recommender(name, settings, task, seed), step)

    def _recommender(self, name: str, settings: Mapping[str, Any], task: Task, seed: int) -> Recommender:
        if name == H2N:
            from h2n.evaluation.own_log.bandit import BanditRecommender  # the only policy that needs torch

            return BanditRecommender(task.past, seed, settings)
        same_past = self.rules.days is not None and self.variant != "shuffled"
        key = rival_of(name), dict(settings), None if same_past else seed
        if self._last_fit is None or self._last_fit[0] != key:
            self._last_fit = key, RIVALS[rival_of(name)].fit(task.past, **settings)
        return RivalRecommender(self._last_fit[1], task.past, task.dead.tolist() if name == TOLD else ())
