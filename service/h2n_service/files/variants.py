"""Several rows for one item: a row for each variant, or for each category."""

import re
from dataclasses import replace
from typing import Any, NamedTuple

from h2n.errors import InvalidInput
from h2n.schema.checks import check_item
from h2n.schema.items import Item
from h2n_common.column_names import TITLE_NAMES, fold
from h2n_service.files.aliases import Found
from h2n_service.files.attributes import IMAGE_NAMES
from h2n_service.files.availability import Verdict
from h2n_service.files.columns import Columns, Field
from h2n_service.files.rows import Batch, shown

_VARIANT_ID = re.compile(r"(variant|variation)(id|sku|barcode|title|name)?|option\d(value)?|sku|ean|gtin|upc|barcode")
_VARIANT_TRAITS = f"size color colour imageposition {IMAGE_NAMES}"


class ItemRow(NamedTuple):
    line: int
    item: Item
    listed: Verdict = None
    stocked: Verdict = None
    variants: tuple[str, ...] = ("",)
    """What tells apart the variants that the row holds. The first is its own."""
    is_child: bool = False
    """It names a parent's row, which has the say wherever that stands in the file."""
    aliases: Found = ()


def is_active(listed: Verdict, stocked: Verdict) -> bool | None:
    return None if listed is None and stocked is None else not (listed or stocked)


class Variants:
    def __init__(self, columns: Columns, among: list[str], id_field: Field) -> None:
        self._columns, self._id = columns, id_field
        ids = [column for column in among if _VARIANT_ID.fullmatch(fold(column)) and columns.sample[column]]
        self._keys = ids + columns.named(_VARIANT_TRAITS, among=among)
        self._have_ids = bool(ids)
        self._parents: dict[str, Any] = {}
        kinds, parents = columns.named("type", among=among), columns.named("parent", among=among)
        if kinds and parents and columns.sample[parents[0]]:
            self._type, self._parent = kinds[0], parents[0]
            self._find_parents()

    def _find_parents(self) -> None:
        """WooCommerce gives a variation a row and an id of its own, and names its parent by SKU or as `id:12`."""
        columns = self._columns
        for batch in columns.table:
            ids = columns.read(batch, self._id)
            for column in columns.named("id sku", among=columns.table.columns):
                prefix = "id:" if fold(column) == "id" else ""
                for item_id, kind, name in zip(ids, batch.cells[self._type], batch.cells[column], strict=True):
                    if name and item_id and str(kind).casefold().startswith("variable"):
                        self._parents[f"{prefix}{name}"] = item_id

    def parents(self, batch: Batch) -> list[str | None]:
        """For a row that is a variation, the id of its item."""
        if not self._parents:
            return [None] * len(batch.lines)
        return [self._parents.get(str(cell)) for cell in batch.cells[self._parent]]

    def keys(self, batch: Batch) -> list[str]:
        cells = zip(batch.lines, *(batch.cells[column] for column in self._keys), strict=True)
        return [repr(values) if any(values) else "" for _, *values in cells]

    def merged(self, first: ItemRow, later: ItemRow) -> ItemRow:
        """The first row's values, with its gaps filled, all categories, the variants' stock summed, and active if any
        variant is. Raises InvalidInput if the rows contradict each other."""
        if first.is_child and not later.is_child:
            first, later = later, first
        old, new, variant = first.item, later.item, later.variants[0]
        is_variant = later.is_child or variant not in ("", first.variants[0])
        for name in _differences(first, later):
            # Where only a colour or an image tells variants apart, another title is more likely another item.
            if not is_variant or (fold(name) in TITLE_NAMES.split() and not (self._have_ids or later.is_child)):
                raise InvalidInput(shown(name), "differs")
        is_new = is_variant and variant not in first.variants[later.is_child :]
        listed, stocked = _either(first.listed, later.listed), _either(first.stocked, later.stocked)
        item = replace(
            old,
            categories=tuple(dict.fromkeys([*old.categories, *new.categories])),
            features=_filled(old.features, new.features, is_new),
            attributes=_filled(old.attributes, new.attributes, is_new),
            expires_at=old.expires_at or new.expires_at,
            vector=old.vector or new.vector,
            active=is_active(listed, stocked),
            blocked=new.blocked if old.blocked is None else old.blocked,
        )
        variants = first.variants + later.variants * is_new
        return ItemRow(first.line, check_item(item, "item"), listed, stocked, variants, first.is_child)


def _values(row: ItemRow) -> dict[str, Any]:
    item = row.item
    features = item.features if isinstance(item.features, dict) else {"features": item.features}
    own = {"active": item.active, "expires_at": item.expires_at, "vector": item.vector, "blocked": item.blocked}
    # A category's id or rank comes along with its name.
    return {key: value for key, value in (features | dict(item.attributes or {}) | own).items() if "categor" not in key}


def _differences(first: ItemRow, later: ItemRow) -> list[str]:
    old = _values(first)
    return [key for key, value in _values(later).items() if value is not None and old.get(key) not in (None, value)]


def _either(first: Verdict, later: Verdict) -> Verdict:
    return later if first is None or later == "" else first


def _filled(old: Any, new: Any, adds_stock: bool) -> Any:
    if not isinstance(old, dict) or not isinstance(new, dict):
        return new if old is None else old
    values = old | {key: value for key, value in new.items() if old.get(key) is None}
    counts = [old.get("stock"), new.get("stock")]
    if adds_stock and all(type(count) in (int, float) for count in counts):
        values["stock"] = sum(max(count or 0, 0) for count in counts)
    return values
