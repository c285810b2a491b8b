"""What a round logs about each item for the learner: one row of numbers that survives being stored as float16.

A row is a mark that says which kind of header it has, that header, and then the history's signals. Those may grow at
their end. Earlier releases used other marks.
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
# An imposed item was chosen by a fixed order, such as a holdout's, and not by its score.
PLAIN, WITH_PRIOR, IMPOSED = -2, -7, -9
_HEADER = 7
LENGTHS = {PLAIN: 2, WITH_PRIOR: _HEADER, IMPOSED: 2}


class Logged(NamedTuple):
    """Many rows, by column. What a row lacks is zero."""

    has_header: Array
    is_imposed: Array
    expected: Array
    ignored: Array
    kinds: Array
    priors: Array
    log_ratios: Array
    anchors: Array
    history: Array


def plain_header(expected: float, ignored: float, is_imposed: bool = False) -> list[float]:
    """`ignored` is the number of showings that the item has faded by."""
    return [IMPOSED if is_imposed else PLAIN, expected, ignored]


def prior_header(expected: float, kind: int, prior: float, log_ratio: float, anchor: int) -> list[float]:
    """reranking.py explains the last three."""
    return [WITH_PRIOR, expected, 0, kind, prior, log_ratio, *divmod(anchor, _DIGIT)]


def has_prior(row: Sequence[float]) -> bool:
    return row[0] == WITH_PRIOR


def read_logged(rows: Sequence[Sequence[float]], history_signals: int) -> Logged:
    table = np.zeros((len(rows), 1 + _HEADER + history_signals), np.float32)
    for target, row in zip(table, rows, strict=True):
        if len(row):
            end = 1 + LENGTHS[int(row[0])]
            history = row[end : end + history_signals]
            target[:end], target[1 + _HEADER :][: len(history)] = row[:end], history
    mark, expected, ignored, kinds, priors, log_ratios, high, low = table[:, : 1 + _HEADER].T
    anchors = (high * _DIGIT + low).astype(np.int64)
    header = expected, ignored, kinds.astype(np.int64), priors, log_ratios, anchors
    return Logged(mark < 0, mark == IMPOSED, *header, table[:, 1 + _HEADER :])
