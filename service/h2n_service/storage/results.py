"""An experiment's results, and its end."""

from __future__ import annotations

from typing import Any

from sqlalchemy import Connection

from h2n.errors import InvalidInput
from h2n_service import clock
from h2n_service.storage import experiments, placements, trials


def read(connection: Connection, bandit_id: int, name: str | None) -> list[dict[str, Any]]:
    """Of one experiment, or of all."""
    found = (
        experiments.read_all(connection, bandit_id) if name is None else [experiments.read(connection, bandit_id, name)]
    )
    return [each.report(trials.read_cells(connection, bandit_id, each.id) if each.is_running else {}) for each in found]


def finish(connection: Connection, bandit_id: int, name: str, adopt: str | None) -> None:
    """One that has finished keeps its results, and can still have a variant adopted, once."""
    placements.next_version(connection, bandit_id)
    experiment = experiments.read(connection, bandit_id, name)
    if adopt is not None and adopt != experiment.adopted:
        if adopt not in experiment.variants:
            raise InvalidInput("adopt", f"must be one of the variants: {', '.join(experiment.variants)}")
        if experiment.adopted is not None:
            raise InvalidInput(
                "adopt", f"comes too late, as {experiment.adopted!r} was adopted. Save the placement itself"
            )
        saved = placements.read_all(connection, bandit_id).get(experiment.placement, {})
        placements.write(
            connection, bandit_id, experiment.placement, experiment.fields_of(adopt, saved), placements.Expected()
        )
        experiment = experiment._replace(adopted=adopt)
    if experiment.is_running:
        experiment = experiment._replace(
            finished_at=clock.now(), results=read(connection, bandit_id, name)[0]["results"]
        )
    experiments.write(connection, bandit_id, experiment)
