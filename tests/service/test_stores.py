"""Stores as others set them up: behind PgBouncer, on a disk that fills, and with unusual URLs and encodings."""

import asyncio
import sqlite3
import subprocess
import tempfile
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import psycopg
import pytest

from h2n import Item
from h2n.runtime.device import CPU
from h2n_service.config import Config
from h2n_service.domain.history import EventCall, EventRow
from h2n_service.errors import DatabaseUnavailable, StartupError
from h2n_service.serving.replica import Replica
from h2n_service.storage import bandits, catalog
from h2n_service.storage.cache import MemoryCache, open_cache
from h2n_service.storage.database import Database, database_url, open_database
from h2n_service.storage.statements import execute
from harness import Server, free_port, wait_for
from harness.in_process import LocalServer
from harness.shop import event, items_of
from tests.service.helpers import ABC, database_of, in_parallel, play, problem


def test_everything_works_through_pgbouncer_and_leaves_its_sessions_as_they_were(tmp_path, pgbouncer):
    def migrate(_):
        with open_database(Config(database_url=pgbouncer.url)):
            pass

    in_parallel(migrate, range(3))
    with LocalServer(tmp_path, database_url=pgbouncer.url) as server:
        api = server.api().new_bandit(ABC)
        play(api, 40, dict.fromkeys(ABC, 1), user_id="u")
        assert api.wait_until_learned(40)["learned"] == 40
        api.record([event("guest", "a")])
        api.call("POST", "/log", {"rows": [{"key": 1, "user_id": "guest", "item_id": "b", "reward": 1}]})
        api.call(
            "POST", "/events/columns", {"user_id": ["guest"], "item_id": ["c"], "type": ["view"], "event_id": ["e"]}
        )
        api.call("POST", "/users/merge", {"from": "guest", "into": "ann"})
        assert sorted(items_of(api, "ann")) == ABC
        assert api.call("DELETE", "/users/u")["rewards"] == 40
        assert '"level":"error"' not in server.log

        with ExitStack() as held:
            for _ in range(pgbouncer.SESSIONS):
                session = held.enter_context(psycopg.connect(pgbouncer.url))
                changed = session.execute("SELECT name FROM pg_settings WHERE source = 'session'").fetchall()
                assert set(changed) <= {("application_name",), ("client_encoding",)}  # PgBouncer's own doing
                assert session.execute("SELECT name FROM pg_prepared_statements").fetchall() == []
    with open_database(Config(database_url=pgbouncer.url)) as database:
        assert database.read(lambda connection: connection.exec_driver_sql("SHOW enable_seqscan").scalar()) == "off"


@pytest.fixture
def small_disk():
    with tempfile.TemporaryDirectory(prefix="h2n-disk-") as folder:
        if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=48m", "h2n", folder], capture_output=True).returncode:
            pytest.skip("needs the right to mount a tmpfs")
        try:
            yield Path(folder)
        finally:
            subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.fixture(params=["embedded", "postgres"])
def on_small_disk(request, small_disk):
    """The settings of a database whose tables are there."""
    if request.param == "embedded":
        return {"data_dir": small_disk}
    postgres = request.getfixturevalue("own_postgres")
    (small_disk / "tables").mkdir()
    postgres.give(small_disk / "tables")
    postgres.execute(f"CREATE TABLESPACE small LOCATION '{small_disk / 'tables'}'")
    return {"database_url": postgres.create_database("TABLESPACE small")}


@pytest.mark.slow
def test_a_full_disk_is_named_and_writing_and_learning_go_on_when_there_is_space(tmp_path, small_disk, on_small_disk):
    with Server(tmp_path, **on_small_disk) as server:
        api = server.api().new_bandit(ABC)
        rounds = [api.recommend()["round_id"] for _ in range(3)]
        api.feedback(rounds[0])
        with suppress(OSError), (small_disk / "ballast").open("wb", buffering=0) as ballast:
            while True:
                ballast.write(bytes(1 << 20))

        items = {"items": [{"id": str(number), "attributes": {"text": "x" * 1000}} for number in range(3000)]}
        assert "disk is full" in problem(api.request("PUT", "/items", items), 503, "database_unavailable")
        assert server.metric("h2n_database_errors_total", cause="disk_full") >= 1
        wait_for(lambda: server.metric("h2n_database_up") == 0, seconds=4)
        assert "The database's disk is full" in server.log
        assert api.request("POST", "/feedback", {"round_id": rounds[1], "reward": 1}).status_code in (200, 503)
        assert sorted(api.ids(k=10)) == ABC

        (small_disk / "ballast").unlink()
        assert [api.feedback(round_id) for round_id in rounds][::2] == ["duplicate", "recorded"]
        assert api.call("PUT", "/items", items)["created"] == 3000
        assert api.wait_until_learned(3)["learned"] == 3


