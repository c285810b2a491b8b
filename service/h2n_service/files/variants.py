"""Several rows for one item: a row for each variant, or for each category."""

import re
from dataclasses import replace
from typing import Any, NamedTuple

from h2n.errors import InvalidInput
from h2n.schema.checks import check_item
from h2n.schema.items import Item
from h2n_common.roles import GROUP, IMAGE, STOCK, TITLE, bare, fold
from h2n_service.files.aliases import Found
from h2n_service.files.availability import Verdict
from h2n_service.files.columns import Columns, Field
from h2n_service.files.kinds import keys_within
from h2n_service.files.rows import Batch, shown

_VARIANT_ID = re.compile(
    r"(variant|variation)(id|sku|barcode|title|name)?|option\d(value)?|(productcode)?sku|ean|gtin|upc|barcode"
)
_VARIANT_TRAITS = "size color colour imageposition", *IMAGE.tiers
# Of the objects in a list of variants, the keys that say something of the whole item.
_NESTED = re.compile("id|sku|(sale)?price|stock|(inventory)?quantity|inventory(policy|management)|available")
GROUPED = "the ids of the groups' variants"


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


def group_field(columns: Columns) -> Field:
    return columns.id_field(columns.detect(GROUP), f"{GROUP.noun}, whose own id is then an alias")


def unfold_variants(columns: Columns) -> None:
    """A product with a list of them, as Shopify's API gives it, becomes a row for each."""
    for column in columns.named("variants variations")[:1]:
        keys, is_list = keys_within(columns.sample[column])
        if is_list and (wanted := [key for key in keys if _NESTED.fullmatch(fold(key))]):
            columns.unfold(column, wanted, is_list)


def tie_options(columns: Columns, id_column: str) -> None:
    """In BigCommerce's export the rows below a product are its variants, and the rules for their prices."""
    kinds, table = columns.named("itemtype"), columns.table
    if not (kinds and columns.has("allowpurchases")) or table.typed:
        return
    kind, own = f"trim({table.sql[kinds[0]]})", table.sql[id_column]
    owner = f"last(if({kind} = 'Product', {own}, NULL) IGNORE NULLS) OVER (ORDER BY line)"
    untitled = "".join(f", {table.sql[each]} = NULL" for each in columns.named(*TITLE.tiers))
    table.db.run(f"DELETE FROM cells WHERE {kind} = 'Rule'")
    table.db.run(
        f"""UPDATE cells SET {own} = owner{untitled} FROM (SELECT line, {owner} AS owner FROM cells) owners
        WHERE cells.line = owners.line AND {kind} = 'SKU'"""
    )
    for tracking, stock in zip(columns.named("trackinventory"), columns.named(*STOCK.tiers), strict=False):
        table.db.run(f"UPDATE cells SET {table.sql[stock]} = NULL WHERE {table.sql[tracking]} = 'by option'")


class Variants:
    def __init__(self, columns: Columns, among: list[str], id_field: Field, group: Field) -> None:
        self._columns, self._id, self._group = columns, id_field, group
        ids = [column for column in among if _VARIANT_ID.fullmatch(bare(column)) and columns.sample[column]]
        self._keys = ids + columns.named(*_VARIANT_TRAITS, among=among)
        self._have_ids = bool(ids)
        self._parents: dict[str, Any] = {}  # by the cell that ties a row to its parent
        self._tie: str | None = None
        kinds, parents = columns.named("type", among=among), columns.named("parent", among=among)
        if kinds and parents and columns.sample[parents[0]]:
            self._find_variable_products(kinds[0], parents[0])
        for listing in columns.named("configurablevariations", among=among):
            self._find_configurable_products(listing)
        self._have_children = set(self._parents.values())

    def _find_variable_products(self, kinds: str, parents: str) -> None:
        """WooCommerce gives a variation a row and an id of its own, and names its parent by SKU or as `id:12`."""
        columns, self._tie = self._columns, parents
        names = columns.named("id sku", among=columns.table.columns)
        for batch in columns.table.batches(list({self._id.column or "", kinds, *names})):
            ids = columns.read(batch, self._id._replace(is_lenient=True))
            for column in names:
                prefix = "id:" if fold(column) == "id" else ""
                for item_id, kind, name in zip(ids, batch.cells[kinds], batch.cells[column], strict=True):
                    if name and item_id and str(kind).casefold().startswith("variable"):
                        self._parents[f"{prefix}{name}"] = item_id

    def _find_configurable_products(self, listing: str) -> None:
        """Magento's parent lists its variants, as in `sku=T-S,size=S|sku=T-M,size=M`."""
        self._tie = self._id.column or ""
        for batch in self._columns.table.batches([self._tie, listing]):
            for item_id, listed in zip(self._columns.read(batch, self._id), batch.cells[listing], strict=True):
                self._parents |= dict.fromkeys(re.findall(r"(?:^|[|,])sku=([^,|]+)", str(listed)), item_id)

    def parents(self, batch: Batch) -> list[str | None]:
        """For a row that is a variation, the id of its item."""
        if not (self._parents and self._tie):
            return self._columns.read(batch, self._group)
        return [self._parents.get(str(cell)) for cell in batch.cells[self._tie]]

    def tied(self, row: ItemRow, parent: str | None) -> ItemRow:
        own, listed, stocked = row.item.id, row.listed, row.stocked
        if parent is None and own not in self._have_children:
            return row
        if parent is None:  # it has no stock of its own
            return row._replace(item=replace(row.item, active=is_active(listed, None)), stocked=None)
        source = GROUPED if self._group.column else "the variations' ids"
        # A variation is visible or not whatever its product is. A group has no row but its variants'.
        listed = listed if self._group.column else None
        item = replace(row.item, id=parent, active=is_active(listed, stocked))
        return ItemRow(row.line, item, listed, stocked, (own + row.variants[0],), True, (*row.aliases, (source, own)))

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
            if not is_variant or (fold(name) in TITLE.names and not (self._have_ids or later.is_child)):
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
