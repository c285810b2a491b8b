"""A catalogue with its tree, its terms and some columns, as one file that processes map and then change privately.

The file is a cache of objects as they lie in memory, so only the code that wrote it can read it: see `LAYOUT`.
"""

import hashlib
import io
import pickle
import sys
import threading
from collections.abc import Iterable
from mmap import mmap
from pathlib import Path
from typing import Any

import numpy as np
import torch

from h2n.catalog import Catalog
from h2n.errors import DamagedModel
from h2n.runtime.arrays import Array
from h2n.schema.settings import Settings
from h2n.schema.tuning import Tuning
from h2n.storage.archive import pack, unpack

_KIND = "catalogue"
_LOCK = type(threading.Lock())
_PLAIN_CLASSES = {"builtins.set", "collections.Counter", "collections.OrderedDict", "collections.defaultdict"}
# Differs between any two installations that might hold a catalogue differently.
_SOURCES = sorted(Path(__file__).parents[1].rglob("*.py"))
LAYOUT = hashlib.sha256(b"".join([repr(sys.version_info[:2]).encode(), *map(Path.read_bytes, _SOURCES)])).hexdigest()


def catalog_bytes(catalog: Catalog, keys: Iterable[str]) -> bytes:
    """With a column for each of `keys`. The catalogue is left packed."""
    catalog.view().matcher.columns(keys)
    catalog.store.terms()
    catalog.store.pack()
    writer = _Writer(objects := io.BytesIO())
    writer.dump(catalog)
    return pack(_KIND, {}, writer.arrays | {"objects": np.frombuffer(objects.getbuffer(), np.uint8)})


def read_catalog(data: bytes | mmap, settings: Settings, device: torch.device) -> Catalog:
    """The settings must not need a new catalogue, beside those that it was made under."""
    catalog: Catalog = _Reader(unpack(_KIND, data)[1], settings.tuning, device).load()
    return catalog


class _Writer(pickle.Pickler):
    """Sets the arrays apart, in one for each size of number, and leaves out what the reader brings along."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self._parts: dict[int, list[Array]] = {size: [np.zeros(0, f"u{size}")] for size in (1, 2, 4, 8)}
        self._ends, self._starts = dict.fromkeys(self._parts, 0), dict[int, int]()

    @property
    def arrays(self) -> dict[str, Array]:
        return {str(size): np.concatenate(parts) for size, parts in self._parts.items()}

    def persistent_id(self, value: object) -> object:
        if isinstance(value, np.ndarray):
            if id(value) not in self._starts:
                self._starts[id(value)] = self._ends[size := value.itemsize]
                self._parts[size].append(value.ravel().view(f"u{size}"))
                self._ends[size] += value.size
            return value.dtype.str, value.shape, self._starts[id(value)]
        return type(value).__name__ if isinstance(value, Tuning | torch.device | _LOCK) else None


class _Reader(pickle.Unpickler):
    def __init__(self, arrays: dict[str, Array], tuning: Tuning, device: torch.device) -> None:
        super().__init__(io.BytesIO(arrays["objects"].data))
        self._arrays, self._brought = arrays, {type(each).__name__: each for each in (tuning, device)}

    def persistent_load(self, name: Any) -> object:
        if isinstance(name, str):
            return self._brought.get(name) or threading.Lock()
        dtype, shape, start = name
        size = np.dtype(dtype).itemsize
        return np.ndarray(shape, dtype, self._arrays[str(size)], start * size)

    def find_class(self, module: str, name: str) -> Any:
        """Only a catalogue's own classes, so that reading a file runs no other code."""
        is_own = module.startswith(("h2n.catalog.", "h2n.runtime.column"))
        found = getattr(sys.modules.get(module), name, None)
        if f"{module}.{name}" in _PLAIN_CLASSES or (is_own and isinstance(found, type) and found.__module__ == module):
            return found
        raise DamagedModel(f"a catalogue holds no {module}.{name}")
