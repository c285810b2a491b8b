"""The columns that have no other role become an item's features, or a request's context."""

from collections.abc import Sequence
from typing import Any

from h2n.errors import InvalidInput
from h2n.schema.checks import DEFAULT_LIMITS, check_length, check_vector_beside
from h2n_common.roles import Role, fold
from h2n_service.files import numbers
from h2n_service.files.columns import Columns, Field
from h2n_service.files.kinds import Kinds, key_of, read_structure, share, structure_in
from h2n_service.files.rows import Batch, shown


class Features:
    """Claims the columns that are still free, and builds each row's features from them.

    A column with one of `whole_names` that holds objects or vectors is taken as it stands. `noun` names the result.
    """

    def __init__(self, columns: Columns, kinds: Kinds, noun: str, whole_names: str, only: Sequence[str]) -> None:
        self._columns, self._vector_length = columns, 0
        chosen = list(only) or columns.free
        for column in columns.free:
            columns.readings[column] = "not used: it is empty" if column in chosen else f"not used: not in --{noun}"
        self._empty = [column for column in chosen if not columns.sample[column]]
        self._whole_names = whole_names
        chosen = [column for column in chosen if columns.sample[column]]
        named = columns.named(whole_names, among=chosen)
        found = [column for column in named if share(columns.sample[column][:50], _holds_features) >= 0.5]
        whole = columns.choose(found, Role(f"the {noun}", f"--{noun}", ())) if found else None
        self._whole = columns.field(whole, f"the {noun}, unchanged", read_structure)
        rest = [column for column in chosen if column != whole]
        if whole:
            if any(str(value).startswith("[") for value in columns.sample[whole]):
                columns.readings.update(
                    dict.fromkeys(rest, f"not used: {shown(whole)} holds a vector, which stands alone")
                )
                rest = []
            self._note_numbers_as_text(whole)
        self.fields = kinds.fields(rest, noun.removesuffix("s"))

    @property
    def columns(self) -> list[str]:
        return [each.column for each in (self._whole, *self.fields.values()) if each.column]

    @property
    def covered(self) -> list[str]:
        """Of an item, as `ItemReader.covered`."""
        found = [f"features.{key}" for key in (*self.fields, *map(key_of, self._empty))]
        columns, whole = self._columns, self._whole.column
        for column in [whole] if whole else columns.named(self._whole_names, among=self._empty):
            if fold(column) != "features":
                holds_objects = any(isinstance(structure_in(value), dict) for value in columns.sample[column][:50])
                found.append("features" if holds_objects else "vector")
            elif whole or not self.fields:  # beside other features, an empty column of that name is one more of them
                found.append("features")
        return found

    def _note_numbers_as_text(self, column: str) -> None:
        found = structure_in(self._columns.sample[column][0])
        for key, value in found.items() if isinstance(found, dict) else ():
            if isinstance(value, str) and "." in value and numbers.unit_of(value) == "":
                self._columns.notes.append(
                    f"{shown(key)} in {shown(column)} holds numbers as text, such as {shown(value)}, which are learned "
                    'as labels. If they are magnitudes, give the key the type "number" in the setting feature_types.'
                )

    def of(self, batch: Batch) -> list[Any]:
        whole, *others = (self._columns.read(batch, field) for field in (self._whole, *self.fields.values()))
        return batch.map(self._joined, whole, *others) if self._whole.column or others else whole

    def _joined(self, whole: Any, *cells: Any) -> Any:
        if isinstance(whole, list) and whole:
            self._vector_length = self._vector_length or len(whole)
            if len(whole) != self._vector_length:
                problem = f"has {len(whole)} numbers, and the first vector has {self._vector_length}"
                raise InvalidInput(shown(self._whole.column), problem)
        if not (values := {key: value for key, value in zip(self.fields, cells, strict=True) if value is not None}):
            return whole
        if whole is not None and not isinstance(whole, dict):
            raise InvalidInput(shown(self._whole.column), "must be an object, as in the other rows")
        return values | (whole or {})


def _holds_features(value: Any) -> bool:
    found = structure_in(value)
    return isinstance(found, dict) or (found is not None and not any(isinstance(member, str) for member in found))


class Vectors:
    """Claims the column, if any, that holds an embedding beside an object of features."""

    def __init__(self, columns: Columns, column: str | None, reading: str) -> None:
        self._columns, self._length = columns, 0
        reading = reading if column and columns.sample[column] else "not used: it is empty"
        self._field: Field = columns.field(column, reading, read_structure)
        self.column = column

    def of(self, batch: Batch, features: list[Any]) -> list[list[float] | None]:
        vectors = self._columns.read(batch, self._field)
        return batch.map(self._checked, features, vectors) if self._field.column else vectors

    def _checked(self, features: Any, cell: Any) -> list[float] | None:
        name = shown(self._field.column)
        vector = check_vector_beside(features, cell, name, DEFAULT_LIMITS)
        self._length = check_length(vector, self._length, name)
        return vector
