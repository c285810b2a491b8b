"""Policies over seeds, and H2N's lead over the best rival, as a table and JSON."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from h2n.evaluation.intervals import Interval, mean_interval
from h2n.evaluation.results import markdown_table, save_results
from h2n.evaluation.specs import parse_policy

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Outcome(NamedTuple):
    """One policy on one seed. `new_only` marks the extra task of a log whose repeats count."""

    policy: str
    seed: int
    new_only: bool
    settings: Mapping[str, Any]
    measures: Mapping[str, float]


class Standings(ABC):
    titles: ClassVar[Mapping[str, str]]  # by measure
    ranked_by: ClassVar[str]
    plot_name: ClassVar[str]

    def __init__(self, options: Mapping[str, Any], outcomes: Iterable[Outcome]) -> None:
        self._options, self._outcomes = dict(options), list(outcomes)
        self._values: dict[str, dict[str, dict[int, float]]] = {}  # by policy, measure and seed
        for outcome in self._outcomes:
            for measure, value in outcome.measures.items():
                name = f"new_{measure}" if outcome.new_only else measure
                self._values.setdefault(outcome.policy, {}).setdefault(name, {})[outcome.seed] = value
        self.measures = [name for name in self.titles if any(name in values for values in self._values.values())]
        self.policies = sorted(self._values, key=lambda policy: -self._mean(policy, self.ranked_by))
        self.bandits = [policy for policy in self.policies if parse_policy(policy)[0].startswith("h2n")]

    def interval(self, policy: str, measure: str) -> Interval | None:
        by_seed = self._by_seed(policy, measure)
        return mean_interval(list(by_seed.values())) if by_seed else None

    def lead(self, policy: str, measure: str, rivals: Sequence[str] | None = None) -> tuple[Interval, str] | None:
        """A policy over the rival with the best mean, and that rival. Their visits are alike, so seeds are paired."""
        names = [name for name in self.policies if name not in self.bandits] if rivals is None else rivals
        best = max(names, key=lambda name: self._mean(name, measure), default="")
        ours, theirs = self._by_seed(policy, measure), self._by_seed(best, measure)
        seeds = sorted(ours.keys() & theirs.keys())
        if not seeds or not all(theirs[seed] for seed in seeds):
            return None
        return mean_interval([ours[seed] / theirs[seed] for seed in seeds]), best

    def table(self) -> str:
        """A Markdown table. Brackets hold 95% intervals over seeds."""
        rows = []
        for policy in self.policies:
            intervals = [self.interval(policy, measure) for measure in self.measures]
            digits = [".3f" if self._top(measure) >= 0.05 else ".4f" for measure in self.measures]
            rows.append([policy, *(format(i, d) if i else "" for i, d in zip(intervals, digits, strict=True))])
        for policy in self.bandits:
            leads = [self.lead(policy, measure) for measure in self.measures]
            if any(leads):
                cells = [f"{lead[0]:.2f} {lead[1]}" if lead else "" for lead in leads]
                rows.append([f"{policy} over the best rival", *cells])
        return markdown_table(["Policy", *(self.titles[measure] for measure in self.measures)], rows)

    def to_dict(self) -> dict[str, Any]:
        """The options, each policy's figures with the best first, and every run with its settings."""
        policies = []
        for policy in self.policies:
            entry: dict[str, Any] = {"policy": policy}
            for measure in self.measures:
                if interval := self.interval(policy, measure):
                    entry[measure] = asdict(interval) | {"by_seed": list(self._by_seed(policy, measure).values())}
                if policy in self.bandits and (lead := self.lead(policy, measure)):
                    entry[measure]["over_best_rival"] = asdict(lead[0]) | {"rival": lead[1]}
            policies.append(entry)
        return {**self._options, "policies": policies, "runs": [outcome._asdict() for outcome in self._outcomes]}

    @abstractmethod
    def plot(self) -> Figure: ...

    def save(self, folder: str | os.PathLike[str]) -> list[Path]:
        return save_results(folder, self.table(), self.to_dict(), self.plot, self.plot_name)

    def _by_seed(self, policy: str, measure: str) -> dict[int, float]:
        return self._values.get(policy, {}).get(measure, {})

    def _mean(self, policy: str, measure: str) -> float:
        return fmean(self._by_seed(policy, measure).values() or [-1])

    def _top(self, measure: str) -> float:
        return max(self._mean(policy, measure) for policy in self.policies)
