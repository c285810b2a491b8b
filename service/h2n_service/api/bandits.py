"""Bandits and their settings."""

from __future__ import annotations

import re
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Path, Query
from pydantic import BaseModel, Field

from h2n.errors import InvalidInput
from h2n.schema.settings import NEW_ITEMS
from h2n_service.api.fields import Body, Deleted, Number, check_count, example
from h2n_service.api.parsing import ParsedRoute
from h2n_service.api.problems import documented
from h2n_service.api.shared import ThisCaller, ThisReplica
from h2n_service.domain.bandits import BanditState
from h2n_service.domain.settings import LONGEST_WINDOW
from h2n_service.errors import Problem
from h2n_service.storage import bandits

router = APIRouter(tags=["Bandits"], responses=documented("unknown_bandit"), route_class=ParsedRoute)

_NAME = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}"
Name = Annotated[str, Path(json_schema_extra={"pattern": f"^{_NAME}$"}, examples=["homepage"])]
Aggregation = Literal["first", "max", "sum"]


class Holdout(Body):
    policy: Literal["popular", "trending", "buy_again", "caller"] = "popular"
    fraction: Annotated[Number, Field(ge=0, le=1)]


class NewItems(Body):
    share: Number = Field(NEW_ITEMS["share"], description="Of slots, for items on trial.")
    showings: int = Field(
        int(NEW_ITEMS["showings"]), description="An item is new until it has had this many, or events."
    )


class VectorLengths(Body):
    """Null until a first vector fixes it. One that is left out or null keeps its value."""

    item: int | None = Field(None, ge=1)
    context: int | None = Field(None, ge=1)


class SettingsBody(Body):
    """A field left out keeps its value. Null resets one to its default."""

    model_config = example({"event_rewards": {"purchase": 1}, "reward_window_seconds": 3600})

    preset: Literal["default", "paper"] | None = None
    alpha: Number | None = None
    epsilon: Number | None = None
    top_categories: int | None = None
    reward_range: Annotated[list[Number], Field(min_length=2, max_length=2)] | None = None
    default_reward: Number | None = None
    reward_window_seconds: Annotated[Number, Field(gt=0, le=LONGEST_WINDOW)] | None = None
    reward_aggregation: Aggregation | None = None
    feature_types: dict[str, Literal["number", "label", "text", "ignore"]] | None = None
    holdout: Holdout | None = None
    new_items: NewItems | None = None
    repeats: bool | None = Field(None, description="Whether what a user has may be shown again. Null follows the log.")
    retention_days: Annotated[Number, Field(gt=0, le=36_500)] | None = None
    history_days: Annotated[Number, Field(gt=0, le=36_500)] | None = None
    event_weights: dict[str, Number] | None = Field(None, description="By type, from -1 to 1; merged over the usual.")
    event_rewards: dict[str, Number] | None = Field(None, description="Types of event that are also rewards.")
    attribution_seconds: Annotated[Number, Field(gt=0, le=LONGEST_WINDOW)] | None = Field(
        None, description="How long after a showing or a click a purchase is owed to it."
    )
    vector_lengths: VectorLengths | None = None
    seed: int | None = None
    advanced: dict[str, Any] | None = Field(None, description="Covariance, network shape and rates. May change.")


class BanditInfo(BaseModel):
    name: str
    created_at: float
    preset: str
    alpha: float | None
    epsilon: float
    top_categories: int
    reward_range: list[float]
    default_reward: float | None
    reward_window_seconds: float
    reward_aggregation: str
    feature_types: dict[str, str]
    holdout: Holdout | None
    new_items: NewItems
    repeats: bool | None
    retention_days: float
    history_days: float
    event_weights: dict[str, float] = Field(description="Of every type, the usual ones included.")
    event_rewards: dict[str, float]
    attribution_seconds: float
    vector_lengths: VectorLengths
    seed: int | None
    advanced: dict[str, Any]


class BanditList(BaseModel):
    bandits: list[BanditInfo]


@router.get("/bandits")
async def list_bandits(replica: ThisReplica, caller: ThisCaller) -> BanditList:
    """List the bandits that your key opens, with their settings."""
    states = await replica.sql.read(bandits.read_all)
    return BanditList(bandits=[_info(state) for state in states if caller.opens(state.name)])


@router.put("/bandits/{name}", responses=documented("unknown_bandit", "would_forget"))
async def put_bandit(
    name: Name,
    replica: ThisReplica,
    body: SettingsBody | None = None,
    force: Annotated[bool, Query(description="Also if a new network would forget most of what was learned.")] = False,
) -> BanditInfo:
    """Create a bandit or change its settings. A change that needs a new network trains it while the old one serves."""
    check_name(name, "name")
    check_count((body and body.feature_types) or (), "feature_types", replica.config)
    changes = body.model_dump(include=body.model_fields_set) if body else {}
    for side, length in (changes.get("vector_lengths") or {}).items():
        if (length or 0) > replica.config.max_vector_length:
            raise InvalidInput(
                f"vector_lengths.{side}", f"is {length:,}; the limit is {replica.config.max_vector_length:,}"
            )
    state = await replica.sql.write(bandits.configure, name, changes, replica.check_size, force)
    await replica.on_every_worker(replica.adopt_model, name)
    return _info(state)


@router.get("/bandits/{name}")
async def get_bandit(name: Name, replica: ThisReplica) -> BanditInfo:
    """Read a bandit's settings."""
    return _info(await replica.read_state(name))


@router.delete("/bandits/{name}", responses=documented("unknown_bandit", "default_bandit"))
async def delete_bandit(name: Name, replica: ThisReplica) -> Deleted:
    """Delete a bandit with its catalogue, log, histories and models."""
    if name == bandits.DEFAULT:
        raise Problem("default_bandit", "It cannot be deleted. Create another bandit to start afresh.", "name")
    await replica.sql.write(bandits.delete, (await replica.read_state(name)).id)
    await replica.on_every_worker(replica.adopt_model, name)
    return Deleted(deleted=1)


def check_name(name: str, field: str) -> str:
    if not re.fullmatch(_NAME, name):
        raise InvalidInput(field, "must be a letter or digit, then up to 63 of those, dots, dashes or underscores")
    return name


def _info(state: BanditState) -> BanditInfo:
    settings: dict[str, Any] = state.settings.to_dict() | {"event_weights": state.settings.learning.weights_by_type}
    lengths = VectorLengths(item=state.item_length or None, context=state.context_length or None)
    return BanditInfo(name=state.name, created_at=state.created_at, vector_lengths=lengths, **settings)
