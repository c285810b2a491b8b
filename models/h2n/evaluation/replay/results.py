"""The outcome of a replay."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from h2n.evaluation.arrays import Floats, Ints
from h2n.evaluation.replay.steps import Replay
from h2n.evaluation.standings import Standings

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TITLES = {"ndcg": "NDCG@10", "hit_rate": "Steps with a hit"}
_PERIODS = 12


def periods_of(replay: Replay, asked: Ints, gains: Floats) -> dict[str, list[float]]:
    """The mean time and NDCG of successive periods. They have equally many steps, so that a quiet night is no noise."""
    periods = np.array_split(np.argsort(asked, kind="stable"), min(_PERIODS, len(asked)))
    times = replay.times[replay.starts[asked]]
    return {name: [float(of[each].mean()) for each in periods] for name, of in (("times", times), ("ndcg", gains))}


class Results(Standings):
    titles, ranked_by, plot_name = TITLES, "ndcg", "replay.png"

    def plot(self) -> Figure:
        from h2n.evaluation.plots import replay_figure

        return replay_figure(self.to_dict())
