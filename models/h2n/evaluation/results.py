"""The outcome of a simulation, as a table, JSON and plots."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

import numpy as np

from h2n.errors import H2NError
from h2n.evaluation.intervals import mean_interval
from h2n.evaluation.runner import Run

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CURVE_POINTS = 100


class Simulation:
    """What `simulate` returns. Printed, or last in a notebook cell, it shows its table."""

    def __init__(self, options: Mapping[str, Any], runs: Mapping[str, Sequence[Run]]) -> None:
        self._options = dict(options)
        self._runs = dict(sorted(runs.items(), key=lambda entry: -fmean(run.mean_reward for run in entry[1])))

    def to_dict(self) -> dict[str, Any]:
        """The options, and each policy's figures and regret curve, best policy first."""
        rounds = self._options["rounds"]
        marks = np.unique(np.linspace(0, rounds, CURVE_POINTS + 1)[1:].round().clip(1).astype(int))
        policies = [
            {
                "policy": policy,
                "mean_reward": asdict(mean_interval([run.mean_reward for run in runs])),
                "regret": asdict(mean_interval([float(run.regrets.sum()) for run in runs])),
                "arms_scored": fmean(run.arms_scored for run in runs),
                "seconds": fmean(run.seconds for run in runs),
                "reward_by_seed": [run.mean_reward for run in runs],
                "regret_curve_by_seed": [run.regrets.cumsum()[marks - 1].round(3).tolist() for run in runs],
            }
            for policy, runs in self._runs.items()
        ]
        return {**self._options, "curve_rounds": marks.tolist(), "policies": policies}

    def table(self) -> str:
        """A Markdown table. Brackets hold 95% intervals over seeds."""
        leader = next(iter(self._runs.values()))
        digits = ".3f" if leader[0].mean_reward >= 0.1 else ".4f"
        rows = [
            [
                policy,
                format(mean_interval([run.mean_reward for run in runs]), digits),
                "" if runs is leader else format(mean_interval(_gaps(leader, runs)), digits),
                f"{fmean(run.regrets.sum() for run in runs):,.0f}",
                f"{fmean(run.arms_scored for run in runs):,.0f}",
                f"{fmean(run.seconds for run in runs):.1f}",
            ]
            for policy, runs in self._runs.items()
        ]
        return markdown_table(["Policy", "Mean reward", "Behind the best by", "Regret", "Arms scored", "Seconds"], rows)

    def plot(self) -> Figure:
        """Regret over time, and regret against running time."""
        if not find_spec("matplotlib"):
            raise H2NError("Plots need matplotlib: pip install 'h2n-bandit[plot]'")
        from h2n.evaluation.plots import regret_figure

        return regret_figure(self.to_dict())

    def save(self, folder: str | os.PathLike[str]) -> list[Path]:
        """Write results.md, results.json and, if matplotlib is installed, regret.png. Returns their paths."""
        return save_results(folder, self.table(), self.to_dict(), self.plot, "regret.png")

    def __repr__(self) -> str:
        return self.table()

    _repr_markdown_ = table


def _gaps(leader: Sequence[Run], runs: Sequence[Run]) -> list[float]:
    """Policies meet the same rounds on a seed, so their difference is surer than either mean."""
    return [ahead.mean_reward - run.mean_reward for ahead, run in zip(leader, runs, strict=False)]


def save_results(
    folder: str | os.PathLike[str], table: str, figures: Mapping[str, Any], plot: Callable[[], Figure], plot_name: str
) -> list[Path]:
    Path(folder).mkdir(parents=True, exist_ok=True)
    table_path, figures_path, plot_path = (Path(folder, name) for name in ("results.md", "results.json", plot_name))
    table_path.write_text(table + "\n", encoding="utf-8")
    figures_path.write_text(json.dumps(figures) + "\n", encoding="utf-8")
    if not find_spec("matplotlib"):
        return [table_path, figures_path]
    plot().savefig(plot_path)
    return [table_path, figures_path, plot_path]


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    cells = [[cell.replace("|", "\\|") for cell in row] for row in (header, *rows)]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in cells)
