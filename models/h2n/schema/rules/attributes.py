"""Checks on the keys by which requests name items' attributes."""

from h2n.errors import InvalidInput
from h2n.schema.checks import DEFAULT_LIMITS, Limits, check_id, check_list

ID, CATEGORY = "$id", "$category"
MOST_RETURNED_KEYS = 100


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
