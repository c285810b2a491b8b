"""An experiment splits a placement's users between variants of what it has saved."""

from __future__ import annotations

import hashlib
from bisect import bisect
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple, Self

from h2n.evaluation.per_user import is_split_wrongly
from h2n.schema.pages import TRENDING
from h2n_service.domain.placements import Placement
from h2n_service.domain.trials import TrialCells, results

MOST_EXPERIMENTS, MOST_VARIANTS = 1000, 10


class Experiment(NamedTuple):
    """Each variant has its `share`, and fields of a placement. The first is the control."""

    name: str
    id: str  # new with each start, so that the same users do not always meet the control
    placement: str
    variants: dict[str, dict[str, Any]]
    started_at: float
    finished_at: float | None = None
    adopted: str | None = None
    results: dict[str, dict[str, Any]] | None = None  # kept when it finishes

    @property
    def is_running(self) -> bool:
        return self.finished_at is None

    @property
    def shares(self) -> list[float]:
        return [each["share"] for each in self.variants.values()]

    def fields_of(self, variant: str, saved: Mapping[str, Any]) -> dict[str, Any]:
        """The placement's, with the variant's in their place. A null there takes one away."""
        fields = {**saved, **self.variants[variant], "share": None}
        if fields.get("strategy") != TRENDING:
            fields["half_life_seconds"] = None
        return {name: value for name, value in fields.items() if value is not None}

    def report(self, cells: TrialCells) -> dict[str, Any]:
        found = self.results or results(list(self.variants), cells)
        users, warnings = [found[name]["users"] for name in self.variants], []
        if is_split_wrongly(users, self.shares):
            warnings.append(
                f"The variants have {', '.join(f'{count:,}' for count in users)} users, which is not the split that "
                "was set. Some calls may fail or go unlogged in one of them, so do not trust the lifts."
            )
        return self._asdict() | {
            "status": "running" if self.is_running else "finished",
            "results": found,
            "warnings": warnings,
        }


class Assignment(NamedTuple):
    experiment: Experiment
    variant: str
    placement: Placement

    @property
    def names(self) -> dict[str, str]:
        return {"name": self.experiment.name, "variant": self.variant}


class Running(NamedTuple):
    """As a replica holds it."""

    assignments: Sequence[Assignment]
    bounds: Sequence[float]

    @classmethod
    def of(cls, experiment: Experiment, saved: Mapping[str, Any]) -> Self:
        placements = {name: Placement.from_stored(experiment.fields_of(name, saved)) for name in experiment.variants}
        return cls(
            [Assignment(experiment, *each) for each in placements.items()], [*accumulate(experiment.shares)][:-1]
        )

    def assign(self, unit: str) -> Assignment:
        """A user keeps their variant, on every replica."""
        hashed = hashlib.blake2b(f"{self.assignments[0].experiment.id}\0{unit}".encode(), digest_size=8).digest()
        return self.assignments[bisect(self.bounds, int.from_bytes(hashed) / 2**64)]
