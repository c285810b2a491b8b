"""Whole copies of the embedded database: `h2n backup` and `h2n restore`."""

from __future__ import annotations

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from h2n_service.config import Config
from h2n_service.errors import StartupError
from h2n_service.storage.data_folder import LOCK_NAME, in_use, owning_folder
from h2n_service.storage.database import FILE_NAME, embedded_url, open_database

# SQLite would apply one of these to whatever file next has the name.
_COMPANIONS = "-wal", "-shm", "-journal"
_OWN_NAMES = FILE_NAME, LOCK_NAME, *(FILE_NAME + suffix for suffix in _COMPANIONS)


def back_up(config: Config, file: Path) -> None:
    """As of one moment. `file` changes only once the copy is whole and on disk."""
    _require_embedded(config, 'pg_dump --format=custom --file=FILE "$H2N_DATABASE_URL"')
    with _failing_as(f"cannot back up to {file}"):
        live, file = config.data_dir.resolve() / FILE_NAME, file.resolve()
        if not live.is_file():
            raise StartupError(f"there is no embedded database in {config.data_dir}; name its folder with --data-dir")
        _check_replaceable(file, live)
        with _staging(file) as copy, _opened(live, "mode=ro", config.database_timeout_seconds) as source:
            _copy(source, live, copy)
            _put(copy, file)


def restore(config: Config, file: Path) -> Path | None:
    """Returns the folder that now holds the database that was replaced, if there was one."""
    _require_embedded(config, 'pg_restore --no-owner --dbname="$H2N_DATABASE_URL" FILE, on an empty database')
    with _failing_as(f"cannot restore {file}"):
        live, file = config.data_dir.resolve() / FILE_NAME, file.resolve()
        if not file.is_file():
            raise StartupError(f"there is no file {file}")
        if live.exists() and live.samefile(file):
            raise StartupError(f"{file} is the folder's own database; name a backup")
        with owning_folder(live.parent), _staging(live) as copy:
            _copy_checked(file, copy)
            try:
                with open_database(config, embedded_url(copy.parent)):
                    pass  # migrated here, so that a failure leaves the folder as it was
            except StartupError as error:
                raise StartupError(str(error).replace(str(copy), str(file))) from None
            _check_unused(live)
            if os.name == "posix" and os.geteuid() == 0:  # or the server's user could not open it
                owner = (live if live.exists() else live.parent).stat()
                os.chown(copy, owner.st_uid, owner.st_gid)
            kept = _set_aside(live)
            _put(copy, live)
            return kept


def _require_embedded(config: Config, command: str) -> None:
    if config.database_url is not None:
        raise StartupError(
            f"H2N_DATABASE_URL is set, and this command is for the embedded database. For Postgres, run {command}."
            " For the embedded database, unset the variable"
        )


def _check_replaceable(file: Path, live: Path) -> None:
    """Only an earlier backup is."""
    is_in_a_data_folder = file.parent == live.parent or (file.parent / LOCK_NAME).exists()
    if (is_in_a_data_folder and file.name in _OWN_NAMES) or file == live.resolve() or _companions(file):
        raise StartupError(f"{file} belongs to a database that may be in use; choose another name")
    if file.exists() and not (file.is_file() and _is_empty_or_sqlite(file)):
        raise StartupError(f"{file} exists and is not a backup; name a new file")


def _is_empty_or_sqlite(file: Path) -> bool:
    with file.open("rb") as opened:
        return opened.read(16) in (b"", b"SQLite format 3\0")


def _copy_checked(file: Path, copy: Path) -> None:
    # As immutable, it can be on a read-only disk and gets no files beside it. But a log beside it would go unread.
    with _opened(file, "mode=ro" if _companions(file) else "immutable=1") as source:
        if (verdict := source.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
            raise StartupError(f"{file} is damaged: {' '.join(verdict.split())}")
        _copy(source, file, copy)


def _copy(source: sqlite3.Connection, file: Path, copy: Path) -> None:
    """One read transaction, which holds up no writer. Free pages, which may hold erased rows, are left out."""
    if not {"alembic_version", "bandits"} <= {name for (name,) in source.execute("SELECT name FROM sqlite_master")}:
        raise StartupError(f"{file} holds no database of H2N")
    copy.touch(0o600)
    source.execute("VACUUM INTO ?", [str(copy)])


def _check_unused(live: Path) -> None:
    """By programs that do not lock the folder. Closing also moves what a crash left in the log into the file."""
    try:
        with _opened(live, "mode=rw") as connection:
            connection.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT")
    except sqlite3.Error as error:  # a database that is missing or damaged is what a restore is for
        if error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_BUSY:
            raise StartupError(in_use(live.parent)) from None


def _set_aside(live: Path) -> Path | None:
    files = [path for path in (live, *_companions(live)) if path.exists()]
    if not files:
        return None
    kept = Path(mkdtemp(prefix=time.strftime("replaced-%Y%m%d-%H%M%S-"), dir=live.parent))
    for path in files:
        os.link(path, kept / path.name)  # not moved: after a crash here, a server must not find the folder empty
    _sync(kept)
    for path in _companions(live):
        path.unlink()
    _sync(live.parent)
    return kept


def _put(copy: Path, file: Path) -> None:
    with copy.open("r+b") as opened:
        os.fsync(opened.fileno())
    copy.replace(file)
    _sync(file.parent)


def _sync(folder: Path) -> None:
    with suppress(PermissionError):  # Windows does not open folders
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _companions(file: Path) -> list[Path]:
    return [path for suffix in _COMPANIONS if (path := Path(f"{file}{suffix}")).exists()]


def _opened(file: Path, options: str, timeout: float = 0) -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(f"{file.as_uri()}?{options}", timeout, uri=True))


@contextmanager
def _staging(file: Path) -> Iterator[Path]:
    """A place on the same disk, from which a rename is atomic."""
    with TemporaryDirectory(prefix=".h2n-partial-", dir=file.parent) as folder:
        yield Path(folder, FILE_NAME)


@contextmanager
def _failing_as(failure: str) -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        raise StartupError(f"{failure}: {getattr(error, 'strerror', None) or error}") from None
