"""The catalogue's routes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from fastapi import APIRouter, Response

from h2n.schema.checks import check_features, check_text, check_vector_beside
from h2n.schema.items import Item
from h2n.schema.rules import check_attributes
from h2n_service.api.fields import Deleted, check_count, checked_ids
from h2n_service.api.items.merging import Merge
from h2n_service.api.items.schemas import (
    ItemIdsBody,
    ItemPage,
    ItemsBody,
    ItemsMerged,
    ItemsWritten,
    MergeBody,
    StoredItem,
    checked_items,
)
from h2n_service.api.parsing import ParsedRoute
from h2n_service.api.problems import documented
from h2n_service.api.shared import PAGE_BYTES, Cursor, NamedBandit, PageSize, Search, ThisReplica, json_response
from h2n_service.codec import decode_cursor, encode_cursor
from h2n_service.serving.background import in_background
from h2n_service.serving.replica import Replica
from h2n_service.serving.served import ServedBandit
from h2n_service.storage import catalog

router = APIRouter(tags=["Catalogue"], responses=documented("unknown_bandit"), route_class=ParsedRoute)
_OF_ITEM = documented("unknown_bandit", "unknown_item")


@router.put("/items")
async def put_items(body: ItemsBody, replica: ThisReplica, bandit: NamedBandit) -> ItemsWritten:
    """Add or replace items, all or nothing. `active`, `blocked`, `attributes` and `aliases` are kept if left out."""
    items = await in_background(checked_items, body.items, "items", replica.config)
    return ItemsWritten(**_counts(await _write(replica, bandit, items, lambda index, _: items[index])))


@router.post("/items/merge")
async def merge_items(body: MergeBody, replica: ThisReplica, bandit: NamedBandit) -> ItemsMerged:
    """Add items or merge them into the stored ones, all or nothing, as `h2n import items` does.

    A field, or a key of `features` or `attributes`, that an item leaves out is kept, unless `clear` lists it.
    """
    check_count(body.clear, "clear", replica.config)
    merge = Merge(body.clear, replica.config.limits)
    items = await in_background(checked_items, body.items, "items", replica.config)
    done = await _write(replica, bandit, items, lambda index, stored: merge(stored, items[index], f"items[{index}]"))
    return ItemsMerged(**_counts(done), reactivated=done.reactivated)


@router.patch("/items", responses=_OF_ITEM)
async def patch_items(body: ItemsBody, replica: ThisReplica, bandit: NamedBandit) -> ItemsWritten:
    """Change only the fields given, all or nothing. Objects merge key by key, and a null removes a key."""
    patches = await in_background(checked_items, body.items, "items", replica.config)

    def revise(index: int, stored: Item | None) -> Item:
        patch, given = patches[index], body.items[index].model_fields_set
        if stored is None:
            raise catalog.unknown_item(patch.id, f"items[{index}].id")
        features = _merge(stored.features, patch.features) if "features" in given else stored.features
        attributes = _merge(stored.attributes, body.items[index].attributes) or {} if "attributes" in given else None
        at, limits = f"items[{index}]", replica.config.limits
        return Item(
            patch.id,
            (patch if "categories" in given else stored).categories,
            check_features(features, f"{at}.features", limits) if "features" in given else features,
            patch.active,
            (patch if "expires_at" in given else stored).expires_at,
            check_vector_beside(features, (patch if "vector" in given else stored).vector, f"{at}.vector", limits),
            check_attributes(attributes, f"{at}.attributes", limits),
            patch.blocked,
            patch.aliases or () if "aliases" in given else None,
        )

    return ItemsWritten(**_counts(await _write(replica, bandit, patches, revise)))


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
async def delete_items(body: ItemIdsBody, replica: ThisReplica, bandit: NamedBandit) -> Deleted:
    """Delete many items. Unknown ids are ignored."""
    return await _delete(replica, bandit, checked_ids(body.ids, "ids", replica.config))


@router.get("/items/{id:text}", response_model=StoredItem, responses=_OF_ITEM)
async def get_item(id: str, replica: ThisReplica, bandit: NamedBandit) -> Response:
    """Read one item."""
    return json_response(_view(await replica.sql.read(catalog.read_one, bandit.state.id, check_text(id, "id"))))


@router.delete("/items/{id:text}", responses=_OF_ITEM)
async def delete_item(id: str, replica: ThisReplica, bandit: NamedBandit) -> Deleted:
    """Delete one item. Feedback for rounds that showed it still counts."""
    result = await _delete(replica, bandit, [check_text(id, "id")])
    if not result.deleted:
        raise catalog.unknown_item(id, "id")
    return result


async def _write(
    replica: Replica, bandit: ServedBandit, items: Sequence[Item], revise: catalog.Revise
) -> catalog.Draft:
    done = await replica.bulk.write_items(bandit.state.id, [item.id for item in items], revise)
    await replica.on_every_worker(replica.adopt_items, bandit.state.name)
    return done


def _counts(done: catalog.Draft) -> dict[str, int]:
    return {"created": done.count(1), "updated": done.count(0), "unchanged": done.changes.count(None)}


async def _delete(replica: Replica, bandit: ServedBandit, ids: Sequence[str]) -> Deleted:
    done = await replica.bulk.write_items(bandit.state.id, list(dict.fromkeys(ids)), lambda *_: None)
    await replica.on_every_worker(replica.adopt_items, bandit.state.name)
    return Deleted(deleted=done.count(-1))


def _merge(stored: Any, patch: Any) -> Any:
    """JSON Merge Patch, RFC 7396."""
    if not isinstance(patch, dict):
        return patch
    base = stored if isinstance(stored, dict) else {}
    merged = base | {key: _merge(base.get(key), value) for key, value in patch.items()}
    return {key: value for key, value in merged.items() if value is not None or key not in patch}


def _view(item: Item) -> dict[str, Any]:
    fields = {name: getattr(item, name) for name in StoredItem.model_fields}
    return {name: value for name, value in fields.items() if value or name not in ("vector", "attributes", "aliases")}
