"""Copies in one process's memory that a write in any process of this machine makes void.

Each key hashes to a mark in shared memory. A writer changes the mark, and a copy holds only while the mark is the one
that it was made under. Keys that share a mark cost each other a miss, never a wrong answer.
"""

from __future__ import annotations

import mmap
import random
import sys
import threading
import time
import weakref
import zlib
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

if sys.platform != "win32":
    import fcntl

Key = tuple[int, str]  # the bandit's id, and a round's or a user's

_MARKS = 1 << 19
_MARK_BYTES = 4
_ENTRY_OVERHEAD = 400


def _mapped(file: BinaryIO | None) -> memoryview:
    """Shared with whoever opens that file, or without one, with the processes that are forked from this one."""
    size = _MARKS * _MARK_BYTES
    # Written out, since a store into a hole of the file would end the process on a full disk.
    while file and (missing := size - file.seek(0, 2)) > 0:
        file.write(bytes(missing))
    return memoryview(mmap.mmap(file.fileno() if file else -1, size)).cast("I")


class _Copy(NamedTuple):
    value: bytes
    place: int
    mark: int
    expires_at: float


class Copies:
    """At most `size` bytes. Those that were used least lately go first."""

    def __init__(self, path: Path | None, size: int) -> None:
        self._file = path.open("a+b", buffering=0) if path else None
        if self._file:
            weakref.finalize(self, self._file.close)
        self._marks, self._room = _mapped(self._file), size
        self._copies: OrderedDict[Key, _Copy] = OrderedDict()
        self._lock, self._turn = threading.RLock(), threading.Lock()

    def get(self, key: Key) -> bytes | None:
        with self._lock:
            copy = self._copies.get(key)
            if copy is None or self._marks[copy.place] != copy.mark or time.monotonic() > copy.expires_at:
                return None
            self._copies.move_to_end(key)
            return copy.value

    def put(self, key: Key, value: bytes, seconds: float) -> None:
        place = _place_of(key)
        self._keep(key, _Copy(value, place, self._marks[place], time.monotonic() + seconds))

    def replace(self, key: Key, expected: bytes, value: bytes, seconds: float) -> None:
        """The new copy is as old as the one that it replaces, so a write since that one was put voids it too."""
        with self._lock:
            if (copy := self._copies.get(key)) and copy.value == expected:
                self._keep(key, _Copy(value, copy.place, copy.mark, time.monotonic() + seconds))

    def void(self, keys: Iterable[Key]) -> None:
        """In every process."""
        self.extend(dict.fromkeys(keys, (b"", b"")), 0)

    def extend(self, changes: Mapping[Key, tuple[bytes, bytes]], longest: int) -> None:
        """Voids the keys, but for this process's copies that start with the first bytes. Those gain the second."""
        if not changes:
            return
        with self._writing() as is_alone:
            for key, (head, more) in changes.items():
                with self._lock:
                    value, place = self.get(key), _place_of(key)
                    self._marks[place] = mark = random.getrandbits(8 * _MARK_BYTES)
                    if is_alone and head and value and value.startswith(head) and len(value) + len(more) <= longest:
                        self._keep(key, _Copy(value + more, place, mark, self._copies[key].expires_at))
                    else:
                        self._forget(key)

    @contextmanager
    def _writing(self) -> Iterator[bool]:
        """Says whether other processes are kept out. Or one's mark could be overwritten unseen."""
        with self._turn, ExitStack() as held:
            if self._file and sys.platform != "win32":
                fcntl.lockf(self._file, fcntl.LOCK_EX)  # unlike flock, it is not shared with forked workers
                held.callback(fcntl.lockf, self._file, fcntl.LOCK_UN)
            yield sys.platform != "win32"

    def _keep(self, key: Key, copy: _Copy) -> None:
        with self._lock:
            self._forget(key)
            self._copies[key] = copy
            self._room -= _size(key, copy)
            while self._room < 0:
                self._forget(next(iter(self._copies)))

    def _forget(self, key: Key) -> None:
        if copy := self._copies.pop(key, None):
            self._room += _size(key, copy)


def _place_of(key: Key) -> int:
    return zlib.crc32(key[1].encode(), key[0] & 0xFFFFFFFF) % _MARKS


def _size(key: Key, copy: _Copy) -> int:
    return _ENTRY_OVERHEAD + len(key[1]) + len(copy.value)
