"""95% intervals."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

_USUAL_EFFECT = 0.2


@dataclass(frozen=True)
class Interval:
    """An estimate and its 95% interval. The ends are None when the data cannot give any."""

    value: float
    low: float | None
    high: float | None

    def __format__(self, spec: str) -> str:
        if self.low is None or self.high is None:
            return format(self.value, spec)
        return f"{self.value:{spec}} [{self.low:{spec}}, {self.high:{spec}}]"


def mean_interval(values: Sequence[float]) -> Interval:
    mean = statistics.fmean(values)
    if len(values) < 2:
        return Interval(mean, None, None)
    margin = t_quantile(len(values) - 1) * statistics.stdev(values) / math.sqrt(len(values))
    return Interval(mean, mean - margin, mean + margin)


def anytime_margin(error: float, freedom: float, alpha: float = 0.05) -> float:
    """Half of an interval that holds at all looks together, for the log of a ratio with this standard error.

    It inverts a t-test whose likelihood ratio is averaged over effects of about `_USUAL_EFFECT`. Such a ratio passes
    1 / alpha with a chance of at most alpha, however long one waits. With few degrees of freedom there is no bound.
    """
    if not error:
        return 0.0
    information = 1 + max(1, (_USUAL_EFFECT / error) ** 2)
    bar = (math.sqrt(information) / alpha) ** (2 / (freedom + 1))
    return error * math.sqrt(freedom * (bar - 1) / (1 - bar / information)) if bar < information else math.inf


def t_quantile(freedom: float) -> float:
    """The 97.5% point of Student's t: tabled for 1 and 2, and from there its Cornish-Fisher series, within 0.2%."""
    if freedom < 3:
        return 12.706 if freedom < 2 else 4.303
    return 1.959964 + 2.372272 / freedom + 2.822499 / freedom**2 + 2.555850 / freedom**3 + 1.589534 / freedom**4
