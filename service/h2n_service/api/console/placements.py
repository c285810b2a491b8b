"""Placements with their figures, and previews of one that is not yet saved."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from fastapi import Response

from h2n.schema.rules.attributes import CATEGORY
from h2n.schema.rules.where import values_of
from h2n_service.api.console.shared import Window, console_router, latest_rounds, usual_slots
from h2n_service.api.fields import Body
from h2n_service.api.loop.schemas import RecommendBody, checked_call
from h2n_service.api.placements import (
    Expected,
    PlacementBody,
    SavedPlacement,
    checked_placement,
    delete_placement,
    get_placement,
    put_placement,
)
from h2n_service.api.shared import NamedBandit, ThisCaller, ThisReplica, json_response
from h2n_service.domain.keys import ADMIN
from h2n_service.domain.placements import Placement
from h2n_service.errors import Problem
from h2n_service.serving import recommend
from h2n_service.serving.insights import unmatched
from h2n_service.storage import insights, placements

router = console_router()
router.get("/placement")(get_placement)
router.delete("/placement")(delete_placement)

_SLOTS = 10


class PreviewBody(Body):
    request: RecommendBody
    draft: PlacementBody | None = None  # in place of what is saved


@router.put("/placement")
async def save_placement(
    name: str, body: PlacementBody, expected: Expected, response: Response, replica: ThisReplica, bandit: NamedBandit
) -> SavedPlacement:
    """Safe to repeat after a lost answer: what is already stored just so is no conflict."""
    stored = (await replica.sql.read(placements.read_all, bandit.state.id)).get(name)
    if stored is not None and (etag := placements.etag_of(stored)) == placements.etag_of(
        checked_placement(body, bandit, replica.config)
    ):
        expected = placements.Expected(etag)
    return await put_placement(name, body, expected, response, replica, bandit)


@router.get("/rounds")
async def list_latest_rounds(replica: ThisReplica, bandit: NamedBandit) -> Response:
    return json_response(await latest_rounds(replica, bandit))


@router.get("/placements")
async def list_placements(replica: ThisReplica, bandit: NamedBandit, window_seconds: Window) -> Response:
    state = bandit.state
    read = partial(replica.sql.read_at_length, insights.read_placements, state, window_seconds)
    return json_response(await bandit.answers.recent((state.placements_version, window_seconds), read))


@router.post("/preview")
async def preview(body: PreviewBody, replica: ThisReplica, bandit: NamedBandit, caller: ThisCaller) -> Response:
    if body.request.user_id is not None and ADMIN not in caller.scopes:
        raise Problem("forbidden", "What a user would get tells of their history, so it needs an admin key.", "user_id")
    call = checked_call(body.request, bandit.state.settings.learning, replica.config)
    placement = bandit.placements.get(call.request.placement or "")
    if body.draft is not None:
        placement = Placement.from_stored(checked_placement(body.draft, bandit, replica.config))
    keys = placement.rules.keys if placement and placement.rules else ()
    unknown = sorted(key for key in keys if not bandit.copy.catalog.store.attributes.has_key(key))
    slots = await usual_slots(replica, bandit, name) if (name := call.request.placement) else _SLOTS
    answer = await recommend.preview(replica, bandit, call, placement, slots)
    values = list(_named_values(placement)) if placement and body.draft else []
    missing = await bandit.catalog.inspect(partial(unmatched, bandit.model, values), waits=True) if values else None
    slots = placement.defaults.get("k", slots) if placement else slots
    return json_response(answer | {"unknown_keys": unknown, "unknown_values": missing or [], "slots": slots})


def _named_values(placement: Placement) -> Iterator[tuple[str, str]]:
    yield from ((CATEGORY, path) for path in placement.categories or ())
    for where in placement.rules.filters if placement.rules else ():
        yield from ((key, value) for key, value in values_of(where.tree) if type(value) is str)
