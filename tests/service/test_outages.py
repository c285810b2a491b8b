"""Two replicas on one Postgres and one Redis, with a trainer of their own, while those fail."""

from contextlib import ExitStack
from functools import partial
from random import Random
from types import SimpleNamespace

import pytest

from h2n_service.domain.rounds import is_marked_as_backlog
from harness import Postgres, Redis, Server, Trainer, wait_for
from harness.shop import event, history_items
from tests.service.helpers import ABC, play, problem

pytestmark = pytest.mark.slow

PAYS = {"a": 1, "b": 0, "c": 0}
BACKLOG = 20_000


@pytest.fixture(scope="module")
def stack(tmp_path_factory, postgres, redis):
    """The shared servers are asked for only so that this skips like the rest where they are not installed."""
    folder = tmp_path_factory.mktemp("stack")
    with ExitStack() as running:
        own_postgres, own_redis = running.enter_context(Postgres()), running.enter_context(Redis())
        settings = {"database_url": own_postgres.create_database(), "redis_url": own_redis.url}
        settings |= {"database_timeout_seconds": 2, "history_timeout_seconds": 2, "max_backlog_bytes": BACKLOG}
        processes = [Server(folder, trainer=False, **settings) for _ in range(2)] + [Trainer(folder, **settings)]
        for process in processes:
            running.enter_context(process.start(wait=False))
        *replicas, trainer = (process.wait_until_ready() for process in processes)
        yield SimpleNamespace(postgres=own_postgres, redis=own_redis, replicas=replicas, trainer=trainer)


@pytest.fixture
def pair(stack):
    """`pair(items, **settings)` gives one new bandit as each replica sees it."""

    def create(items=ABC, **settings):
        first = stack.replicas[0].api().new_bandit(items, **settings)
        return first, stack.replicas[1].api(first.name)

    return create


def wait_for_metric(stack, name, value):
    wait_for(lambda: all(replica.metric(name) == value for replica in stack.replicas), f"{name} to be {value}")


def test_a_trainer_of_its_own_learns_what_either_replica_was_told_and_counts_it(pair, stack):
    first, second = pair()
    assert first.feedback(second.recommend()["round_id"]) == "recorded"
    first.wait_until_learned(1)
    wait_for(lambda: stack.trainer.metric("h2n_trainer_labels_total", bandit=first.name) == 1)


def test_every_redis_key_expires_and_model_swaps_add_none(pair, stack):
    first, _ = pair()
    stack.redis.wipe()
    for count in range(1, 4):
        play(first, 1, PAYS)
        first.wait_until_learned(count)
    with stack.redis.client() as client:
        keys = client.keys()
        assert all(0 < client.ttl(key) <= 3600 for key in keys)
    assert sum(b":round:" in key for key in keys) == 3
    assert len(keys) <= 5


def test_a_redis_that_missed_a_write_or_returns_from_a_dump_brings_no_history_back(pair, stack):
    first, second = pair()
    first.record([event("u", "a"), event("erased", "a")])
    assert [history_items(second, user) for user in ("u", "erased")] == [1, 1]
    with stack.redis.client() as client:
        dump = {key: client.get(key) for key in client.keys("*:user:*")}
        client.client_pause(1500)
        first.record([event("u", "b")])
        wait_for_metric(stack, "h2n_cache_up", 1)
        client.mset(dump)
        wait_for(lambda: history_items(second, "u") == 2, seconds=5)

        assert history_items(second, "erased") == 1
        dump = {key: client.get(key) for key in client.keys("*:user:*")}
        first.call("DELETE", "/users/erased")
        client.mset(dump)
        wait_for(lambda: history_items(second, "erased") == 0, seconds=5)


def test_both_routes_work_while_redis_is_wiped_or_down_and_it_refills(pair, stack):
    first, second = pair()
    round_id = first.recommend()["round_id"]
    stack.redis.wipe()
    assert second.feedback(round_id) == "recorded"
    stack.redis.stop()
    try:
        assert second.feedback(first.recommend()["round_id"]) == "recorded"
        second.wait_until_learned(2)
        wait_for_metric(stack, "h2n_cache_up", 0)
    finally:
        stack.redis.start()
    wait_for_metric(stack, "h2n_cache_up", 1)

    def trainer_refills():
        first.recommend()
        return client.keys("*:model") and client.keys("*:round:*")

    with stack.redis.client() as client:
        wait_for(trainer_refills, interval=0.2)


