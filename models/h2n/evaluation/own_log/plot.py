"""The figure of the protocol. This module needs matplotlib."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from matplotlib.figure import Figure

from h2n.evaluation.plots import COLOURS, plain_text


def bars_figure(results: Mapping[str, Any], titles: Mapping[str, str], marked: Collection[str]) -> Figure:
    """A panel for each measure, and in it a bar for each policy."""
    policies = results["policies"]
    figure = Figure(figsize=(3.5 + 3 * len(titles), 1.6 + 0.4 * len(policies)), dpi=110, layout="constrained")
    panels = figure.subplots(1, len(titles), sharey=True, squeeze=False)[0]
    for axes, (measure, title) in zip(panels, titles.items(), strict=True):
        for place, policy in enumerate(policies):
            if mean := policy.get(measure):
                margin = None if mean["high"] is None else mean["high"] - mean["value"]
                colour = COLOURS[0 if policy["policy"] in marked else 1]
                axes.barh(place, mean["value"], xerr=margin, color=colour, height=0.65, capsize=3)
        axes.set(title=title, xlim=(0, None), axisbelow=True)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="x", alpha=0.25)
    panels[0].set_yticks(range(len(policies)), [plain_text(policy["policy"]) for policy in policies])
    panels[0].invert_yaxis()
    figure.suptitle(plain_text(f"{results['data']}, {results['variant']}: higher is better (lines: 95% intervals)"))
    return figure