@pytest.mark.parametrize(
    ("url", "hosts", "ports"),
    [
        ("postgres://u:a,b@one:1,two/h2n?sslmode=require", "one,two", "1,"),
        ("postgresql://u:a,b@[::1]:1,[::2]:2/h2n", "::1,::2", "1,2"),
        ("postgresql://u:a,b@one/h2n", None, None),
    ],
)
def test_a_url_may_list_hosts_as_libpq_does(url, hosts, ports):
    parsed = database_url(Config(database_url=url))
    assert (parsed.password, parsed.database) == ("a,b", "h2n")
    assert (parsed.query.get("host"), parsed.query.get("port")) == (hosts, ports)


def test_hosts_may_be_parameters_too_and_a_dead_one_is_passed_over(postgres):
    name = postgres.create_database().rpartition("/")[2]
    url = f"postgresql://h2n@/{name}?host=127.0.0.1:{free_port()}&host=127.0.0.1:{postgres.port}"
    with open_database(Config(database_url=url)) as database:
        assert database.write(bandits.ensure, "found")


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [("ssl=true", 'invalid connection option "ssl"'), ("host=127.0.0.1,127.0.0.1&port=1,2,3", "don't match")],
)
def test_a_wrong_parameter_of_the_database_url_is_named(postgres, parameters, cause):
    with pytest.raises(StartupError, match=cause), open_database(Config(database_url=f"{postgres.url()}?{parameters}")):
        pass


def test_nothing_is_read_from_a_lone_address_that_is_read_only(postgres):
    config = Config(database_url=f"{postgres.url()}?options=-c%20default_transaction_read_only=on")
    with (
        closing(Database(database_url(config), config)) as database,
        pytest.raises(DatabaseUnavailable, match="read-only"),
    ):
        database.read(bandits.find, "default")


def test_a_sql_ascii_database_holds_any_id(postgres):
    url, ids = postgres.create_database("ENCODING 'SQL_ASCII' TEMPLATE template0"), ["映画", "é\x1f", "😀"]
    with open_database(Config(database_url=url)) as database:
        bandit_id = database.write(bandits.ensure, "default")
        draft = database.read(catalog.draft, bandit_id, ids, lambda index, _: Item(ids[index]))
        database.write(catalog.store, bandit_id, *draft.columns)
        assert list(database.read(catalog.read_many, bandit_id, ids)) == ids


def test_a_new_database_in_a_narrow_encoding_is_refused(postgres):
    url = postgres.create_database("ENCODING 'LATIN1' TEMPLATE template0")
    with pytest.raises(StartupError, match=r"LATIN1.*UTF8"), open_database(Config(database_url=url)):
        pass


def test_an_old_sqlite_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(StartupError, match=r"needs 3\.35"), open_database(Config(data_dir=tmp_path)):
        pass


@pytest.mark.parametrize("parameter", ["ssl=true", "ssl_cert_reqs=none", "colour=red"])
def test_a_parameter_that_redis_does_not_take_is_named(redis, parameter):
    with pytest.raises(StartupError, match=f"H2N_REDIS_URL.*rediss://.*'{parameter.partition('=')[0]}'"):
        open_cache(Config(redis_url=f"{redis.url}?{parameter}"))
    with closing(open_cache(Config(redis_url=f"{redis.url}?client_name=h2n"))) as cache:
        assert cache.is_up()


def test_a_whole_pool_of_dropped_connections_is_renewed_within_one_call(postgres):
    config = Config(database_url=postgres.create_database())
    with open_database(config) as database, open_database(config) as other:
        with ExitStack() as pool:
            links = [pool.enter_context(database.engine.connect()) for _ in range(8)]
            sessions = [execute(link, "SELECT pg_backend_pid()")[0] for link in links]
        for session in sessions:
            other.read(execute, "SELECT pg_terminate_backend($1, 5000)", session)
        assert database.write(execute, "SELECT 1") == [(1,)]


def test_a_purchase_for_a_bandit_that_is_gone_fails_alone_in_its_commit(own_server):
    async def record(database):
        journal, [state] = Replica(Config(), database, MemoryCache(), CPU).journal, database.read(bandits.read_all)
        rows = [EventRow(own, "ann", time.time(), 1, time.time(), "a", "purchase") for own in (10**6, state.id)]
        calls = (journal.add_events(state, EventCall([row], {})) for row in rows)
        return await asyncio.gather(*calls, return_exceptions=True)

    with database_of(own_server(trainer=False)) as database:
        gone, kept = asyncio.run(record(database))
    assert (gone.code, kept.recorded) == ("unknown_bandit", 1)
