"""The columns that hold other ids of an item, such as its variants' SKUs, by which orders and events may name it."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from h2n.errors import InvalidInput
from h2n_common.roles import ALIAS, ALIAS_LIST
from h2n_service.files import ids
from h2n_service.files.columns import Columns
from h2n_service.files.kinds import structure_in
from h2n_service.files.rows import BadValue, Batch

# Each with its column.
Found = tuple[tuple[str, str], ...]


class Aliases:
    """Create it before the features. A cell that is no id is passed over, as the row is still a good item."""

    def __init__(self, columns: Columns, among: Sequence[str]) -> None:
        self._columns, self._lists = columns, columns.named(*ALIAS_LIST.tiers, among=among)
        # As with `vector`, only beside `features` is the name taken for the API's field alone.
        self._exported = columns.named("aliases") if columns.named("features") else []
        columns.readings.update(dict.fromkeys(self._exported, ""))
        self.columns = [
            each
            for each in columns.named(*ALIAS_LIST.tiers, *ALIAS.tiers, among=among)
            if columns.sample[each] or each in self._exported
        ]
        typed = columns.table.typed
        self._readers = {
            each: ids.id_reader(each, typed, not typed and ids.saved_as_floats(columns.sample[each]))
            for each in self.columns
        }

    def describe(self) -> None:
        for column in self.columns:
            self._columns.also(column, "other ids of the item")

    def of(self, batch: Batch) -> list[Found]:
        found: list[list[tuple[str, str]]] = [[] for _ in batch.lines]
        for column, read in self._readers.items():
            for own, cell in zip(found, batch.cells[column], strict=True):
                for value in () if cell is None else _members(cell) if column in self._lists else [cell]:
                    with suppress(BadValue, InvalidInput):
                        own += [(column, alias)] if (alias := read(value)) else []
        return list(map(tuple, found))


def _members(cell: Any) -> list[Any]:
    if isinstance(listed := structure_in(cell), list):
        return listed
    return [each.strip() for each in re.split("[,|;]", cell)] if isinstance(cell, str) else [cell]
