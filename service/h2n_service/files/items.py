"""A file as a catalogue."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from h2n.schema.checks import check_item
from h2n.schema.items import Item
from h2n_common.roles import ACTIVE, BLOCKED, CATEGORIES, EXPIRY, ID, LEVELS, STOCK
from h2n_service.files.aliases import Aliases, Found
from h2n_service.files.attributes import Attributes
from h2n_service.files.availability import Availability, Verdict
from h2n_service.files.categories import Categories
from h2n_service.files.columns import Columns, Field
from h2n_service.files.dialect import Dialect
from h2n_service.files.features import Features, Vectors
from h2n_service.files.ids import names_an_id
from h2n_service.files.kinds import Kinds, share, structure_in
from h2n_service.files.numbers import read_boolean
from h2n_service.files.reader import Advance, Reader
from h2n_service.files.rows import BadValue, Batch
from h2n_service.files.variants import ItemRow, Variants, group_field, is_active, tie_options, unfold_variants

FEATURES_NAMES = "features embedding vector"
USUAL_NAMES = [*ID.tiers[:-1], *CATEGORIES.tiers, *LEVELS.tiers, "title name price"]


@dataclass(frozen=True)
class ItemColumns:
    """Which column holds what. What is left out is detected. A list of columns may be one text with commas."""

    id: str | None = None
    category: Sequence[str] = ()
    path: Sequence[str] = ()
    """Each entry lists the columns of one path, from the top level down."""
    separator: str | None = None
    level_separator: str | None = None
    active: Sequence[str] = ()
    expires_at: str | None = None
    features: Sequence[str] = ()
    ignore: Sequence[str] = ()
    text: Sequence[str] = ()
    number: Sequence[str] = ()
    vector: str | None = None
    attributes: Sequence[str] = ()
    active_map: Mapping[str, bool] = field(default_factory=dict)


class ItemReader(Reader):
    """`variants.merged` joins the rows of one item."""

    def __init__(self, path: str | Path, stated: ItemColumns | None = None, dialect: Dialect | None = None) -> None:
        stated = stated or ItemColumns()
        super().__init__(columns := Columns(path, dialect or Dialect(), [*USUAL_NAMES, stated.id or "id"]))
        id_column = columns.reserve(stated.id, "--id")
        active = columns.resolve_all([each for each in stated.active if not columns.means_none(each)], "--active")
        columns.readings.update(dict.fromkeys(active, ""))
        expiry = columns.reserve(stated.expires_at, "--expires-at")
        vector = columns.reserve(stated.vector, "--vector")
        columns.ignore(stated.ignore)
        self._categories = Categories(columns, stated.category, stated.path, stated.separator, stated.level_separator)
        self._id = columns.id_field(id_column or _detect_id(columns), ID.noun, "the item has no id")
        unfold_variants(columns)
        tie_options(columns, self._id.column or "")
        group = Field() if id_column else group_field(columns)
        self._categories.detect()
        expiry = expiry or columns.detect(EXPIRY)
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
            *columns.named(*STOCK.tiers, among=attributes),
            *columns.named(*ACTIVE.tiers),
        }
        among = [column for column in rest if column not in plain]
        self._availability = Availability(columns, active if stated.active else None, among, stated.active_map)
        self._attributes = Attributes(columns, kinds, attributes)
        self._features = Features(columns, kinds, "features", FEATURES_NAMES, only)
        self._attributes.add_usual(rest, self._features.fields)
        self._availability.describe()
        self._aliases.describe()
        self._categories.describe()
        self.variants = Variants(columns, rest, self._id, group)

    @property
    def covered(self) -> list[str]:
        """The fields and keys that the file has a column for, as `clear` of POST /items/merge names them."""
        fields = {
            "categories": self._categories.are_read,
            "expires_at": self._expiry.column,
            "vector": self._vector.column,
            "aliases": self._aliases.columns,
        }
        return [*filter(fields.get, fields), *self._features.covered, *self._attributes.covered]

    def rows(self, advance: Advance = lambda _: None) -> Iterator[ItemRow]:
        return self._converted(self._items, advance)

    def _items(self, batch: Batch) -> list[ItemRow | None]:
        read, parents = self._columns.read, self.variants.parents(batch)
        ids = read(batch, self._id._replace(if_empty=None) if any(parents) else self._id)
        categories, features = self._categories.of(batch), self._features.of(batch)
        fields = read(batch, self._expiry), self._vector.of(batch, features), self._attributes.of(batch)
        blocked = read(batch, self._blocked)
        verdicts, variants = self._availability.of(batch), self.variants.keys(batch)
        names = ids, parents, variants, self._aliases.of(batch)
        rows = batch.map(_row, batch.lines, *names, verdicts, categories, features, *fields, blocked)
        return batch.map(self.variants.tied, rows, parents)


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
    categories, features, *rest = fields
    item = check_item(Item(item_id or parent or "", categories, features, is_active(listed, stocked), *rest), "item")
    return ItemRow(line, item, listed, stocked, (variant,), False, aliases)


def _detect_id(columns: Columns) -> str:
    # In Shopify's export a SKU is a variant's, and only the handle ties its rows to the product's.
    is_shopifys = columns.named("option1value") and not columns.named("id")
    role = ID._replace(tiers=("handle urlhandle", *ID.tiers)) if is_shopifys else ID
    if column := columns.detect(role._replace(tiers=role.tiers[:-1]), columns.is_unique):
        return column
    if found := [column for column in columns.free if names_an_id(column) and columns.is_unique(column)]:
        return columns.choose(found, ID)
    if column := columns.detect(ID):  # a link, which is all that some feeds have
        return column
    raise columns.missing(ID)


def _detect_blocked(columns: Columns, spoken_for: set[str]) -> Field:
    """The name may mean something else, such as the countries where a film is blocked."""
    for column in columns.named(*BLOCKED.tiers):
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
