"""What the overview shows beside /stats, and one user's history."""

from __future__ import annotations

from functools import partial
from typing import Any

from fastapi import Response

from h2n.catalog.writer import MOST_ARRIVALS
from h2n_service.api.console.shared import Window, console_router, figures_of
from h2n_service.api.shared import NamedBandit, ThisCaller, ThisReplica, json_response
from h2n_service.api.users.routes import get_user
from h2n_service.domain.keys import ADMIN
from h2n_service.serving.insights import Stock
from h2n_service.serving.replica import Replica
from h2n_service.storage import insights, summaries

router = console_router()
router.get("/user", response_model=None)(get_user)

_LATEST_ARRIVALS = 5


@router.get("/caller")
async def get_caller(caller: ThisCaller) -> Response:
    return json_response({"is_admin": ADMIN in caller.scopes})


@router.get("/overview")
async def get_overview(replica: ThisReplica, bandit: NamedBandit, window_seconds: Window) -> Response:
    state, recent, read = bandit.state, bandit.answers.recent, replica.sql.read_at_length
    stock = await bandit.stock()
    overview = {
        "event_types": await replica.sql.read(insights.read_event_types, state, window_seconds),
        "uncounted_events": await replica.sql.read(insights.count_uncounted_events, state.id),
        "awaited": await recent("awaited", partial(read, insights.read_awaited, state.id)),
        "coverage": await recent("coverage", partial(read, insights.read_coverage, state.id)),
        "eligible": len(bandit.copy.catalog),
        "new_items": await recent("arrivals", partial(_new_items, replica, state.id, stock)) if stock else None,
    }
    return json_response(overview)


async def _new_items(replica: Replica, bandit_id: int, stock: Stock) -> dict[str, Any]:
    tallies = {each.name: each for each in await replica.sql.read(summaries.read_items, bandit_id, stock.arrivals)}
    latest = [
        {"id": each, "is_on_trial": each in stock.on_trial} | figures_of(*filter(None, [tallies.get(each)]))
        for each in reversed(stock.arrivals[-_LATEST_ARRIVALS:])
    ]
    never_shown = len(stock.arrivals) - sum(each.shown > 0 for each in tallies.values())
    counts = {"arrived": len(stock.arrivals), "on_trial": len(stock.on_trial), "never_shown": never_shown}
    return counts | figures_of(*tallies.values()) | {"latest": latest, "has_more": counts["arrived"] >= MOST_ARRIVALS}
