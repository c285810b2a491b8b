"""Large bodies are parsed and stored by a helper process, which may end or hang at any moment."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from h2n_service.api import bulk
from h2n_service.errors import Problem
from h2n_service.storage import helper
from harness import Server, wait_for
from harness.process import is_alive
from harness.shop import event, history_items
from tests.service.helpers import invalid, problem


def items(price, count=2000):
    return {"items": [{"id": f"item-{n}", "features": {"price": price}} for n in range(count)]}


def helper_of(server):
    return server.replica.bulk.helper.start().pid


def test_each_bulk_route_answers_and_refuses_without_parsing_in_the_server(own_server, monkeypatch):
    api = own_server().api().new_bandit(["a"])
    api.record([event("u", "a")])
    assert history_items(api, "u") == 1  # which is now cached
    monkeypatch.delattr(bulk, "read_document")
    ids = [f"{n:040}" for n in range(2000)]
    rows = [{"key": each, "item_id": "a", "reward": 1} for each in ids]
    for method, path, body, answer in (
        ("PUT", "/items", items(1), {"created": 2000, "updated": 0, "unchanged": 0}),
        ("PATCH", "/items", items(2), {"created": 0, "updated": 2000, "unchanged": 0}),
        ("POST", "/items/merge", items(2), {"created": 0, "updated": 0, "unchanged": 2000, "reactivated": 0}),
        ("POST", "/items/delete", {"ids": ["item-0", *ids]}, {"deleted": 1}),
        ("POST", "/log", {"rows": rows}, {"imported": 2000, "duplicates": 0}),
        ("POST", "/events", {"events": [event("u", n) for n in ids[:900]]}, {"recorded": 900}),
    ):
        assert api.call(method, path, body).items() >= answer.items()
    assert history_items(api, "u") == 901
    assert api.ids(only=["item-0", "item-1"], where={"price": 2}, k=2) == ["item-1"]
    problem(api.request("PATCH", "/items", items(3)), 404, "unknown_item", "items[0].id")
    invalid(api.request("POST", "/log", {"rows": [*rows, {"key": 1}]}), "rows[2000].item_id")
    invalid(api.request("POST", "/log", {"rows": [*rows, rows[0] | {"reward": 2}]}), "rows[2000].reward")


@pytest.mark.parametrize("ending", ["is killed", "hangs"])
def test_a_helper_that_fails_in_a_call_gives_503_and_the_next_call_has_another(own_server, ending):
    server = own_server()
    api, first = server.api(), helper_of(server)
    os.kill(first, signal.SIGSTOP)
    with ThreadPoolExecutor(1) as thread, pytest.MonkeyPatch.context() as patch:
        patch.setattr("h2n_service.serving.sql._BULK_FACTOR", 0.01 if ending == "hangs" else 1)
        writing = thread.submit(api.request, "PUT", "/items", items(1))
        if ending == "is killed":
            wait_for(server.replica.bulk.helper._calling.locked)
            assert api.call("PUT", "/items", items(1, 1))["created"] == 1  # a small one does not wait for it
            os.kill(first, signal.SIGKILL)
        problem(writing.result(), 503, "database_unavailable" if ending == "hangs" else "not_ready")
    wait_for(lambda: not is_alive(first))
    api.call("PUT", "/items", items(1))
    assert api.stats()["items"] == 2000


def test_an_erasure_waits_for_events_that_came_before_it_and_wait_for_the_helper(own_server):
    server = own_server()
    api, pid = server.api(), helper_of(server)
    os.kill(pid, signal.SIGSTOP)
    with ThreadPoolExecutor(2) as threads:
        recording = threads.submit(api.record, [event("u", f"{n:040}") for n in range(900)])
        wait_for(server.replica.bulk.helper._calling.locked)
        erasing = threads.submit(api.call, "DELETE", "/users/u")
        is_done_early = wait([erasing], 0.5).done
        os.kill(pid, signal.SIGCONT)
    assert (recording.result()["recorded"], is_done_early) == (900, set())
    assert erasing.result()["rounds"] == 0
    problem(api.request("GET", "/users/u"), 404, "unknown_user")


def test_a_fault_in_a_job_is_no_reason_to_retry_or_to_start_another_helper(own_server):
    own = own_server().replica.bulk.helper
    pid = own.start().pid
    with pytest.raises(Problem) as raised:
        own.call(len)
    assert (raised.value.status, own.start().pid) == (500, pid)


def test_an_idle_helper_ends(own_server, monkeypatch):
    server = own_server()
    server.api().call("PUT", "/items", items(1))
    pid = helper_of(server)
    monkeypatch.setattr(helper, "_IDLE_SECONDS", 0)
    wait_for(lambda: not is_alive(pid))
    assert server.api().call("PUT", "/items", items(2))["updated"] == 2000


@pytest.mark.slow
def test_a_helper_ends_with_a_server_that_is_killed(tmp_path):
    with Server(tmp_path, trainer=False) as server:
        server.api().call("PUT", "/items", items(1))
        (pid,) = server.children()
        server.kill()
        wait_for(lambda: not is_alive(pid))
