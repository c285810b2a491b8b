"""Whatever the network loses, a call counts once."""

import json
import socket
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from h2n_service.client import Client, NoAnswer, Refused
from harness import Server, wait_for
from tests.client.lossy import LossyProxy

RECORDED = (200, {}, b'{"status": "recorded", "round_id": "r"}')
LOSSES = ["reply", "request", "gateway"]


def problem(status, code, **headers):
    body = json.dumps({"code": code, "detail": "Why."}).encode()
    return status, {name.replace("_", "-"): value for name, value in headers.items()}, body


@pytest.fixture
def proxy(server):
    with LossyProxy(server.url) as started:
        yield started


@pytest.fixture
def mock():
    with LossyProxy() as started:
        yield started


def test_a_recommendation_opens_one_round(new_bandit, proxy):
    bandit = new_bandit(["a", "b"])
    with Client(proxy.url, bandit=bandit.name, timeout=60) as client:
        proxy.faults = list(LOSSES)
        answer = client.recommend(only=iter(["a"]))
        assert [logged.round_id for logged in client.log()] == [answer.round_id]
    assert answer.ids == ["a"]


def test_a_summed_reward_is_added_once(new_bandit, proxy):
    bandit = new_bandit(["a"], reward_aggregation="sum")
    round_id = bandit.recommend()["round_id"]
    with Client(proxy.url, bandit=bandit.name, timeout=60) as client:
        proxy.faults = list(LOSSES)
        assert client.feedback(round_id, reward=0.25).status == "duplicate"
        assert client.feedback(round_id, reward=0.25).status == "recorded"
        assert client.round(round_id).items[0].reward == 0.5


def test_a_retried_purchase_is_not_credited_to_a_newer_round_as_well(new_bandit, proxy):
    bandit = new_bandit(["a"])
    bandit.recommend(user_id="u")
    proxy.faults, proxy.after_fault = ["reply"], lambda: bandit.recommend(user_id="u")
    with Client(proxy.url, bandit=bandit.name, timeout=60) as client:
        client.feedback(user_id="u", item_id="a", reward=1)
        assert [logged.items[0].reward for logged in client.log()] == [1, None]


def test_rows_without_keys_are_imported_once(new_bandit, proxy):
    with Client(proxy.url, bandit=new_bandit().name, timeout=60) as client:
        proxy.faults = list(LOSSES)
        client.fit([{"item_id": "a", "reward": 1}] * 2)
        assert len(list(client.log())) == 2


def test_events_without_ids_are_recorded_once(new_bandit, proxy):
    with Client(proxy.url, bandit=new_bandit().name, timeout=60) as client:
        proxy.faults = list(LOSSES)
        client.record([{"user_id": "u", "item_id": "a", "type": "view"}] * 2)
        assert len(list(client.events())) == 2


def test_only_the_passing_failures_of_a_batch_go_again_under_the_same_round_ids(mock):
    answer = {"round_id": "r", "items": [], "selected_categories": [], "model_version": 1, "variant": "bandit"}
    answer["history_items"] = 0
    busy, bad = {"status": 429, "code": "overloaded"}, {"status": 422, "code": "invalid_input"}
    mock.faults = [(200, {}, json.dumps({"results": results}).encode()) for results in ([answer, busy, bad], [answer])]
    with Client(mock.url) as client:
        first, second, third = client.recommend_batch({"user_id": n} for n in range(3))
    sent, again = (json.loads(body)["requests"] for _, body in mock.requests)
    assert (first, third.code, again) == (second, "invalid_input", [sent[1]])


def test_a_retrain_that_would_forget_is_refused_at_once_and_is_forced_only_when_asked(mock):
    mock.faults = [problem(409, "would_forget"), (202, {}, b"{}")]
    with Client(mock.url) as client:
        with pytest.raises(Refused, match="would_forget"):
            client.retrain()
        client.retrain(force=True)
    assert [json.loads(body) for _, body in mock.requests] == [{}, {"force": True}]


def test_the_lines_of_an_order_are_all_sent_under_their_shared_id(mock):
    mock.faults = [(200, {}, b'{"recorded": 2, "duplicates": 0, "credited": 0}')]
    lines = [{"event_id": "order-1", "user_id": "u", "item_id": item, "type": "purchase"} for item in "ab"]
    with Client(mock.url) as client:
        client.record(lines)
    assert [json.loads(body) for _, body in mock.requests] == [{"events": lines}]


