"""Experiments. Replicas learn of a change as they do of one to the placements."""

from __future__ import annotations

from sqlalchemy import Connection, select

from h2n.errors import InvalidInput
from h2n_service.codec import dumps, loads
from h2n_service.domain.experiments import MOST_EXPERIMENTS, Experiment
from h2n_service.errors import Problem
from h2n_service.storage import placements
from h2n_service.storage.statements import insert_rows
from h2n_service.storage.tables import experiments

_REPLACE = "ON CONFLICT (bandit_id, name) DO UPDATE SET body = excluded.body"


def read_all(connection: Connection, bandit_id: int) -> list[Experiment]:
    query = select(experiments.c.body).where(experiments.c.bandit_id == bandit_id).order_by(experiments.c.name)
    return [Experiment(**loads(body)) for body in connection.scalars(query)]


def read(connection: Connection, bandit_id: int, name: str) -> Experiment:
    query = select(experiments.c.body).where(experiments.c.bandit_id == bandit_id, experiments.c.name == name)
    if (body := connection.scalar(query)) is None:
        raise Problem("unknown_experiment", f"There is no experiment {name!r}. GET /experiments lists them.", "name")
    return Experiment(**loads(body))


def start(connection: Connection, bandit_id: int, new: Experiment) -> None:
    """The same one again changes nothing."""
    placements.next_version(connection, bandit_id)
    stored = read_all(connection, bandit_id)
    if old := next((each for each in stored if each.name == new.name), None):
        if (old.placement, [*old.variants.items()]) != (new.placement, [*new.variants.items()]):
            problem = "cannot change, as the results would mix two tests. Use another name, or delete this one first"
            raise InvalidInput("variants" if old.placement == new.placement else "placement", problem)
        return
    if rival := next((each for each in stored if each.is_running and each.placement == new.placement), None):
        raise InvalidInput("placement", f"has the experiment {rival.name!r} running. Finish that first")
    if len(stored) >= MOST_EXPERIMENTS:
        raise InvalidInput("name", f"would be one too many: a bandit keeps at most {MOST_EXPERIMENTS:,} experiments")
    write(connection, bandit_id, new)


def write(connection: Connection, bandit_id: int, experiment: Experiment) -> None:
    insert_rows(connection, experiments, [(bandit_id, experiment.name, dumps(experiment._asdict()))], _REPLACE)


def delete(connection: Connection, bandit_id: int, name: str) -> None:
    placements.next_version(connection, bandit_id)
    read(connection, bandit_id, name)
    connection.execute(experiments.delete().where(experiments.c.bandit_id == bandit_id, experiments.c.name == name))
