"""What can be recommended."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeVar

T = TypeVar("T")

PATH_SEPARATOR = " > "
# The fields of an item that describe it, and that it may lack.
DESCRIPTIVE_FIELDS = ("categories", "features", "vector", "attributes", "expires_at", "aliases")
_MOST_CACHED_LISTS, _LONGEST_CACHED_LIST = 16_384, 512


@dataclass(frozen=True, slots=True)
class Item:
    """One entry of a catalogue. Only `id` is required.

    `categories` are paths such as "Food > Bakery". `features` is a list of numbers or a dict of raw values.
    `active=None` keeps the stored value, and means active for a new item. `expires_at` is in Unix seconds.
    `vector` is an embedding beside a dict of `features`. `attributes` are for rules and display, and are never learned:
    None keeps the stored ones, and `{}` clears them. `blocked=True` keeps the item out whatever `active` says, so that
    a feed cannot undo a person's decision. None keeps the stored value. `aliases` are other ids of the item, such as
    its variants' SKUs: None keeps the stored ones, and `()` clears them.
    """

    id: str
    categories: Sequence[str] = ()
    features: Any = None
    active: bool | None = None
    expires_at: float | None = None
    vector: Any = None
    attributes: Mapping[str, Any] | None = None
    blocked: bool | None = None
    aliases: Sequence[str] | None = None


def state_of(item: Item, now: float) -> str:
    """`active` if it may be recommended, and otherwise why not: `blocked`, `inactive` or `expired`."""
    if item.blocked:
        return "blocked"
    if item.active is False:
        return "inactive"
    return "expired" if item.expires_at is not None and item.expires_at <= now else "active"


def embedding_of(item: Item) -> Any:
    """The item's vector, in whichever field it came, or None."""
    return item.vector if item.features is None or isinstance(item.features, dict) else item.features


def spaced(path: str, mark: str = ">") -> str:
    """Puts spaces around each mark between levels. A mark needs text on both sides, so ">100 cm" is a name."""
    return PATH_SEPARATOR.join(filter(None, re.split(rf"(?<=\S)\s*{re.escape(mark)}\s*(?=\S)", path)))


def in_both_spellings(paths: Sequence[str]) -> list[str]:
    """For a filter: an import stores "Food>Bakery" with spaces, and a caller may ask for it as the file has it."""
    return [*paths, *(spaced(path) for path in paths if ">" in path.replace(PATH_SEPARATOR, ""))]


def ancestry(path: str) -> Iterator[str]:
    """Yield "A", then "A > B", for the path "A > B"."""
    parts = path.split(PATH_SEPARATOR)
    for length in range(1, len(parts) + 1):
        yield PATH_SEPARATOR.join(parts[:length])


def cached_by_paths(compute: Callable[[tuple[str, ...]], T]) -> Callable[[tuple[str, ...]], T]:
    """Items share few lists of categories. Long ones are not kept, or callers would decide the cache's size."""
    cached = lru_cache(maxsize=_MOST_CACHED_LISTS)(compute)
    return lambda paths: cached(paths) if len("".join(paths)) <= _LONGEST_CACHED_LIST else compute(paths)
