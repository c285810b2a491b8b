"""Which eligible items match a filter, with MongoDB's meaning. The work is a scan of a column for each condition."""

from collections.abc import Iterable, Sequence
from functools import cached_property, reduce
from operator import and_, or_
from typing import Any

import numpy as np

from h2n.catalog.attributes import Attributes, Fields, with_features
from h2n.catalog.key_column import KeyColumn, cache_key, identity, is_any_of
from h2n.catalog.row_set import RowSet, room_for
from h2n.catalog.store import ItemStore
from h2n.runtime.arrays import Array
from h2n.schema.items import ancestry, in_both_spellings
from h2n.schema.rules.attributes import CATEGORY, ID
from h2n.schema.rules.slate_rules import FIRST_PATH
from h2n.schema.rules.times import FromNow, comparable
from h2n.schema.rules.where import ORDERINGS, Condition, Junction, Where

# No request can name this key, so `category` in a filter is still an attribute's.
_FIRST_PATH = "$first"
_CACHED_BYTES = 2**25
_MOST_CACHED = 1024


class Matcher:
    """For one view of a catalogue. Every set that it gives holds only eligible rows."""

    def __init__(self, items: ItemStore, attributes: Attributes, is_eligible: Array) -> None:
        self._items, self._attributes = items, attributes
        self.eligible = RowSet.of_mask(is_eligible, room_for(len(items.ids)))
        self._room = self.eligible.room
        self._matches: dict[bytes, RowSet] = {}

    def columns(self, keys: Iterable[str]) -> dict[str, KeyColumn]:
        return self._attributes.columns(keys, len(self._items.ids), self._fields)

    def matching(self, where: Where, now: float, under: Sequence[str] | None = None) -> RowSet:
        """Within the categories `under`, if given. Most requests bring one of a few filters, so answers are kept."""
        second = int(now) if where.is_relative else 0
        if (found := self._matches.get(asked := cache_key(where.json, under, second))) is None:
            self.columns(where.keys)
            found = self._match(where.tree, second)
            found = self._remember(asked, found if under is None else found & self.under(under))
        return found

    def numbers(self, key: str) -> Array:
        """By row, and NaN where an item has no number under that key."""
        column, count = self.columns([key]).get(key), len(self._items.ids)
        return np.full(count, np.nan) if column is None else column.numbers(count)

    def under(self, paths: Sequence[str]) -> RowSet:
        return self._among(CATEGORY, paths)

    def value(self, row: int, key: str) -> Any:
        """None if the item lacks that key."""
        if key == ID:
            return self._items.ids[row]
        if key in (CATEGORY, _FIRST_PATH):
            return _of_paths(key, self._items.categories(row))
        return self._fields(row).get(key)

    def groups(self, row: int, key: str) -> list[Any]:
        """The distinct values by which an item counts toward the cap on `key`."""
        value = self.value(row, _FIRST_PATH if key == FIRST_PATH else key)
        if key not in (ID, CATEGORY, FIRST_PATH):
            value = comparable(value)
        members = value if type(value) is list else [value]
        return list({identity(each): each for each in members if isinstance(each, str | int | float)}.values())

    def in_groups(self, key: str, values: Sequence[Any]) -> RowSet:
        return self._among(_FIRST_PATH if key == FIRST_PATH else key, values)

    def _fields(self, row: int) -> Fields:
        return with_features(self._attributes.of(row), self._items.raw_features(row))

    def _match(self, part: Condition | Junction, now: int) -> RowSet:
        if isinstance(part, Junction):
            if not part.parts:
                return self.eligible
            return reduce(and_ if part.operator == "$and" else or_, (self._match(each, now) for each in part.parts))
        key, operator, operand = part
        if operator == "$exists":
            found = self._ask(key, "present")
            return found if operand else self.eligible - found
        if operator in ORDERINGS:
            return self._ask(key, "compared", operator, now + operand.seconds if type(operand) is FromNow else operand)
        values = operand if operator in ("$in", "$nin") else [operand]
        found = self._among(key, [value for value in values if value is not None])
        if None in values:
            found |= self.eligible - self._ask(key, "present")
        return found if operator in ("$eq", "$in") else self.eligible - found

    def _among(self, key: str, values: Sequence[Any]) -> RowSet:
        if key == ID:
            return self.eligible & RowSet.of_rows(self._items.rows(self._items.aliases.owners(values)), self._room)
        return self._ask(key, "among", in_both_spellings(values) if key == CATEGORY else values)

    def _ask(self, key: str, question: str, *arguments: Any) -> RowSet:
        """Puts one of `KeyColumn`'s questions to the column of `key`."""
        if key in (CATEGORY, _FIRST_PATH):
            if (found := self._matches.get(asked := cache_key(key, question, arguments))) is None:
                sets = getattr(self._of_sets[key], question)(*arguments, room_for(len(self._items.category_sets)))
                mask = is_any_of(self._items.category_set.host[: self._room], sets.rows())
                found = self._remember(asked, self.eligible & RowSet.of_mask(mask, self._room))
            return found
        if key == ID and question == "present":
            return self.eligible
        column = self._ids if key == ID else self.columns([key]).get(key)
        if column is None:
            return RowSet.empty(self._room)
        answer: RowSet = getattr(column, question)(*arguments, self._room)
        return self.eligible & answer

    def _remember(self, asked: bytes, found: RowSet) -> RowSet:
        if len(self._matches) >= min(_MOST_CACHED, _CACHED_BYTES // found.words.nbytes):
            self._matches = {}
        self._matches[asked] = found
        return found

    @cached_property
    def _ids(self) -> KeyColumn:
        return KeyColumn.of(self._items.ids)

    @property
    def _of_sets(self) -> dict[str, KeyColumn]:
        """Items share few distinct lists of categories, so these columns have a row for each list."""
        items = self._items
        if not items.category_columns:
            keys = CATEGORY, _FIRST_PATH
            items.category_columns = {k: KeyColumn.of([_of_paths(k, s) for s in items.category_sets]) for k in keys}
        return items.category_columns


def _of_paths(key: str, paths: Sequence[str]) -> Any:
    if not paths:
        return None
    return paths[0] if key == _FIRST_PATH else list({prefix: None for path in paths for prefix in ancestry(path)})
