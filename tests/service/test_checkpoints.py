"""SQLite's write-ahead log is checkpointed without losing commits, and stays small."""

import _sqlite3
import ctypes
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from ctypes import CFUNCTYPE, POINTER, c_int, c_int64, c_void_p
from types import SimpleNamespace

import pytest

from h2n_service.config import MIB, Config
from h2n_service.storage.database import open_database

OPEN = CFUNCTYPE(c_int, c_void_p, c_void_p, POINTER(c_void_p), c_int, c_void_p)
UNFETCH = CFUNCTYPE(c_int, c_void_p, c_int64, c_void_p)
# Places of pointers in sqlite3_vfs and sqlite3_io_methods, on a 64-bit machine.
OPEN_AT, UNFETCH_AT = 5, 18


@pytest.fixture
def checkpoints():
    """Calls `.pause` inside each checkpoint that has news, after it has read the log's header and before it copies.

    SQLite calls the file's xUnfetch there, so the files that are opened during the test get another one.
    """
    find = getattr(ctypes.CDLL(getattr(_sqlite3, "__file__", None)), "sqlite3_vfs_find", None)
    if find is None:
        pytest.skip("this Python does not export SQLite's functions")
    find.restype = POINTER(c_void_p)
    vfs, hooks, tables = find(None), SimpleNamespace(pause=lambda: None), []
    original = vfs[OPEN_AT]

    @UNFETCH
    def unfetch(*_):
        hooks.pause()
        return sqlite3.SQLITE_OK

    @OPEN
    def open_file(system, name, file, flags, granted):
        status = OPEN(original)(system, name, file, flags, granted)
        if flags & 0x100 and file[0]:  # SQLITE_OPEN_MAIN_DB
            tables.append((c_void_p * (UNFETCH_AT + 1))(*ctypes.cast(file[0], POINTER(c_void_p))[:UNFETCH_AT]))
            tables[-1][UNFETCH_AT] = ctypes.cast(unfetch, c_void_p)
            file[0] = ctypes.addressof(tables[-1])
        return status

    vfs[OPEN_AT] = ctypes.cast(open_file, c_void_p)
    yield hooks
    vfs[OPEN_AT] = original


@pytest.fixture
def two(tmp_path):
    """As two processes have them."""
    with ExitStack() as stack:
        config = Config(data_dir=tmp_path, database_url=None, database_timeout_seconds=30)
        databases = [stack.enter_context(open_database(config)) for _ in range(2)]
        for name in ("notes", "ballast"):
            databases[0].write(run, f"CREATE TABLE {name} (body BLOB)")
        yield databases


def run(connection, statement):
    result = connection.exec_driver_sql(statement)
    return result.all() if result.returns_rows else None


def add(database, table="notes", size=10):
    database.write(run, f"INSERT INTO {table} VALUES (randomblob({size}))")


def is_locked(database):
    with closing(sqlite3.connect(database.name, timeout=0)) as rival:
        try:
            rival.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError:
            return True
    return False


def test_a_commit_that_comes_during_a_checkpoint_is_kept(checkpoints, two):
    ours, theirs = two
    ours.read(run, "SELECT 1 FROM notes")
    add(theirs, "ballast", 200_000)
    theirs.checkpoint()
    rival = threading.Thread(target=add, args=[theirs])  # starts the log over, as all of it has been copied

    def pause():
        checkpoints.pause = lambda: None
        rival.start()
        rival.join(0.3)

    checkpoints.pause = pause
    ours.checkpoint()
    rival.join()
    for _ in range(3):
        add(theirs)
    add(theirs, "ballast", 400_000)
    theirs.checkpoint()
    for database in two:
        database.close()
    assert ours.read(run, "SELECT count(*) FROM notes") == [(4,)]
    assert ours.read(run, "PRAGMA integrity_check") == [("ok",)]


def test_every_checkpoint_holds_the_write_lock(checkpoints, two):
    seen = []
    checkpoints.pause = lambda: seen.append(is_locked(two[0]))
    for database in two * 12:
        add(database, size=MIB)
    assert len(seen) >= 3
    assert all(seen)
    assert [database.read(run, "PRAGMA wal_autocheckpoint") for database in two] == [[(0,)]] * 2
    assert two[0].write(run, "PRAGMA wal_autocheckpoint") == [(0,)]


def test_the_log_stays_small_beside_other_writers_and_reads_that_always_overlap(tmp_path, two):
    wal, done = tmp_path / "h2n.db-wal", threading.Event()

    def write(database):
        return max(add(database, size=MIB // 4) or wal.stat().st_size for _ in range(120))

    def slowly(connection):
        with connection.exec_driver_sql("SELECT name FROM sqlite_master") as rows:
            rows.fetchone()
            time.sleep(0.002)

    def read(database):
        while not done.is_set():
            database.read(slowly)

    with ThreadPoolExecutor(6) as pool:
        readers = [pool.submit(read, database) for database in two * 2]
        try:
            largest = max(pool.map(write, two))
        finally:
            done.set()
    assert [reader.result() for reader in readers] == [None] * 4
    assert largest < 24 * MIB  # of 60 that were written


def test_the_log_shrinks_after_a_large_write(tmp_path, two):
    add(two[0], size=20 * MIB)
    add(two[1])
    assert (tmp_path / "h2n.db-wal").stat().st_size <= 4 * MIB
