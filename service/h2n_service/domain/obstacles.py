"""What a saved placement does to one item: the filters that keep it out, and the rules that move it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import torch

from h2n.catalog import Catalog
from h2n.schema.items import Item
from h2n.schema.settings import Settings
from h2n_service import clock
from h2n_service.domain.placements import stored_rules


class ItemUnderRules:
    """The item is a catalogue of its own, in service, so that the matcher that serves requests is the judge."""

    def __init__(self, item: Item) -> None:
        catalog = Catalog(Settings(), torch.device("cpu"))
        catalog.upsert([replace(item, active=True, expires_at=None, blocked=False)])
        self._id, self._matcher = item.id, catalog.view().matcher

    def verdict(self, placement: Mapping[str, Any]) -> dict[str, Any]:
        """`unmet` has each condition that the item fails, as a filter."""
        only, categories = placement.get("only"), placement.get("categories")
        conditions = list(_conditions(placement.get("where", {})))
        if categories is not None:
            conditions.append({"$category": {"$in": categories}})
        return {
            "is_excluded": self._id in placement.get("exclude", ()),
            "is_unlisted": only is not None and self._id not in only,
            "unmet": [each for each in conditions if not self._meets(each)],
            "factors": [each["factor"] for each in placement.get("boost", ()) if self._meets(each["where"])],
            "slot": next((pin["slot"] for pin in placement.get("pinned_items", ()) if pin["id"] == self._id), None),
            "slots": placement.get("k"),
            "depends_on_history": bool(placement.get("exclude_history")),
        }

    def _meets(self, where: Mapping[str, Any]) -> bool:
        rules = stored_rules({"where": where})
        return rules is None or rules.where is None or self._matcher.matching(rules.where, clock.now()).count > 0


def _conditions(where: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """The smallest filters that must all hold."""
    for key, value in where.items():
        if key == "$and":
            yield from (each for part in value for each in _conditions(part))
        elif isinstance(value, dict):
            yield from ({key: {operator: operand}} for operator, operand in value.items())
        else:
            yield {key: value}
