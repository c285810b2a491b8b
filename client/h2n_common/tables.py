"""Dicts and data frames as rows with known columns. The client shares this, so it imports no torch."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date, datetime, time
from functools import lru_cache
from typing import Any

from h2n_common import roles
from h2n_common.errors import InvalidInput
from h2n_common.roles import ITEM, fold

# Where a table has both, `sku` has always been its item and a name such as `offer_id` has not.
TABLE_ITEM_NAMES = (ITEM.tiers[0], *ITEM.tiers[1].split()[:3], "sku", *ITEM.tiers[1:])
EVENT_FIELDS = {
    "user_id": roles.USER.tiers,
    "item_id": TABLE_ITEM_NAMES,
    "type": roles.TYPE.tiers + roles.OTHER_TYPE.tiers,
    "time": roles.TIME.tiers + roles.OTHER_TIME.tiers,
    "event_id": roles.EVENT_ID.tiers,
    "basket_id": roles.BASKET.tiers,
    "value": ("value",),
}
_SLICE_ROWS = 10_000


def is_table(rows: Any) -> bool:
    return any(hasattr(rows, method) for method in ("to_dicts", "to_pylist", "to_dict"))


def records_of(rows: Any, field: str, example: str) -> Iterator[Mapping[Any, Any]]:
    """Streams the rows of a pandas, polars or Arrow table, or of any iterable of dicts."""
    if is_table(rows):
        rows = _table_rows(rows)
    elif isinstance(rows, str | bytes | Mapping) or not isinstance(rows, Iterable):
        raise InvalidInput(field, f"must be a list of dicts or a data frame, not {type(rows).__name__}")
    for index, record in enumerate(rows):
        if not isinstance(record, Mapping):
            raise InvalidInput(f"{field}[{index}]", f"must be a dict, such as {example}")
        yield record


def _table_rows(table: Any) -> Iterator[Any]:
    # As dicts, a table takes many times its own memory.
    for start in range(0, len(table), _SLICE_ROWS):
        part = getattr(table, "iloc", table)[start : start + _SLICE_ROWS]
        if hasattr(part, "to_dicts"):  # polars
            yield from part.to_dicts()
        elif hasattr(part, "to_pylist"):  # pyarrow
            yield from part.to_pylist()
        else:
            yield from part.to_dict("records")


def find_columns(keys: Sequence[Any], names: Mapping[str, Sequence[str]]) -> dict[str, Any]:
    """For each role, the key that has the earliest of its names."""
    by_name = {fold(str(key)): key for key in reversed(keys)}
    found = {
        role: next((by_name[name] for tier in tiers for name in tier.split() if name in by_name), None)
        for role, tiers in names.items()
    }
    return {role: key for role, key in found.items() if key is not None}


def event_records(events: Any) -> Iterator[dict[str, Any]]:
    """Each event under the API's names, without its empty fields. The values are not checked.

    A table may have other columns. In a dict, another key is more likely a slip, and is refused.
    """
    is_strict = not is_table(events)
    for index, record in enumerate(records_of(events, "events", "{'user_id': 'u7', 'item_id': 'm1', 'type': 'view'}")):
        columns = _event_columns(tuple(record))
        if is_strict and len(columns) < len(record):
            unknown = next(key for key in record if key not in columns.values())
            problem = f"is not a field of an event, or repeats one; they are {', '.join(EVENT_FIELDS)}"
            raise InvalidInput(f"events[{index}].{unknown}", problem)
        yield {
            role: as_time(value) if role == "time" else as_id(value)
            for role, key in columns.items()
            if (value := present(record[key])) is not None
        }


@lru_cache(maxsize=64)
def _event_columns(keys: tuple[Any, ...]) -> dict[str, Any]:
    # The API's own name wins, as `type` would not over `event_name`.
    return find_columns(keys, EVENT_FIELDS) | {key: key for key in keys if key in EVENT_FIELDS}


def present(value: Any) -> Any:
    """Data frames mark a missing value as NaN or NaT."""
    is_missing = (isinstance(value, float) and math.isnan(value)) or type(value).__name__ in ("NaTType", "NAType")
    return None if is_missing else value


def as_id(value: Any) -> Any:
    """A data frame turns a column of integers into floats once one is missing."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def as_time(value: Any) -> Any:
    """A date alone is the start of that day."""
    return datetime.combine(value, time()) if type(value) is date else value
