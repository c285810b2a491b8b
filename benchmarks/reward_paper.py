"""The paper's studies, on MovieLens with the `paper` preset. Each verdict follows from the figures by a fixed rule."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from benchmarks.reward_compare import (
    field,
    filtered_and_whole,
    gain,
    peer,
    reward,
    shortened,
    variations,
    with_advanced,
)
from benchmarks.reward_runs import Lab, Trial
from h2n.evaluation.intervals import Interval, mean_interval
from h2n.evaluation.plots import COLOURS
from h2n.evaluation.results import markdown_table
from h2n.evaluation.runner import Run

LINEAR, KERNEL = ("lin-ucb", "lin-ucb-category"), ("kernel-ucb", "kernel-ucb-ind", "kmtl-ucb")
NEURAL = ("neural-ucb", "neural-ucb-category", "neural-ts", "ee-net")
EARLY, LATE = slice(1500, 2500), slice(8500, 9500)
PURE_ROUNDS = 1500
TIMING_NOISE = 1.3


class Studies:
    def __init__(self, lab: Lab) -> None:
        self._lab, self._long = lab, peer(lab, "movielens", "plain", "h2n-paper")
        self._trial = trial = shortened(self._long)
        self.long, self.long_records = lab.runs(self._long), lab.records(self._long)
        self.main = lab.runs(trial)
        self.unfiltered = lab.runs(with_advanced(trial, filter="never"))
        self.unexplored = lab.runs(with_advanced(trial, category_exploration=False))
        self.three_levels = lab.runs(with_advanced(trial, levels=3, groups=3, top_groups=2))
        self.by_count = {count: trial if count == 4 else self._set(top_categories=count) for count in (2, 4, 6, 8)}
        self.by_alpha = {alpha: lab.runs(self._set(alpha=alpha)) for alpha in (0, 0.1, 0.3, 0.5)}
        pure = with_advanced(replace(trial, rounds=PURE_ROUNDS), exploit=False)
        self.pure, self.pure_unfiltered = lab.runs(pure), lab.runs(with_advanced(pure, filter="never"))

    def _set(self, **settings: float) -> Trial:
        return replace(self._trial, settings=self._trial.settings | settings)

    def claims(self) -> str:
        peers = field(self._lab, "movielens", "plain")
        nine = {name: peers[name] for name in (*LINEAR, *KERNEL, *NEURAL)}
        best, best_neural = (max(names, key=lambda name: reward(nine[name])) for names in (nine, NEURAL))
        best_other = max((*LINEAR, *KERNEL), key=lambda name: reward(nine[name]))
        next_worst = min(nine.keys() - {"kernel-ucb-ind"}, key=lambda name: reward(nine[name]))
        early, late = (
            [np.nanmean(p["exploration"][span], axis=0) for p in self.long_records] for span in (EARLY, LATE)
        )
        changes = [after - before for before, after in zip(early, late, strict=True)]
        sizes = self.long_records[0]["sizes"]
        survival = mean_interval([float(p["survived"].mean() - p["by_chance"].mean()) for p in self.long_records])

        large = filtered_and_whole(self._lab)

        def ahead(claim: str, measure: str, runs: Sequence[Run], others: Sequence[Run]) -> list[str]:
            return _judged(claim, f"Reward: {measure}", gain(runs, others))

        rows = [
            ahead("H2N beats all nine baselines", f"`h2n-paper` minus `{best}`", self.long, nine[best]),
            ahead(
                "Neural methods beat the others",
                f"`{best_neural}` minus `{best_other}`",
                nine[best_neural],
                nine[best_other],
            ),
            ahead("Categories help Neural-UCB", "with minus without", nine["neural-ucb-category"], nine["neural-ucb"]),
            ahead("Categories hurt Lin-UCB", "without minus with", nine["lin-ucb"], nine["lin-ucb-category"]),
            ahead("Kernel-UCB-Ind is the worst", f"`{next_worst}` minus it", nine[next_worst], nine["kernel-ucb-ind"]),
            ahead("The filter earns reward", "with minus without", self.main, self.unfiltered),
            self._time_claim(
                "H2N takes as little as a third of the time",
                "with over without the filter",
                self.main,
                self.unfiltered,
                1 / 3,
            ),
            self._time_claim("The same, for `default` on groceries", "with over without the filter", *large, 1 / 3),
            ahead("B = 2 is too few", "B = 4 minus B = 2", self.main, self._lab.runs(self.by_count[2])),
            ahead("No exploration hurts", "tuned alpha minus alpha 0", self.main, self.by_alpha[0]),
            ahead("Too much exploration hurts", "tuned alpha minus alpha 0.5", self.main, self.by_alpha[0.5]),
            ahead("Category exploration is essential", "with minus without", self.main, self.unexplored),
            ahead("A third level costs reward", "two levels minus three", self.main, self.three_levels),
            self._time_claim("A third level saves time", "three levels over two", self.three_levels, self.main, 1),
            _judged(
                "Exploration scores fall over time",
                "Mean score near round 2,000 minus near 9,000",
                mean_interval([-float(change.mean()) for change in changes]),
            ),
            _judged(
                "Exploration moves to small categories",
                "Correlation of a category's size with the fall in its score",
                mean_interval([float(np.corrcoef(sizes, -change)[0, 1]) for change in changes]),
            ),
            ahead("The filter improves pure exploration", "with minus without", self.pure, self.pure_unfiltered),
            _judged(
                "The filter keeps the best arm's category", "Survival minus that under random categories", survival
            ),
        ]
        return markdown_table(["The paper's claim", "Measure", "Here", "Verdict"], rows)

    @staticmethod
    def _time_claim(claim: str, measure: str, runs: Sequence[Run], others: Sequence[Run], most: float) -> list[str]:
        ratio = fmean(run.seconds for run in runs) / fmean(run.seconds for run in others)
        verdict = _verdict(most - ratio * TIMING_NOISE, most - ratio / TIMING_NOISE)
        return [claim, f"Time: {measure}", f"{ratio:.2f}", verdict]

    def categories_kept(self) -> str:
        def row(count: int, records: list[dict[str, Any]]) -> list[str]:
            def mean(name: str) -> float:
                return fmean(np.mean(record[name]) for record in records)

            figures = (
                f"{mean('rewards'):.3f}",
                f"{mean('regrets') * self._trial.rounds:,.0f}",
                f"{mean('arms_scored'):,.0f}",
            )
            return [str(count), *figures, f"{mean('survived'):.0%}", f"{mean('by_chance'):.0%}"]

        rows = [row(count, self._lab.records(trial)) for count, trial in self.by_count.items()]
        return markdown_table(["B", "Mean reward", "Regret", "Arms scored", "Best arm survives", "By chance"], rows)

    def one_change(self) -> str:
        runs = {
            f"Tuned: alpha {self._trial.settings['alpha']}, B = 4": self.main,
            **{f"alpha {alpha}": runs for alpha, runs in self.by_alpha.items()},
            "No category exploration": self.unexplored,
            "No filter": self.unfiltered,
            "Three levels: 2 of 3 k-means groups": self.three_levels,
        }
        return variations("`paper`", runs)

    def plot(self, path: Path) -> None:
        figure = Figure(figsize=(12, 4.2), dpi=110, layout="constrained")
        scores, pure = figure.subplots(1, 2)
        exploration = np.nanmean(
            [p["exploration"].reshape(40, -1, len(p["sizes"])) for p in self.long_records], axis=(0, 2)
        )
        order = np.argsort(-self.long_records[0]["sizes"])
        rounds = (np.arange(len(exploration)) + 0.5) * self._long.rounds / len(exploration)
        thirds = zip(("Largest", "Middle", "Smallest"), np.array_split(order, 3), COLOURS, strict=False)
        for name, categories, colour in thirds:
            scores.plot(
                rounds, exploration[:, categories].mean(axis=1), color=colour, label=f"{name} third of the genres"
            )
        scores.set(xlabel="Round", ylabel="Exploration score", title="Category exploration over time")
        lines = {"With the category filter": self.pure, "Without it": self.pure_unfiltered}
        for (label, runs), colour in zip(lines.items(), COLOURS, strict=False):
            pure.plot(np.mean([run.rewards.cumsum() for run in runs], axis=0), color=colour, label=label)
        pure.set(xlabel="Round", ylabel="Cumulative reward", title="Choosing arms by their bonus alone")
        for axes in (scores, pure):
            axes.spines[["top", "right"]].set_visible(False)
            axes.grid(alpha=0.25)
            axes.legend(frameon=False)
        figure.savefig(path)


def _judged(claim: str, measure: str, evidence: Interval) -> list[str]:
    """The claim says that `evidence` is above 0."""
    return [claim, measure, f"{evidence:+.3f}", _verdict(evidence.low, evidence.high)]


def _verdict(low: float, high: float) -> str:
    return "**held**" if low > 0 else "**did not hold**" if high < 0 else "not shown"
