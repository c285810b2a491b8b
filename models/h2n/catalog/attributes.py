"""Items' attributes by row, and a column for each key that a rule has used."""

import marshal
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy, deepcopy
from itertools import chain
from typing import Any, Self

import numpy as np

from h2n.catalog.key_column import KeyColumn
from h2n.catalog.packed import PackedList

Fields = Mapping[str, Any]
_PAGE = 4096
# Of the columns that no rule is using just now, so many stay: those that were used last.
MOST_COLUMNS = 64


def with_features(attributes: Fields | None, features: Any) -> Fields:
    """What a rule sees of an item: its attributes, and behind them the top-level keys of its features."""
    if not isinstance(features, dict):
        return attributes or {}
    return {**features, **attributes} if attributes else features


class Attributes:
    """Most keys are only for display, so a column is built when it is first asked for. It then follows the writes."""

    def __init__(self) -> None:
        # As bytes, for the reason that features are.
        self._frozen: list[bytes | None] | PackedList[bytes | None] = []
        self._items_with: Counter[str] = Counter()
        self._columns: dict[str, KeyColumn] = {}
        self._used_at: dict[str, float] = {}

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = copy(self)
        twin._frozen, twin._items_with = copy(self._frozen), self._items_with.copy()
        twin._columns, twin._used_at = deepcopy(self._columns), self._used_at.copy()
        return twin

    def pack(self) -> None:
        self._frozen, self._used_at = PackedList(self._frozen), {}  # those times are of this machine

    def of(self, row: int) -> dict[str, Any] | None:
        frozen = self._frozen[row] if row < len(self._frozen) else None
        return None if frozen is None else marshal.loads(frozen)

    def put(self, row: int, attributes: Fields) -> dict[str, Any]:
        """Replaces the row's, and returns them as they are stored. `follow` must hear of it."""
        if row >= len(self._frozen):
            self._frozen.extend([None] * (row + 1 - len(self._frozen)))
        stored = {key: value for key, value in attributes.items() if value is not None}
        self._frozen[row] = marshal.dumps(stored, 2) if stored else None
        return stored

    def follow(self, rows: Sequence[int], before: Sequence[Fields], after: Sequence[Fields]) -> None:
        """Takes what rules saw of some distinct rows and what they see now. Only columns that differ are touched."""
        self._items_with.update(chain.from_iterable(after))
        for key, count in Counter(chain.from_iterable(before)).items():
            self._items_with[key] -= count
            if not self._items_with[key]:
                del self._items_with[key]
                self._columns.pop(key, None)
        for key, column in self._columns.items():
            pairs = enumerate(zip(before, after, strict=True))
            if places := [place for place, (old, new) in pairs if _differ(old.get(key), new.get(key))]:
                column.write(np.array([rows[place] for place in places]), [after[place].get(key) for place in places])

    def has_key(self, key: str) -> bool:
        return key in self._items_with

    def lacks_columns(self, keys: Iterable[str]) -> bool:
        return any(key not in self._columns and self.has_key(key) for key in keys)

    def columns(self, keys: Iterable[str], row_count: int, fields_of: Callable[[int], Fields]) -> dict[str, KeyColumn]:
        """Of those keys that any item has, and perhaps of others. The missing ones are built in one pass."""
        columns, used = self._columns, dict.fromkeys(filter(self.has_key, keys), time.monotonic())
        self._used_at.update(used)
        if missing := {key: KeyColumn() for key in used if key not in columns}:
            for start in range(1, row_count, _PAGE):
                rows = np.arange(start, min(start + _PAGE, row_count))
                page = list(map(fields_of, rows.tolist()))
                for key, column in missing.items():
                    column.write(rows, [fields.get(key) for fields in page])
            # A new dict, since other readers may be using the old one.
            columns, used_at = self._columns | missing, self._used_at | used
            kept = {*used, *sorted(columns, key=lambda key: used_at.get(key, 0))[-MOST_COLUMNS - len(used) :]}
            columns = self._columns = {key: columns[key] for key in kept}
            self._used_at = {key: used_at.get(key, 0) for key in kept}
        return columns


def _differ(old: Any, new: Any) -> bool:
    """Python takes 1 and True as equal, and a filter does not."""
    if old is new:
        return False
    return bool(old != new or type(old) is not type(new) or (type(old) is list and repr(old) != repr(new)))
