"""Clients that stall, or send or open too much, hold up nobody else and are ended."""

import time
from contextlib import ExitStack, contextmanager

import pytest

from harness import Server, wait_for
from tests.service.helpers import ABC, problem
from tests.service.raw_http import code_of, connection_to, has_ended

TIMEOUT, KEEP_ALIVE, CONNECTIONS, ROOM = 3, 4, 600, 500_000
HEAD = b"POST /recommend HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"


@contextmanager
def start(folder, workers):
    settings = {"request_timeout_seconds": TIMEOUT, "keep_alive_seconds": KEEP_ALIVE, "max_connections": CONNECTIONS}
    with Server(folder, trainer=False, workers=workers, max_pending_bytes=ROOM, **settings) as server:
        server.api().put_items(ABC)
        yield server


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    with start(tmp_path_factory.mktemp("alone"), 1) as started:
        yield started


@pytest.fixture
def supervised(tmp_path):
    with start(tmp_path, 2) as started:
        yield started


@pytest.fixture
def connect():
    def send(server, data):
        connection = stack.enter_context(connection_to(server))
        connection.sendall(data)
        return connection

    with ExitStack() as stack:
        yield send


@pytest.mark.parametrize("kind", ["alone", "supervised"])
def test_others_are_served_while_bodies_and_heads_stall_and_all_of_those_time_out(request, connect, kind):
    server = request.getfixturevalue(kind)
    began = time.monotonic()
    in_body = [connect(server, HEAD % 100 + b"{") for _ in range(256 * server.workers)]
    in_head = [connect(server, HEAD[:30]) for _ in range(64)]
    silent, refused = connect(server, b""), connect(server, HEAD % 10**9)
    assert code_of(refused) == "body_too_large"
    refused.sendall(b"more")
    assert all(server.api().recommend()["items"] for _ in range(5))
    assert server.metric("h2n_shed_requests_total") == 0

    assert {code_of(connection) for connection in in_head + in_body} == {"request_timeout"}
    assert time.monotonic() - began > TIMEOUT
    assert all(map(has_ended, [*in_head, *in_body, silent, refused]))
    assert server.metric("h2n_dropped_connections_total", reason="head") == len(in_head)
    assert server.metric("h2n_pending_requests") == 0


def test_bodies_share_their_bytes_and_a_stalled_one_gives_way(alone, connect):
    large = b" " * 100_000 + b"{}"

    def refusal():
        """Whichever of the two the server reads second is refused, so this may take several tries."""
        stalled = connect(alone, HEAD % 10**7 + b" " * ROOM)
        time.sleep(0.2)
        response = alone.http.post("/recommend", content=large)
        return stalled.close() if response.is_success else (stalled, response)

    stalled, response = wait_for(refusal)
    problem(response, 429, "overloaded")
    assert alone.api().recommend()["items"]
    wait_for(lambda: alone.http.post("/recommend", content=large).is_success, interval=0.2)
    assert code_of(stalled) == "request_timeout"


def test_an_endless_head_is_refused(alone, connect):
    assert code_of(connect(alone, b"GET /stats?placement=" + b"x" * 66_000)) == "head_too_large"
    assert alone.http.get("/stats", headers={"Cookie": "x" * 32_000}).is_success


def test_a_client_that_reads_no_answers_is_dropped(alone, connect):
    connect(alone, b"GET /docs/swagger-ui-bundle.js HTTP/1.1\r\nHost: localhost\r\n\r\n" * 20)
    assert alone.api().recommend()["items"]
    wait_for(lambda: alone.metric("h2n_dropped_connections_total", reason="unread") == 1, interval=0.3)


def test_at_the_limit_on_connections_the_longest_waiting_make_room(alone, connect):
    idle = [connect(alone, b"") for _ in range(CONNECTIONS + 50)]
    assert alone.metric("h2n_dropped_connections_total", reason="crowded") >= 50
    assert has_ended(idle[0])
