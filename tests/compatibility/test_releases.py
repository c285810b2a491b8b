"""What any release stored opens whole in this one, with what it had learned, and goes on learning."""

import gzip
import json
import sqlite3
import time
from contextlib import closing

import pytest
from alembic import command
from sqlalchemy import MetaData, create_engine

from h2n import Bandit
from h2n_service.storage.database import alembic_config
from harness import Server, Trainer, wait_for
from harness.in_process import LocalServer
from harness.shop import catalogue, event, in_taste, items_of, purchases
from tests.compatibility.comparing import assert_kept, without_new_fields
from tests.compatibility.releases import FIRST_VISITS, RELEASES, library_scores, server_contents, server_scores
from tests.deploy.tools import VERSION

STORED = sorted(folder.name for folder in RELEASES.iterdir())
of_the_first_release = pytest.mark.parametrize("expected", ["0.1.0"], indirect=True)


@pytest.fixture(params=STORED)
def expected(request, tmp_path):
    """Also unpacks the release's files into `tmp_path`/data."""
    (tmp_path / "data").mkdir()
    for packed in (RELEASES / request.param).glob("*.gz"):
        (tmp_path / "data" / packed.stem).write_bytes(gzip.decompress(packed.read_bytes()))
    stored = json.loads((RELEASES / request.param / "expected.json").read_text(encoding="utf-8"))
    return {"visits": FIRST_VISITS, "unlearned": 1} | stored


def test_this_release_has_stored_its_files():
    assert VERSION in STORED


def test_a_saved_bandit_opens(expected, tmp_path):
    bandit = Bandit.load(tmp_path / "data/shop.h2n", device="cpu")
    assert_kept(library_scores(bandit, expected["visits"]), expected, "library_scores")
    version = bandit.recommend().model_version
    for _ in range(10):
        bandit.learn(bandit.recommend(only=["007"]), 1)
    assert bandit.recommend().model_version > version


def test_a_database_opens(expected, tmp_path, stores):
    if stores:
        with closing(sqlite3.connect(tmp_path / "data/h2n.db")) as old:
            copy_to_postgres(old, stores["database_url"])
    with Server(tmp_path, trainer=False, **stores, history_timeout_seconds=30) as server:
        api, learned = server.api(), expected["contents"]["counts"]["learned"] + expected["unlearned"]
        assert without_new_fields(server_contents(api), expected["contents"]) == expected["contents"]
        assert_kept(server_scores(api, expected["visits"]), expected, "server_scores")
        if "histories" in expected["contents"]:
            assert server.api("brief").ids(user_id="u7", k=2, exclude_history={"event": "shown"}) == ["other"]
        with Trainer(tmp_path, **stores):
            assert [api.feedback("open"), api.feedback("deferred")] == ["recorded"] * 2
            assert api.wait_until_learned(learned + 2)["learned"] == learned + 2


@of_the_first_release
def test_a_stored_log_becomes_history_by_itself(expected, tmp_path, stores):
    """The stored log is too small for neighbours, so it gets more rows like its own before the upgrade."""
    with closing(sqlite3.connect(tmp_path / "data/h2n.db")) as old, old:
        for number, bought in enumerate(purchases()):
            copy_imported_row(old, f"more-{number}", bought)
        if stores:
            copy_to_postgres(old, stores["database_url"])
    with Server(tmp_path, **stores, history_timeout_seconds=30) as server:
        api, contents = server.api(), expected["contents"]
        assert without_new_fields(api.round("open"), contents["log"][-2]) == contents["log"][-2]
        assert api.call("GET", "/bandits/default")["history_days"] == contents["settings"]["retention_days"]
        assert [(entry["item_id"], entry["source"]) for entry in api.history("u1")] == [("007", "import")]
        slots = [slot for round_ in contents["log"] if round_["user_id"] == "u7" for slot in round_["items"]]
        assert items_of(api, "u7") == [slot["id"] for slot in reversed(slots) if slot["reward"]]
        assert api.call("POST", "/log", {"rows": [{"key": "old", "item_id": "007", "reward": 1}]})["duplicates"] == 1
        api.put_items(catalogue())
        api.wait_until_learned()
        assert in_taste(api, 3, 3, only=list(range(100))) > 0.5  # a fifth of the items are


