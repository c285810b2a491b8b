"""Long work marks the places where it can be held up. Whoever runs it beside urgent work says what happens there."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any, TypeVar

T = TypeVar("T")
Pause = Callable[[], None]


class _OfThread(threading.local):
    pause: Pause | None = None


_own = _OfThread()


@contextmanager
def pausing(pause: Pause | None) -> Iterator[None]:
    """Meanwhile this thread calls `pause` at each such place."""
    before, _own.pause = _own.pause, pause
    try:
        yield
    finally:
        _own.pause = before


def give_way() -> None:
    if _own.pause is not None:
        _own.pause()


def paced(values: Iterable[T]) -> Iterable[T]:
    """Gives way before each."""
    return values if _own.pause is None else _paced(values)


def paced_deepcopy(value: T) -> T:
    return deepcopy(value, _PacedMemo())


def _paced(values: Iterable[T]) -> Iterator[T]:
    for value in values:
        give_way()
        yield value


class _PacedMemo(dict[int, Any]):
    """`deepcopy` looks up each object that it meets."""

    def get(self, key: int, default: Any = None) -> Any:
        give_way()
        return super().get(key, default)
