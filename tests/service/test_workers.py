"""`h2n serve --workers`: to its callers, several processes are one replica."""

import json
import os
import re
import signal
import socket
from contextlib import closing, contextmanager

import httpx
import pytest

from harness import Api, Server, is_alive, wait_for
from tests.conftest import SHARED
from tests.service.helpers import ABC, invalid, shown

pytestmark = pytest.mark.slow

RECOMMENDED = {"route": "/recommend", "status": "200"}


@pytest.fixture(scope="module")
def server(tmp_path_factory, stores):
    with Server(tmp_path_factory.mktemp("workers"), workers=2, **SHARED, **stores) as started:
        yield started


@contextmanager
def one_on_each(server, bandit):
    """Connections are dealt in turn, and each of these clients keeps its own."""
    limits = httpx.Limits(keepalive_expiry=None)
    clients = [httpx.Client(base_url=server.url, timeout=60, limits=limits, trust_env=False) for _ in range(2)]
    with closing(clients[0]), closing(clients[1]):
        for client in clients:
            client.get("/healthz")
        yield [Api(client, bandit) for client in clients]


@pytest.fixture
def pair(server):
    with one_on_each(server, server.api().new_bandit(ABC).name) as apis:
        yield apis


def history_sizes(apis, user_id):
    return [api.recommend(user_id=user_id, preview=True)["history_items"] for api in apis]


def test_what_a_user_did_on_one_worker_counts_at_once_on_the_other(server, pair):
    first, second = pair
    hits = server.metric("h2n_cache_lookups_total", kind="history", result="hit")
    assert history_sizes(pair * 2, "guest") == [0] * 4
    assert server.metric("h2n_cache_lookups_total", kind="history", result="hit") >= hits + 2

    first.record([{"user_id": "guest", "item_id": "a", "type": "view"}])
    assert history_sizes(pair, "guest") == [1, 1]
    assert second.feedback(first.recommend(user_id="guest", only=["b"])["round_id"]) == "recorded"
    assert history_sizes(pair, "guest") + history_sizes(pair, "ann") == [2, 2, 0, 0]
    first.call("POST", "/users/merge", {"from": "guest", "into": "ann"})
    assert history_sizes(pair, "guest") + history_sizes(pair, "ann") == [0, 0, 2, 2]
    second.call("DELETE", "/users/ann")
    assert history_sizes(pair, "ann") == [0, 0]


def test_a_round_that_one_worker_cached_does_not_outlive_its_erasure_on_the_other(pair):
    first, second = pair
    first.recommend(round_id="again", user_id="ann", only=["a"])
    second.call("DELETE", "/users/ann")
    second.recommend(round_id="again", only=["b"], defer=True)
    invalid(first.request("POST", "/feedback", {"round_id": "again", "item_id": "a", "reward": 1}), "item_id")


def test_a_change_holds_on_every_worker_from_the_next_call(pair):
    first, second = pair
    for item in ("d", "e", "f"):
        first.put_items([item])
        assert second.ids(only=[item]) == [item]
        first.call("PUT", "/placements/home", {"only": [item, "a"], "k": 2})
        first.call("DELETE", f"/items/{item}")
        assert second.ids(placement="home") == ["a"]
    first.configure(holdout={"fraction": 1})
    assert second.recommend(where={"colour": "red"})["variant"] == "holdout"
    assert any("'colour'" in warning for warning in first.stats()["warnings"])


def test_a_large_write_holds_on_every_worker_from_the_next_call(pair):
    first, second = pair
    assert all(api.ids() for api in pair)
    first.put_items([f"new{n}" for n in range(1200)])
    assert second.ids(only=["new1199"]) == ["new1199"]


def test_metrics_add_up_and_a_dead_child_is_replaced_without_a_counter_falling(server, pair):
    before = server.metric("h2n_requests_total", **RECOMMENDED)
    for api in (*pair, pair[0]):
        api.feedback(api.recommend()["round_id"])
    scrapes = [api.http.get("/metrics").text for api in pair]
    assert all(f'h2n_rounds_total{{bandit="{pair[0].name}",variant="bandit"}} 3.0' in text for text in scrapes)
    assert server.metric("h2n_arms_scored_count", bandit=pair[0].name) == 3
    assert server.metric("h2n_catalog_items", bandit=pair[0].name) == 3
    assert server.metric("h2n_database_up") == 1
    assert (server.metric("h2n_workers"), server.metric("h2n_worker_deaths_total")) == (2, 0)

    worker, _, trainer = children = server.children()
    for pid in (worker, trainer):
        os.kill(pid, signal.SIGKILL)
    wait_for(lambda: "A worker died" in server.log)
    with one_on_each(server, pair[0].name) as apis:
        assert all(shown(api.recommend()) for api in apis)
    assert server.metric("h2n_requests_total", **RECOMMENDED) == before + 5
    wait_for(lambda: len(set(server.children()) - set(children)) == 2, "both to be replaced")
    assert re.findall(r"A (\w+) died", server.log) in (["worker", "trainer"], ["trainer", "worker"])

    os.kill(children[1], signal.SIGKILL)
    wait_for(lambda: server.log.count("A worker died") == 2)
    assert server.metric("h2n_requests_total", **RECOMMENDED) == before + 5
    assert server.metric("h2n_database_up") == 1
    assert server.metric("h2n_worker_deaths_total") == 2


@pytest.mark.parametrize("end", ["Ctrl-C", "kill -9"])
def test_requests_are_drained_and_no_child_is_left(tmp_path, end):
    body = json.dumps({"candidates": [{"id": "a"}]}).encode()
    with Server(tmp_path, workers=2) as server:
        children = server.children()
        connections = [socket.create_connection(("127.0.0.1", server.port)) for _ in range(2)]
        for connection in connections:
            connection.sendall(
                f"POST /recommend HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n".encode()
            )
        wait_for(lambda: server.metric("h2n_pending_requests") == 2)
        if end == "kill -9":
            server.kill()
        else:
            for pid in (*children, server.pid):
                os.kill(pid, signal.SIGINT)
        wait_for(lambda: not server.is_listening())
        for connection in connections:
            with connection:
                connection.sendall(body)
                assert connection.recv(20).startswith(b"HTTP/1.1 200")
        assert server.process.wait(60) == (0 if end == "Ctrl-C" else -signal.SIGKILL)
        wait_for(lambda: not any(map(is_alive, children)), "the children to end")
        assert '"error"' not in server.log