@of_the_first_release
def test_rows_that_were_imported_as_rounds_are_learned_and_recognised_beside_new_ones(expected, tmp_path, stores):
    """One is still in the trainer's inbox at the upgrade, and another has outlived its round."""
    with closing(sqlite3.connect(tmp_path / "data/h2n.db")) as old, old:
        for key in ("waiting", "pruned"):
            copy_imported_row(old, key, {"user_id": "u1", "item_id": "007", "time": 1e9})
        old.execute("UPDATE rounds SET logged_at = logged_at - 1 WHERE id = 'import:pruned'")
        [(bandit_id, logged_at)] = old.execute("SELECT bandit_id, logged_at FROM rounds WHERE id = 'import:waiting'")
        entries = json.dumps([["import:waiting", logged_at, 1]]).encode()
        old.execute("INSERT INTO tasks VALUES (NULL, ?, 1, 'imported', 1, ?)", (bandit_id, entries))
        if stores:
            copy_to_postgres(old, stores["database_url"])
    engine = create_engine(stores.get("database_url") or f"sqlite:///{tmp_path}/data/h2n.db")
    with engine.begin() as connection:
        command.upgrade(alembic_config(connection), "0002")
        connection.exec_driver_sql("DELETE FROM rounds WHERE id = 'import:pruned'")
    engine.dispose()
    with Server(tmp_path, **stores) as server:
        api, learned = server.api(), expected["contents"]["counts"]["learned"] + 1
        rows = [
            {"key": key, "user_id": "u1", "item_id": "007", "reward": 1} for key in ("old", "waiting", "pruned", "new")
        ]
        assert api.call("POST", "/log", {"rows": rows}) == {"imported": 1, "duplicates": 3}
        assert api.wait_until_learned(learned + 2)["learned"] == learned + 2
        assert {each["key"] for each in api.call("GET", "/log")["rounds"]} == {None, "old", "waiting", "new"}
        assert len(api.history("u1")) == 4
        assert api.call("DELETE", "/users/u1") == {"rounds": 3, "rewards": 3}


@of_the_first_release
def test_retired_knobs_and_the_first_holdout_are_converted(expected, tmp_path, stores):
    with closing(sqlite3.connect(tmp_path / "data/h2n.db")) as old, old:
        [(settings,)] = old.execute("SELECT settings FROM bandits WHERE name = 'default'")
        settings = json.loads(settings) | {"holdout": {"policy": "popular", "fraction": 0.5}}
        settings["advanced"] |= {"grouping": "tree", "weight_average": 0.9}
        old.execute("UPDATE bandits SET settings = ? WHERE name = 'default'", [json.dumps(settings).encode()])
        sums = {"treated labels 1": 7, "treated reward 1": 7, "holdout labels 2": 5, "holdout reward 2": 1}
        [(start,)] = old.execute("SELECT max(start) FROM summaries WHERE seconds = 21600")
        old.execute(
            "UPDATE summaries SET sums = ? WHERE seconds = 21600 AND start = ?", [json.dumps(sums).encode(), start]
        )
        [(record,)] = old.execute("SELECT record FROM rounds WHERE id = 'open'")
        old.execute("UPDATE rounds SET record = ? WHERE id = 'open'", [record[:-1] + b',"split":true}'])
        if stores:
            copy_to_postgres(old, stores["database_url"])
    with LocalServer(tmp_path, **stores) as server:
        api = server.api()
        assert api.call("GET", "/bandits/default")["advanced"] == expected["contents"]["settings"]["advanced"]
        api.feedback("open")
        api.wait_until_learned()
        lift = api.stats(window_seconds=3e9)["lift_vs_holdout"]
        assert (lift["treated_count"], lift["control_count"]) == (8, 5)


