"""The outcome of the protocol."""

from __future__ import annotations

from typing import TYPE_CHECKING

from h2n.evaluation.standings import Standings

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TITLES = {
    "day_one": "Day one, NDCG@10",
    "live": "Live, hits per slot",
    "new_day_one": "New items, day one",
    "new_live": "New items, live",
}


class Results(Standings):
    titles, ranked_by, plot_name = TITLES, "live", "own-log.png"

    def plot(self) -> Figure:
        from h2n.evaluation.own_log.plot import bars_figure

        return bars_figure(self.to_dict(), {measure: TITLES[measure] for measure in self.measures}, self.bandits)
