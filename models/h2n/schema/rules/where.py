"""The filter language: MongoDB's operators, read into a tree that holds keys and values as plain data."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from h2n.errors import InvalidInput
from h2n.schema.checks import (
    Allowance,
    Limits,
    as_plain,
    check_category,
    check_id,
    check_list,
    check_scalar,
    check_value,
    kind_of,
)
from h2n.schema.rules.attributes import CATEGORY, ID, check_key
from h2n.schema.rules.times import FromNow, as_bound, comparable, refuse_bad_time

JUNCTIONS = ("$and", "$or")
ORDERINGS = ("$lt", "$lte", "$gt", "$gte")
OPERATORS = ("$eq", "$ne", *ORDERINGS, "$in", "$nin", "$exists")
MOST_DEPTH = 8
MOST_CONDITIONS = 100
MOST_VALUES = 10_000


class Condition(NamedTuple):
    """A time in the operand is in Unix seconds, or `FromNow`."""

    key: str
    operator: str
    operand: Any


class Junction(NamedTuple):
    """All of `parts` hold, or any of them. With no parts, `$and` holds for every item."""

    operator: str
    parts: tuple["Condition | Junction", ...]


class Where(NamedTuple):
    """A checked filter, with its size in the units of the limits."""

    json: dict[str, Any]
    tree: Junction
    depth: int
    conditions: int
    values: int
    is_relative: bool  # to the time of the request

    @property
    def keys(self) -> set[str]:
        return {each.key for each in conditions_of(self.tree)}

    def joined(self, other: "Where") -> "Where":
        """Both hold. The limits are for the two together, so that the result can be read back."""
        if not self.json or not other.json:
            return self if self.json else other
        both = Where(
            {"$and": [self.json, other.json]},
            Junction("$and", self.tree.parts + other.tree.parts),
            max(self.depth, other.depth) + 1,
            self.conditions + other.conditions,
            self.values + other.values,
            self.is_relative or other.is_relative,
        )
        if both.depth > MOST_DEPTH or both.conditions > MOST_CONDITIONS or both.values > MOST_VALUES:
            most = f"{MOST_DEPTH} levels, {MOST_CONDITIONS} conditions and {MOST_VALUES} listed values"
            raise InvalidInput("where", f"is too large together with the saved filter; the limits are {most}")
        return both


class WhereReader:
    """The filters that one reader reads share the limits, which it checks as it goes."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._depth = self._conditions = self._values = 0
        self._text = Allowance(MOST_CONDITIONS + MOST_VALUES, limits.characters)

    def read(self, value: object, field: str) -> Where:
        json, tree = self._filter(value, field, depth=0)
        is_relative = any(type(each.operand) is FromNow for each in conditions_of(tree))
        return Where(json, tree, self._depth, self._conditions, self._values, is_relative)

    def _filter(self, value: object, field: str, depth: int) -> tuple[dict[str, Any], Junction]:
        if not isinstance(value, Mapping):
            raise InvalidInput(field, f"must be an object, not {kind_of(value)}")
        if not value:
            self._count_condition(field)  # or a long list of empty ones would be free
        json: dict[str, Any] = {}
        parts: list[Condition | Junction] = []
        for key, given in value.items():
            key = check_id(key, f"{field} (a key)", self._limits)
            name = f"{field}.{key}"
            if key in JUNCTIONS:
                members = self._members(given, name, depth + 1)
                json[key] = [member for member, _ in members]
                parts.append(Junction(key, tuple(tree for _, tree in members)))
                continue
            if key.startswith("$") and key not in (ID, CATEGORY):
                raise InvalidInput(name, f"is unknown here; use an attribute's key, {ID}, {CATEGORY}, $and or $or")
            check_key(key, name, self._limits)
            if not isinstance(given, Mapping):
                json[key] = self._operand(key, "$eq", given, name)
                parts.append(_condition(key, "$eq", json[key]))
                continue
            if not given:
                raise InvalidInput(name, f"needs an operator: one of {', '.join(OPERATORS)}")
            json[key] = {}
            for operator, operand in given.items():
                operator = check_id(operator, f"{name} (an operator)", self._limits)
                json[key][operator] = self._operand(key, operator, operand, f"{name}.{operator}")
                parts.append(_condition(key, operator, json[key][operator]))
        return json, Junction("$and", tuple(parts))

    def _members(self, value: object, field: str, depth: int) -> list[tuple[dict[str, Any], Junction]]:
        if depth > MOST_DEPTH:
            raise InvalidInput(field, f"is nested more than {MOST_DEPTH} deep")
        self._depth = max(self._depth, depth)
        if not (members := check_list(value, field, MOST_CONDITIONS)):
            raise InvalidInput(field, "must not be empty")
        return [self._filter(member, f"{field}[{index}]", depth) for index, member in enumerate(members)]

    def _operand(self, key: str, operator: str, value: Any, field: str) -> Any:
        if operator not in OPERATORS:
            raise InvalidInput(field, f"is not an operator; use one of {', '.join(OPERATORS)}")
        self._count_condition(field)
        self._text.spend_on(field, [value])
        if operator == "$exists":
            if not isinstance(value := as_plain(value), bool):
                raise InvalidInput(field, f"must be true or false, not {kind_of(value)}")
            return value
        if operator in ORDERINGS:
            bound = check_scalar(value, field, self._limits)
            if self._limits.refuses_bad_times and key not in (ID, CATEGORY):
                refuse_bad_time(bound, field)
            return bound
        if operator in ("$eq", "$ne"):
            return self._value(key, value, field)
        members = self._listed(value, field)
        return [self._value(key, member, f"{field}[{index}]") for index, member in enumerate(members)]

    def _value(self, key: str, value: Any, field: str) -> Any:
        """Ids and paths are spelled as the catalogue spells them, so that 7 finds the item "7"."""
        if key in (ID, CATEGORY) and value is not None:
            return (check_id if key == ID else check_category)(value, field, self._limits)
        if isinstance(value := as_plain(value), list | tuple | set | frozenset):
            value = self._listed(value, field)
        return check_value(value, field, self._limits)

    def _listed(self, value: object, field: str) -> list[Any]:
        members = check_list(value, field, MOST_VALUES)
        self._values += len(members)
        if self._values > MOST_VALUES:
            raise InvalidInput(field, f"brings the listed values to {self._values}; the limit is {MOST_VALUES}")
        self._text.spend_on(field, members)
        return members

    def _count_condition(self, field: str) -> None:
        self._conditions += 1
        if self._conditions > MOST_CONDITIONS:
            raise InvalidInput(field, f"is one condition too many; the limit is {MOST_CONDITIONS}")


def _condition(key: str, operator: str, operand: Any) -> Condition:
    """An id or a category is a name, even if it looks like a date."""
    if key in (ID, CATEGORY):
        return Condition(key, operator, operand)
    return Condition(key, operator, as_bound(operand) if operator in ORDERINGS else comparable(operand))


def conditions_of(part: Condition | Junction) -> Iterator[Condition]:
    if isinstance(part, Condition):
        yield part
    else:
        for each in part.parts:
            yield from conditions_of(each)


def values_of(part: Condition | Junction) -> Iterator[tuple[str, Any]]:
    """Each key with each value that it must, or must not, equal."""
    for key, operator, operand in conditions_of(part):
        if operator in ("$eq", "$ne", "$in", "$nin"):
            yield from ((key, value) for value in (operand if type(operand) is list else [operand]))
