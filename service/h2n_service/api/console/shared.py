"""What the dashboard's routes share."""

from __future__ import annotations

from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Query

from h2n_service.api.parsing import ParsedRoute
from h2n_service.domain.settings import DAY
from h2n_service.domain.stats import Tally
from h2n_service.serving.replica import Replica
from h2n_service.serving.served import ServedBandit
from h2n_service.storage import insights

Window = Annotated[float, Query(ge=1, le=36_500 * DAY)]


def console_router() -> APIRouter:
    return APIRouter(prefix="/console", include_in_schema=False, route_class=ParsedRoute)


async def latest_rounds(replica: Replica, bandit: ServedBandit) -> list[dict[str, Any]]:
    read = partial(replica.sql.read_at_length, insights.read_latest_rounds, bandit.state.id)
    return await bandit.answers.recent("rounds", read)


async def usual_slots(replica: Replica, bandit: ServedBandit, name: str) -> int:
    """What a request gets where no `k` is saved: as many as the site last asked for. A saved one hides that."""
    saved = bandit.placements.get(name)
    asked = (each["k"] for each in await latest_rounds(replica, bandit) if each["placement"] == name)
    return 1 if saved and "k" in saved.defaults else next(asked, 1)


def figures_of(*tallies: Tally) -> dict[str, Any]:
    labels, reward = sum(each.labels for each in tallies), sum(each.reward for each in tallies)
    return {
        "shown": sum(each.shown for each in tallies),
        "explored": sum(each.explored for each in tallies),
        "reward": reward,
        "mean_reward": reward / labels if labels else None,
    }
