"""A file as a catalogue."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from h2n.schema.checks import check_item
from h2n.schema.items import Item
from h2n_common.column_names import ITEM_NAMES
from h2n_service.files.aliases import Aliases, Found
from h2n_service.files.attributes import Attributes
from h2n_service.files.availability import ACTIVE_NAMES, COUNT_NAMES, Availability, Verdict
from h2n_service.files.categories import LEVEL_NAMES, LIST_NAMES, Categories
from h2n_service.files.columns import Columns, Field
from h2n_service.files.dialect import Dialect
from h2n_service.files.features import Features, Vectors
from h2n_service.files.ids import names_an_id
from h2n_service.files.kinds import Kinds, share, structure_in
from h2n_service.files.numbers import read_boolean
from h2n_service.files.reader import Reader
from h2n_service.files.rows import BadRow, BadValue, Batch
from h2n_service.files.variants import ItemRow, Variants, is_active

ID_NAMES = ("id itemid", *ITEM_NAMES[1:], "item uuid slug handle code", "urlhandle")
EXPIRY_NAMES = ("expiresat expires expiry expirydate expirationdate validuntil",)
FEATURES_NAMES = "features embedding vector"


@dataclass(frozen=True)
class ItemColumns:
    """Which column holds what. What is left out is detected. A list of columns may be one text with commas."""

    id: str | None = None
    category: Sequence[str] = ()
    path: Sequence[str] = ()
    """Each entry lists the columns of one path, from the top level down."""
    separator: str | None = None
    level_separator: str | None = None
    active: str | None = None
    expires_at: str | None = None
    features: Sequence[str] = ()
    ignore: Sequence[str] = ()
    text: Sequence[str] = ()
    number: Sequence[str] = ()
    vector: str | None = None
    attributes: Sequence[str] = ()
    active_map: Mapping[str, bool] = field(default_factory=dict)


class ItemReader(Reader):
    """Iterating streams the file as checked rows and bad rows. `variants.merged` joins the rows of one item."""

    def __init__(self, path: str | Path, stated: ItemColumns | None = None, dialect: Dialect | None = None) -> None:
        stated = stated or ItemColumns()
        usual = [*ID_NAMES, *LIST_NAMES, *LEVEL_NAMES, "title name price", stated.id or "id"]
        super().__init__(columns := Columns(path, dialect or Dialect(), usual))
        id_column = columns.reserve(stated.id, "--id")
        active = columns.reserve(stated.active, "--active")
        expiry = columns.reserve(stated.expires_at, "--expires-at")
        vector = columns.reserve(stated.vector, "--vector")
        columns.ignore(stated.ignore)
        self._categories = Categories(columns, stated.category, stated.path, stated.separator, stated.level_separator)
        self._id = columns.id_field(id_column or _detect_id(columns), "the item's id", "the item has no id")
        self._categories.detect()
        expiry = expiry or columns.detect("the expiry time", "--expires-at", EXPIRY_NAMES)
        self._expiry = columns.time_field(expiry, "when the item expires")
        only = columns.resolve_all(stated.features, "--features")
        self._vector = Vectors(columns, vector or _detect_vector(columns, only), "the vector beside the features")

        kinds = Kinds(columns, stated.text, stated.number)
        attributes = columns.resolve_all(stated.attributes, "--attributes")
        self._blocked = _detect_blocked(columns, {*kinds.text, *kinds.number, *attributes, *only})
        self._aliases = Aliases(columns, columns.free)
        rest = columns.free
        # Whoever makes a count an attribute means to filter by it, and to change it without another import.
        plain = {
            *kinds.text,
            *kinds.number,
            *columns.named(COUNT_NAMES, among=attributes),
            *columns.named(ACTIVE_NAMES),
        }
        self._availability = Availability(columns, active, [c for c in rest if c not in plain], stated.active_map)
        self._attributes = Attributes(columns, kinds, attributes)
        self._features = Features(columns, kinds, "features", FEATURES_NAMES, only)
        self._attributes.add_usual(rest, self._features.fields)
        self._availability.describe()
        self._aliases.describe()
        self.variants = Variants(columns, rest, self._id)

    @property
    def covered(self) -> list[str]:
        """The fields and keys that the file has a column for, as `clear` of POST /items/merge names them."""
        fields = {
            "categories": self._categories.are_read,
            "expires_at": self._expiry.column,
            "vector": self._vector.are_read,
            "aliases": self._aliases.columns,
        }
        return [*filter(fields.get, fields), *self._features.covered, *self._attributes.covered]

    def __iter__(self) -> Iterator[ItemRow | BadRow]:
        return self._columns.rows(self._items)

    def _items(self, batch: Batch) -> list[ItemRow | None]:
        read, parents = self._columns.read, self.variants.parents(batch)
        ids = read(batch, self._id._replace(if_empty=None) if any(parents) else self._id)
        categories, features = self._categories.of(batch), self._features.of(batch)
        fields = read(batch, self._expiry), self._vector.of(batch, features), self._attributes.of(batch)
        blocked = read(batch, self._blocked)
        verdicts, variants = self._availability.of(batch), self.variants.keys(batch)
        names = ids, parents, variants, self._aliases.of(batch)
        return batch.map(_row, batch.lines, *names, verdicts, categories, features, *fields, blocked)


def _row(
    line: int,
    item_id: str,
    parent: str | None,
    variant: str,
    aliases: Found,
    verdicts: tuple[Verdict, Verdict],
    *fields: Any,
) -> ItemRow:
    listed, stocked = verdicts
    if parent:
        aliases += (("the variations' ids", item_id),) if item_id else ()
        # A variation is marked as visible even if its product is not.
        item_id, listed, variant = parent, None, f"{item_id}{variant}"
    categories, features, *rest = fields
    item = check_item(Item(item_id, categories, features, is_active(listed, stocked), *rest), "item")
    return ItemRow(line, item, listed, stocked, (variant,), bool(parent), aliases)


def _detect_id(columns: Columns) -> str:
    # In Shopify's export a SKU is a variant's, and only the handle ties its rows to the product's.
    names = ["handle urlhandle", *ID_NAMES] if columns.named("option1value") and not columns.named("id") else ID_NAMES
    if column := columns.detect("the item's id", "--id", names, columns.is_unique):
        return column
    if found := [column for column in columns.free if names_an_id(column) and columns.is_unique(column)]:
        return columns.choose(found, "the item's id", "--id")
    raise columns.missing("the item's id", "--id")


def _detect_blocked(columns: Columns, spoken_for: set[str]) -> Field:
    """The name may mean something else, such as the countries where a film is blocked."""
    for column in columns.named("blocked isblocked"):
        values = columns.sample[column]
        if column not in spoken_for and (not values or share(values, _is_flag) > 0.5):
            return columns.field(
                column, "whether the item is blocked; an empty cell keeps what is stored", read_boolean
            )
    return Field()


def _is_flag(value: Any) -> bool:
    try:
        read_boolean(value)
    except BadValue:
        return False
    return True


def _detect_vector(columns: Columns, chosen_features: list[str]) -> str | None:
    """Without a `features` column beside it, a `vector` column is the features."""
    for column in columns.named("vector") if columns.named("features") else ():
        values = columns.sample[column][:50]
        if column not in chosen_features and (not values or any(structure_in(value) is not None for value in values)):
            return column
    return None
