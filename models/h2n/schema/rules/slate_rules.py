"""The rules of one request: its filter, boosts, caps and pins."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from h2n.errors import InvalidInput
from h2n.schema.checks import DEFAULT_LIMITS, Limits, as_plain, check_id, check_list, check_number, kind_of
from h2n.schema.rules.attributes import CATEGORY, ID, check_key
from h2n.schema.rules.where import Where, WhereReader

# In `max_per`, this key is an item's first path.
FIRST_PATH = "category"
MOST_BOOSTS = 20
MOST_CAPS = 10
MOST_PINS = 100
LARGEST_FACTOR = 1e6
LARGEST_COUNT = 1_000_000


class Boost(NamedTuple):
    where: Where
    factor: float


class Pin(NamedTuple):
    id: str
    slot: int


@dataclass(frozen=True, slots=True)
class Rules:
    """A field that was not given is None. An empty one was given, and overrides a saved default."""

    where: Where | None = None
    boost: tuple[Boost, ...] | None = None
    max_per: Mapping[str, int] | None = None
    pinned_items: tuple[Pin, ...] | None = None

    def as_json(self) -> dict[str, Any]:
        """The fields that are set, as `check_rules` takes them."""
        json: dict[str, Any] = {}
        if self.where is not None:
            json["where"] = self.where.json
        if self.boost is not None:
            json["boost"] = [{"where": boost.where.json, "factor": boost.factor} for boost in self.boost]
        if self.max_per is not None:
            json["max_per"] = dict(self.max_per)
        if self.pinned_items is not None:
            json["pinned_items"] = [pin._asdict() for pin in self.pinned_items]
        return json

    @property
    def filters(self) -> list[Where]:
        return ([] if self.where is None else [self.where]) + [boost.where for boost in self.boost or ()]

    @property
    def keys(self) -> set[str]:
        """Those that are looked up in items' attributes and features."""
        return (set(self.max_per or ()) - {FIRST_PATH}).union(*(where.keys for where in self.filters)) - {ID, CATEGORY}

    def narrowed(self, other: "Rules | None") -> "Rules":
        """Both filters hold, and otherwise this side wins. Raises `InvalidInput` if the two pass a filter's limits."""
        if other is None:
            return self
        return Rules(
            self.where.joined(other.where) if self.where and other.where else self.where or other.where,
            other.boost if self.boost is None else self.boost,
            other.max_per if self.max_per is None else self.max_per,
            other.pinned_items if self.pinned_items is None else self.pinned_items,
        )


def check_rules(
    where: object = None,
    boost: object = None,
    max_per: object = None,
    pinned_items: object = None,
    limits: Limits = DEFAULT_LIMITS,
) -> Rules | None:
    """From plain JSON values. None if none is given."""
    if where is None and boost is None and max_per is None and pinned_items is None:
        return None
    return Rules(
        None if where is None else WhereReader(limits).read(where, "where"),
        None if boost is None else _check_boosts(boost, limits),
        None if max_per is None else _check_caps(max_per, limits),
        None if pinned_items is None else _check_pins(pinned_items, limits),
    )


def _check_boosts(value: object, limits: Limits) -> tuple[Boost, ...]:
    reader, boosts = WhereReader(limits), []
    for index, entry in enumerate(check_list(value, "boost", MOST_BOOSTS)):
        field = f"boost[{index}]"
        where, factor = _fields(entry, field, Boost._fields)
        if not 1 / LARGEST_FACTOR <= (factor := check_number(factor, f"{field}.factor")) <= LARGEST_FACTOR:
            span = f"{1 / LARGEST_FACTOR:f} to {LARGEST_FACTOR:.0f}"
            raise InvalidInput(f"{field}.factor", f"must be from {span}; to leave items out, use where")
        boosts.append(Boost(reader.read(where, f"{field}.where"), factor))
    return tuple(boosts)


def _check_caps(value: object, limits: Limits) -> dict[str, int]:
    if not isinstance(value, Mapping):
        raise InvalidInput("max_per", f"must be an object that maps keys to counts, not {kind_of(value)}")
    if len(value) > MOST_CAPS:
        raise InvalidInput("max_per", f"has {len(value)} keys; the limit is {MOST_CAPS}")
    caps = {}
    for key, most in value.items():
        field = f"max_per.{check_id(key, 'max_per (a key)', limits)}"
        caps[check_key(key, field, limits)] = _check_count(most, field, least=1)
    return caps


def _check_pins(value: object, limits: Limits) -> tuple[Pin, ...]:
    pins: list[Pin] = []
    for index, entry in enumerate(check_list(value, "pinned_items", MOST_PINS)):
        field = f"pinned_items[{index}]"
        identifier, slot = _fields(entry, field, Pin._fields)
        pin = Pin(check_id(identifier, f"{field}.id", limits), _check_count(slot, f"{field}.slot", least=0))
        for earlier in pins:
            if pin.slot == earlier.slot:
                raise InvalidInput(f"{field}.slot", f"{pin.slot} is already taken by {earlier.id!r}")
            if pin.id == earlier.id:
                raise InvalidInput(f"{field}.id", f"{pin.id!r} is already pinned to slot {earlier.slot}")
        pins.append(pin)
    return tuple(pins)


def _fields(entry: object, field: str, names: tuple[str, ...]) -> list[Any]:
    if not isinstance(entry, Mapping):
        raise InvalidInput(field, f"must be an object with {' and '.join(names)}, not {kind_of(entry)}")
    for key in entry:
        if key not in names:
            name = check_id(key, f"{field} (a key)")
            raise InvalidInput(f"{field}.{name}", f"is unknown; the fields are {' and '.join(names)}")
    for name in names:
        if name not in entry:
            raise InvalidInput(f"{field}.{name}", "is missing")
    return [entry[name] for name in names]


def _check_count(value: object, field: str, least: int) -> int:
    if type(value := as_plain(value)) is not int or not least <= value <= LARGEST_COUNT:
        raise InvalidInput(field, f"must be a whole number from {least} to {LARGEST_COUNT}")
    return value
