"""A body arrives as it was declared, or the request fails. All else in a request counts toward the limit on headers."""

import asyncio
import json
import socket
import time
from contextlib import suppress

import pytest

from h2n_service.api.bodies import Bodies
from h2n_service.config import Config
from h2n_service.errors import Problem
from harness import Server
from tests.deploy.tools import run_tool
from tests.service.helpers import ABC, shown
from tests.service.raw_http import answer_on, code_of, connection_to, has_ended

H2C = "Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\n"
CHUNKED = "Transfer-Encoding: chunked\r\n"
JAVA = """
import java.io.ByteArrayInputStream;
import java.net.URI;
import java.net.http.*;
import java.net.http.HttpRequest.BodyPublishers;

class Caller {
    public static void main(String[] arguments) throws Exception {
        byte[] body = arguments[1].getBytes();
        var sized = BodyPublishers.ofByteArray(body);
        var chunked = BodyPublishers.ofInputStream(() -> new ByteArrayInputStream(body));
        var client = HttpClient.newHttpClient();
        for (var publisher : java.util.List.of(sized, chunked, sized)) {
            var request = HttpRequest.newBuilder(URI.create(arguments[0])).POST(publisher).build();
            System.out.println(client.send(request, HttpResponse.BodyHandlers.ofString()).body());
        }
    }
}
"""


@pytest.fixture
def api(embedded_server):
    bandit = embedded_server.api().new_bandit(ABC)
    yield bandit
    bandit.call("DELETE", f"/bandits/{bandit.name}")


@pytest.fixture
def connection(embedded_server):
    with connection_to(embedded_server) as opened:
        yield opened


@pytest.fixture(scope="module")
def keyed(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("keyed"), trainer=False, admin_key="key-for-tests") as started:
        yield started


def head(api, headers):
    return f"POST /recommend?bandit={api.name} HTTP/1.1\r\nHost: localhost\r\n{headers}\r\n".encode()


def only(item):
    return json.dumps({"only": [item], "k": 3}).encode()


def in_chunks(body, size, trailers=b""):
    parts = (body[start : start + size] for start in range(0, len(body), size))
    return b"".join(b"%x\r\n%s\r\n" % (len(part), part) for part in parts) + b"0\r\n%s\r\n" % trailers


def framed(body, is_chunked):
    return (CHUNKED, in_chunks(body, 7)) if is_chunked else (f"Content-Length: {len(body)}\r\n", body)


@pytest.mark.parametrize("upgrade", [H2C, "Connection: upgrade\r\nUpgrade: websocket\r\n"], ids=["h2c", "websocket"])
@pytest.mark.parametrize("is_chunked", [False, True], ids=["sized", "chunked"])
def test_an_upgrade_is_ignored_and_the_body_is_read_whenever_it_comes(api, connection, upgrade, is_chunked):
    for item, held_back in zip(ABC, (0, 5, 1000), strict=True):
        framing, body = framed(only(item), is_chunked)
        at = max(0, len(body) - held_back)
        connection.sendall(head(api, upgrade + framing) + body[:at])
        time.sleep(0.02)
        connection.sendall(body[at:])
        assert shown(answer_on(connection)) == [item]


def test_upgrade_requests_may_be_large_empty_pipelined_or_the_last(api, connection):
    requests = [
        (H2C, b" " * 100_000 + only("a")),
        (H2C, b""),
        ("", only("b")),
        (H2C + "Connection: close\r\n", only("c")),
    ]
    connection.sendall(
        b"".join(head(api, f"{extra}Content-Length: {len(body)}\r\n") + body for extra, body in requests)
    )
    with connection.makefile("rb") as stream:
        answers = [json.loads(each.partition(b"\r\n\r\n")[2]) for each in stream.read().split(b"HTTP/1.1 ")[1:]]
    assert [len(shown(answer)) for answer in answers] == [1] * 4
    assert [shown(answers[at]) for at in (0, 2, 3)] == [["a"], ["b"], ["c"]]


