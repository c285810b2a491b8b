"""An imported row is stored once, and is still a round of the log, a label and an entry of history."""

import time
from dataclasses import replace
from functools import partial

import pytest
from sqlalchemy import func, select

from h2n_service.domain.imports import hash_keys
from h2n_service.storage import bandits, import_retention, imported_rows, tables
from tests.internals.probes import (
    open_model,
)
from tests.service.helpers import ABC, database_of, in_parallel, invalid, problem, prune_until, sql
from tests.service.test_log import read_log


def row(key, **fields):
    return {"key": str(key), "item_id": "a", "reward": 1, **fields}


def post(api, *rows):
    return api.call("POST", "/log", {"rows": rows})


def stored(server, api, *names):
    bandit = select(tables.bandits.c.id).where(tables.bandits.c.name == api.name).scalar_subquery()
    counts = (select(func.count()).where(getattr(tables, name).c.bandit_id == bandit) for name in names)
    return list(sql(server, select(*(count.scalar_subquery() for count in counts)))[0])


def labels_in_model(api):
    return open_model(api, api.wait_until_learned()["model_version"]).labels_learned


def test_a_row_is_stored_once_and_keeps_its_item_as_it_was(new_bandit, server):
    api = new_bandit([{"id": "a", "features": {"price": 3}}])
    inline = {"id": "a", "categories": ["Old"]}
    post(api, row(1, context={"device": "phone"}, probability=0.5), row(2), row(3, item=inline), row(4, item=inline))
    api.put_items([{"id": "a", "features": {"price": 4}}])
    post(api, row(5, reward=0.5), row(6, item_id="unknown"))
    api.call("POST", "/items/delete", {"ids": ["a"]})
    top = api.wait_until_learned(6)["top_items"]
    assert {item["id"]: item["total_reward"] for item in top} == {"a": 4.5, "unknown": 1}
    rounds = read_log(api)
    assert [(each["items"][0]["categories"], each["items"][0]["features"]) for each in rounds] == [
        *[([], {"price": 3})] * 2,
        *[(["Old"], None)] * 2,
        ([], {"price": 4}),
        ([], None),
    ]
    assert (rounds[0]["context"], rounds[0]["items"][0]["probability"]) == ({"device": "phone"}, 0.5)
    assert [api.round(each["round_id"]) for each in rounds] == rounds
    problem(api.request("GET", "/rounds/import:7"), 404, "unknown_round")
    assert stored(server, api, "events", "imported_items", "rounds", "rewards", "labels") == [6, 4, 0, 0, 0]


@pytest.mark.parametrize("limit", [1, 7, 100])
def test_imported_rows_and_served_rounds_page_as_one_log(new_bandit, limit):
    api, ids = new_bandit(ABC), []
    for call in range(3):
        post(api, *(row(f"{call}-{9 - n}", time=n, user_id=f"u{n % 4}") for n in range(12)))
        ids += [f"import:{call}-{9 - n}" for n in range(12) if n % 4] + [api.recommend()["round_id"]]
    api.call("DELETE", "/users/u0")
    assert [each["round_id"] for each in read_log(api, limit=limit)] == ids
    assert [each["key"] for each in read_log(api, limit=limit, since=11, until=12)] == ["0--2", "1--2", "2--2"]


def test_a_page_of_a_time_span_reads_a_bounded_stretch_of_the_imports(new_bandit, server, monkeypatch):
    api = new_bandit()
    post(api, *(row(n, time=50 if n in (0, 29) else 500) for n in range(30)))
    monkeypatch.setattr(imported_rows, "_SCANNED_ROWS", 10)
    pages, after = [], (0.0, "")
    with database_of(server) as database:
        bandit_id = database.read(bandits.find, api.name)
        while after:
            page, after = database.read(imported_rows.read_page, bandit_id, after, (0, 100), 100, 1 << 20)
            pages.append([each.id for each, _ in page])
    assert pages == [["import:0"], [], ["import:29"]]


def test_calls_that_race_with_the_same_keys_count_each_once(new_bandit):
    api = new_bandit(ABC)
    answers = in_parallel(lambda start: post(api, *map(row, range(start, start + 40))), range(0, 80, 10))
    assert sum(answer["imported"] for answer in answers) == len(read_log(api)) == 110
    assert api.wait_until_learned(110)["learned"] == labels_in_model(api) == 110


def test_keys_with_one_hash_are_told_apart(new_bandit):
    api, keys = new_bandit(), ["prefix-aplumless", "prefix-abuckeroo"]
    assert len(set(hash_keys(1, keys))) == 1
    assert [post(api, row(key, item_id=key))["imported"] for key in keys * 2] == [1, 1, 0, 0]
    assert [api.round(f"import:{key}")["items"][0]["id"] for key in keys] == keys


