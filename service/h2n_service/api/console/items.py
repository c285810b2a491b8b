"""Items for people: their titles and pictures, and all that is known of one."""

from __future__ import annotations

import asyncio
from functools import partial
from itertools import islice
from typing import Any

from fastapi import Response

from h2n.schema.checks import check_text
from h2n.schema.items import Item
from h2n_service.api.console.shared import console_router, figures_of, usual_slots
from h2n_service.api.fields import checked_ids
from h2n_service.api.items.schemas import ItemIdsBody
from h2n_service.api.loop.schemas import RecommendBody, checked_call
from h2n_service.api.shared import PAGE_BYTES, NamedBandit, Search, ThisReplica, json_response
from h2n_service.domain.cards import card_of
from h2n_service.domain.obstacles import ItemUnderRules
from h2n_service.domain.placements import Placement
from h2n_service.domain.rule_keys import describe_keys
from h2n_service.serving import recommend
from h2n_service.serving.insights import categories_of, neighbours_of
from h2n_service.storage import catalog, insights, placements

router = console_router()

_SAMPLED_ITEMS, _CLOSEST = 2000, 10
_RANKED, _MOST_RANKINGS = 100, 30


@router.post("/cards")
async def get_cards(body: ItemIdsBody, replica: ThisReplica, bandit: NamedBandit) -> Response:
    """Of those that the catalogue has."""
    found = await replica.sql.read(catalog.read_many, bandit.state.id, checked_ids(body.ids, "ids", replica.config))
    origins = replica.config.image_origins
    return json_response(await asyncio.to_thread(lambda: [card_of(item, origins) for item in found.values()]))


@router.get("/item")
async def get_item(id: str, replica: ThisReplica, bandit: NamedBandit) -> Response:
    read, bandit_id = replica.sql.read, bandit.state.id
    item = await read(catalog.read_one, bandit_id, check_text(id, "id"))
    stock, traffic = await bandit.stock(), await read(insights.read_traffic, bandit_id, id)
    known = {
        "categories": item.categories,
        "attributes": item.attributes,
        "features": item.features if isinstance(item.features, dict) else {},
        "active": item.active,
        "blocked": item.blocked,
        "expires_at": item.expires_at,
        "is_on_trial": stock is not None and id in stock.on_trial,
        "traffic": [{"placement": name or None} | figures_of(tally) for name, tally in traffic],
        "neighbours": neighbours_of(bandit.model.snapshot.history, id),
        "placements": await asyncio.to_thread(_verdicts, item, await read(placements.read_all, bandit_id)),
    }
    return json_response(card_of(item, replica.config.image_origins) | known)


@router.get("/standing")
async def get_standing(id: str, replica: ThisReplica, bandit: NamedBandit) -> Response:
    """What takes long to find about an item: its users, and where it stands for a stranger in each placement."""
    state = bandit.state
    item = await replica.sql.read(catalog.read_one, state.id, check_text(id, "id"))
    read = partial(replica.sql.read_at_length, insights.read_users_of, state, [id, *(item.aliases or ())])

    async def place_in(name: str | None, fields: dict[str, Any], slots: int) -> tuple[int | None, dict[str, Any]]:
        call = checked_call(RecommendBody.model_validate({"placement": name}), state.settings.learning, replica.config)
        answer = await recommend.preview(replica, bandit, call, Placement.from_stored(fields), slots)
        return next((place for place, each in enumerate(answer["items"]) if each["id"] == id), None), answer

    depth, saved = min(_RANKED, replica.config.max_k), await replica.sql.read(placements.read_all, state.id)
    ranks = []
    for name, fields in [(None, {}), *islice(saved.items(), _MOST_RANKINGS)]:
        free = {key: value for key, value in fields.items() if key not in ("k", "max_per", "pinned_items")}
        rank, ranking = await place_in(name, free, depth)
        slots = fields.get("k") or (await usual_slots(replica, bandit, name) if name else 1)
        slot, slate = await place_in(name, fields, slots)
        shown = [each["id"] for each in slate["items"]]
        pins = sum(pin["slot"] < slots and pin["id"] in shown for pin in fields.get("pinned_items", ()))
        found = {"rank": rank, "depth": depth, "eligible": ranking["eligible"], "slot": slot, "pins": pins}
        ranks.append(found | {"name": name, "slots": slots, "has_caps": bool(fields.get("max_per"))})
    return json_response({"users": await bandit.answers.recent(("users", id), read), "ranks": ranks})


@router.get("/closest")
async def get_closest(search: Search, bandit: NamedBandit) -> Response:
    return json_response(await bandit.search.closest(check_text(search, "search"), _CLOSEST))


@router.get("/keys")
async def get_keys(replica: ThisReplica, bandit: NamedBandit) -> Response:
    """What a rule may name, from a sample of the catalogue."""
    sample, _ = await replica.sql.read(catalog.read_page, bandit.state.id, "", _SAMPLED_ITEMS, PAGE_BYTES)
    categories = await asyncio.to_thread(categories_of, bandit.copy.catalog)
    return json_response({"keys": await asyncio.to_thread(describe_keys, sample), "categories": categories})


def _verdicts(item: Item, saved: dict[str, dict[str, Any]]) -> list[dict[str, Any]]:
    if not saved:
        return []
    judged = ItemUnderRules(item)
    return [{"name": name} | judged.verdict(fields) for name, fields in saved.items()]