@pytest.mark.parametrize(("fail", "recover"), [("kill", "start"), ("pause", "resume")])
def test_recommend_answers_while_postgres_is_down_and_its_rounds_are_logged_later(pair, stack, fail, recover):
    first, second = pair()
    before = second.recommend()["round_id"]
    first.record([event("u", "a")])
    without_history = stack.replicas[0].metric("h2n_unavailable_histories_total")
    getattr(stack.postgres, fail)()
    try:
        during = [first.recommend()["round_id"] for _ in range(3)]
        assert history_items(first, "u") == 0
        assert stack.replicas[0].metric("h2n_unavailable_histories_total") == without_history + 1
        needing_sql = [
            ("/events", {"events": [event("u", "b")]}),
            ("/feedback", {"round_id": before, "reward": 1}),
            ("/recommend", {"round_id": "named"}),
            ("/recommend", {"user_id": "u", "exclude_history": {}}),
        ]
        for path, body in needing_sql:
            response = first.request("POST", path, body)
            problem(response, 503, "database_unavailable")
            assert response.headers["retry-after"] == "1"
        wait_for_metric(stack, "h2n_database_up", 0)
        assert first.request("POST", "/recommend", {"round_id": "unwritten"}).json()["applied"] is False
        assert stack.replicas[0].metric("h2n_backlog_rounds") == 3
        assert stack.replicas[0].is_ready()
        during.append(first.recommend()["round_id"])
        assert is_marked_as_backlog(during[-1])  # so that any replica awaits it for longer than others
    finally:
        getattr(stack.postgres, recover)()

    def accepted(round_id):
        response = second.request("POST", "/feedback", {"round_id": round_id, "reward": 1})
        assert response.status_code in (200, 503)
        return response.is_success

    for round_id in (*during, before):
        wait_for(partial(accepted, round_id))
    stats = second.wait_until_learned(5)
    assert (stats["rounds"], stats["learned"]) == (5, 5)


def test_a_backlog_on_another_replica_does_not_bring_an_erased_user_back(pair, stack):
    first, second = pair()
    assert second.ids()
    wait_for_metric(stack, "h2n_database_up", 1)
    stack.postgres.stop()
    try:
        waiting = {user: second.recommend(user_id=user, only=["a"])["round_id"] for user in ("anon", "u", "kept")}
        stack.replicas[1].pause()
    finally:
        stack.postgres.start()
    try:
        wait_for(lambda: first.request("POST", "/users/merge", {"from": "anon", "into": "u"}).is_success)
        first.call("DELETE", "/users/u")
    finally:
        stack.replicas[1].resume()
    wait_for_metric(stack, "h2n_backlog_rounds", 0)
    assert [each["round_id"] for each in first.call("GET", "/log")["rounds"]] == [waiting["kept"]]
    assert first.ids(user_id="u", only=["a"], exclude_history={}) == ["a"]


def test_an_erasure_holds_at_once_on_the_other_replica_though_redis_refused_to_hear_of_it(pair, stack):
    first, second = pair()
    wait_for_metric(stack, "h2n_cache_up", 1)
    first.record([event("u", "a")])
    assert history_items(second, "u") == 1
    with stack.redis.client() as client:
        client.execute_command("ACL SETUSER default -unlink")
        try:
            first.call("DELETE", "/users/u")
            assert history_items(second, "u") == 0
        finally:
            client.execute_command("ACL SETUSER default +unlink")
    wait_for_metric(stack, "h2n_cache_up", 1)


def test_the_backlog_is_bounded_and_what_it_drops_is_counted(pair, stack):
    first, _ = pair()
    wait_for_metric(stack, "h2n_database_up", 1)
    stack.postgres.stop()
    try:
        for _ in range(10):
            first.recommend(context={"text": Random(0).randbytes(BACKLOG // 5).hex()})  # deflated, about a fifth
        kept, dropped = (stack.replicas[0].metric(name) for name in ("h2n_backlog_rounds", "h2n_dropped_rounds_total"))
    finally:
        stack.postgres.start()
    assert (kept + dropped, 0 < kept < 5) == (10, True)
    wait_for_metric(stack, "h2n_backlog_rounds", 0)
    assert first.stats()["rounds"] == kept