def test_javas_client_is_served(embedded_server, api, tmp_path):
    (tmp_path / "Caller.java").write_text(JAVA)
    url = f"{embedded_server.url}/recommend?bandit={api.name}"
    printed = run_tool("java", tmp_path / "Caller.java", url, json.dumps({"only": ["a", "b"], "k": 3})).stdout
    assert [sorted(shown(json.loads(line))) for line in printed.splitlines()] == [["a", "b"]] * 3


@pytest.mark.parametrize("upgrade", ["", H2C], ids=["plain", "upgrade"])
@pytest.mark.parametrize(
    ("headers", "body"),
    [
        ("Content-Length: 20\r\n", b""),
        ("Content-Length: 20\r\n", b"{}"),
        ("Content-Length: 0\r\n", only("a")),
        ("", only("a")),
        (CHUNKED, b"2\r\n{}\r\n"),
        (CHUNKED, only("a")),
        ("Transfer-Encoding: identity\r\n", only("a")),
        (CHUNKED + "Content-Length: 0\r\n", in_chunks(only("a"), 7)),
    ],
    ids=["absent", "short", "long", "undeclared", "unfinished", "no chunks", "other coding", "both"],
)
def test_a_body_that_is_not_as_declared_is_an_error_and_nothing_is_done(api, connection, upgrade, headers, body):
    connection.sendall(head(api, upgrade + headers) + body)
    connection.shutdown(socket.SHUT_WR)
    assert code_of(connection) == "malformed_request"
    api.recommend()
    assert api.stats()["rounds"] == 1


def test_a_body_that_the_http_layer_lost_is_not_read_as_empty():
    async def nothing():
        return {"type": "http.request"}

    async def read():
        await Bodies(Config()).read(nothing, 20, 100, None)

    with pytest.raises(Problem, match="Only 0 of the body's 20 bytes"):
        asyncio.run(read())


def test_a_request_for_a_tunnel_is_refused(connection):
    connection.sendall(b"CONNECT localhost:1 HTTP/1.1\r\nHost: localhost\r\n\r\n")
    assert code_of(connection) == "malformed_request"


PADDINGS = {
    "trailers": b"0\r\n" + b"X-More: %s\r\n" % (b"x" * 90) * 700,
    "one trailer": b"0\r\nX-More: " + b"x" * 70_000,
    "extensions": b"1;%s\r\n \r\n" % (b"x" * 1000) * 70,
}


@pytest.mark.parametrize("padding", PADDINGS)
def test_trailers_and_chunk_extensions_count_as_headers(api, connection, padding):
    connection.sendall(head(api, CHUNKED) + PADDINGS[padding])
    assert code_of(connection) == "head_too_large"


@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize(("line", "status"), [("GET /healthz", "ok"), ("POST /recommend", 401)])
def test_they_count_without_a_key_too_after_the_answer_is_sent(keyed, line, status, padding):
    before = keyed.metric("h2n_dropped_connections_total", reason="head")
    with connection_to(keyed) as connection:
        connection.sendall(f"{line} HTTP/1.1\r\nHost: localhost\r\n{CHUNKED}\r\n".encode())
        assert answer_on(connection)["status"] == status
        with suppress(ConnectionError):
            connection.sendall(PADDINGS[padding])
        connection.settimeout(10)
        assert has_ended(connection)
    assert keyed.metric("h2n_dropped_connections_total", reason="head") == before + 1


def test_many_small_chunks_are_no_headers_and_a_trailer_is_not_taken_for_one(api, connection):
    connection.sendall(head(api, CHUNKED) + in_chunks(b" " * 20_000 + only("b"), 1))
    assert shown(answer_on(connection)) == ["b"]
    connection.sendall(head(api, CHUNKED) + in_chunks(only("c"), 7, b"Content-Encoding: gzip\r\n"))
    assert shown(answer_on(connection)) == ["c"]
