"""Checks on what callers send. Each returns a clean copy or raises `InvalidInput` naming the field."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

from h2n.errors import InvalidInput
from h2n.schema.contexts import context_embedding, join_context
from h2n.schema.items import PATH_SEPARATOR, Item, embedding_of

# Well inside float32, and above any real count or timestamp.
LARGEST_NUMBER = 1e30
RELATIONS = ("similar", "together")
_PLAIN_NUMBERS = frozenset({float, int})
_PLAIN_LISTS = (list, tuple)


@dataclass(frozen=True, slots=True)
class Limits:
    id_length: int = 256
    vector_length: int = 4096
    object_keys: int = 1000
    nesting: int = 8
    # Of one object of features, at all its depths.
    feature_values: int = 10_000
    key_length: int = 1000
    # Of all the text in one object of features, an item's attributes, or a filter.
    characters: int = 1_000_000
    item_categories: int = 100
    path_length: int = 4096
    path_levels: int = 64
    seed_items: int = 100
    base_scores: int = 10_000
    history_rules: int = 10
    attribute_members: int = 10_000
    attribute_values: int = 100_000
    aliases: int = 10_000
    refuses_bad_times: bool = True


DEFAULT_LIMITS = Limits()


class Allowance:
    """What the parts of one input may hold together. Limits on each part alone would multiply."""

    __slots__ = ("_characters", "_most_characters", "_most_values", "_values")

    def __init__(self, values: int, characters: int) -> None:
        self._most_values, self._most_characters = values, characters
        self._values = self._characters = 0

    def spend(self, field: str, values: int, characters: int) -> None:
        self._values += values
        self._characters += characters
        if self._values > self._most_values:
            raise InvalidInput(field, f"brings the values to {self._values:,}; the limit is {self._most_values:,}")
        if self._characters > self._most_characters:
            most = self._most_characters
            raise InvalidInput(field, f"brings the text to {self._characters:,} characters; the limit is {most:,}")

    def spend_on(self, field: str, members: Collection[object]) -> None:
        """The count comes first, so that a huge list is refused unread."""
        self.spend(field, len(members), 0)
        self.spend(field, 0, sum([len(member) for member in members if isinstance(member, str)]))


def check_text(value: object, field: str) -> str:
    """Refuse what a database cannot store as text."""
    if not isinstance(value, str):
        raise InvalidInput(field, f"must be a string, not {kind_of(value)}")
    if "\0" in value:
        raise InvalidInput(field, "must not contain a NUL character")
    if not value.isascii():
        try:
            value.encode()
        except UnicodeEncodeError:
            raise InvalidInput(field, "must not contain a lone surrogate; send valid Unicode") from None
    return value if type(value) is str else "".join(value)


def check_id(value: object, field: str, limits: Limits = DEFAULT_LIMITS) -> str:
    """An integer means its decimal string."""
    if type(value) is str and 0 < len(value) <= limits.id_length and value.isascii() and "\0" not in value:
        return value
    if not isinstance(value, str):
        if not isinstance(value, Integral) or isinstance(value, bool):
            raise InvalidInput(field, f"must be a string or an integer, not {kind_of(value)}")
        value = str(value)
    text = check_text(value, field)
    if not text:
        raise InvalidInput(field, "must not be empty")
    if len(text) > limits.id_length:
        raise InvalidInput(field, f"has {len(text)} characters; the limit is {limits.id_length}")
    return text


def check_list(value: Any, field: str, most: int | None = None) -> list[Any]:
    """Accept any collection but a string or a mapping, which iterate too and would be misread."""
    if type(value) in _PLAIN_LISTS:
        listed = list(value)
    elif isinstance(value, str | bytes | Mapping) or not isinstance(value, Iterable):
        raise InvalidInput(field, f"must be a list, not {kind_of(value)}")
    else:
        # A set of strings has another order in every process, and the same seed must give the same decisions.
        listed = sorted(value, key=str) if isinstance(value, set | frozenset) else list(as_plain(value))
    if most is not None and len(listed) > most:
        raise InvalidInput(field, f"has {len(listed)} entries; the limit is {most}")
    return listed


def check_seed_items(value: object, limits: Limits = DEFAULT_LIMITS) -> list[str] | None:
    """Without repeats. An empty list, such as an empty cart, is no seeds."""
    if value is None:
        return None
    seeds = check_list(value, "seed_items", limits.seed_items)
    return list({check_id(seed, f"seed_items[{index}]", limits): None for index, seed in enumerate(seeds)}) or None


def check_relation(value: object) -> str:
    if value is None:
        return RELATIONS[0]
    if not isinstance(value, str) or value not in RELATIONS:
        raise InvalidInput("relation", f"must be one of {', '.join(RELATIONS)}")
    return value


def check_base_scores(value: object, limits: Limits = DEFAULT_LIMITS) -> dict[str, float] | None:
    """An empty object, such as a search that found nothing, leaves nothing eligible."""
    if value is None:
        return None
    if not isinstance(value, Mapping):
        raise InvalidInput("base_scores", f"must be an object that maps item ids to numbers, not {kind_of(value)}")
    if len(value) > limits.base_scores:
        raise InvalidInput("base_scores", f"has {len(value)} entries; the limit is {limits.base_scores}")
    return {
        check_id(key, "base_scores (a key)", limits): check_number(score, f"base_scores.{key}")
        for key, score in value.items()
    }


def check_placement(value: object, limits: Limits = DEFAULT_LIMITS) -> str | None:
    return None if value is None else check_id(value, "placement", limits)


def check_category(value: object, field: str, limits: Limits = DEFAULT_LIMITS) -> str:
    """Return the path with the spaces around each level removed."""
    text = check_text(value, field) if isinstance(value, str) and value else check_id(value, field, limits)
    if len(text) > limits.path_length:
        raise InvalidInput(field, f"has {len(text):,} characters; the limit is {limits.path_length:,}")
    if (levels := text.count(PATH_SEPARATOR) + 1) > limits.path_levels:
        raise InvalidInput(field, f"has {levels} levels; the limit is {limits.path_levels}")
    parts = [part.strip() for part in text.split(PATH_SEPARATOR)]
    if not all(parts):
        raise InvalidInput(field, f"has an empty level; write paths as 'Food{PATH_SEPARATOR}Bakery'")
    return PATH_SEPARATOR.join(parts)


def check_category_filter(value: object, limits: Limits = DEFAULT_LIMITS) -> list[str]:
    paths = check_list(value, "categories")
    Allowance(len(paths), limits.characters).spend_on("categories", paths)
    return [check_category(path, f"categories[{index}]", limits) for index, path in enumerate(paths)]


def check_number(value: object, field: str) -> float:
    if type(value) is float and abs(value) <= LARGEST_NUMBER:
        return value
    value = as_plain(value)
    if isinstance(value, bool) or not isinstance(value, Real | float | Decimal):
        raise InvalidInput(field, f"must be a number, not {kind_of(value)}")
    try:
        number = float(value)
    except OverflowError:
        number = float("inf")
    if not abs(number) <= LARGEST_NUMBER:
        raise InvalidInput(field, f"must be a finite number between -{LARGEST_NUMBER:g} and {LARGEST_NUMBER:g}")
    return number


def check_reward(value: object, field: str, reward_range: tuple[float, float]) -> float:
    reward = check_number(value, field)
    low, high = reward_range
    if not low <= reward <= high:
        raise InvalidInput(field, f"{reward:g} is outside reward_range [{low:g}, {high:g}]; rescale it or widen that")
    return reward


def check_time(value: object, field: str) -> float:
    """Unix seconds, a datetime or an ISO 8601 string. One without a zone is UTC."""
    if isinstance(value, str):
        try:
            value = datetime.fromisoformat(value)
        except ValueError:
            raise InvalidInput(field, "must be Unix seconds or an ISO 8601 time") from None
    if isinstance(value, datetime):
        return (value if value.tzinfo else value.replace(tzinfo=UTC)).timestamp()
    return check_number(value, field)


def check_features(value: Any, field: str, limits: Limits = DEFAULT_LIMITS) -> list[float] | dict[str, Any] | None:
    """A list of numbers or an object of raw values. An empty list is no features."""
    value = as_plain(value)
    if value is None:
        return None
    if isinstance(value, _PLAIN_LISTS):
        return _check_vector(value, field, limits) or None
    if isinstance(value, Mapping):
        checked: dict[str, Any] = _check_raw(
            value, field, limits, Allowance(limits.feature_values, limits.characters), depth=1
        )
        return checked
    raise InvalidInput(field, f"must be a list of numbers or an object, not {kind_of(value)}")


def check_context(context: Any, vector: Any, prefix: str = "", limits: Limits = DEFAULT_LIMITS) -> Any:
    """The two fields, joined."""
    context = check_features(context, f"{prefix}context", limits)
    return join_context(context, check_vector_beside(context, vector, f"{prefix}context_vector", limits))


def check_vector_beside(features: Any, vector: Any, field: str, limits: Limits) -> list[float] | None:
    if (vector := as_plain(vector)) is None:
        return None
    if not isinstance(vector, _PLAIN_LISTS):
        raise InvalidInput(field, f"must be a list of numbers, not {kind_of(vector)}")
    if isinstance(features, list):
        raise InvalidInput(field, "would be a second vector; it goes beside an object of raw values")
    return _check_vector(vector, field, limits) or None


def check_context_length(context: Any, length: int, prefix: str = "") -> int:
    name = "context_vector" if isinstance(context, dict) else "context"
    return check_length(context_embedding(context), length, prefix + name)


def check_item_length(item: Item, length: int, field: str) -> int:
    return check_length(embedding_of(item), length, f"{field}.{'features' if item.vector is None else 'vector'}")


def check_length(features: Any, length: int, field: str) -> int:
    """Return the vector length that holds after these features; 0 is one not fixed yet."""
    if not isinstance(features, list):
        return length
    if length and len(features) != length:
        raise InvalidInput(field, f"has {len(features)} numbers, but this bandit's vector_lengths has {length} here")
    return len(features)


def check_item(item: Item, field: str, limits: Limits = DEFAULT_LIMITS) -> Item:
    paths = (
        () if item.categories is None else check_list(item.categories, f"{field}.categories", limits.item_categories)
    )
    features = check_features(item.features, f"{field}.features", limits)
    return Item(
        check_id(item.id, f"{field}.id", limits),
        tuple({check_category(path, f"{field}.categories[{i}]", limits): None for i, path in enumerate(paths)}),
        features,
        None if item.active is None else _check_flag(item.active, f"{field}.active"),
        None if item.expires_at is None else check_time(item.expires_at, f"{field}.expires_at"),
        check_vector_beside(features, item.vector, f"{field}.vector", limits),
        None if item.attributes is None else check_attributes(item.attributes, f"{field}.attributes", limits),
        None if item.blocked is None else _check_flag(item.blocked, f"{field}.blocked"),
        check_aliases(item.aliases, item.id, f"{field}.aliases", limits),
    )


def check_aliases(value: object, own_id: object, field: str, limits: Limits) -> tuple[str, ...] | None:
    """Without repeats, or the item's own id."""
    if value is None:
        return None
    ids = (check_id(each, f"{field}[{at}]", limits) for at, each in enumerate(check_list(value, field, limits.aliases)))
    return tuple(alias for alias in dict.fromkeys(ids) if alias != str(own_id))