def test_a_call_that_times_out_is_tried_again_and_counts_once(embedded_server):
    bandit = embedded_server.api().new_bandit(["a"])
    with LossyProxy(embedded_server.url) as proxy, Client(proxy.url, bandit=bandit.name, timeout=1) as client:
        proxy.faults = ["stall"]
        client.recommend()
    assert len(proxy.requests) > 1
    assert len(bandit.call("GET", "/log")["rounds"]) == 1


def test_a_delete_whose_reply_was_lost_succeeds(embedded_server):
    name = embedded_server.api().new_bandit().name
    with LossyProxy(embedded_server.url) as proxy, Client(proxy.url, bandit=name, timeout=60) as client:
        proxy.faults = ["reply"]
        client.delete_bandit()
        with pytest.raises(Refused, match="unknown_bandit"):
            client.delete_bandit()


def test_a_call_that_is_not_idempotent_is_retried_only_if_it_cannot_have_run(mock):
    mock.faults = [problem(429, "overloaded"), "request", RECORDED]
    with Client(mock.url) as client, pytest.raises(NoAnswer) as failure:
        client.retrain()
    assert (len(mock.requests), failure.value.maybe_applied) == (2, True)


def test_recommendations_go_on_while_postgres_is_down(own_postgres, tmp_path):
    with Server(tmp_path, trainer=False, database_url=own_postgres.create_database()) as server:
        server.api().put_items(["a"])
        with Client(server.url, timeout=60) as client:
            client.recommend()
            own_postgres.stop()
            wait_for(lambda: server.metric("h2n_database_up") == 0, "the outage to be noticed", interval=0.2)
            assert client.recommend().ids == ["a"]


@pytest.mark.parametrize("doubtful", ["request", problem(503, "database_unavailable")])
def test_the_round_id_is_never_dropped_after_an_attempt_that_may_have_opened_the_round(mock, doubtful):
    mock.faults = [doubtful, (503, {}, b'{"code": "database_unavailable", "applied": false}')]
    with Client(mock.url, retries=1) as client, pytest.raises(Refused) as failure:
        client.recommend()
    assert (len(mock.requests), len({body for _, body in mock.requests}), failure.value.maybe_applied) == (2, 1, True)


def test_retry_after_is_obeyed(mock):
    mock.faults = [problem(429, "overloaded", Retry_After=1), RECORDED]
    with Client(mock.url) as client:
        assert client.feedback("r", reward=1).status == "recorded"
    assert mock.requests[1][0] - mock.requests[0][0] >= 1


@pytest.mark.parametrize("as_date", [False, True])
def test_a_wait_longer_than_max_wait_is_left_to_the_caller(mock, as_date):
    header = format_datetime(datetime.now(UTC) + timedelta(hours=1), usegmt=True) if as_date else 3600
    mock.faults = [problem(503, "not_ready", Retry_After=header)]
    with Client(mock.url) as client, pytest.raises(Refused) as failure:
        client.stats()
    assert failure.value.retry_after == pytest.approx(3600, abs=60)
    assert len(mock.requests) == 1


@pytest.mark.parametrize(("status", "attempts"), [(422, 1), (409, 1), (500, 1), (429, 3), (503, 3)])
def test_only_passing_failures_are_retried_and_only_so_often(mock, status, attempts):
    mock.faults = [problem(status, "new_code")] * 5
    with Client(mock.url, retries=2) as client, pytest.raises(Refused) as failure:
        client.feedback("r", reward=1)
    assert (failure.value.status, failure.value.code, len(mock.requests)) == (status, "new_code", attempts)


def test_a_refused_connection_is_known_not_to_have_applied():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://name:secret@127.0.0.1:{closed.getsockname()[1]}"
        with Client(url, retries=1) as client, pytest.raises(NoAnswer) as failure:
            client.feedback("r", reward=1)
    assert not failure.value.maybe_applied
    assert "secret" not in str(failure.value)


def test_new_fields_and_statuses_are_tolerated(mock):
    mock.faults = [(200, {}, b'{"status": "queued", "round_id": null, "position": 3}')]
    with Client(mock.url) as client:
        answer = client.feedback("r", reward=1)
    assert (answer.status, answer.model_extra) == ("queued", {"position": 3})


@pytest.mark.parametrize("call", [Client.stats, Client.models])
def test_another_site_at_the_address_is_an_error_of_the_client(mock, call):
    mock.faults = [(200, {}, b"<html>Welcome</html>")]
    with Client(mock.url) as client, pytest.raises(NoAnswer, match="H2N server"):
        call(client)
