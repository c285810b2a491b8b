"""Experiments: variants of one placement, on one bandit."""

from __future__ import annotations

import math
import secrets
from typing import Annotated, Any, Literal

from fastapi import APIRouter
from pydantic import BaseModel, Field

from h2n.errors import InvalidInput
from h2n.schema.checks import check_id, check_text
from h2n_service import clock
from h2n_service.api.fields import Body, Deleted, Number, example
from h2n_service.api.parsing import ParsedRoute
from h2n_service.api.placements import DefaultsBody, checked_placement
from h2n_service.api.problems import documented
from h2n_service.api.shared import NamedBandit, ThisReplica
from h2n_service.api.stats import LiftPerUser
from h2n_service.config import Config
from h2n_service.domain.experiments import MOST_VARIANTS, Experiment
from h2n_service.serving.served import ServedBandit
from h2n_service.storage import experiments, results

router = APIRouter(tags=["Experiments"], responses=documented("unknown_bandit"), route_class=ParsedRoute)
_OF_EXPERIMENT = documented("unknown_bandit", "unknown_experiment")
# So that thirds can be written as 0.333.
_SHARE_ROUNDING = 0.0011


class Variant(DefaultsBody):
    """A field takes the place of the placement's own, and a null takes that away."""

    model_config = example({"share": 0.5, "objective": "revenue"})

    share: Annotated[Number, Field(gt=0, lt=1)]


class ExperimentBody(Body):
    model_config = example(
        {"placement": "home", "variants": {"a": {"share": 0.5}, "b": {"share": 0.5, "objective": "revenue"}}}
    )

    placement: str
    variants: dict[str, Variant] = Field(
        min_length=2, max_length=MOST_VARIANTS, description="The first is the control."
    )


class FinishBody(Body):
    model_config = example({"adopt": "b"})

    adopt: str | None = Field(None, description="The variant to save into the placement.")


class Lifts(BaseModel):
    reward: LiftPerUser
    purchases: LiftPerUser
    revenue: LiftPerUser


class VariantResults(BaseModel):
    users: int
    reward_per_user: float | None = Field(description="In this placement, over what misses would give.")
    purchases_per_user: float | None = Field(description="Anywhere, since their first round in it, less returns.")
    revenue_per_user: float | None
    lifts: Lifts | None = Field(description="Over the control, which has none.")


class StoredExperiment(BaseModel):
    name: str
    placement: str
    variants: dict[str, dict[str, Any]]
    status: Literal["running", "finished"]
    started_at: float
    finished_at: float | None
    adopted: str | None
    results: dict[str, VariantResults]
    warnings: list[str]


class ExperimentList(BaseModel):
    experiments: list[StoredExperiment]


@router.get("/experiments", response_model=ExperimentList)
async def list_experiments(replica: ThisReplica, bandit: NamedBandit) -> dict[str, Any]:
    """List the experiments, running and finished, with their results."""
    return {"experiments": await replica.sql.read(results.read, bandit.state.id, None)}


@router.post("/experiments/{name:text}/finish", response_model=StoredExperiment, responses=_OF_EXPERIMENT)
async def finish_experiment(
    name: str, replica: ThisReplica, bandit: NamedBandit, body: FinishBody | None = None
) -> dict[str, Any]:
    """End an experiment and keep its results."""
    await replica.sql.write(results.finish, bandit.state.id, check_text(name, "name"), body.adopt if body else None)
    await replica.on_every_worker(replica.adopt_placements, bandit.state.name)
    return await get_experiment(name, replica, bandit)


@router.put("/experiments/{name:text}", response_model=StoredExperiment)
async def put_experiment(name: str, body: ExperimentBody, replica: ThisReplica, bandit: NamedBandit) -> dict[str, Any]:
    """Start an experiment. It reaches every replica within a second, and its variants cannot change."""
    config = replica.config
    if not math.isclose(total := sum(each.share for each in body.variants.values()), 1, abs_tol=_SHARE_ROUNDING):
        raise InvalidInput("variants", f"have shares that add up to {total:g}, and not to 1")
    placement = check_id(body.placement, "placement", config.limits)
    variants = {
        check_id(key, "variants (a key)", config.limits): _checked_variant(key, variant, bandit, config)
        for key, variant in body.variants.items()
    }
    new = Experiment(check_id(name, "name", config.limits), secrets.token_hex(8), placement, variants, clock.now())
    await replica.sql.write(experiments.start, bandit.state.id, new)
    await replica.on_every_worker(replica.adopt_placements, bandit.state.name)
    return await get_experiment(name, replica, bandit)


@router.get("/experiments/{name:text}", response_model=StoredExperiment, responses=_OF_EXPERIMENT)
async def get_experiment(name: str, replica: ThisReplica, bandit: NamedBandit) -> dict[str, Any]:
    """Read an experiment and its results, which may be looked at as often as you like."""
    return (await replica.sql.read(results.read, bandit.state.id, check_text(name, "name")))[0]


@router.delete("/experiments/{name:text}", responses=_OF_EXPERIMENT)
async def delete_experiment(name: str, replica: ThisReplica, bandit: NamedBandit) -> Deleted:
    """Delete an experiment with its results. If it was running, everyone gets the saved placement again."""
    await replica.sql.write(experiments.delete, bandit.state.id, check_text(name, "name"))
    await replica.on_every_worker(replica.adopt_placements, bandit.state.name)
    return Deleted(deleted=1)


def _checked_variant(name: str, variant: Variant, bandit: ServedBandit, config: Config) -> dict[str, Any]:
    try:
        # Its strategy may be the placement's.
        judged = (
            variant if "strategy" in variant.model_fields_set else variant.model_copy(update={"strategy": "trending"})
        )
        fields = checked_placement(judged, bandit, config)
    except InvalidInput as error:
        raise InvalidInput(f"variants.{name}.{error.field}", error.problem) from None
    return {field: fields.get(field) for field in sorted(variant.model_fields_set)}
