"""The embedded database's folder: private to its owner, and locked while it is in use."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from h2n_service.errors import StartupError

LOCK_NAME = "h2n.lock"


@contextmanager
def using_folder_of(file: Path) -> Iterator[None]:
    """For as long as this process, or one that it forks, may open the database. Creates what is missing."""
    folder = file.parent
    with _locked(folder, is_shared=True, refusal=f"`h2n restore` is at work in {folder}; start again when it is done"):
        # Only if it is new: closing any descriptor of the file would release this process's SQLite locks.
        with _naming_errors(folder), suppress(FileExistsError):
            file.touch(0o600, exist_ok=False)  # SQLite gives -wal and -shm the same rights
        yield


@contextmanager
def owning_folder(folder: Path) -> Iterator[None]:
    """Keeps every other H2N process out."""
    with _locked(folder, is_shared=False, refusal=in_use(folder)):
        yield


def in_use(folder: Path) -> str:
    return f"the database in {folder} is in use; stop every server, trainer and other program that has it open"


@contextmanager
def _locked(folder: Path, is_shared: bool, refusal: str) -> Iterator[None]:
    with ExitStack() as stack:
        with _naming_errors(folder):
            folder.mkdir(0o700, parents=True, exist_ok=True)
            if sys.platform != "win32":  # there, an open database cannot be replaced anyway
                import fcntl

                lock = os.open(folder / LOCK_NAME, os.O_RDONLY | os.O_CREAT, 0o644)
                stack.callback(os.close, lock)
                try:
                    fcntl.flock(lock, fcntl.LOCK_NB | (fcntl.LOCK_SH if is_shared else fcntl.LOCK_EX))
                except BlockingIOError:
                    raise StartupError(refusal) from None
        yield


@contextmanager
def _naming_errors(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StartupError(f"cannot use {folder} as the data folder: {error.strerror}") from None
