"""Two replicas and a trainer behind a URL of two hosts, while Postgres fails over or Redis fills."""

import time
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest

from h2n_service.domain.rounds import new_round_id
from harness import Postgres, PostgresPair, Redis, Server, wait_for
from harness.shop import catalogue, event, history_items, purchases
from tests.internals.probes import (
    open_model,
)
from tests.service.helpers import ABC, invalid, play, problem, scores

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def stack(tmp_path_factory, postgres, redis):
    """The shared servers are asked for only so that this skips like the rest where they are not installed."""
    folder = tmp_path_factory.mktemp("failover")
    with ExitStack() as running:
        servers = running.enter_context(closing(PostgresPair(running.enter_context(Postgres()))))
        own_redis = running.enter_context(Redis())
        settings = {"database_url": servers.url, "redis_url": own_redis.url}
        settings |= {"database_timeout_seconds": 2, "history_timeout_seconds": 2}
        replicas = [Server(folder, trainer=trainer, **settings) for trainer in (True, False)]
        for replica in replicas:
            running.enter_context(replica.start(wait=False))
        yield SimpleNamespace(servers=servers, redis=own_redis, replicas=[each.wait_until_ready() for each in replicas])


@pytest.fixture
def pair(stack):
    first = stack.replicas[0].api().new_bandit(ABC, seed=0)
    return first, stack.replicas[1].api(first.name)


def wait_until_up(*replicas):
    wait_for(lambda: all(replica.metric("h2n_database_up") for replica in replicas), "the database")


def teach(api, item):
    """Rewards that item once more, and returns /stats when that is learned."""
    learned = api.stats()["learned"]
    play(api, 1, {item: 1}, only=[item])
    return api.wait_until_learned(learned + 1)


def test_replicas_converge_on_a_standby_that_was_behind_although_its_versions_climb_past_the_lost_ones(stack, pair):
    (awake, asleep), servers = pair, stack.servers
    awake.put_items(catalogue())
    awake.call("PUT", "/placements/home", {"k": 1})
    teach(awake, "a")
    before = scores(awake, seed_items=["0"], only=list(map(str, range(50))))
    servers.add_standby()
    servers.spare.fall_behind()

    awake.record(purchases())
    assert history_items(awake, "2") == 6  # cached before a build changes the weights, as they are on the standby
    awake.wait_until_learned()
    awake.put_items(["lost"])
    awake.call("DELETE", "/items/a")
    awake.call("PUT", "/placements/home", {"k": 2})
    awake.recommend(round_id="again", only=["b"])
    lost_version = teach(awake, "b")["model_version"]
    lost_model = awake.call("GET", "/models")["models"][0]
    assert lost_model["neighbours_version"]
    awake.configure(holdout={"fraction": 1})
    wait_for(lambda: asleep.recommend(preview=True)["variant"] == "holdout")
    wait_for(lambda: asleep.recommend(preview=True)["model_version"] == lost_version)
    assert [history_items(api, "1") for api in pair] == [6, 6]
    with stack.redis.client() as client:
        cached_models = {key: client.get(key) for key in client.keys("*:model")}

    stack.replicas[1].pause()
    try:
        servers.primary.kill()
        servers.promote()
        wait_for(lambda: awake.recommend(preview=True)["model_version"] < lost_version, "the older model")
        assert scores(awake, seed_items=["0"], only=list(map(str, range(50)))) == pytest.approx(before)
        assert history_items(awake, "1") == history_items(awake, "2") == 0
        awake.recommend(round_id="again", only=["c"], defer=True)
        invalid(awake.request("POST", "/feedback", {"round_id": "again", "item_id": "b", "reward": 1}), "item_id")

        awake.put_items(["x", "y", "z"])
        awake.call("PUT", "/placements/home", {"k": 3})
        stats = wait_for(lambda: (now := teach(awake, "c"))["model_version"] >= lost_version and now)
        awake.call("PUT", "/models/pin", {"version": lost_version})
        servers.spare.start_read_only()
        with stack.redis.client() as client:
            client.mset(cached_models)
    finally:
        stack.replicas[1].resume()

    items = ["a", "b", "c", "lost", "x", "y", "z"]
    wait_for(lambda: set(asleep.ids(only=items, k=7)) == set(items) - {"lost"}, "the new catalogue", 20)
    wait_for(lambda: len(asleep.ids(placement="home")) == 3, "the new placement", 20)
    assert asleep.recommend(preview=True)["variant"] == "bandit"
    assert scores(asleep, only=ABC) == pytest.approx(scores(awake, only=ABC))
    assert history_items(asleep, "1") == 0
    assert open_model(awake, stats["model_version"]).labels_learned == stats["learned"] == stats["rewards"]


def test_a_primary_that_turns_read_only_is_left_by_writers_and_by_a_replica_that_only_polls(stack, pair):
    (writer, idle), servers = pair, stack.servers
    round_id = writer.recommend()["round_id"]
    servers.add_standby(synchronous=True)
    servers.primary.set("default_transaction_read_only", "on")
    problem(writer.request("POST", "/feedback", {"round_id": round_id, "reward": 1}), 503, "database_unavailable")
    for replica in stack.replicas:
        wait_for(lambda replica=replica: replica.metric("h2n_database_up") == 0)
        assert replica.metric("h2n_database_errors_total", cause="read_only")
        assert "The database is read-only" in replica.log

    servers.promote()
    wait_until_up(*stack.replicas)
    assert writer.feedback(round_id) == "recorded"
    writer.put_items(["new"])
    wait_for(lambda: idle.ids(only=["new"]) == ["new"])
    assert idle.wait_until_learned(1)["learned"] == 1
    connected = "SELECT 1 FROM pg_stat_activity WHERE application_name = 'h2n'"
    wait_for(lambda: not servers.spare.execute(connected), "every process to leave the old primary", 20)


def test_a_frozen_primary_is_left_although_it_closes_no_connection(stack, pair):
    (first, second), servers = pair, stack.servers
    servers.add_standby(synchronous=True)
    before = first.recommend()["round_id"]
    servers.primary.pause()
    servers.promote()
    during = first.recommend()["round_id"]
    for round_id in (before, during):
        body = {"round_id": round_id, "reward": 1}
        wait_for(lambda body=body: second.request("POST", "/feedback", body).is_success, "the new primary", 30)
    wait_until_up(*stack.replicas)
    assert first.wait_until_learned(2)["learned"] == 2
    # A replica that is slower to find the new primary may be keeping this one.
    body = {"round_id": new_round_id(time.time() + 3), "reward": 1}
    problem(second.request("POST", "/feedback", body), 503, "database_unavailable")


def test_a_full_redis_shows_in_the_metrics_and_gives_no_stale_history(stack, pair):
    first, second = pair
    wait_until_up(*stack.replicas)
    first.record([event("u", "a")])
    assert history_items(second, "u") == 1
    with stack.redis.full():
        for count in range(2, 6):
            first.record([event("u", count)])
            assert [history_items(api, "u") for api in pair] == [count] * 2
        assert second.feedback(first.recommend()["round_id"]) == "recorded"
        for replica in stack.replicas:
            wait_for(lambda replica=replica: replica.metric("h2n_cache_up") == 0)
            assert replica.metric("h2n_cache_refused_writes_total") >= 4
        assert stack.replicas[1].log.count("Redis is full") == 1
    assert history_items(second, "u") == 5
    wait_for(lambda: stack.replicas[1].metric("h2n_cache_up"))
