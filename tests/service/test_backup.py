"""`h2n backup` and `h2n restore`, and a restore of Postgres beside a Redis that went on."""

import gzip
import os
import shutil
import sqlite3
import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from sqlalchemy import text
from typer.testing import CliRunner

from h2n.errors import H2NError
from h2n_service.cli import app
from h2n_service.config import Config
from h2n_service.storage import bandits
from h2n_service.storage.database import hold_database, open_database
from harness import Server, run_h2n, wait_for
from tests.service.helpers import ABC, shown, sql

STORED = Path(__file__).parents[1] / "compatibility/stored"


def h2n(command, file, folder, **variables):
    """In this process. Returns what it prints, or raises its error."""
    variables = {"H2N_DATABASE_URL": None, "OPENBLAS_NUM_THREADS": "1"} | variables
    arguments = [command, str(file), "--data-dir", str(folder)]
    return CliRunner().invoke(app, arguments, env=variables, catch_exceptions=False).output


def config_of(folder):
    return Config(data_dir=folder, database_url=None)


def folder_with(folder, name):
    with open_database(config_of(folder)) as database:
        database.write(bandits.ensure, name)
    return folder


def query(file, statement):
    with closing(sqlite3.connect(file)) as connection, connection:
        return [row[0] for row in connection.execute(statement)]


def names(file):
    return query(file, "SELECT name FROM bandits ORDER BY name")


