"""How a feature is declared."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, TypeVar

from h2n.history.tables import Tables, User
from h2n.runtime.compiled.lanes import inlined

_F = TypeVar("_F", bound=Callable[..., Any])


class Pair(NamedTuple):
    """A user and a candidate, with what several features need of them."""

    tables: Tables
    user: User
    row: int  # in the catalogue
    item: int  # in the activity
    place: int  # in the user's sums over neighbours
    recent_place: int
    taste: int
    idle: float  # seconds since the item's last event
    likeness: tuple[float, float, float, float, float]
    cosine: float


class Feature(NamedTuple):
    name: str
    value: Any
    arguments: tuple[int, ...]
    scale: float
    prior: float
    is_learned: bool


DECLARED: list[Feature] = []


def feature(
    each: Iterable[str] = (), *, scale: float = 1.0, prior: float | Mapping[str, float] = 0.0, is_learned: bool = True
) -> Callable[[_F], _F]:
    """Declares a function of a `Pair` as a column, named after it. With `each` it is several, and takes their number.

    The matrix holds about log2(1 + scale * value), so that product should be 1 where the feature starts to matter.
    `prior` is its weight in the log odds before a log has taught any, and for good if it is not learned.
    """

    def declare(function: _F) -> _F:
        value = inlined(function)
        for number, suffix in enumerate(each):
            own = prior.get(suffix, 0.0) if isinstance(prior, Mapping) else prior
            DECLARED.append(Feature(f"{function.__name__}_{suffix}", value, (number,), scale, own, is_learned))
        if not each:
            assert not isinstance(prior, Mapping)
            DECLARED.append(Feature(function.__name__, value, (), scale, prior, is_learned))
        return value

    return declare
