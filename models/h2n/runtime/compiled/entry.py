"""Functions that Python calls and Numba compiles: once for a machine and an installation, and then read from disk."""

import threading
from collections.abc import Callable
from contextlib import nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, ParamSpec, TypeVar

from numba import njit

from h2n.runtime.compiled.cache import folder_for, is_whole, using
from h2n.runtime.compiled.lanes import OPTIONS
from h2n.runtime.compiled.records import numba_type

_P = ParamSpec("_P")
_R = TypeVar("_R")
# Numba's choice of folder is global.
_lock = threading.RLock()


class EntryPoint(Generic[_P, _R]):
    """A decorator. The annotations are the function's only signature, so no call can make it compile again."""

    def __init__(self, function: Callable[_P, _R]) -> None:
        self._function = function
        self._compiled: Any = None

    def __call__(self, *arguments: _P.args, **_: _P.kwargs) -> _R:
        result: _R = (self._compiled or self.load())(*arguments)
        return result

    @cached_property
    def folder(self) -> Path | None:
        return folder_for(Path(__file__).parents[3], self._function.__module__, self._function.__name__)

    @property
    def loads_quickly(self) -> bool:
        return self._compiled is not None or (self.folder is not None and is_whole(self.folder))

    def load(self) -> Any:
        with _lock:
            if self._compiled is None:
                kinds = (kind for name, kind in self._function.__annotations__.items() if name != "return")
                options = {"nogil": True, "cache": self.folder is not None, "no_cfunc_wrapper": True, **OPTIONS}
                with using(self.folder) if self.folder else nullcontext():
                    self._compiled = njit([tuple(map(numba_type, kinds))], **options)(self._function)
        return self._compiled
