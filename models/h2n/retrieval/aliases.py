"""A request in the catalogue's own ids, so that no later stage need know of aliases."""

from dataclasses import replace
from typing import Any

from h2n.catalog.store import ItemStore
from h2n.encoding.item_table import ItemTable
from h2n.schema.records import Request


def resolved(request: Request, stored: ItemStore) -> Request:
    """An inline candidate's id means that candidate. A baseline stays as it is, since it is served as it is given."""
    if not (owner_of := stored.aliases.owner_of):
        return request
    inline = set(ItemTable.of(request.candidates).ids if request.candidates else ())

    def owner(item_id: str) -> str:
        return item_id if item_id in inline else owner_of.get(item_id, item_id)

    lists = {name: getattr(request, name) for name in ("only", "exclude", "earlier", "seed_items", "fixed_order")}
    changes: dict[str, Any] = {name: list(dict.fromkeys(map(owner, ids))) for name, ids in lists.items() if ids}
    if scores := request.base_scores:  # an item has the best score of its variants
        changes["base_scores"] = {owner(each): scores[each] for each in sorted(scores, key=scores.__getitem__)}
    if request.rules and (pins := request.rules.pinned_items):
        first = {owner(pin.id): pin._replace(id=owner(pin.id)) for pin in sorted(pins, key=lambda pin: -pin.slot)}
        changes["rules"] = replace(request.rules, pinned_items=tuple(first.values()))
    if request.history is not None:
        changes["history"] = stored.aliases.resolve_history(request.history)
    return request._replace(**changes)