def test_rows_follow_a_merge_and_an_erasure_takes_their_contexts(new_bandit, server):
    api = new_bandit(ABC)
    rows = [row(user, user_id=user, time=5, context={"of": user}) for user in ("guest", "u", "other")]
    post(api, *rows)
    assert api.call("POST", "/users/merge", {"from": "guest", "into": "u"}) == {"events": 1, "rounds": 1}
    assert api.round("import:guest")["user_id"] == "u"
    assert post(api, *rows)["imported"] == 0
    assert api.call("DELETE", "/users/u") == {"rounds": 2, "rewards": 2}
    assert stored(server, api, "events", "import_details") == [1, 1]
    assert [each["context"] for each in read_log(api)] == [{"of": "other"}]


def test_a_rebuild_takes_imports_and_rewards_but_not_an_excluded_time(new_bandit):
    api = new_bandit(ABC)
    post(api, *(row(n, time=n, reward=n % 2) for n in range(10)))
    api.feedback(api.recommend()["round_id"])
    post(api, row("last", time=100))
    assert api.wait_until_learned(12)["learned"] == labels_in_model(api) == 12
    api.call("POST", "/retrain", {"exclude": [{"since": 2, "until": 5}]})
    assert labels_in_model(api) == 9


def test_a_row_leaves_the_log_and_goes_whole_with_the_histories(new_bandit, server):
    api, names = new_bandit(ABC, retention_days=0.2 / 86_400), ("events", "imports", "import_details", "imported_items")
    post(api, row(1, user_id="u", context={"device": "phone"}))
    api.wait_until_learned(1)
    prune_until(api, lambda: not read_log(api), "the log to be pruned")
    assert stored(server, api, *names) == [1, 1, 1, 1]
    problem(api.request("GET", "/rounds/import:1"), 404, "unknown_round")
    assert api.stats()["learned"] == len(api.history("u")) == 1
    api.configure(history_days=0.2 / 86_400)
    prune_until(api, lambda: not any(stored(server, api, *names)), "the history to be pruned")


def test_a_large_import_leaves_the_histories_a_page_at_a_time(new_bandit, server, monkeypatch):
    api = new_bandit()
    post(api, *map(row, range(5)))
    api.wait_until_learned(5)
    monkeypatch.setattr(import_retention, "_ROWS", 2)
    with database_of(server) as database:
        state = database.read(bandits.read, database.read(bandits.find, api.name))
        state = replace(state, settings=replace(state.settings, retention_days=1e-9, history_days=1e-9))
        state = replace(state, pruned_at=time.time())
        steps = iter(partial(database.write, import_retention.prune, state), False)
        left = [stored(server, api, "events", "imports") for _ in steps]
    assert left == [[5, 1], [3, 1], [1, 1], [0, 0]]


def test_columns_of_events_count_once_beside_single_events(new_bandit):
    api = new_bandit()
    api.record([{"user_id": "u", "item_id": "a", "type": "view", "event_id": "1"}])
    columns = {"user_id": ["u"] * 4, "item_id": list("abbd"), "type": ["view"] * 4, "event_id": list("1223")}
    columns |= {"time": [1, 2, 3, None], "basket_id": [None, "b", None, None]}
    assert api.call("POST", "/events/columns", columns) == {"imported": 2, "duplicates": 2}
    entries = [(each["item_id"], each["basket_id"]) for each in api.history("u")]
    assert (entries, api.stats()["events"]) == ([("d", None), ("a", None), ("b", "b")], 3)


def test_one_bad_cell_refuses_all_columns_and_is_named(new_bandit):
    api = new_bandit()
    log = {"key": ["1", "2"], "item_id": ["a", "a"], "reward": [1, 1]}
    events = {"user_id": ["u", "u"], "item_id": ["a", "a"], "type": ["view", "view"], "event_id": ["1", "2"]}
    for path, body, field in (
        ("/log", log | {"reward": [1]}, "reward"),
        ("/log", log | {"reward": [1, 2]}, "rows[1].reward"),
        ("/log", log | {"reward": [1, float("nan")]}, "reward[1]"),
        ("/log", log | {"user_id": [None, ""]}, "rows[1].user_id"),
        ("/log", log | {"item_id": ["a", "a\0"]}, "rows[1].item_id"),
        ("/log", log | {"item_id": ["a", "\ud800"]}, "rows[1].item_id"),
        ("/log", log | {"context": [[1], [1, 2]]}, "rows[1].context"),
        ("/log", {name: cells * 5001 for name, cells in log.items()}, "key"),
        ("/events", events | {"type": ["view", "wish"]}, "rows[1].type"),
        ("/events", events | {"time": [1, time.time() + 200_000]}, "rows[1].time"),
        ("/events", events | {"event_id": ["1", "x" * 257]}, "rows[1].event_id"),
    ):
        invalid(api.request("POST", f"{path}/columns", body), field)
    assert api.stats()["imported"] == api.stats()["events"] == 0
