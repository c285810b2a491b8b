"""A file as a catalogue."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from h2n.checks import check_item
from h2n.column_names import ITEM_NAMES, fold
from h2n.errors import InvalidInput
from h2n.items import Item
from h2n_service.files.categories import LEVEL_NAMES, LIST_NAMES, Categories
from h2n_service.files.columns import Columns, names_an_id
from h2n_service.files.features import Features, Vectors, is_structure
from h2n_service.files.numbers import read_boolean
from h2n_service.files.reader import Reader
from h2n_service.files.rows import BadRow, Row, UnreadableFile, shown
from h2n_service.files.table import Dialect

ID_NAMES = ("id itemid", *ITEM_NAMES[1:], "item uuid slug handle code")
ACTIVE_NAMES = ("active isactive",)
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


class ItemRow(NamedTuple):
    line: int
    item: Item


class ItemReader(Reader):
    """Iterating streams the file as checked items and bad rows."""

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

        self._id = id_column or _detect_id(columns)
        self._read_id = columns.id_reader(self._id)
        columns.readings[self._id] = "the item's id"
        self._categories.detect()
        self._active = active or columns.detect("whether it is active", "--active", ACTIVE_NAMES)
        if self._active:
            columns.readings[self._active] = "whether the item is active; an empty cell keeps what is stored"
        self._expiry = expiry or columns.detect("the expiry time", "--expires-at", EXPIRY_NAMES)
        if self._expiry:
            self._read_expiry = columns.time_reader(self._expiry, "when the item expires")
        only = columns.resolve_all(stated.features, "--features") or None
        self._vector = Vectors(columns, vector or _detect_vector(columns, only or []), "the vector beside the features")
        self._features = Features(columns, "features", FEATURES_NAMES, only, stated.text, stated.number)

    def __iter__(self) -> Iterator[ItemRow | BadRow]:
        return self._columns.convert(self._item)

    def _item(self, row: Row) -> ItemRow:
        cell = self._columns.cell
        item_id = cell(row, self._id, self._read_id)
        if item_id is None:
            raise InvalidInput(shown(self._id), "the item has no id")
        item = Item(
            item_id,
            self._categories.of(row),
            features := self._features.of(row),
            cell(row, self._active, read_boolean),
            cell(row, self._expiry, self._read_expiry) if self._expiry else None,
            self._vector.of(row, features),
        )
        return ItemRow(row.line, check_item(item, "item"))


def _detect_id(columns: Columns) -> str:
    if column := columns.detect("the item's id", "--id", ID_NAMES, columns.is_unique):
        return column
    if found := [column for column in columns.free if names_an_id(column) and columns.is_unique(column)]:
        return columns.choose(found, "the item's id", "--id")
    raise UnreadableFile(f"No column looks like the item's id. Name it with --id COLUMN. {columns.listing()}")


def _detect_vector(columns: Columns, chosen_features: list[str]) -> str | None:
    """Without a `features` column beside it, a `vector` column is the features."""
    free = {fold(column): column for column in columns.free}
    column = free.get("vector") if "features" in free else None
    if column is None or column in chosen_features:
        return None
    cells = columns.sample[column][:50]
    return column if not cells or any(is_structure(value) for _, value in cells) else None
