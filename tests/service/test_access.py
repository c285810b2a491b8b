"""Keys, limits on bodies, overload, metrics and logs."""

import json
import socket
import sqlite3
from contextlib import ExitStack, closing

import httpx
import pytest

from harness import Api, Server, wait_for
from tests.service.helpers import ABC, problem

CLIENT, ADMIN = "client-key-for-tests", "admin-key-for-tests"
PENDING = 4


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    limits = {"max_body_bytes": 1000, "max_pending_requests": PENDING, "max_k": 2}
    with Server(
        tmp_path_factory.mktemp("guarded"), trainer=False, api_key=CLIENT + "\n", admin_key=ADMIN, **limits
    ) as started:
        started.api().put_items(ABC)
        yield started


def send(server, key, method, path, **options):
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    with httpx.Client(trust_env=False) as http:
        return http.request(method, server.url + path, headers=headers, **options)


def start_request(server, length, sent):
    """A /recommend whose body is only partly sent."""
    connection = socket.create_connection(("127.0.0.1", server.port))
    head = (
        f"POST /recommend HTTP/1.1\r\nHost: h2n\r\nAuthorization: Bearer {CLIENT}\r\nContent-Length: {length}\r\n\r\n"
    )
    connection.sendall(head.encode() + b" " * sent)
    return connection


def test_every_route_but_the_probes_needs_its_key(guarded):
    public = set()
    with httpx.Client(base_url=guarded.url, trust_env=False) as http:
        for path, operations in http.get("/openapi.json").json()["paths"].items():
            for method, operation in operations.items():
                url = path.format(id="x", name="x", version=1)
                if "security" not in operation:
                    public.add(path)
                    continue
                for key in ("", "wrong"):
                    response = http.request(method, url, headers={"Authorization": f"Bearer {key}".strip()})
                    problem(response, 401, "unauthorized")
                    assert response.headers["www-authenticate"] == "Bearer"
                response = http.request(method, url, headers={"Authorization": f"bearer {CLIENT}"})
                assert (response.status_code == 403) == ("serve" not in operation["x-scopes"]), path
        assert public == {"/healthz", "/readyz", "/metrics"}
        assert all(http.get(path).is_success for path in (*public, "/docs", "/dashboard"))


def test_the_client_key_cannot_read_a_round_named_like_a_client_route(guarded):
    guarded.api().recommend(round_id="r/impressions")
    problem(send(guarded, CLIENT, "GET", "/rounds/r/impressions"), 403, "forbidden")


def test_a_body_past_the_limit_is_refused_before_it_is_read(guarded):
    with start_request(guarded, 10**9, 0) as connection:
        assert connection.recv(20).startswith(b"HTTP/1.1 413")
    chunks = iter([b" " * 600, b" " * 600, b"{}"])
    problem(guarded.http.put("/items", content=chunks), 413, "body_too_large")
    problem(guarded.api().request("POST", "/recommend", {"k": 3}), 422, "invalid_input", "k")


def test_overload_is_shed_at_once_and_the_server_recovers(guarded):
    api, shed = guarded.api(), guarded.metric("h2n_shed_requests_total")
    with ExitStack() as stack:
        late = stack.enter_context(start_request(guarded, 1, 0))
        # While another writer has the database, requests keep their places.
        rival = stack.enter_context(closing(sqlite3.connect(guarded.settings["data_dir"] / "h2n.db")))
        rival.execute("BEGIN IMMEDIATE")
        for _ in range(PENDING):
            stack.enter_context(start_request(guarded, 0, 0))
        wait_for(lambda: guarded.metric("h2n_pending_requests") == PENDING + 1)
        response = api.request("POST", "/recommend", {"k": 1})
        problem(response, 429, "overloaded")
        assert response.headers["retry-after"] == "1"
        late.sendall(b" ")
        assert late.recv(20).startswith(b"HTTP/1.1 429")
        assert guarded.is_ready()
    wait_for(lambda: guarded.metric("h2n_pending_requests") == 0)
    assert api.recommend()["items"]
    assert guarded.metric("h2n_shed_requests_total") == shed + 2


def test_metrics_count_requests_stages_and_rewards_and_show_a_missing_trainer(guarded):
    api = guarded.api().new_bandit(ABC)
    before = guarded.metric("h2n_requests_total", route="/feedback", status="200")
    round_id = api.recommend()["round_id"]
    assert [api.feedback(round_id), api.feedback(round_id)] == ["recorded", "duplicate"]
    api.round(round_id)
    assert guarded.metric("h2n_requests_total", route="/feedback", status="200") == before + 2
    assert guarded.metric("h2n_requests_total", route="/rounds/{id}", status="200")
    assert guarded.metric("h2n_rewards_total", bandit=api.name, status="duplicate") == 1
    assert guarded.metric("h2n_arms_scored_sum", bandit=api.name) == 3
    assert all(guarded.metric("h2n_stage_seconds_count", stage=stage) for stage in ("decide", "commit_rounds"))
    assert wait_for(lambda: guarded.metric("h2n_training_lag_seconds", bandit=api.name)) > 0  # from the next poll on
    assert guarded.metric("h2n_trainer_up") == 0
    assert (api.stats()["rewards"], api.stats()["unlearned"]) == (1, 1)
    api.call("DELETE", f"/bandits/{api.name}")
    assert guarded.metric("h2n_training_lag_seconds", bandit=api.name) == 0


def test_the_examples_in_the_openapi_document_work(guarded):
    schemas = guarded.http.get("/openapi.json").json()["components"]["schemas"]
    api = guarded.api().new_bandit()
    steps = [("PUT", "/items", "Items"), ("POST", "/recommend", "Recommend"), ("POST", "/log", "Log")]
    steps += [
        ("POST", "/retrain", "Retrain"),
        ("PUT", f"/bandits/{api.name}", "Settings"),
        ("POST", "/feedback", "Feedback"),
    ]
    answers = [api.call(method, path, schemas[f"{name}Body"]["examples"][0]) for method, path, name in steps]
    assert answers[-1]["status"] == "recorded"


def test_logs_are_json_and_hold_no_key(guarded):
    Api(guarded.http, ADMIN).request("GET", "/stats")
    assert all({"time", "level", "message"} <= json.loads(line).keys() for line in guarded.log.splitlines())
    assert guarded.url in guarded.log
    assert ADMIN not in guarded.log
