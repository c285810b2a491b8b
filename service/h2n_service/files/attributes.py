"""An item's attributes: the columns that a flag names, and a shop's usual ones under names that rules can rely on."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from h2n.errors import InvalidInput
from h2n.schema.checks import check_attributes
from h2n_common import roles
from h2n_service.files import times
from h2n_service.files.columns import Columns, Field, Read
from h2n_service.files.kinds import Kinds, read_label, read_structure, share, structure_in
from h2n_service.files.rows import BadValue, Batch
from h2n_service.files.sales import Sale

# Each is an attribute under its noun.
USUAL = roles.TITLE, roles.PRICE, roles.STOCK, roles.BRAND, roles.IMAGE, roles.PUBLISHED_AT


class Attributes:
    """Create it before the features, to claim its columns; then call `add_usual`."""

    def __init__(self, columns: Columns, kinds: Kinds, stated: Sequence[str]) -> None:
        self._columns, self._kinds = columns, kinds
        # As with `vector`, only beside `features` is the name taken for the API's field.
        exported = columns.named("attributes") if columns.named("features") else []
        objects = [column for column in (*exported, *stated) if self._holds_objects(column)]
        whole = objects[0] if objects else None
        self._whole = columns.field(whole, "the attributes, unchanged", _read_object)
        self._fields = kinds.fields([column for column in stated if column != whole], "attribute")
        # A stated attribute is not to be learned, even if an earlier import made it a feature.
        self.covered = ["attributes"] * (whole in exported) + [f"features.{key}" for key in self._fields]
        """As `ItemReader.covered`. The keys that `of` gives need no entry."""

    def _holds_objects(self, column: str) -> bool:
        values = self._columns.sample[column][:50]
        if not values:
            return column == "attributes"
        return share(values, lambda value: isinstance(structure_in(value), dict)) >= 0.5

    def add_usual(self, among: Sequence[str], features: Mapping[str, Field]) -> None:
        """Rules read features too, so one that has the usual name and kind needs no copy."""
        columns = self._columns
        filled = [column for column in among if columns.sample[column]]
        for column in columns.named("attributes", among=filled):
            if not self._whole.column and self._holds_objects(column):
                self._whole = Field(column, _read_object_if_flat)
                columns.also(column, "the attributes")
        self._sale = Sale(columns, filled)
        for key, _, tiers in USUAL:
            if (
                key == "title"
                and not columns.named(*tiers, among=among)
                and columns.named(*roles.DESCRIPTION.tiers, among=filled)
            ):
                # A file of descriptions alone may be meant to update them, and those are too long for a title.
                short = columns.named(*roles.DESCRIPTION.tiers, among=filled)[0]
                tiers = roles.DESCRIPTION.tiers if share(columns.sample[short], _is_short) > 0.95 else ()
            if columns.named(*tiers, among=among) and not columns.named(*tiers, among=filled):
                self.covered.append(f"attributes.{key}")
            for column in columns.named(*tiers, among=filled)[:1] if key not in self._fields else ():
                is_a_feature = features.get(key, Field()).column == column and not (
                    key == "price" and self._sale.column
                )
                self._add_usual(key, column, is_a_feature)
        if self._sale.column and "price" in self._fields:
            columns.also(self._sale.column, "attribute price, while the sale lasts")

    def _add_usual(self, key: str, column: str, is_a_feature: bool) -> None:
        is_number = key in ("price", "stock")
        if is_a_feature and (column in self._kinds.numeric or not is_number):
            return
        read = self._columns.lenient_numbers(column) if is_number else _first_image if key == "image" else _text
        if key == "published_at":
            read = self._lenient_times(column)
        if read and share(self._columns.sample[column], lambda value: read(value) is not None) > 0.5:
            self._fields[key] = Field(column, read)
            self._columns.also(column, f"attribute {key}")

    def _lenient_times(self, column: str) -> Read | None:
        """`published` is as often a flag as a time."""
        is_dated = share(self._columns.sample[column], times.looks_like_date) > 0.5
        if not (is_dated or self._columns.holds_day_numbers(column)):
            return None
        spelling = self._columns.time_format(column)

        def read(value: Any) -> float | None:
            with suppress(BadValue):
                return spelling.read(value)
            return None

        return read

    def of(self, batch: Batch) -> Sequence[dict[str, Any] | None]:
        """An empty cell gives a null, which removes the stored key."""
        if not (self._fields or self._whole.column):
            return [None] * len(batch.lines)
        fields = (each._replace(is_lenient=True) for each in (self._whole, *self._fields.values()))
        return batch.map(self._joined, self._sale.of(batch), *(self._columns.read(batch, field) for field in fields))

    def _joined(self, sale_price: float | None, whole: dict[str, Any] | None, *cells: Any) -> dict[str, Any]:
        values = dict(zip(self._fields, cells, strict=True))
        return values | ({"price": sale_price} if sale_price and "price" in values else {}) | (whole or {})


def _read_object(value: Any) -> dict[str, Any] | None:
    if not isinstance(found := read_structure(value), dict | None):
        raise BadValue("must be an object")
    return found


def _read_object_if_flat(value: Any) -> dict[str, Any] | None:
    """The column is a feature as well, where objects may nest."""
    with suppress(InvalidInput):
        return check_attributes(structure_in(value), "attributes")
    return None


def _is_short(value: Any) -> bool:
    return isinstance(value, str) and len(value) <= 120 and "<" not in value


def _text(value: Any) -> str | None:
    return None if isinstance(value, list | dict) else read_label(value)


def _first_image(value: Any) -> str | None:
    """Of a list, of an object with its address, or of addresses with commas or bars between."""
    found: Any = value if (structure := structure_in(value)) is None else structure
    found = next(iter(found), None) if isinstance(found, list) else found
    text = _text(found.get("src", found.get("url")) if isinstance(found, dict) else found)
    # An address may have commas of its own, as in `w_300,h_200`.
    return text and re.split(r", |,(?=https?:)|\|", text)[0]
