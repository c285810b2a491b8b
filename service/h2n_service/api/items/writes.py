"""What the routes that write items do with their bodies."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from h2n.schema.checks import check_features, check_vector_beside
from h2n.schema.items import Item
from h2n.schema.rules import check_attributes
from h2n_service.api.fields import check_count, checked_ids
from h2n_service.api.items.merging import Merge
from h2n_service.api.items.schemas import ItemIdsBody, ItemsBody, MergeBody, checked_items
from h2n_service.storage import catalog
from h2n_service.storage.bulk_call import BulkCall
from h2n_service.storage.bulk_writes import Progress

# With the counts of every answer, by their names.
Begun = tuple[dict[str, int], Progress]


def put(body: ItemsBody, call: BulkCall) -> Begun:
    items = checked_items(body.items, "items", call.config)
    return _begin(call, [item.id for item in items], lambda index, _: items[index])


def merge(body: MergeBody, call: BulkCall) -> Begun:
    check_count(body.clear, "clear", call.config)
    merged, items = Merge(body.clear, call.config.limits), checked_items(body.items, "items", call.config)
    return _begin(call, [item.id for item in items], lambda at, stored: merged(stored, items[at], f"items[{at}]"))


def patch(body: ItemsBody, call: BulkCall) -> Begun:
    patches = checked_items(body.items, "items", call.config)

    def revise(index: int, stored: Item | None) -> Item:
        patch, given = patches[index], body.items[index].model_fields_set
        if stored is None:
            raise catalog.unknown_item(patch.id, f"items[{index}].id")
        features = _patched(stored.features, patch.features) if "features" in given else stored.features
        attributes = _patched(stored.attributes, body.items[index].attributes) or {} if "attributes" in given else None
        at, limits = f"items[{index}]", call.config.limits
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

    return _begin(call, [item.id for item in patches], revise)


def delete(body: ItemIdsBody, call: BulkCall) -> Begun:
    return delete_ids(checked_ids(body.ids, "ids", call.config), call)


def delete_ids(ids: Sequence[str], call: BulkCall) -> Begun:
    return _begin(call, list(dict.fromkeys(ids)), lambda *_: None)


def _begin(call: BulkCall, ids: Sequence[str], revise: catalog.Revise) -> Begun:
    done, progress = call.begin_items(ids, revise)
    counts = {"created": done.count(1), "updated": done.count(0), "deleted": done.count(-1)}
    return counts | {"unchanged": done.changes.count(None), "reactivated": done.reactivated}, progress


def _patched(stored: Any, patch: Any) -> Any:
    """JSON Merge Patch, RFC 7396."""
    if not isinstance(patch, dict):
        return patch
    base = stored if isinstance(stored, dict) else {}
    merged = base | {key: _patched(base.get(key), value) for key, value in patch.items()}
    return {key: value for key, value in merged.items() if value is not None or key not in patch}