def _check_flag(value: object, field: str) -> bool:
    if not isinstance(flag := as_plain(value), bool):
        raise InvalidInput(field, f"must be true or false, not {kind_of(flag)}")
    return flag


def check_attributes(value: object, field: str, limits: Limits = DEFAULT_LIMITS) -> dict[str, Any] | None:
    """Strings, numbers, booleans and lists of them. A null is kept, and means that the item lacks that key."""
    if value is None:
        return None
    if not isinstance(value, dict | Mapping):
        raise InvalidInput(field, f"must be an object, not {kind_of(value)}")
    if len(value) > limits.object_keys:
        raise InvalidInput(field, f"has {len(value)} keys; the limit is {limits.object_keys}")
    checked, allowance = {}, Allowance(limits.attribute_values, limits.characters)
    allowance.spend_on(field, value.values())
    for key, member in value.items():
        name = check_id(key, f"{field} (a key)", limits)
        if name.startswith("$"):
            raise InvalidInput(f"{field}.{name}", "must not start with $, which marks an operator in a filter")
        checked[name] = member = check_value(member, f"{field}.{name}", limits)
        if type(member) is list:
            allowance.spend_on(f"{field}.{name}", member)
    return checked


def check_value(value: Any, field: str, limits: Limits) -> Any:
    """What an attribute can be."""
    if type(value) in _PLAIN_NUMBERS and abs(value) <= LARGEST_NUMBER:
        return value
    if type(value) is str:
        return check_text(value, field)
    if (value := as_plain(value)) is None:
        return None
    if isinstance(value, list | tuple | set | frozenset):
        members = check_list(value, field, limits.attribute_members)
        return [check_scalar(member, f"{field}[{index}]", limits) for index, member in enumerate(members)]
    return check_scalar(value, field, limits)


