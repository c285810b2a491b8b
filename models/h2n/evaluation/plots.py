"""Figures of a simulation. This module needs matplotlib."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import cycle, product
from typing import Any

import numpy as np
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import Figure

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#d55e00", "#0072b2", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#333333")
STROKES = (("-", "o"), ("--", "s"), (":", "^"))


def regret_figure(results: Mapping[str, Any]) -> Figure:
    figure = Figure(figsize=(12, 4.8), dpi=110, layout="constrained")
    over_time, over_cost = figure.subplots(1, 2)
    rounds = [0, *results["curve_rounds"]]
    legend = []
    for policy, ((dashes, marker), colour) in zip(results["policies"], cycle(product(STROKES, COLOURS))):
        curves = np.pad(policy["regret_curve_by_seed"], ((0, 0), (1, 0)))
        over_time.plot(rounds, curves.mean(axis=0), color=colour, linestyle=dashes, linewidth=1.4)
        over_time.fill_between(rounds, curves.min(axis=0), curves.max(axis=0), color=colour, alpha=0.12, linewidth=0)
        point = max(policy["seconds"], 1e-3), policy["regret"]["value"]
        legend += over_cost.plot(*point, color=colour, linestyle=dashes, marker=marker, markersize=7)
    over_time.set(xlabel="Round", ylabel="Cumulative regret", title="Regret over time (band: range of the seeds)")
    over_cost.set(xlabel="Processor seconds", ylabel="Final regret", xscale="log", title="Regret against running time")
    for axes in (over_time, over_cost):
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
    names = [plain_text(policy["policy"]) for policy in results["policies"]]
    figure.legend(legend, names, loc="outside right center", frameon=False, handlelength=3.5)
    figure.suptitle(plain_text(f"{results['data']}, {results['variant']}: lower is better"))
    return figure


def replay_figure(results: Mapping[str, Any]) -> Figure:
    figure = Figure(figsize=(10, 4.8), dpi=110, layout="constrained")
    axes = figure.subplots()
    for policy, ((dashes, marker), colour) in zip(results["policies"], cycle(product(STROKES, COLOURS))):
        curve, name = results["curves"][policy["policy"]], plain_text(policy["policy"])
        times = np.array(curve["times"]).astype("datetime64[s]")
        axes.plot(times, curve["ndcg"], color=colour, linestyle=dashes, marker=marker, markersize=4, label=name)
    axes.xaxis.set_major_formatter(ConciseDateFormatter(axes.xaxis.get_major_locator()))  # type: ignore[no-untyped-call]
    axes.set(xlabel="Time (UTC)", ylabel="NDCG@10", ylim=(0, None))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    figure.legend(loc="outside right center", frameon=False)
    figure.suptitle(plain_text(f"{results['data']}, replayed in time: higher is better"))
    return figure


def plain_text(text: str) -> str:
    """Matplotlib reads text between dollar signs as mathematics."""
    return text.replace("$", r"\$")
