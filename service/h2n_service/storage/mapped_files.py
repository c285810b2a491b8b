"""Large artefacts as local files, so that a machine's workers fetch each once and share its memory."""

from __future__ import annotations

import io
import mmap
import os
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock

# All workers take up a new artefact within this time. A file that is mapped outlives its name.
_NAMED_SECONDS = 30.0


class MappedFiles:
    def __init__(self, parent: Path | None) -> None:
        owner = os.getuid() if hasattr(os, "getuid") else ""
        self._folder = parent / "mapped" if parent else Path(tempfile.gettempdir(), f"h2n-mapped-{owner}")
        self._owner = owner

    def open(self, name: str, fetch_into: Callable[[BinaryIO], None]) -> mmap.mmap | bytes:
        """What a caller writes to it stays its own. Where no file can be had, it gets the plain bytes."""
        with suppress(OSError, ValueError):
            self._folder.mkdir(0o700, exist_ok=True)
            if self._owner in ("", self._folder.lstat().st_uid):
                with FileLock(self._folder / "lock"):
                    self.sweep()
                    if not (path := self._folder / f"{name}.h2n").exists():
                        with (partial := self._folder / "partial.h2n").open("wb") as new:
                            fetch_into(new)
                        partial.replace(path)
                    with path.open("rb") as file:
                        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
        fetch_into(own := io.BytesIO())
        return own.getvalue()

    def discard(self, name: str) -> None:
        with suppress(OSError):
            (self._folder / f"{name}.h2n").unlink()

    def sweep(self) -> None:
        for path in self._folder.glob("*.h2n"):
            with suppress(OSError):
                if abs(time.time() - path.stat().st_mtime) > _NAMED_SECONDS:
                    path.unlink()
