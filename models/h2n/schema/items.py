"""An item's state, its vector and its categories' paths."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any, TypeVar

from h2n_common.item import Item as Item

T = TypeVar("T")

PATH_SEPARATOR = " > "
# Of the items of one write, a later one counts as newer.
TIME_APART = 1e-6
# The fields of an item that describe it, and that it may lack.
DESCRIPTIVE_FIELDS = ("categories", "features", "vector", "attributes", "expires_at", "aliases")
_MOST_CACHED_LISTS, _LONGEST_CACHED_LIST = 16_384, 512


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
