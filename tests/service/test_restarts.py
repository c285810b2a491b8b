"""A server that is killed, drained or moved loses nothing that it acknowledged."""

import json
import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import pytest

from harness import Server, is_alive, run_h2n, wait_for
from tests.service.helpers import ABC, column, play, scores

pytestmark = pytest.mark.slow

PAYS = {"a": 0.9, "b": 0.1, "c": 0.1}


def test_kill_9_under_traffic_loses_no_acknowledged_round_or_reward(tmp_path, stores):
    opened, rewarded = [], set()

    def visit_until_it_dies():
        with suppress(httpx.TransportError):
            while True:
                opened.append(round_id := api.recommend()["round_id"])
                if len(opened) % 4:
                    assert api.feedback(round_id, 0) == "recorded"  # clicks alone would wait for the window
                    rewarded.add(round_id)

    with Server(tmp_path, lease_seconds=2, **stores) as server:
        api = server.api().new_bandit(ABC)
        [trainer] = server.children()
        with ThreadPoolExecutor(6) as pool:
            visitors = [pool.submit(visit_until_it_dies) for _ in range(6)]
            try:
                wait_for(lambda: api.stats()["learned"] > 50)
            finally:
                server.kill()
        assert [visitor.result() for visitor in visitors] == [None] * 6
        wait_for(lambda: not is_alive(trainer), "the trainer to follow its server")

        server.start()
        rounds = api.call("GET", "/log", limit=10_000)["rounds"]
        assert rewarded <= {logged["round_id"] for logged in rounds if logged["items"][0]["reward"] == 0}
        assert {api.feedback(round_id, 0) for round_id in set(opened) - rewarded} <= {"recorded", "duplicate"}
        stats = api.wait_until_learned(len(opened))
        assert stats["learned"] == stats["rewards"] == len(opened)


def test_sigterm_drains_and_a_restart_gives_the_same_scores_and_goes_on_learning(tmp_path, stores):
    with Server(tmp_path, **stores) as server:
        api = server.api().new_bandit([{"id": item, "features": {"name": item}} for item in ABC], seed=0)
        for item in ABC:
            play(api, 20, PAYS, only=[item], user_id="u")
        pending = api.recommend()["round_id"]
        api.wait_until_learned(60)
        before = scores(api, user_id="u")

        body = json.dumps({"preview": True}).encode()
        with socket.create_connection(("127.0.0.1", server.port)) as connection:
            head = (
                f"POST /recommend?bandit={api.name} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
            )
            connection.sendall(head.encode())
            wait_for(lambda: server.metric("h2n_pending_requests"))
            server.process.terminate()
            wait_for(lambda: not server.is_listening())
            connection.sendall(body)
            assert connection.recv(20).startswith(b"HTTP/1.1 200")
        assert server.process.wait(60) == 0

        server.start()
        assert scores(api, user_id="u") == pytest.approx(before, abs=1e-6)
        assert api.feedback(pending, 0.5) == "recorded"
        assert api.wait_until_learned(61)["learned"] == 61
        assert scores(api, user_id="u") == pytest.approx(before, abs=0.15)


def test_a_bandit_moves_to_postgres_with_what_it_learned_and_what_it_has_yet_to(tmp_path, postgres):
    with Server(tmp_path) as embedded:
        api = embedded.api()
        api.configure(epsilon=0.1)
        api.put_items([*ABC, {"id": "映画", "categories": ["X"], "features": [1, 2], "active": False}])
        play(api, 20, PAYS, user_id="u")
        api.call("POST", "/log", {"rows": [{"key": "k", "item_id": "a", "reward": 1, "context": {"page": "home"}}]})
        api.wait_until_learned(21)

        [trainer] = embedded.children()
        os.kill(trainer, signal.SIGKILL)
        wait_for(lambda: set(embedded.children()) - {trainer}, "the server to restart its trainer")
        pending = api.recommend()["round_id"]
        api.call("PUT", "/models/pin", {"version": api.stats()["model_version"]})
        api.feedback(api.recommend()["round_id"])
        before = scores(api), [api.call("GET", path) for path in ("/items", "/log", "/bandits/default")]
        embedded.stop()

    target = {"database_url": postgres.create_database()}
    with Server(tmp_path / "replica", **target) as replica:
        assert "has: default" in run_h2n("move", "--bandit", "nope", "--data-dir", tmp_path / "data", **target).stderr
        assert "22 rounds" in run_h2n("move", "--data-dir", tmp_path / "data", **target).stdout
        api = replica.api()
        wait_for(lambda: api.request("GET", "/stats").json().get("items"))
        assert scores(api) == pytest.approx(before[0], abs=1e-6)
        assert [api.call("GET", path) for path in ("/items", "/log", "/bandits/default")] == before[1]
        assert api.feedback(pending) == "recorded"
        assert api.wait_until_learned(23)["learned"] == 23
        assert list(column(api.round(pending), "label").values()) == [1]
        again = run_h2n("move", "--data-dir", tmp_path / "data", **target)
        assert (again.returncode, "already has" in again.stderr) == (1, True)