@pytest.mark.parametrize("expected", ["0.2.0"], indirect=True)
def test_stored_events_placements_and_rewards_take_todays_meaning(expected, tmp_path, stores):
    """The stored bandit is made one that has heard only of successes, and whose vectors all came inline."""
    with closing(sqlite3.connect(tmp_path / "data/h2n.db")) as old, old:
        old.execute("UPDATE placements SET body = ? WHERE name = 'cart'", [b'{"exclude":[%d]}' % 2**70])
        old.execute("UPDATE rewards SET reward = 1")
        old.execute("DELETE FROM items WHERE id IN ('a/b é', '映画')")
        if stores:
            copy_to_postgres(old, stores["database_url"])
    with LocalServer(tmp_path, **stores) as server:
        api, named = server.api(), event("u7", "映画", "wish", event_id="named")
        assert api.record([named, named | {"item_id": "1"}]) == {"recorded": 1, "duplicates": 1, "credited": 0}
        assert api.record(api.call("GET", "/events", limit=1000)["events"])["recorded"] == 0
        assert api.call("GET", "/placements/cart")["exclude"] == [str(2**70)]
        assert api.stats()["silence"] == "miss"
        assert api.put_items([{"id": "new", "features": [1, 2, 3]}])["created"] == 1


@pytest.mark.parametrize("expected", ["0.2.0"], indirect=True)
def test_events_that_were_staged_before_the_upgrade_count_once_with_their_retry(expected, tmp_path, stores):
    with closing(sqlite3.connect(tmp_path / "data/h2n.db")) as old, old:
        [(bandit,)], now = old.execute("SELECT id FROM bandits WHERE name = 'default'"), time.time()
        row = bandit, "staged", now, 1, now, "1", "view", None, False, "e", None, None, None, None
        old.execute("INSERT INTO staged_writes VALUES (?, 1, 'events', 1, 1, 0, ?)", [bandit, b"[]"])
        old.execute("INSERT INTO staged_pieces VALUES (?, 1, 0, ?)", [bandit, json.dumps([[x] for x in row]).encode()])
        if stores:
            copy_to_postgres(old, stores["database_url"])
    with LocalServer(tmp_path, **stores) as server:
        wait_for(lambda: server.api().request("GET", "/users/staged").is_success, seconds=30)
        assert server.api().record([event("staged", "1", "view", event_id="e")])["duplicates"] == 1


def copy_imported_row(database, key, event):
    names = {"id": f"import:{key}", "user_id": event["user_id"], "item_ids": json.dumps([event["item_id"]])}
    for table, where, changes in (("rounds", "id", names), ("rewards", "round_id", {"round_id": names["id"]})):
        rows = database.execute(f"SELECT * FROM {table} WHERE {where} = 'import:old'")
        row = dict(zip((column[0] for column in rows.description), rows.fetchone(), strict=True))
        row |= changes | {"created_at": event["time"]}
        database.execute(f"INSERT INTO {table} VALUES ({','.join('?' * len(row))})", list(row.values()))


def copy_to_postgres(old, url):
    """Under the schema that the release had."""
    engine, tables = create_engine(url), MetaData()
    with engine.begin() as connection:
        command.upgrade(alembic_config(connection), old.execute("SELECT * FROM alembic_version").fetchone()[0])
        tables.reflect(connection, only=lambda name, _: name != "alembic_version")
        for table in tables.sorted_tables:
            connection.execute(table.delete())  # a migration may have put a row there
            columns = [column.name for column in table.columns if column is not table.autoincrement_column]
            for row in old.execute(f"SELECT {', '.join(columns)} FROM {table.name}").fetchall():
                connection.execute(table.insert(), dict(zip(columns, row, strict=True)))
    engine.dispose()
