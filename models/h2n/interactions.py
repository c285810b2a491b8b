"""Rows of past interactions and of events, as `Bandit.fit` and `Bandit.record` take them."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any

import numpy as np

from h2n.checks import check_features, check_id, check_list, check_reward, check_time
from h2n.errors import InvalidInput
from h2n.history.events import Event, check_not_ahead, check_type
from h2n.items import Item
from h2n.records import Label

# Compared without case or punctuation, in this order.
_USUAL_NAMES = {
    "item_id": ("itemid", "item", "productid", "movieid", "articleid", "sku"),
    "user_id": ("userid", "user", "customerid", "householdid"),
    "context": ("context",),
    "reward": ("reward", "click", "clicked", "rating", "label"),
    "time": ("time", "timestamp"),
    "probability": ("probability",),
}
_EVENT_FIELDS = ("user_id", "item_id", "type", "time", "event_id", "basket_id")


def read_interactions(
    rows: Any, columns: Mapping[str, str], reward_range: tuple[float, float], find: Callable[[str], Item | None]
) -> list[Label]:
    """In order of time if every row has one. An item that `find` does not know is learned by its id."""
    records = _records(rows, "rows", "'reward': 1")
    if not records:
        return []
    names = _find_columns({key: None for record in records for key in record}, columns)
    item_of = cache(lambda identifier: find(identifier) or Item(identifier))
    labels = []
    for index, record in enumerate(records):
        row = {role: _present(record.get(name)) for role, name in names.items()}
        field = {role: f"rows[{index}].{name}" for role, name in names.items()}
        user_id, time = row.get("user_id"), row.get("time")
        labels.append(
            Label(
                check_features(row.get("context"), field.get("context", "")),
                None if user_id is None else _check_id(user_id, field["user_id"]),
                item_of(_check_id(row["item_id"], field["item_id"])),
                check_reward(as_reward(row["reward"]), field["reward"], reward_range)
                if "reward" in row
                else reward_range[1],
                None if time is None else check_time(time, field["time"]),
            )
        )
    if all(label.reward == reward_range[1] for label in labels):
        for label in labels:
            label.implicit = True
    if all(label.time is not None for label in labels):
        labels.sort(key=lambda label: label.time or 0.0)
    return labels


def read_events(events: Any, weights: Mapping[str, float], now: float) -> list[Event]:
    checked = []
    for index, record in enumerate(_records(events, "events", "'type': 'purchase'")):
        at = f"events[{index}]"
        if unknown := [key for key in record if key not in _EVENT_FIELDS]:
            raise InvalidInput(f"{at}.{unknown[0]}", f"is not a field of an event; they are {', '.join(_EVENT_FIELDS)}")
        user_id, item_id, kind, time, event_id, basket_id = (_present(record.get(name)) for name in _EVENT_FIELDS)
        user_id, item_id = _check_id(user_id, f"{at}.user_id"), _check_id(item_id, f"{at}.item_id")
        kind = check_type(_check_id(kind, f"{at}.type"), f"{at}.type", weights)
        time = now if time is None else check_not_ahead(check_time(time, f"{at}.time"), f"{at}.time", now)
        event_id = None if event_id is None else _check_id(event_id, f"{at}.event_id")
        basket_id = None if basket_id is None else _check_id(basket_id, f"{at}.basket_id")
        checked.append(Event(user_id, item_id, weights[kind], time, event_id, basket_id))
    return checked


def _records(rows: Any, field: str, example: str) -> list[Mapping[Any, Any]]:
    if hasattr(rows, "to_dicts"):  # polars
        rows = rows.to_dicts()
    elif hasattr(rows, "to_pylist"):  # pyarrow
        rows = rows.to_pylist()
    elif hasattr(rows, "to_dict"):  # pandas
        rows = rows.to_dict("records")
    records = check_list(rows, field)
    for index, record in enumerate(records):
        if not isinstance(record, Mapping):
            raise InvalidInput(
                f"{field}[{index}]", f"must be a dict, such as {{'user_id': 'u7', 'item_id': 'm1', {example}}}"
            )
    return records


def _find_columns(keys: Iterable[Any], given: Mapping[str, str]) -> dict[str, Any]:
    keys = list(keys)
    listing = ", ".join(map(str, keys))
    for role, name in given.items():
        if role not in _USUAL_NAMES:
            raise InvalidInput("columns", f"has no role {role!r}; they are {', '.join(_USUAL_NAMES)}")
        if name is not None and name not in keys:
            raise InvalidInput(f"columns.{role}", f"names {name!r}, but the rows have {listing}")
    by_name = {re.sub(r"[\W_]", "", str(key)).lower(): key for key in reversed(keys)}
    found = {role: next((by_name[n] for n in names if n in by_name), None) for role, names in _USUAL_NAMES.items()}
    names = {role: name for role, name in (found | dict(given)).items() if name is not None}
    if "item_id" not in names:
        raise InvalidInput("rows", f"have no item_id, only {listing}; say which it is with columns={{'item_id': ...}}")
    unread = [str(key) for key in keys if key not in names.values()]
    if "reward" not in names and "reward" not in given and unread:
        # Reading a log of rewards as one of positives would teach that every failure was a success.
        problem = (
            f"have no reward, but have {', '.join(unread)}; pass columns={{'reward': ...}}, or None for positives only"
        )
        raise InvalidInput("rows", problem)
    return names


def _present(value: Any) -> Any:
    """Data frames mark a missing value as NaN or NaT."""
    return (
        None
        if (isinstance(value, float) and math.isnan(value)) or type(value).__name__ in ("NaTType", "NAType")
        else value
    )


def _check_id(value: Any, field: str) -> str:
    # A data frame turns a column of integers into floats once one is missing.
    return check_id(int(value) if isinstance(value, float) and value.is_integer() else value, field)


def as_reward(value: Any) -> Any:
    """In Python, `clicked` is a natural reward."""
    return float(value) if isinstance(value, bool | np.bool_) else value
