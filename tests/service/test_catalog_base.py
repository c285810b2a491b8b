"""A large catalogue is built into one file by the trainer, and its copies start from that."""

from dataclasses import replace

import pytest
from sqlalchemy import select, update

from h2n_service.domain import catalog_base
from h2n_service.storage import tables
from harness import Server, wait_for
from harness.shop import purchases
from tests.service.helpers import column, sql

ITEMS = [
    {
        "id": str(n),
        "categories": [f"aisle {n % 7}"],
        "features": {"title": f"tea {n % 9}"},
        "attributes": {"price": n},
        "aliases": [f"sku {n}"],
    }
    for n in range(100)
]
CALLS = (
    {"user_id": "3", "exclude": ["sku 8", "gone"]},
    {"seed_items": ["5"]},
    {"where": {"price": {"$lt": 20}}, "categories": ["aisle 1"]},
    {"objective": "revenue"},
)


@pytest.fixture
def server(own_server, monkeypatch):
    """It has learned, and is just too small for a base."""
    monkeypatch.setattr(catalog_base, "FEWEST_ITEMS", len(ITEMS) + 1)
    api = (server := own_server()).api()
    api.configure(epsilon=0, seed=0, new_items={"share": 0})
    api.put_items(ITEMS)
    api.record(purchases())
    api.wait_until_learned()
    assert not is_mapped(server)
    monkeypatch.setattr(catalog_base, "FEWEST_ITEMS", 90)
    return server


def is_mapped(server):
    return not isinstance(server.replica.bandits["default"].copy.catalog.store.ids, list)


def answers(server):
    return [column(server.api().recommend(preview=True, k=100, **call), "expected_reward") for call in CALLS]


def offered(server):
    return set(server.api().ids(k=100))


def stored_bases(server):
    return {version for (version,) in sql(server, select(tables.catalog_bases.c.version))}


def later(monkeypatch, server):
    """As if the next base were due."""
    with monkeypatch.context() as patched:
        patched.setattr(catalog_base, "_HOUR", 1e-9)
        server.train()


def test_a_replica_takes_up_the_base_and_answers_as_before_and_has_the_later_changes_after_a_restart(server):
    before = answers(server)
    server.train()
    assert is_mapped(server)
    assert answers(server) == before

    api = server.api()
    api.call("POST", "/items/delete", {"ids": ["1", "2"]})
    api.put_items([{"id": "2", "attributes": {"price": 1000}}, {"id": "new"}])
    before = answers(server)
    server.restart()
    assert is_mapped(server)
    assert answers(server) == before
    assert offered(server) == {item["id"] for item in ITEMS} - {"1"} | {"new"}
    assert server.api().ids(where={"price": {"$gt": 99}}, k=5) == ["2"]


def test_a_new_base_replaces_the_last_and_a_small_catalogue_keeps_none(server, monkeypatch):
    server.train()
    first = stored_bases(server)
    server.api().call("POST", "/items/delete", {"ids": ["1"]})
    later(monkeypatch, server)
    server.prune()
    assert len(stored_bases(server) - first) == len(stored_bases(server)) == 1
    assert len(offered(server)) == 99

    server.api().call("POST", "/items/delete", {"ids": [str(n) for n in range(60)]})
    later(monkeypatch, server)
    server.prune()
    assert not stored_bases(server)
    assert len(offered(server.restart())) == 40


@pytest.mark.parametrize("cause", ["damage", "another release", "a forgotten deletion", "other feature types"])
def test_a_base_that_cannot_be_trusted_is_passed_over_and_built_again(server, monkeypatch, cause):
    server.train()
    server.api().call("POST", "/items/delete", {"ids": ["1"]})
    if cause == "damage":
        monkeypatch.setattr("h2n_service.storage.mapped_files._NAMED_SECONDS", 0)
        sql(server, update(tables.catalog_bases).values(data=b"cut short"))
    elif cause == "another release":
        monkeypatch.setattr(catalog_base, "LAYOUT", "other")
    elif cause == "a forgotten deletion":
        sql(server, tables.items.delete().where(tables.items.c.id == "1"))
        sql(server, update(tables.bandits).values(catalog_floor=tables.bandits.c.catalog_version))
    else:
        server.api().configure(feature_types={"title": "ignore"})
        server.train()
    assert not is_mapped(server.restart())
    assert offered(server) == {item["id"] for item in ITEMS} - {"1"}
    assert ("base is damaged" in server.log) == (cause == "damage")
    later(monkeypatch, server)
    assert is_mapped(server)
    assert len(offered(server)) == 99


def test_the_more_has_changed_the_sooner_a_base_is_due(server):
    server.train()
    state = server.replica.bandits["default"].state

    def is_due(changes, minutes, **base):
        then = replace(
            state, catalog_version=state.catalog_version + changes, catalog_base=state.catalog_base._replace(**base)
        )
        return catalog_base.is_due(then, state.catalog_base.tried_at + 60 * minutes)

    assert [is_due(0, 1e6), is_due(1, 59), is_due(20, 2), is_due(20, 59, failed=True)] == [False] * 4
    assert [is_due(1, 61), is_due(20, 4), is_due(20, 61, failed=True), is_due(0, 1, basis="other")] == [True] * 4


@pytest.mark.slow
def test_real_workers_map_one_file(tmp_path):
    def files_of(pid):
        with open(f"/proc/{pid}/maps") as lines:
            return {line.split()[4] for line in lines if "-items-" in line}

    with Server(tmp_path, workers=2, history_timeout_seconds=30, database_timeout_seconds=30) as server:
        api = server.api()
        for start in range(0, catalog_base.FEWEST_ITEMS, 10_000):
            api.put_items([{"id": n, "attributes": {"price": n}} for n in range(start, start + 10_000)])
        wait_for(lambda: sum(bool(files_of(pid)) for pid in server.children()) == 2, "the base", 300, 0.5)
        assert len(set().union(*map(files_of, server.children()))) == 1
        assert sorted(api.ids(where={"price": {"$lt": 2}}, k=5)) == ["0", "1"]
