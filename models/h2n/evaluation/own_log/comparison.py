"""Policies side by side on the same visits."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import asdict

from h2n.evaluation.own_log.policies import NEEDS_ALS, can_play, choose_policies, has_als, rival_of
from h2n.evaluation.own_log.results import Results
from h2n.evaluation.own_log.rivals.ease import most_items
from h2n.evaluation.own_log.split import describe
from h2n.evaluation.own_log.study import Study
from h2n.evaluation.own_log.tasks import NothingToFind
from h2n.evaluation.specs import parse_policy
from h2n.evaluation.standings import Outcome


class Comparison:
    """Making one checks everything, and `notes` then say what will be played."""

    def __init__(self, study: Study, policies: Sequence[str] | None, seeds: Sequence[int]) -> None:
        self._study, self._seeds = study, list(seeds)
        log, rules, shifted = study.log, study.rules, study.variant == "shifted"
        specs = choose_policies(policies, repeats=rules.repeats, shifted=shifted)
        self.notes = [f"{log}.", *describe(log, rules)]
        if not has_als() and (not policies or "all" in policies):
            self.notes.append(f"ALS is left out, as it {NEEDS_ALS}")
        cap = most_items(len(log.user_ids))
        if cap < len(log.catalogue) and any(rival_of(parse_policy(spec)[0]) == "ease" for spec in specs):
            self.notes.append(f"EASE is cubic in the items, so it models only the {cap:,} with the most users.")
        modes = [True, False] if rules.repeats else [False]
        try:
            for seed in seeds:
                for repeats in modes:
                    study.task(seed, repeats)
        except NothingToFind:
            if not rules.repeats:
                raise
            modes = [True]
            self.notes.append("New items alone are not measured, as the future holds none.")
        # Seeds are innermost, so that one fit serves all those with the same past.
        self._runs = [
            (spec, repeats, seed)
            for spec in specs
            for repeats in modes
            if can_play(parse_policy(spec)[0], repeats=repeats, shifted=shifted)
            for seed in seeds
        ]

    def run(self, progress: Callable[[float], None] = lambda _: None) -> Results:
        """`progress` is called with the share of all requests that have been served."""
        study = self._study
        tasks = [study.task(seed, repeats) for _, repeats, seed in self._runs]
        served, total = 0, sum(len(task.day_one_users) + len(task.visits) for task in tasks)

        def step() -> None:
            nonlocal served
            served += 1
            progress(served / total)

        outcomes = []
        for spec, repeats, seed in self._runs:
            name, given = parse_policy(spec)
            settings = study.settings(name, given, seed, repeats)
            measures = study.play(name, settings, seed, repeats, step)
            outcomes.append(Outcome(spec, seed, study.rules.repeats and not repeats, settings, measures))
        options = {"data": study.log.name, "variant": study.variant, "seeds": self._seeds, **asdict(study.rules)}
        return Results({"protocol": "own-log", **options, "notes": self.notes}, outcomes)
