"""The log's routes: reading rounds, and importing past ones."""

from __future__ import annotations

from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Body, Query, Response

from h2n.schema.checks import check_text
from h2n.schema.contexts import split_context
from h2n.schema.pages import PERSONAL
from h2n_service import clock, metrics
from h2n_service.api import bulk
from h2n_service.api.fields import Time
from h2n_service.api.log import schemas, writes
from h2n_service.api.parsing import ParsedRoute, Unread, unread
from h2n_service.api.problems import documented
from h2n_service.api.shared import PAGE_BYTES, Cursor, NamedBandit, PageSize, ThisReplica, json_response
from h2n_service.codec import decode_cursor, encode_cursor
from h2n_service.domain.bandits import BanditState
from h2n_service.domain.feedback import unknown_round
from h2n_service.domain.packing import unpack_pool
from h2n_service.domain.placements import RULE_FIELDS
from h2n_service.domain.rounds import (
    IMPORT_PREFIX,
    IMPORTED,
    NOT_STARTED,
    RewardRow,
    StoredRound,
)
from h2n_service.serving.replica import Replica
from h2n_service.storage import whole_log

router = APIRouter(tags=["Log"], responses=documented("unknown_bandit"), route_class=ParsedRoute)
Rows = Annotated[Unread, unread(schemas.LogBody), Body()]
LogColumns = Annotated[Unread, unread(schemas.LogColumns), Body()]
EventColumns = Annotated[Unread, unread(schemas.EventColumns), Body()]


@router.get("/rounds/{id:text}", response_model=schemas.Round, responses=documented("unknown_bandit", "unknown_round"))
async def get_round(id: str, replica: ThisReplica, bandit: NamedBandit) -> Response:
    """Read a round, with each item's reward."""
    view = partial(_view, reward_range=bandit.state.settings.learning.reward_range)
    if (found := await replica.sql.read(whole_log.view_round, bandit.state.id, check_text(id, "id"), view)) is None:
        raise unknown_round(id)
    return json_response(found)


@router.get("/log", response_model=schemas.LogPage)
async def read_log(
    replica: ThisReplica,
    bandit: NamedBandit,
    cursor: Cursor = None,
    limit: PageSize = 100,
    since: Annotated[Time | None, Query(description="Only rounds created at or after this time.")] = None,
    until: Annotated[Time | None, Query(description="Only rounds created before this time.")] = None,
) -> Response:
    """Page through the rounds in the order of logging. A page may be short or empty and still have a next one."""
    span = (-NOT_STARTED if since is None else since, NOT_STARTED if until is None else until)
    after = decode_cursor(cursor, float, str) if cursor else (span[0], "")
    view = partial(_view, reward_range=bandit.state.settings.learning.reward_range)
    rounds, place = await replica.sql.read(whole_log.view_page, bandit.state.id, after, span, limit, PAGE_BYTES, view)
    return json_response({"rounds": rounds, "next_cursor": encode_cursor(*place) if place else None})


@router.post("/log")
async def import_log(body: Rows, replica: ThisReplica, bandit: NamedBandit) -> schemas.LogImported:
    """Learn from past interactions, all or nothing. A row whose `key` is known is skipped."""
    return await _import(replica, bandit.state, writes.rows, body)


# These two are what `h2n import` sends: the rows of `POST /log` and `POST /events`, as a list for each field.


@router.post("/log/columns", include_in_schema=False)
async def import_log_columns(body: LogColumns, replica: ThisReplica, bandit: NamedBandit) -> schemas.LogImported:
    return await _import(replica, bandit.state, writes.log_columns, body)


@router.post("/events/columns", include_in_schema=False)
async def import_event_columns(body: EventColumns, replica: ThisReplica, bandit: NamedBandit) -> schemas.LogImported:
    sent, new = await bulk.write(replica, bandit.state.id, writes.event_columns, body)
    for status, count in (("recorded", sum(new)), ("duplicates", sent - sum(new))):
        metrics.EVENTS.labels(bandit.state.name, status).inc(count)
    return schemas.LogImported(imported=sum(new), duplicates=sent - sum(new))


async def _import(replica: Replica, state: BanditState, job: bulk.BodyJob[int], body: Unread) -> schemas.LogImported:
    sent, pieces = await bulk.write(replica, state.id, job, body)
    imported = sum(size for _, size, _ in pieces)
    await replica.poll()
    return schemas.LogImported(imported=imported, duplicates=sent - imported)


def _view(round_: StoredRound, rewards: list[RewardRow], reward_range: tuple[float, float]) -> dict[str, Any]:
    row, record = round_.row, round_.record
    filters, candidates = unpack_pool(row.pool)
    context, context_vector = split_context(record["context"])
    final = not row.windowed or row.is_over(clock.now())
    late = {reward.slot: reward.reward for reward in sorted(rewards, key=lambda r: r.created_at) if reward.late}
    return {
        "round_id": row.id,
        "created_at": row.created_at,
        "context": context,
        "context_vector": context_vector,
        **{name: record.get(name) for name in ("placement", "seed_items", "relation", "experiment")},
        **{name: filters.get(name) for name in ("base_scores", "baseline", "after", "half_life_seconds", *RULE_FIELDS)},
        "strategy": filters.get("strategy", PERSONAL),
        "objective": filters.get("objective", "reward"),
        "user_id": row.user_id,
        "k": record.get("k", 1),
        "filters": {
            name: filters.get(name)
            for name in schemas.RoundFilters.model_fields
            if name != "earlier" or name in filters
        },
        "candidates": candidates,
        "variant": row.variant,
        "model_version": record.get("model_version"),
        "catalog_version": record.get("catalog_version"),
        "selected_categories": record.get("selected_categories", []),
        "eligible": record.get("eligible"),
        "history_items": record.get("history_items", 0),
        "deferred": row.seen is not None,
        "muted": round_.is_muted,
        "closes_at": None if row.closes_at == NOT_STARTED else row.closes_at,
        "imported": row.variant == IMPORTED,
        "key": row.id.removeprefix(IMPORT_PREFIX) if row.variant == IMPORTED else None,
        "implicit": "implicit" in record,
        "items": [
            {
                "id": slot.item.id,
                "categories": slot.item.categories,
                "features": slot.item.features,
                **({"vector": slot.item.vector} if slot.item.vector else {}),
                "score": score,
                "probability": slot.probability,
                "explored": slot.explored,
                "expected_reward": slot.expected_reward,
                "seen": index in round_.seen,
                "reward": round_.reward(index, rewards, reward_range),
                "late_reward": late.get(index),
                "label": round_.label(index, rewards, reward_range) if final else None,
            }
            for index, (slot, score) in enumerate(zip(round_.slots, round_.each("scores"), strict=True))
        ],
    }
