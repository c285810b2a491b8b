"""The catalogue's routes."""

from __future__ import annotations

from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Body, Response

from h2n.schema.checks import check_text
from h2n.schema.items import Item
from h2n_service.api import bulk
from h2n_service.api.fields import Deleted
from h2n_service.api.items import writes
from h2n_service.api.items.schemas import (
    ItemIdsBody,
    ItemPage,
    ItemsBody,
    ItemsMerged,
    ItemsWritten,
    MergeBody,
    StoredItem,
)
from h2n_service.api.parsing import ParsedRoute, Unread, unread
from h2n_service.api.problems import documented
from h2n_service.api.shared import PAGE_BYTES, Cursor, NamedBandit, PageSize, Search, ThisReplica, json_response
from h2n_service.codec import decode_cursor, encode_cursor
from h2n_service.serving.replica import Replica
from h2n_service.serving.served import ServedBandit
from h2n_service.storage import catalog

router = APIRouter(tags=["Catalogue"], responses=documented("unknown_bandit"), route_class=ParsedRoute)
_OF_ITEM = documented("unknown_bandit", "unknown_item")
Items = Annotated[Unread, unread(ItemsBody), Body()]
ItemsToMerge = Annotated[Unread, unread(MergeBody), Body()]
ItemIds = Annotated[Unread, unread(ItemIdsBody), Body()]


@router.put("/items")
async def put_items(body: Items, replica: ThisReplica, bandit: NamedBandit) -> ItemsWritten:
    """Add or replace items, all or nothing. `active`, `blocked`, `attributes` and `aliases` are kept if left out."""
    return ItemsWritten(**await _write(replica, bandit, writes.put, body))


@router.post("/items/merge")
async def merge_items(body: ItemsToMerge, replica: ThisReplica, bandit: NamedBandit) -> ItemsMerged:
    """Add items or merge them into the stored ones, all or nothing, as `h2n import items` does.

    A field, or a key of `features` or `attributes`, that an item leaves out is kept, unless `clear` lists it.
    """
    return ItemsMerged(**await _write(replica, bandit, writes.merge, body))


@router.patch("/items", responses=_OF_ITEM)
async def patch_items(body: Items, replica: ThisReplica, bandit: NamedBandit) -> ItemsWritten:
    """Change only the fields given, all or nothing. Objects merge key by key, and a null removes a key."""
    return ItemsWritten(**await _write(replica, bandit, writes.patch, body))


@router.get("/items", response_model=ItemPage)
async def list_items(
    replica: ThisReplica, bandit: NamedBandit, cursor: Cursor = None, limit: PageSize = 100, search: Search = ""
) -> Response:
    """Page through the items by id, also those that are not eligible. A short page may still have a next one.

    With `search`, only those that have each of its words somewhere in their id or title.
    """
    after, bandit_id = decode_cursor(cursor, str)[0] if cursor else "", bandit.state.id
    if check_text(search, "search").strip():
        ids = await bandit.search.find(search, after, limit + 1)
        items, count = await replica.sql.read(catalog.read_some, bandit_id, ids[:limit], PAGE_BYTES)
        next_cursor = encode_cursor(ids[count - 1]) if count < len(ids) else None
    else:
        items, has_more = await replica.sql.read(catalog.read_page, bandit_id, after, limit, PAGE_BYTES)
        next_cursor = encode_cursor(items[-1].id) if has_more else None
    return json_response({"items": [_view(item) for item in items], "next_cursor": next_cursor})


@router.post("/items/delete")
async def delete_items(body: ItemIds, replica: ThisReplica, bandit: NamedBandit) -> Deleted:
    """Delete many items. Unknown ids are ignored."""
    return Deleted(**await _write(replica, bandit, writes.delete, body))


@router.get("/items/{id:text}", response_model=StoredItem, responses=_OF_ITEM)
async def get_item(id: str, replica: ThisReplica, bandit: NamedBandit) -> Response:
    """Read one item."""
    return json_response(_view(await replica.sql.read(catalog.read_one, bandit.state.id, check_text(id, "id"))))


@router.delete("/items/{id:text}", responses=_OF_ITEM)
async def delete_item(id: str, replica: ThisReplica, bandit: NamedBandit) -> Deleted:
    """Delete one item. Feedback for rounds that showed it still counts."""
    job = partial(writes.delete_ids, [check_text(id, "id")])
    counts, _ = await replica.bulk.write(bandit.state.id, job, is_large=False)
    await replica.on_every_worker(replica.adopt_items, bandit.state.name)
    if not counts["deleted"]:
        raise catalog.unknown_item(id, "id")
    return Deleted(**counts)


async def _write(
    replica: Replica, bandit: ServedBandit, job: bulk.BodyJob[dict[str, int]], body: Unread
) -> dict[str, int]:
    counts, _ = await bulk.write(replica, bandit.state.id, job, body)
    await replica.on_every_worker(replica.adopt_items, bandit.state.name)
    return counts


def _view(item: Item) -> dict[str, Any]:
    fields = {name: getattr(item, name) for name in StoredItem.model_fields}
    return {name: value for name, value in fields.items() if value or name not in ("vector", "attributes", "aliases")}
