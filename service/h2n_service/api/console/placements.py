"""Placements with their figures, and previews of one that is not yet saved."""

from __future__ import annotations

from functools import partial

from fastapi import Response

from h2n_service.api.console.shared import Window, console_router
from h2n_service.api.fields import Body
from h2n_service.api.loop.schemas import RecommendBody, checked_call
from h2n_service.api.placements import PlacementBody, checked_placement, delete_placement, get_placement, put_placement
from h2n_service.api.shared import NamedBandit, ThisCaller, ThisReplica, json_response
from h2n_service.domain.keys import ADMIN
from h2n_service.domain.placements import Placement
from h2n_service.errors import Problem
from h2n_service.serving import recommend
from h2n_service.storage import insights

router = console_router()
router.get("/placement")(get_placement)
router.put("/placement")(put_placement)
router.delete("/placement")(delete_placement)

_SLOTS = 10


class PreviewBody(Body):
    request: RecommendBody
    draft: PlacementBody | None = None  # in place of what is saved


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
    answer = await recommend.preview(replica, bandit, call, placement, _SLOTS)
    return json_response(answer | {"unknown_keys": unknown})
