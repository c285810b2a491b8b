"""Reading, importing, erasing and pruning the log, and what /stats makes of it."""

import time

import pytest
from sqlalchemy import func, insert, select, update

from h2n_service.config import Config
from h2n_service.storage import bandits, log, retention, tables
from h2n_service.storage.database import open_database
from tests.service.helpers import ABC, database_of, in_parallel, invalid, problem, prune_until, scores, shown, sql


def read_log(api, **params):
    page = api.call("GET", "/log", **params)
    rest = read_log(api, **params | {"cursor": page["next_cursor"]}) if page["next_cursor"] else []
    return page["rounds"] + rest


def test_a_round_keeps_its_items_as_they_were(new_bandit):
    api = new_bandit([{"id": "a", "categories": ["X"], "features": {"price": 3}}])
    answer = api.recommend(user_id=7, context={"device": "phone"}, exclude=["z"])
    api.put_items([{"id": "a", "features": {"price": 4}}])
    logged = api.round(answer["round_id"])
    assert (logged["user_id"], logged["filters"]["exclude"], logged["eligible"]) == ("7", ["z"], 1)
    assert (answer["items"][0] | {"categories": ["X"], "features": {"price": 3}}).items() <= logged["items"][0].items()
    assert logged.keys() == api.call("GET", "/openapi.json")["components"]["schemas"]["Round"]["properties"].keys()


def test_the_log_pages_in_order_and_by_time(new_bandit):
    api = new_bandit(ABC)
    ids = [api.recommend()["round_id"] for _ in range(25)]
    rounds = read_log(api, limit=12)
    assert [logged["round_id"] for logged in rounds] == ids
    assert read_log(api, since=rounds[5]["created_at"], until=rounds[9]["created_at"]) == rounds[5:9]


def test_a_page_is_bounded_by_its_rounds_as_they_are_read_and_not_as_they_are_stored(new_bandit, server):
    api = new_bandit([{"id": "a", "features": {f"key {n}": "x" * 200 for n in range(50)}}])
    for _ in range(30):
        api.recommend()
    with database_of(server) as database:
        page, _ = database.read(
            log.read_page, database.read(bandits.find, api.name), (0.0, ""), (0, 1e15), 100, 150_000
        )
    assert 10 < len(page) < 20
    assert max(len(row.record) for row in page) < 1000


def test_a_page_of_a_time_span_reads_a_bounded_stretch_of_the_log(new_bandit, server, monkeypatch):
    api = new_bandit(["a"])
    for n in range(20):
        api.recommend(round_id=f"span-{n}")
    early = [f"span-{n}" for n in (0, 3, 4, 19)]
    sql(server, update(tables.rounds).where(tables.rounds.c.id.in_(early)).values(created_at=50))
    monkeypatch.setattr(log, "_SCANNED_ROUNDS", 4)
    pages, after = [], (0.0, "")
    with database_of(server) as database:
        bandit_id = database.read(bandits.find, api.name)
        while after:
            page, after = database.read(log.read_page, bandit_id, after, (0, 100), 100, 1 << 20)
            pages.append([row.id.removeprefix("span-") for row in page])
    assert pages == [["0", "3"], ["4"], [], [], ["19"], []]


def test_an_import_is_learned_once_and_stays_out_of_the_live_figures(new_bandit):
    api = new_bandit([{"id": "a", "features": {"year": 1995}}, "b"], seed=0)
    rows = [{"key": n, "item_id": "ab"[n % 2], "reward": n % 2, "time": 8e8 + n} for n in range(200)]
    assert api.call("POST", "/log", {"rows": [*rows, rows[0]]}) == {"imported": 200, "duplicates": 1}
    assert api.call("POST", "/log", {"rows": rows}) == {"imported": 0, "duplicates": 200}
    stats = api.wait_until_learned(200)
    assert [stats[name] for name in ("learned", "imported", "rounds", "rewards")] == [200, 200, 0, 0]
    assert stats["mean_reward"] is None
    assert scores(api)["b"] > scores(api)["a"] + 0.5
    first = api.call("GET", "/log", limit=1)["rounds"][0]
    assert (first["key"], first["created_at"], first["items"][0]["features"]) == ("0", 8e8, {"year": 1995})


def test_importing_a_bandits_own_rounds_adds_nothing(new_bandit):
    api = new_bandit(["a"])
    row = {"key": f"{api.recommend()['round_id']}:0", "item_id": "a", "reward": 1}
    assert api.call("POST", "/log", {"rows": [row]}) == {"imported": 0, "duplicates": 1}


def test_one_bad_row_refuses_the_whole_import(new_bandit):
    api = new_bandit()
    rows = [{"key": n, "item_id": "a", "reward": n} for n in range(3)]
    invalid(api.request("POST", "/log", {"rows": rows}), "rows[2].reward")
    assert read_log(api) == []


