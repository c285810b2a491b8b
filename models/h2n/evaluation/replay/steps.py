"""A log as steps in time, and the stretch of them that is its future."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from h2n.errors import InvalidInput
from h2n.evaluation.arrays import Floats, Ints
from h2n.evaluation.event_log import DAY, EventLog

USUAL_SHARE = 0.15


@dataclass(frozen=True, eq=False)
class Replay:
    """A step is one user's events at one moment: a click, or a basket. The future is from `first` to `end`."""

    log: EventLog
    times: Floats  # of the events
    starts: Ints  # each step's first event, and then the number of events
    first: int
    end: int
    repeats: bool

    def asked(self, seed: int, count: int) -> Ints:
        """Random steps of the future, in order."""
        return self.first + np.sort(np.random.default_rng(seed).permutation(self.end - self.first)[:count])

    def earlier(self) -> Replay:
        """For tuning: its future is the stretch before this one's."""
        return replace(self, first=max(self.first - (self.end - self.first), self.first // 2), end=self.first)

    @property
    def span(self) -> tuple[float, float]:
        """The times of the future's first and last step."""
        return float(self.times[self.starts[self.first]]), float(self.times[self.starts[self.end - 1]])


def replay_of(
    log: EventLog, share: float | None = None, days: float | None = None, repeats: bool | None = None
) -> Replay:
    """The future is the log's last `days`, or else the last `share` of its steps."""
    if log.times is None:
        raise InvalidInput(log.name, "has no usable times to replay; try --time COLUMN, or --protocol own-log")
    log.check_future(share, days)
    repeats = log.has_repeats if repeats is None else repeats
    # A basket's lines are shuffled, as their order in a file is often that of the catalogue.
    order = np.lexsort((np.random.default_rng(0).permutation(len(log)), log.users, log.times))
    times, pairs = log.times[order], log.pairs()[order]
    _, firsts = np.unique(np.column_stack([pairs, times]) if repeats else pairs, axis=0, return_index=True)
    log, times = log.take(order[np.sort(firsts)]), times[np.sort(firsts)]

    is_start = np.append(True, (np.diff(times) != 0) | (np.diff(log.users) != 0))
    step_times = times[is_start]
    if days is None:
        first = int(step_times.searchsorted(step_times[int(len(step_times) * (1 - (share or USUAL_SHARE)))]))
    else:
        first = int(step_times.searchsorted(step_times[-1] - days * DAY, "right"))
    if first < 2:
        raise InvalidInput(log.name, "has next to nothing before its future; choose a smaller --future-share")
    return Replay(log, times, np.append(np.flatnonzero(is_start), len(log)), first, len(step_times), repeats)
