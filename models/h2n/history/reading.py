"""Rows of past interactions and of events, as `Bandit.fit` and `Bandit.record` take them."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import repeat
from typing import Any

import numpy as np

from h2n.errors import InvalidInput
from h2n.history.events import Event, check_event_value, check_not_ahead, check_type
from h2n.schema.checks import check_features, check_id, check_reward, check_time
from h2n.schema.items import Item
from h2n.schema.records import Label
from h2n_common.roles import PROBABILITY, REWARD, TIME, USER, fold
from h2n_common.tables import (
    EVENT_FIELDS,
    TABLE_ITEM_NAMES,
    as_id,
    as_time,
    event_records,
    find_columns,
    present,
    records_of,
)

_ROLES = {
    "item_id": TABLE_ITEM_NAMES,
    "user_id": USER.tiers,
    "context": ("context",),
    "reward": REWARD.tiers,
    "time": EVENT_FIELDS["time"],
    "probability": PROBABILITY.tiers,
}


def read_interactions(
    rows: Any, columns: Mapping[str, str], reward_range: tuple[float, float], find: Callable[[str], Item | None]
) -> list[Label]:
    """In order of time if every row has one. An item that `find` does not know is learned by its id."""
    records = list(records_of(rows, "rows", "{'user_id': 'u7', 'item_id': 'm1', 'reward': 1}"))
    if not records:
        return []
    names = _find_columns(records, columns)
    item_of = cache(lambda identifier: find(identifier) or Item(identifier))
    reads: dict[str, Callable[[Any, str], Any]] = {
        "context": check_features,
        "user_id": lambda value, field: None if value is None else _check_id(value, field),
        "item_id": lambda value, field: item_of(_check_id(value, field)),
        "reward": lambda value, field: check_reward(as_reward(value), field, reward_range),
        "time": lambda value, field: None if value is None else check_time(as_time(value), field),
    }
    absent = {"reward": reward_range[1]}
    found = (
        _read_column([record.get(names[role]) for record in records], names[role], read)
        if role in names
        else repeat(absent.get(role))
        for role, read in reads.items()
    )
    labels = list(map(Label, *found))
    if all(label.reward == reward_range[1] for label in labels):
        for label in labels:
            label.implicit = True
    if all(label.time is not None for label in labels):
        labels.sort(key=lambda label: label.time or 0.0)
    return labels


def read_events(events: Any, weights: Mapping[str, float], now: float) -> list[Event]:
    checked = []
    for index, record in enumerate(event_records(events)):
        at = f"events[{index}]"
        user_id, item_id, kind, time, event_id, basket_id, value = map(record.get, EVENT_FIELDS)
        user_id, item_id = _check_id(user_id, f"{at}.user_id"), _check_id(item_id, f"{at}.item_id")
        kind = check_type(_check_id(kind, f"{at}.type"), f"{at}.type", weights)
        time = now if time is None else check_not_ahead(check_time(time, f"{at}.time"), f"{at}.time", now)
        event_id = None if event_id is None else _check_id(event_id, f"{at}.event_id")
        basket_id = None if basket_id is None else _check_id(basket_id, f"{at}.basket_id")
        value = None if value is None else check_event_value(value, kind, f"{at}.value")
        checked.append(Event(user_id, item_id, weights[kind], time, event_id, basket_id, kind, value))
    return checked


def _read_column(cells: Sequence[Any], name: Any, read: Callable[[Any, str], Any]) -> list[Any]:
    """Ids and rewards repeat, so each distinct one is read once."""
    kinds = set(map(type, cells))
    with suppress(InvalidInput):
        if kinds in ({str}, {int}, {float}) and 2 * len(distinct := set(cells)) <= len(cells):
            return list(map({cell: read(present(cell), "") for cell in distinct}.__getitem__, cells))
    return [read(present(cell), f"rows[{index}].{name}") for index, cell in enumerate(cells)]


def _find_columns(records: Sequence[Mapping[Any, Any]], given: Mapping[str, str]) -> dict[str, Any]:
    keys = list({key: None for record in records for key in record})
    listing = ", ".join(map(str, keys))
    for role, name in given.items():
        if role not in _ROLES:
            raise InvalidInput("columns", f"has no role {role!r}; they are {', '.join(_ROLES)}")
        if name is not None and name not in keys:
            raise InvalidInput(f"columns.{role}", f"names {name!r}, but the rows have {listing}")
    found = find_columns([key for key in keys if key not in given.values()], _ROLES)
    if "time" in found and not _is_time_column(records, found["time"]):
        del found["time"]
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


def _is_time_column(records: Sequence[Mapping[Any, Any]], key: Any) -> bool:
    """A column such as `date` may hold anything, and must not stop a log that reads well without it."""
    if fold(str(key)) in TIME.tiers[0].split():
        return True
    try:
        for record in records:
            if (value := present(record.get(key))) is not None:
                check_time(as_time(value), "time")
    except InvalidInput:
        return False
    return True


def _check_id(value: Any, field: str) -> str:
    return check_id(as_id(value), field)


def as_reward(value: Any) -> Any:
    """In Python, `clicked` is a natural reward."""
    return float(value) if isinstance(value, bool | np.bool_) else value