def contents(folder):
    return {path.name: path.is_file() and path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def data(tmp_path):
    return folder_with(tmp_path / "data", "present")


@pytest.fixture
def backup(tmp_path):
    h2n("backup", tmp_path / "backup.db", folder_with(tmp_path / "earlier", "past"))
    return tmp_path / "backup.db"


@pytest.mark.slow
def test_a_backup_under_traffic_ends_and_restores_all_that_was_acknowledged(tmp_path):
    file, acknowledged, done = tmp_path / "copy.db", [], threading.Event()
    with Server(tmp_path) as server, ThreadPoolExecutor(1) as pool:
        api, folder = server.api().new_bandit(ABC), server.settings["data_dir"]
        sql(server, text("CREATE TABLE ballast AS SELECT randomblob(20000000)"))

        def traffic():
            while not done.is_set():
                round_id = api.recommend()["round_id"]
                api.feedback(round_id)
                acknowledged.append(round_id)

        running = pool.submit(traffic)
        try:
            wait_for(lambda: len(acknowledged) >= 10)
            before = list(acknowledged)
            assert run_h2n("backup", file, "--data-dir", folder).returncode == 0
        finally:
            done.set()
        running.result()
        assert len(acknowledged) > len(before)
        with pytest.raises(H2NError, match="in use"):
            h2n("restore", file, folder)

        later = api.recommend()["round_id"]
        server.stop()
        h2n("restore", file, folder)
        server.start()
        assert {api.feedback(round_id) for round_id in before} == {"duplicate"}
        assert api.request("GET", f"/rounds/{later}").status_code == 404
        assert api.wait_until_learned(len(before))["learned"] == api.stats()["rewards"]


def test_the_database_its_log_and_a_backup_are_for_their_owner_alone(data, backup):
    with open_database(config_of(data)):
        private = [data, backup, *data.glob("h2n.db*")]
        assert [stat.S_IMODE(path.stat().st_mode) & 0o077 for path in private] == [0] * 5


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_an_older_database_is_backed_up_unchanged_and_restored_migrated(tmp_path, data, release):
    (tmp_path / "old").mkdir()
    old, file = tmp_path / "old/h2n.db", tmp_path / "copy.db"
    old.write_bytes(stored := gzip.decompress((STORED / release / "h2n.db.gz").read_bytes()))
    h2n("backup", file, old.parent)
    assert old.read_bytes() == stored

    schema, copied = "SELECT version_num FROM alembic_version", file.read_bytes()
    current = query(data / "h2n.db", schema)
    h2n("restore", file, data)
    assert file.read_bytes() == copied
    assert (query(file, schema), query(data / "h2n.db", schema)) == (query(old, schema), current)
    assert names(data / "h2n.db") == names(old)


def test_a_backup_replaces_an_earlier_one_unless_it_fails(tmp_path, data, backup):
    h2n("backup", backup, data)
    assert names(backup) == ["present"]
    before = contents(tmp_path)
    for size, complaint in ((20_000, r"cannot back up.*malformed"), (0, "holds no database")):
        os.truncate(data / "h2n.db", size)
        with pytest.raises(H2NError, match=complaint):
            h2n("backup", backup, data)
        assert contents(tmp_path) == before


@pytest.mark.parametrize("name", ["data/h2n.db", "data/h2n.db-wal", "link", "earlier/h2n.db", "orders.csv", "data"])
def test_a_backup_replaces_nothing_else(tmp_path, data, backup, name):
    (tmp_path / "link").symlink_to(data / "h2n.db")
    (tmp_path / "orders.csv").write_text("user,item")
    before = [contents(folder) for folder in (tmp_path, data, tmp_path / "earlier")]
    with pytest.raises(H2NError, match=r"may be in use|is not a backup"):
        h2n("backup", tmp_path / name, data)
    assert [contents(folder) for folder in (tmp_path, data, tmp_path / "earlier")] == before


def test_a_folder_without_a_database_is_not_backed_up_as_empty(tmp_path):
    with pytest.raises(H2NError, match="no embedded database"):
        h2n("backup", tmp_path / "copy.db", tmp_path / "mistyped")
    assert contents(tmp_path) == {}


def overwrite_a_page(file):
    with file.open("r+b") as opened:
        opened.seek(3 * 4096)
        opened.write(b"\xff" * 4096)


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (Path.unlink, "there is no file"),
        (lambda file: file.write_text("user,item\n" * 100), "not a database"),
        (lambda file: file.write_text(""), "holds no database of H2N"),
        (lambda file: os.truncate(file, file.stat().st_size // 2), "malformed|damaged"),
        (overwrite_a_page, "malformed|damaged"),
        (
            lambda file: query(file, "UPDATE alembic_version SET version_num = '9999'"),
            r"backup\.db was .* newer release",
        ),
    ],
    ids=["missing", "text", "empty", "cut short", "overwritten", "newer"],
)
def test_a_bad_file_is_refused_and_the_folder_stays_as_it_was(data, backup, spoil, complaint):
    before = contents(data)
    spoil(backup)
    with pytest.raises(H2NError, match=complaint):
        h2n("restore", backup, data)
    assert contents(data) == before


def test_a_restore_is_refused_while_a_process_starts_or_another_program_reads(data, backup):
    with hold_database(config_of(data)), pytest.raises(H2NError, match="in use"):
        h2n("restore", backup, data)
    with closing(sqlite3.connect(data / "h2n.db")) as other:
        other.execute("SELECT 1 FROM bandits").fetchall()
        with pytest.raises(H2NError, match="in use"):
            h2n("restore", backup, data)
    assert names(data / "h2n.db") == ["present"]


def test_what_a_crash_left_in_the_log_is_kept_aside_and_not_applied_to_the_backup(tmp_path, data, backup):
    with open_database(config_of(data)) as database:
        database.write(bandits.ensure, "in-the-log")
        crashed = shutil.copytree(data, tmp_path / "crashed")
    printed = h2n("restore", backup, crashed)
    assert names(crashed / "h2n.db") == ["past"]
    (kept,) = crashed.glob("replaced-*")
    assert str(kept) in printed
    h2n("restore", kept / "h2n.db", crashed)
    assert names(crashed / "h2n.db") == ["in-the-log", "present"]


def test_a_damaged_database_and_a_missing_folder_are_restored(tmp_path, data, backup):
    (data / "h2n.db").write_bytes(b"damaged" * 1000)
    for folder in (data, tmp_path / "new"):
        h2n("restore", backup, folder)
        assert names(folder / "h2n.db") == ["past"]
    assert [path.read_bytes() for path in tmp_path.glob("*/replaced-*/h2n.db")] == [b"damaged" * 1000]


@pytest.mark.parametrize(("command", "instead"), [("backup", "pg_dump"), ("restore", "pg_restore")])
def test_with_postgres_configured_its_own_command_is_named(data, backup, command, instead):
    with pytest.raises(H2NError, match=f"H2N_DATABASE_URL is set.*{instead}"):
        h2n(command, backup, data, H2N_DATABASE_URL="postgresql://h2n@127.0.0.1:1/h2n")


@pytest.mark.slow
def test_a_history_in_redis_that_is_newer_than_the_restored_database_is_not_used(tmp_path, stores, redis):
    with Server(tmp_path, trainer=False, **stores | {"redis_url": redis.url}) as server:
        api = server.api().new_bandit(ABC)
        api.record([{"user_id": "ann", "item_id": "a", "type": "purchase"}])
        request = {"user_id": "ann", "exclude_history": {"event": "purchase"}, "k": 3}
        assert sorted(shown(api.recommend(**request))) == ["b", "c"]
        server.stop()
        sql(server, text("DELETE FROM events"))  # as it was before the purchase
        server.start()
        assert sorted(shown(api.recommend(**request))) == ABC
