"""Saved placements: defaults for the requests that name one."""

from __future__ import annotations

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Header, Response
from pydantic import BaseModel, Field

from h2n.schema.checks import check_id, check_text
from h2n.schema.objectives import check_objective
from h2n.schema.pages import check_half_life, check_strategy
from h2n.schema.rules import check_return_attributes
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
_TAGGED: dict[int | str, dict[str, Any]] = {
    200: {"headers": {"ETag": {"description": "For `If-Match`.", "schema": {"type": "string"}}}}
}


class DefaultsBody(ChoosingBody):
    model_config = example({"k": 4, "relation": "together", "where": {"price": {"$lt": 20}}, "max_per": {"brand": 2}})

    k: int | None = Field(None, ge=1)
    reward_window_seconds: Annotated[Number, Field(gt=0, le=LONGEST_WINDOW)] | None = None


class PlacementBody(DefaultsBody):
    public: bool | None = Field(None, description="Opens it to tokens, which then see its `return_attributes`.")


class SavedPlacement(PlacementBody):
    name: str


class PlacementList(BaseModel):
    placements: list[SavedPlacement]


@router.get("/placements")
async def list_placements(replica: ThisReplica, bandit: NamedBandit) -> PlacementList:
    """List the saved placements."""
    stored = await replica.sql.read(placements.read_all, bandit.state.id)
    return PlacementList(placements=[SavedPlacement(name=name, **fields) for name, fields in stored.items()])


async def _expected(
    if_match: Annotated[str | None, Header(description="The `ETag` that it must still have.")] = None,
    if_none_match: Annotated[str | None, Header(description="`*` if it must not exist yet.")] = None,
) -> placements.Expected:
    return placements.Expected(if_match, if_none_match)


Expected = Annotated[placements.Expected, Depends(_expected)]


@router.put("/placements/{name:text}", responses=documented("unknown_bandit", "changed_since") | _TAGGED)
async def put_placement(
    name: str, body: PlacementBody, expected: Expected, response: Response, replica: ThisReplica, bandit: NamedBandit
) -> SavedPlacement:
    """Save a placement, in place of any of that name. It reaches every replica within a second."""
    fields = checked_placement(body, bandit, replica.config)
    await replica.sql.write(
        placements.write, bandit.state.id, check_id(name, "name", replica.config.limits), fields, expected
    )
    response.headers["ETag"] = placements.etag_of(fields)
    await replica.on_every_worker(replica.adopt_placements, bandit.state.name)
    return SavedPlacement(name=name, **fields)


@router.get("/placements/{name:text}", responses=documented("unknown_bandit", "unknown_placement") | _TAGGED)
async def get_placement(name: str, response: Response, replica: ThisReplica, bandit: NamedBandit) -> SavedPlacement:
    """Read a saved placement."""
    stored = await replica.sql.read(placements.read_all, bandit.state.id)
    if name not in stored:
        raise placements.unknown_placement(name)
    response.headers["ETag"] = placements.etag_of(stored[name])
    return SavedPlacement(name=name, **stored[name])


@router.delete("/placements/{name:text}", responses=documented("unknown_bandit", "unknown_placement", "changed_since"))
async def delete_placement(name: str, expected: Expected, replica: ThisReplica, bandit: NamedBandit) -> Deleted:
    """Delete a saved placement. Requests may go on naming it, and what was learned of it stays."""
    await replica.sql.write(placements.delete, bandit.state.id, check_text(name, "name"), expected)
    await replica.on_every_worker(replica.adopt_placements, bandit.state.name)
    return Deleted(deleted=1)


def checked_placement(body: DefaultsBody, bandit: ServedBandit, config: Config) -> dict[str, Any]:
    """As it is stored."""
    check_k(body.k or 1, config)
    checked = checked_choosing(body, "any user", bandit.state.settings.learning.weights_by_type, config)
    cleaned = {field: getattr(checked, field) for field in ("only", "exclude", "categories")}
    check_half_life(body.half_life_seconds, check_strategy(body.strategy))
    check_objective(body.objective, config.limits)
    cleaned["return_attributes"] = check_return_attributes(body.return_attributes, config.limits)
    cleaned |= checked.rules.as_json() if checked.rules else {}
    return {key: value for key, value in (body.model_dump() | cleaned).items() if value is not None}
