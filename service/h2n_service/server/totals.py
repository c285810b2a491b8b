"""The metrics of several workers, as those of one server."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from prometheus_client import Metric

from h2n_service import metrics

# For each metric: its name, help and type, and its samples as (name, labels, value).
Report = list[tuple[str, str, str, list[tuple[str, dict[str, str], float]]]]


def own_report() -> Report:
    return [(m.name, m.documentation, m.type, [sample[:3] for sample in m.samples]) for m in metrics.SERVER.collect()]


# Prometheus's own multiprocess mode needs a writable folder, and cannot drop a bandit's gauges or report memory.
class Totals:
    """A Prometheus collector over the last report of each worker. What a dead worker had counted stays."""

    def __init__(self) -> None:
        self._living: dict[int, Report] = {}
        self._of_the_dead: Report = []

    def update(self, pid: int, report: Report) -> None:
        self._living[pid] = report

    def retire(self, pid: int) -> None:
        counted = [family for family in self._living.pop(pid, []) if family[2] != "gauge"]
        self._of_the_dead = _merged([self._of_the_dead, counted])

    def collect(self) -> Iterator[Metric]:
        for name, description, kind, samples in _merged([*self._living.values(), self._of_the_dead]):
            family = Metric(name, description, kind)
            for sample in samples:
                family.add_sample(*sample)
            yield family


def _merged(reports: Iterable[Report]) -> Report:
    families: dict[tuple[str, str, str], dict[Any, float]] = {}
    for name, description, kind, samples in (family for report in reports for family in report):
        values, combine = families.setdefault((name, description, kind), {}), _combination(name, kind)
        for sample_name, labels, value in samples:
            key = sample_name, tuple(labels.items())
            values[key] = combine(values[key], value) if key in values else value
    return [
        (*head, [(name, dict(labels), value) for (name, labels), value in values.items()])
        for head, values in families.items()
    ]


def _combination(name: str, kind: str) -> Callable[[float, float], float]:
    if kind != "gauge" or name in metrics.SUMMED_GAUGES:
        return operator.add
    return min if name in metrics.LEAST_GAUGES else max
