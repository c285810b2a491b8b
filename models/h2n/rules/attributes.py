"""Checks on items' attributes, and on the keys by which requests name them."""

from collections.abc import Mapping
from typing import Any

from h2n.checks import DEFAULT_LIMITS, Limits, _check_raw, _kind, _plain, check_id, check_list
from h2n.errors import InvalidInput

ID, CATEGORY = "$id", "$category"
MOST_MEMBERS = 10_000
MOST_RETURNED_KEYS = 100


def check_attributes(value: object, field: str, limits: Limits = DEFAULT_LIMITS) -> dict[str, Any] | None:
    """Strings, numbers, booleans and lists of them. A null is kept, and means that the item lacks that key."""
    if value is None:
        return None
    if not isinstance(value, Mapping):
        raise InvalidInput(field, f"must be an object, not {_kind(value)}")
    if len(value) > limits.object_keys:
        raise InvalidInput(field, f"has {len(value)} keys; the limit is {limits.object_keys}")
    checked = {}
    for key, member in value.items():
        name = check_id(key, f"{field} (a key)", limits)
        if name.startswith("$"):
            raise InvalidInput(f"{field}.{name}", "must not start with $, which marks an operator in a filter")
        checked[name] = check_value(member, f"{field}.{name}", limits)
    return checked


def check_value(value: object, field: str, limits: Limits) -> Any:
    """What an attribute can be."""
    if (value := _plain(value)) is None:
        return None
    if isinstance(value, list | tuple | set | frozenset):
        members = check_list(value, field, MOST_MEMBERS)
        return [check_scalar(member, f"{field}[{index}]", limits) for index, member in enumerate(members)]
    return check_scalar(value, field, limits)


def check_scalar(value: object, field: str, limits: Limits) -> Any:
    value = _plain(value)
    if value is None or isinstance(value, Mapping | list | tuple):
        raise InvalidInput(field, f"must be a string, a number or a boolean, not {_kind(value)}")
    return _check_raw(value, field, limits, depth=1)


def check_key(value: object, field: str, limits: Limits) -> str:
    key = check_id(value, field, limits)
    if key.startswith("$") and key not in (ID, CATEGORY):
        raise InvalidInput(field, f"is not a key; the only ones that start with $ are {ID} and {CATEGORY}")
    return key


def check_return_attributes(value: object, limits: Limits = DEFAULT_LIMITS) -> list[str] | bool | None:
    """True asks for all of them. False is as if nothing was asked."""
    if value is None or isinstance(value, bool):
        return value or None
    keys = check_list(value, "return_attributes", MOST_RETURNED_KEYS)
    return list({check_key(key, f"return_attributes[{index}]", limits): None for index, key in enumerate(keys)})
