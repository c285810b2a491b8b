"""What a round logs about each item for the learner: one row of numbers that survives being stored as float16.

A row is minus the length of its header, the header, and then the history's signals. Either part may grow at its end.
A row that does not start below zero has no header, as in files of format 2.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from h2n.runtime.arrays import Array

# The kinds of prior that a request can bring.
NO_PRIOR, BASE_SCORES, SIMILAR, TOGETHER = range(4)
# Float16 holds every whole number below this.
_DIGIT = 2048
ANCHORS = _DIGIT**2
_HEADER = 6


class Logged(NamedTuple):
    """Many rows, by column. What a row lacks is zero."""

    has_header: Array
    expected: Array
    kinds: Array
    priors: Array
    opinions: Array
    anchors: Array
    history: Array


def plain_header(expected: float) -> list[float]:
    return [-1, expected]


def prior_header(expected: float, kind: int, prior: float, opinion: float, anchor: int) -> list[float]:
    """departures.py explains the last three."""
    return [-_HEADER, expected, kind, prior, opinion, *divmod(anchor, _DIGIT)]


def has_prior(row: Sequence[float]) -> bool:
    return row[0] == -_HEADER


def read_logged(rows: Sequence[Sequence[float]], history_signals: int) -> Logged:
    table = np.zeros((len(rows), 1 + _HEADER + history_signals), np.float32)
    for target, row in zip(table, rows, strict=True):
        if len(row):
            end = 1 - int(row[0]) if row[0] < 0 else 0
            header, history = row[: min(end, 1 + _HEADER)], row[end : end + history_signals]
            target[: len(header)], target[1 + _HEADER :][: len(history)] = header, history
    mark, expected, kinds, priors, opinions, high, low = table[:, : 1 + _HEADER].T
    anchors = (high * _DIGIT + low).astype(np.int64)
    return Logged(mark < 0, expected, kinds.astype(np.int64), priors, opinions, anchors, table[:, 1 + _HEADER :])
