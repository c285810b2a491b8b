"""Saved placements: defaults for the requests that name one."""

from __future__ import annotations

from typing import Annotated, Any

from fastapi import APIRouter
from pydantic import BaseModel, Field

from h2n.schema.checks import check_id, check_text
from h2n_service.api.choosing import ChoosingBody, check_k, checked_choosing
from h2n_service.api.fields import Deleted, Number, example
from h2n_service.api.parsing import ParsedRoute
from h2n_service.api.problems import documented
from h2n_service.api.shared import NamedBandit, ThisReplica
from h2n_service.config import Config
from h2n_service.domain.settings import LONGEST_WINDOW
from h2n_service.serving.served import ServedBandit
from h2n_service.storage import placements

router = APIRouter(tags=["Placements"], responses=documented("unknown_bandit"), route_class=ParsedRoute)
_OF_PLACEMENT = documented("unknown_bandit", "unknown_placement")


class PlacementBody(ChoosingBody):
    model_config = example({"k": 4, "relation": "together", "where": {"price": {"$lt": 20}}, "max_per": {"brand": 2}})

    k: int | None = Field(None, ge=1)
    reward_window_seconds: Annotated[Number, Field(gt=0, le=LONGEST_WINDOW)] | None = None


class SavedPlacement(PlacementBody):
    name: str


class PlacementList(BaseModel):
    placements: list[SavedPlacement]


@router.get("/placements")
async def list_placements(replica: ThisReplica, bandit: NamedBandit) -> PlacementList:
    """List the saved placements."""
    stored = await replica.sql.read(placements.read_all, bandit.state.id)
    return PlacementList(placements=[SavedPlacement(name=name, **fields) for name, fields in stored.items()])


@router.put("/placements/{name:text}")
async def put_placement(name: str, body: PlacementBody, replica: ThisReplica, bandit: NamedBandit) -> SavedPlacement:
    """Save a placement, in place of any of that name. It reaches every replica within a second."""
    fields = checked_placement(body, bandit, replica.config)
    await replica.sql.write(placements.write, bandit.state.id, check_id(name, "name", replica.config.limits), fields)
    await replica.on_every_worker(replica.adopt_placements, bandit.state.name)
    return SavedPlacement(name=name, **fields)


@router.get("/placements/{name:text}", responses=_OF_PLACEMENT)
async def get_placement(name: str, replica: ThisReplica, bandit: NamedBandit) -> SavedPlacement:
    """Read a saved placement."""
    stored = await replica.sql.read(placements.read_all, bandit.state.id)
    if name not in stored:
        raise placements.unknown_placement(name)
    return SavedPlacement(name=name, **stored[name])


@router.delete("/placements/{name:text}", responses=_OF_PLACEMENT)
async def delete_placement(name: str, replica: ThisReplica, bandit: NamedBandit) -> Deleted:
    """Delete a saved placement. Requests may go on naming it, and what was learned of it stays."""
    await replica.sql.write(placements.delete, bandit.state.id, check_text(name, "name"))
    await replica.on_every_worker(replica.adopt_placements, bandit.state.name)
    return Deleted(deleted=1)


def checked_placement(body: PlacementBody, bandit: ServedBandit, config: Config) -> dict[str, Any]:
    """As it is stored."""
    check_k(body.k or 1, config)
    checked = checked_choosing(body, "any user", bandit.state.settings.learning.weights_by_type, config)
    cleaned = {field: getattr(checked, field) for field in ("only", "exclude", "categories")}
    cleaned |= checked.rules.as_json() if checked.rules else {}
    return {key: value for key, value in (body.model_dump() | cleaned).items() if value is not None}