def check_scalar(value: object, field: str, limits: Limits) -> Any:
    if type(value) is str:
        return check_text(value, field)
    value = as_plain(value)
    if value is None or isinstance(value, Mapping | list | tuple):
        raise InvalidInput(field, f"must be a string, a number or a boolean, not {kind_of(value)}")
    return _check_single(value, field)


def _check_vector(values: list[Any] | tuple[Any, ...], field: str, limits: Limits) -> list[float]:
    if len(values) > limits.vector_length:
        raise InvalidInput(field, f"has {len(values)} numbers; the limit is {limits.vector_length}")
    # The usual case runs in C. A NaN anywhere makes the sum NaN, which fails the comparison.
    try:
        if _PLAIN_NUMBERS.issuperset(map(type, values)) and sum(map(abs, values)) <= LARGEST_NUMBER:
            return list(values)
    except OverflowError:
        pass
    return [check_number(value, f"{field}[{i}]") for i, value in enumerate(values)]


def _check_raw(value: Any, field: str, limits: Limits, allowance: Allowance, depth: int) -> Any:
    if type(value) is not dict and not isinstance(value := as_plain(value), list | tuple | Mapping):
        return _check_single(value, field)
    if depth > limits.nesting:
        raise InvalidInput(field, f"is nested more than {limits.nesting} deep")
    if isinstance(value, _PLAIN_LISTS):
        allowance.spend_on(field, value)
        return [
            member if _is_plain(member) else _check_raw(member, f"{field}[{index}]", limits, allowance, depth + 1)
            for index, member in enumerate(value)
        ]
    if len(value) > limits.object_keys:
        raise InvalidInput(field, f"has {len(value)} keys; the limit is {limits.object_keys}")
    allowance.spend_on(field, value.values())
    checked = {}
    for key, member in value.items():
        name = key if type(key) is str and _is_plain(key) else check_text(key, f"{field} (a key)")
        if len(name) > limits.key_length:
            raise InvalidInput(f"{field} (a key)", f"has {len(name):,} characters; the limit is {limits.key_length:,}")
        checked[name] = (
            member if _is_plain(member) else _check_raw(member, f"{field}.{name}", limits, allowance, depth + 1)
        )
    return checked


def _is_plain(value: Any) -> bool:
    """Most values are, and need no name built for an error."""
    if type(value) is str:
        return value.isascii() and "\0" not in value
    return type(value) in _PLAIN_NUMBERS and abs(value) <= LARGEST_NUMBER


def _check_single(value: Any, field: str) -> Any:
    if isinstance(value, str):
        return check_text(value, field)
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, Real | float | Decimal):
        number = check_number(value, field)
        return int(value) if isinstance(value, int) else number
    if isinstance(value, date):
        return value.isoformat()
    raise InvalidInput(field, f"must be a JSON value, not {kind_of(value)}")


def as_plain(value: Any) -> Any:
    """Turn numpy arrays, tensors and their scalars into Python values."""
    return value.tolist() if hasattr(value, "tolist") else value


def kind_of(value: object) -> str:
    names: dict[type, str] = {
        type(None): "null",
        bool: "a boolean",
        str: "a string",
        int: "a number",
        float: "a number",
        list: "a list",
        dict: "an object",
    }
    return names.get(type(value), type(value).__name__)
