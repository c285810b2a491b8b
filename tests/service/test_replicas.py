"""Two replicas on one Postgres and one Redis. test_outages.py has them while those fail."""

from collections import Counter

import pytest

from harness import wait_for
from harness.in_process import LocalServer
from harness.shop import event, history_items
from tests.service.helpers import ABC, in_parallel, invalid, play, problem, scores

PAYS = {"a": 1, "b": 0, "c": 0}


@pytest.fixture(scope="module")
def replicas(tmp_path_factory, postgres, redis):
    folder, stores = (
        tmp_path_factory.mktemp("pair"),
        {"database_url": postgres.create_database(), "redis_url": redis.url},
    )
    with LocalServer(folder, **stores) as first, LocalServer(folder, trainer=False, **stores) as second:
        yield first, second


@pytest.fixture
def pair(replicas):
    """`pair(items, **settings)` gives one new bandit as each replica sees it."""

    def create(items=ABC, **settings):
        first = replicas[0].api().new_bandit(items, **settings)
        return first, replicas[1].api(first.name)

    return create


def test_a_new_bandit_its_items_and_its_rounds_work_on_the_other_replica_at_once(pair, replicas):
    first, second = pair()
    hits = replicas[0].metric("h2n_cache_lookups_total", kind="round", result="hit")
    assert first.feedback(second.recommend()["round_id"]) == "recorded"
    assert replicas[0].metric("h2n_cache_lookups_total", kind="round", result="hit") == hits + 1
    assert first.recommend(round_id="r", context=[1, 2]) == second.recommend(round_id="r", context=[1, 2])
    invalid(second.request("POST", "/recommend", {"context": [1]}), "context")
    assert first.train()["learned"] == 1


@pytest.mark.parametrize(
    "settings", [{}, {"default_reward": 0, "reward_window_seconds": 2}], ids=["at once", "windowed"]
)
def test_the_same_feedback_fifty_times_over_two_replicas_is_learned_once(pair, settings):
    apis = pair(**settings)
    round_id = apis[0].recommend()["round_id"]
    statuses = in_parallel(lambda n: apis[n % 2].feedback(round_id), range(50), threads=50)
    assert Counter(statuses) == {"recorded": 1, "duplicate": 49}
    apis[0].wait_until_learned(1)
    stats = apis[1].wait_until_learned(1)
    assert (stats["rewards"], stats["learned"]) == (1, 1)


def test_a_saved_placement_and_attributes_reach_the_other_replica(pair):
    first, second = pair([{"id": name, "attributes": {"price": price}} for price, name in enumerate(ABC)])
    first.call("PUT", "/placements/home", {"k": 3, "where": {"price": {"$gte": 2}}})
    wait_for(lambda: second.ids(placement="home") == ["c"])
    first.put_items([{"id": "c", "attributes": {}}, {"id": "a", "attributes": {"price": 5}}])
    wait_for(lambda: second.ids(placement="home") == ["a"])
    first.call("DELETE", "/placements/home")
    wait_for(lambda: len(second.ids(placement="home", k=3)) == 3)


def test_catalogue_settings_and_pins_reach_the_other_replica(pair):
    first, second = pair()
    play(second, 8, PAYS)
    version = first.wait_until_learned(8)["model_version"]
    play(second, 8, PAYS)
    first.train()
    second.wait_until_learned(16)
    first.call("PUT", "/models/pin", {"version": version})
    first.call("DELETE", "/items/b")
    first.call("PATCH", "/items", {"items": [{"id": "c", "active": False}]})
    first.put_items([f"new{n}" for n in range(4500)])
    wait_for(lambda: second.ids(only=["b", "c", "new4499"], k=3) == ["new4499"])
    wait_for(lambda: second.recommend(preview=True)["model_version"] == version)
    assert scores(second, only=ABC) == pytest.approx(scores(first, only=ABC))
    first.configure(holdout={"fraction": 1})
    wait_for(lambda: second.recommend(preview=True)["variant"] == "holdout")


def test_impressions_history_attribution_and_erasure_span_replicas(pair):
    first, second = pair()
    round_id = first.recommend(user_id="u", k=3, defer=True)["round_id"]
    second.call("POST", f"/rounds/{round_id}/impressions", {"item_ids": ["a", "b"]})
    assert first.ids(user_id="u", k=3, exclude_history={}) == ["c"]
    assert second.feedback(user_id="u", item_id="b", event_id="e") == "recorded"
    cached = first.recommend(user_id="u")["round_id"]
    assert first.feedback(user_id="u", item_id="b", event_id="e") == "duplicate"
    second.call("DELETE", "/users/u")
    problem(first.request("POST", "/feedback", {"round_id": cached, "reward": 1}), 404, "unknown_round")


def test_each_change_to_a_history_holds_for_the_next_request_on_the_other_replica(pair, replicas):
    first, second = pair()
    rows = [{"key": 1, "user_id": "u", "item_id": "imported", "reward": 1}]
    first.record([event("anon", "merged")])
    changes = (
        (lambda: first.record([event("u", "recorded")]), 1),
        (lambda: first.feedback(first.recommend(user_id="u")["round_id"]), 2),
        (lambda: first.call("POST", "/log", {"rows": rows}), 3),
        (lambda: first.call("POST", "/users/merge", {"from": "anon", "into": "u"}), 4),
        (lambda: first.call("DELETE", "/users/u"), 0),
    )
    hits = replicas[1].metric("h2n_cache_lookups_total", kind="history", result="hit")
    for change, expected in changes:
        change()
        assert [history_items(second, "u") for _ in range(2)] == [expected] * 2
    assert replicas[1].metric("h2n_cache_lookups_total", kind="history", result="hit") >= hits + 4


def test_readers_that_race_a_writer_never_put_an_old_history_back(pair):
    first, second = pair()

    def work(role):
        for count in range(1, 60):
            if role == "write":
                first.record([event("u", count)])
            assert history_items(second, "u") == count or role == "read"

    in_parallel(work, ["write", "read", "read", "read"])
