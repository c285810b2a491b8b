"""Simulations on real data, and off-policy estimates from a log. Only the names in `__all__` are public."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from h2n.evaluation.datasets import Dataset
    from h2n.evaluation.estimators import Estimates, estimate
    from h2n.evaluation.intervals import Interval
    from h2n.evaluation.readers import read_dataset
    from h2n.evaluation.results import Simulation
    from h2n.evaluation.simulation import simulate

__all__ = ["Dataset", "Estimates", "Interval", "Simulation", "estimate", "read_dataset", "simulate"]

_HOMES = {
    "Dataset": "datasets",
    "Estimates": "estimators",
    "Interval": "intervals",
    "Simulation": "results",
    "estimate": "estimators",
    "read_dataset": "readers",
    "simulate": "simulation",
}


def __getattr__(name: str) -> Any:
    # The service imports this package for its lifts alone, and should not pay for the rest.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
