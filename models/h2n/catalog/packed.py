"""A list and an index that lie in arrays, which processes can share. Each keeps its later changes beside them."""

import marshal
from collections.abc import Iterable, Iterator, MutableMapping, Sequence
from typing import Any, Self, TypeVar
from zlib import crc32

import numpy as np

T = TypeVar("T")


class _Changeable:
    _changed: dict[Any, Any]
    _length: int

    def __len__(self) -> int:
        return self._length

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _changed=self._changed.copy())
        return twin


class PackedList(_Changeable, Sequence[T]):
    """Of strings, bytes or None."""

    def __init__(self, values: Iterable[T]) -> None:
        encoded = [marshal.dumps(value, 2) for value in values]  # type: ignore[arg-type]
        self._data, self._starts = np.frombuffer(b"".join(encoded), np.uint8), np.cumsum([0, *map(len, encoded)])
        self._changed, self._length = {}, len(encoded)

    def __getitem__(self, row: int) -> T:  # type: ignore[override]
        changed, data = self._changed, self._data.data
        value: T = changed[row] if row in changed else marshal.loads(data[self._starts.item(row) :])
        return value

    def __iter__(self) -> Iterator[T]:
        return map(self.__getitem__, range(self._length))

    def __setitem__(self, row: int, value: T) -> None:
        self._changed[row] = value

    def extend(self, values: Iterable[T]) -> None:
        for value in values:
            self._changed[self._length] = value
            self._length += 1


class PackedIndex(_Changeable, MutableMapping[str, int]):
    """The row of each id. Row 0 stands for none, in the hash table and among the changes."""

    def __init__(self, ids: PackedList[str]) -> None:
        """A row without an item has an empty id."""
        slots, self._changed, self._length = [0] * (1 << (2 * len(ids)).bit_length()), {}, 0
        for row, identifier in enumerate(ids):
            if identifier:
                slot = crc32(identifier.encode()) % len(slots)
                while slots[slot]:
                    slot = (slot + 1) % len(slots)
                slots[slot], self._length = row, self._length + 1
        self._slots, self._ids = np.array(slots, np.int32), ids

    def get(self, identifier: str, default: Any = None) -> Any:
        if (row := self._changed.get(identifier)) is None:
            slots = self._slots
            slot = crc32(str(identifier).encode()) % len(slots)  # a filter may give any value as an id
            while (row := slots.item(slot)) and self._ids[row] != identifier:
                slot = (slot + 1) % len(slots)
        return row or default

    def __getitem__(self, identifier: str) -> int:
        if row := int(self.get(identifier, 0)):
            return row
        raise KeyError(identifier)

    def __setitem__(self, identifier: str, row: int) -> None:
        self._length += identifier not in self
        self._changed[identifier] = row

    def __delitem__(self, identifier: str) -> None:
        self._length -= identifier in self
        self._changed[identifier] = 0

    def __iter__(self) -> Iterator[str]:
        yield from (each for each in self._ids if each and each not in self._changed)
        yield from (each for each, row in self._changed.items() if row)
