"""The log's routes: reading rounds, and importing past ones."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response

from h2n.checks import check_context, check_id, check_reward, check_text
from h2n.contexts import split_context
from h2n.errors import InvalidInput
from h2n_service.api.fields import Time, check_count, optional_id
from h2n_service.api.items.schemas import checked_item
from h2n_service.api.log import schemas
from h2n_service.api.problems import documented
from h2n_service.api.shared import PAGE_BYTES, Cursor, NamedBandit, PageSize, ThisReplica, json_response
from h2n_service.codec import decode_cursor, encode_cursor
from h2n_service.config import Config
from h2n_service.domain.bandits import BanditState
from h2n_service.domain.feedback import unknown_round
from h2n_service.domain.placements import RULE_FIELDS
from h2n_service.domain.rounds import (
    IMPORT_PREFIX,
    IMPORTED,
    NOT_STARTED,
    RewardRow,
    RoundRow,
    StoredRound,
    unpack_pool,
)
from h2n_service.serving.replica import Replica
from h2n_service.storage import imports, log

router = APIRouter(tags=["Log"], responses=documented("unknown_bandit"))

_KEY_ROOM = 16  # an exported key is a round's id and its slot


@router.get("/rounds/{id:text}", response_model=schemas.Round, responses=documented("unknown_bandit", "unknown_round"))
async def get_round(id: str, replica: ThisReplica, bandit: NamedBandit) -> Response:
    """Read a round, with each item's reward."""
    found = await replica.sql.read(log.read_rounds, bandit.state.id, [check_text(id, "id")], log.WHOLE)
    if id not in found:
        raise unknown_round(id)
    return json_response((await _views(replica, bandit.state, [found[id]]))[0])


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
    rows, place = await replica.sql.read(log.read_page, bandit.state.id, after, span, limit, PAGE_BYTES)
    next_cursor = encode_cursor(*place) if place else None
    return json_response({"rounds": await _views(replica, bandit.state, rows), "next_cursor": next_cursor})


@router.post("/log")
async def import_log(body: schemas.LogBody, replica: ThisReplica, bandit: NamedBandit) -> schemas.LogImported:
    """Learn from past interactions, all or nothing. A row whose `key` is known is skipped."""
    rows = await asyncio.to_thread(_checked_rows, body.rows, bandit.state, replica.config)
    imported = await replica.sql.write(imports.add, bandit.state.id, rows, replica.check_size)
    await replica.journal.drop_histories({(bandit.state.id, row.user_id) for row in rows if row.user_id is not None})
    await replica.poll()
    return schemas.LogImported(imported=imported, duplicates=len(rows) - imported)


def _checked_rows(rows: Sequence[schemas.LogRow], state: BanditState, config: Config) -> list[imports.Interaction]:
    check_count(rows, "rows", config)
    limits, reward_range = config.limits, state.settings.learning.reward_range
    key_limits = replace(limits, id_length=limits.id_length + _KEY_ROOM)
    checked = []
    for index, row in enumerate(rows):
        at = f"rows[{index}]"
        interaction = imports.Interaction(
            check_id(row.key, f"{at}.key", key_limits),
            optional_id(row.user_id, f"{at}.user_id", limits),
            check_context(row.context, row.context_vector, f"{at}.", limits),
            check_id(row.item_id, f"{at}.item_id", limits),
            checked_item(row.item, f"{at}.item", limits) if row.item else None,
            check_reward(row.reward, f"{at}.reward", reward_range),
            row.time,
            row.probability,
            row.implicit,
        )
        if interaction.item and interaction.item.id != interaction.item_id:
            raise InvalidInput(f"{at}.item.id", "must equal item_id")
        checked.append(interaction)
    return checked


async def _views(replica: Replica, state: BanditState, rows: Sequence[RoundRow]) -> list[dict[str, Any]]:
    view = partial(_view, reward_range=state.settings.learning.reward_range)
    return await replica.sql.read(log.map_with_rewards, state.id, rows, view)


def _view(round_: StoredRound, rewards: list[RewardRow], reward_range: tuple[float, float]) -> dict[str, Any]:
    row, record = round_.row, round_.record
    filters, candidates = unpack_pool(row.pool)
    context, context_vector = split_context(record["context"])
    final = not row.windowed or row.is_over(time.time())
    late = {reward.slot: reward.reward for reward in sorted(rewards, key=lambda r: r.created_at) if reward.late}
    return {
        "round_id": row.id,
        "created_at": row.created_at,
        "context": context,
        "context_vector": context_vector,
        **{name: record.get(name) for name in ("placement", "seed_items", "relation")},
        **{name: filters.get(name) for name in ("base_scores", "baseline", *RULE_FIELDS)},
        "user_id": row.user_id,
        "k": record.get("k", 1),
        "filters": {name: filters.get(name) for name in schemas.RoundFilters.model_fields},
        "candidates": candidates,
        "variant": row.variant,
        "model_version": record.get("model_version"),
        "catalog_version": record.get("catalog_version"),
        "selected_categories": record.get("selected_categories", []),
        "eligible": record.get("eligible"),
        "history_items": record.get("history_items", 0),
        "deferred": row.seen is not None,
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
