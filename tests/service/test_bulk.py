"""Large writes under traffic go in pieces and are applied aside. They still count whole, once and in order."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import select

from h2n import Item
from h2n_service.domain.imports import Events
from h2n_service.domain.rounds import new_round_id
from h2n_service.serving import served_catalog
from h2n_service.storage import bandits, bulk_writes, catalog, staged, tables
from harness import wait_for
from harness.shop import event, history_items
from tests.service.helpers import ABC, database_of, invalid, problem, sql
from tests.service.test_imports import labels_in_model
from tests.service.test_log import read_log

IDS = [f"i{n}" for n in range(1200)]


@pytest.fixture
def api(new_bandit):
    """It has just had a request, so its large writes go in pieces."""
    api = new_bandit(ABC, event_rewards={"purchase": 1})
    api.recommend(user_id="u", only=["a"])
    return api


@pytest.fixture
def database(server):
    with database_of(server) as opened:
        yield opened


@pytest.fixture
def bandit_id(database, api):
    return database.read(bandits.find, api.name)


def pieces(server, bandit_id):
    writes = tables.staged_writes.c
    return sorted(row[0] for row in sql(server, select(writes.pieces).where(writes.bandit_id == bandit_id)))


def priced(price, ids=IDS):
    return {"items": [{"id": each, "features": {"price": price}} for each in ids]}


def price_of(api, item_id):
    return api.call("GET", f"/items/{item_id}")["features"]["price"]


def draft_prices(database, bandit_id, price):
    return database.read(catalog.draft, bandit_id, IDS, lambda place, _: Item(IDS[place], features={"price": price}))


def cut_short(database, begin, *arguments):
    """As by a process that ended after the first piece."""
    begun = database.write(begin, *arguments)
    write = (begun if isinstance(begun, bulk_writes.Progress) else begun[1]).unfinished
    assert database.write(bulk_writes.advance, write).unfinished
    return write


def test_items_in_pieces_count_whole_and_hold_for_the_next_request(api, server, bandit_id):
    def cheap():
        return api.round(api.recommend(where={"price": {"$lt": 2}})["round_id"])["eligible"]

    assert api.call("PUT", "/items", priced(1)) == {"created": 1200, "updated": 0, "unchanged": 0}
    assert cheap() == 1200
    for last, check in (
        ({"id": "missing"}, lambda answer: problem(answer, 404, "unknown_item", "items[1200].id")),
        ({"id": "a", "colour": "red"}, lambda answer: invalid(answer, "items[1200].colour")),
        (
            {"id": "a", "features": {"price": float("nan")}},
            lambda answer: invalid(answer, "items[1200].features.price"),
        ),
    ):
        check(api.request("PATCH", "/items", {"items": [*priced(5)["items"], last]}))
    assert cheap() == 1200
    changes = {"items": priced(1, IDS[:100])["items"] + priced(2, IDS[100:])["items"]}
    assert api.call("PATCH", "/items", changes) == {"created": 0, "updated": 1100, "unchanged": 100}
    assert cheap() == 100
    assert api.call("POST", "/items/delete", {"ids": ["missing", *IDS[40:]]}) == {"deleted": 1160}
    assert (cheap(), api.stats()["items"], pieces(server, bandit_id)) == (40, 43, [11, 12, 12])


def test_rows_and_events_in_pieces_count_once(api, server, bandit_id):
    rows = [{"key": n % 1100, "item_id": "a", "reward": n % 2, "context": {"n": n}} for n in range(1200)]
    rows[700] |= {"item": {"id": "a", "categories": ["Old"], "features": {"sku": 2**70}}, "user_id": "u"}
    invalid(api.request("POST", "/log", {"rows": [*rows, rows[0] | {"reward": 2}]}), "rows[1200].reward")
    assert api.call("POST", "/log", {"rows": rows}) == {"imported": 1100, "duplicates": 100}
    logged = read_log(api, limit=2000)[1:]
    assert [each["key"] for each in logged] == list(map(str, range(1100)))
    assert logged[700]["items"][0]["categories"] == ["Old"]

    events = [event("u", n % 900, "view", event_id=n % 900) for n in range(1100)] + [event("u", "a")]
    assert api.record(events) == {"recorded": 901, "duplicates": 200, "credited": 1}
    assert history_items(api, "u") == 901
    ids = list(map(str, range(800, 1900)))
    columns = {"user_id": ["u"] * 1100, "item_id": ids, "type": ["view"] * 1100, "event_id": ids}
    assert api.call("POST", "/events/columns", columns) == {"imported": 1000, "duplicates": 100}
    stats = api.wait_until_learned(1100)  # the credited reward waits for its window
    assert (stats["learned"], labels_in_model(api), stats["rewards"], stats["events"]) == (1100, 1100, 1, 1902)
    assert pieces(server, bandit_id) == [6, 6, 6]


def test_a_write_that_was_cut_short_is_finished_by_itself_and_before_the_next(api, database, bandit_id):
    def cut_prices_short(price):
        draft = draft_prices(database, bandit_id, price)
        return cut_short(database, bulk_writes.begin_items, draft, bulk_writes.cut(draft.columns), None)

    cut_prices_short(1)
    wait_for(lambda: api.ids(only=IDS[-1:]), "the server to finish it")
    write = cut_prices_short(2)
    api.call("PATCH", "/items", priced(3, IDS[-1:]))
    assert [price_of(api, each) for each in IDS[-2:]] == [2, 3]
    assert (len(database.write(bulk_writes.advance, write).results), api.stats()["items"]) == (6, 1203)


def test_the_rest_of_an_import_that_was_cut_short_does_not_bring_an_erased_user_back(api, database, bandit_id):
    users = ["u"] * 1199 + ["kept"]
    events = Events(users, IDS, ["view"] * 1200, [1.0] * 1200, IDS, [None] * 1200)
    cut_short(database, bulk_writes.begin, bandit_id, staged.PAST_EVENTS, events, bulk_writes.cut(events))
    assert api.call("POST", "/users/delete", {"ids": ["u"]})["bandits"][api.name]["events"] == 1199
    assert [user["id"] for user in api.call("GET", "/users")["users"]] == ["kept"]
    assert not database.read(staged.read_unfinished, bandit_id)


def test_a_draft_keeps_what_another_write_changed_before_it_was_stored(api, database, bandit_id):
    api.call("PUT", "/items", priced(1))
    draft = draft_prices(database, bandit_id, 2)
    api.call("PATCH", "/items", {"items": [{"id": IDS[0], "active": False}]})
    api.call("DELETE", f"/items/{IDS[1]}")
    stored, _ = database.write(bulk_writes.begin_items, draft, [], None)
    assert (stored.count(1), stored.count(0), api.stats()["items"]) == (1, 1199, 1203)
    assert (api.call("GET", f"/items/{IDS[0]}")["active"], price_of(api, IDS[0])) == (False, 2)


def test_decisions_go_on_and_a_deletion_holds_while_a_large_change_is_clustered(own_server, monkeypatch):
    is_clustering, may_go_on, prepare = threading.Event(), threading.Event(), served_catalog._prepare

    def wait_and_prepare(copy, warm):
        if copy.bandit_id == bandit_id and not is_clustering.is_set():
            is_clustering.set()
            assert may_go_on.wait(60)
        prepare(copy, warm)

    def eligible():
        return api.round(api.recommend()["round_id"])["eligible"]

    server = own_server(trainer=False)
    api = server.api().new_bandit(ABC)
    api.recommend()
    with database_of(server) as database, ThreadPoolExecutor(1) as thread:
        bandit_id = database.read(bandits.find, api.name)
        monkeypatch.setattr(served_catalog, "_prepare", wait_and_prepare)
        writing = thread.submit(api.put_items, IDS)
        assert is_clustering.wait(60)
        during = eligible()
        database.write(catalog.store, bandit_id, ["a"], [""], [-1])
        wait_for(lambda: not api.ids(only=["a"]), "the deletion to hold", 30)
        may_go_on.set()
        writing.result()
    assert (during, eligible()) == (3, 1202)


def test_threads_may_make_ids_at_the_same_time():
    with ThreadPoolExecutor(4) as threads:
        made = list(threads.map(lambda _: [new_round_id(0) for _ in range(5000)], range(4)))
    assert len(set().union(*made)) == 20_000