def test_erasing_a_user_removes_their_rounds_and_no_others(new_bandit):
    api = new_bandit(["a"])
    rewarded, pending, other = (api.recommend(user_id=user)["round_id"] for user in "uuv")
    api.feedback(rewarded)
    api.call("POST", "/log", {"rows": [{"key": "k", "user_id": "u", "item_id": "a", "reward": 1}]})
    api.wait_until_learned(2)
    assert api.call("DELETE", "/users/u") == {"rounds": 3, "rewards": 2}
    problem(api.request("POST", "/feedback", {"round_id": pending, "reward": 1}), 404, "unknown_round")
    assert [logged["round_id"] for logged in read_log(api)] == [other]
    assert api.ids(user_id="u", exclude_history={}) == ["a"]
    api.call("POST", "/retrain")
    assert api.wait_until_learned(2)["learned"] == 2


def test_retention_prunes_old_rounds_but_only_after_they_are_learned(new_bandit):
    api = new_bandit(["a"], retention_days=0.2 / 86_400, default_reward=0, reward_window_seconds=2.5)
    api.recommend()
    api.recommend(only=[])
    api.recommend(defer=True)
    prune_until(api, lambda: not read_log(api))
    assert (api.stats()["rounds"], api.stats()["learned"]) == (3, 1)


def test_a_deleted_bandits_rows_are_swept_away(own_server):
    server = own_server()
    api = server.api().new_bandit(ABC)
    api.feedback(api.recommend()["round_id"])
    api.wait_until_learned(1)
    [(bandit_id,)] = sql(server, select(tables.bandits.c.id).where(tables.bandits.c.name == api.name))
    counts = select(
        *(select(func.count()).where(t.c.bandit_id == bandit_id).scalar_subquery() for t in tables.BANDIT_DATA)
    )
    assert any(sql(server, counts)[0])
    api.call("DELETE", f"/bandits/{api.name}")
    server.prune()
    assert not any(sql(server, counts)[0])


def test_an_emptied_bandit_is_left_alone_until_a_last_sweep_takes_what_came_late(tmp_path, stores):
    def left_after_sweeping(connection):
        while retention.sweep_deleted(connection, emptied):
            pass
        return [connection.scalar(select(func.count()).select_from(t)) for t in (tables.bandits, tables.placements)]

    emptied = set()
    with open_database(Config(data_dir=tmp_path, **stores)) as database:
        bandit_id = database.write(bandits.ensure, "gone")
        row = insert(tables.placements).values(bandit_id=bandit_id, name="home", body=b"{}")
        database.write(bandits.delete, bandit_id)
        for left in ([1, 0], [1, 1]):
            database.write(lambda connection: connection.execute(row).close())
            assert database.write(left_after_sweeping) == left
        database.write(lambda connection: bandits.change(connection, bandit_id, deleted_at=0))
        assert database.write(left_after_sweeping) == [0, 0]
    assert not emptied


def test_stats_add_up_to_the_traffic_and_report_both_lifts(new_bandit):
    items = [{"id": item, "categories": ["Good" if item == "a" else "Poor"]} for item in ABC]
    api = new_bandit(items, epsilon=0.5, holdout={"fraction": 0.3}, seed=0)
    assert "Too little data" in api.stats()["lift_vs_holdout"]["note"]

    def visit(user):
        answer = api.recommend(user_id=user)
        reward = 1.0 if shown(answer) == ["a"] else 0.25
        api.feedback(answer["round_id"], reward)
        return "holdout" if answer["variant"] == "holdout" else answer["items"][0]["explored"], reward

    visits = in_parallel(visit, range(200))
    stats = api.wait_until_learned(200)

    def mean(*arms):
        rewards = [reward for arm, reward in visits if arm in arms]
        return sum(rewards) / len(rewards)

    assert stats["mean_reward"] == pytest.approx(mean(True, False))
    assert stats["lift_vs_random"]["lift"] == pytest.approx(mean(False) / mean(True) - 1)
    assert stats["lift_vs_holdout"]["lift"] == pytest.approx(mean(True, False) / mean("holdout") - 1)
    assert sum(item["total_reward"] for item in stats["top_items"]) == sum(reward for _, reward in visits)
    assert {category["name"]: category["mean_reward"] for category in stats["categories"]} == {"Good": 1, "Poor": 0.25}
    assert 0 < stats["latency"]["p50"] <= stats["latency"]["p99"]
    for window in (300, 3600, 86_400, 30 * 86_400):
        timeline = api.stats(window_seconds=window)["timeline"]
        assert sum(point["rounds"] for point in timeline) == sum(point["labels"] for point in timeline) == 200
        assert 40 <= len(timeline) <= 62
        assert timeline[-1]["time"] <= time.time()
