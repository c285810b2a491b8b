"""An event counts for everyone at once, on every replica, with no build."""

import time
from random import Random

import pytest
from sqlalchemy import func, select

from h2n_service.domain.feed import Entry, Notice
from h2n_service.storage import bandits, feed, tables
from h2n_service.training.build_input import read_input
from harness import wait_for
from harness.in_process import LocalServer
from harness.shop import catalogue, event, purchases
from tests.service.helpers import database_of, scores, sql

HOUR = 3600


def users_of(api):
    """By item, how many users its pulse has."""
    answer = api.recommend(k=100, preview=True, debug=True)
    return {item["id"]: round(item["users"], 2) for item in answer["debug"]["items"] if item["users"] > 0.01}


def reading(hours=48, each_hour=40):
    """Story n is read for the twelve hours after hour n, by readers who come once."""
    random, start = Random(0), time.time() - hours * HOUR
    moments = sorted(random.uniform(12, hours) for _ in range(hours * each_hour))
    return [
        event(f"r{n}", int(hour - random.uniform(0, 12)), "view", time=start + hour * HOUR)
        for n, hour in enumerate(moments)
    ]


@pytest.fixture
def replicas(own_server):
    """Two of one database. Nothing is built unless a test trains the first."""
    first = own_server()
    first.api().configure(epsilon=0, seed=0, new_items={"share": 0})
    first.api().put_items(catalogue())
    return first, own_server(trainer=False)


def built(replicas, events):
    first, second = (server.api() for server in replicas)
    first.record(events)
    first.wait_until_learned()
    wait_for(lambda: second.stats()["serving_version"] == first.stats()["model_version"], "the model")
    return first, second


def test_a_story_that_many_have_just_opened_leads_on_another_replica_until_they_are_erased(replicas):
    first, second = built(replicas, reading())
    version, before = first.stats()["model_version"], users_of(second)
    assert "99" not in second.ids(k=10)
    first.record([event(f"new {n}", 99, "view") for n in range(300)])
    wait_for(lambda: "99" in second.ids(k=3), "the story to lead")
    wait_for(lambda: users_of(second) == users_of(first) == before | {"99": 300}, "all of its readers")

    first.call("POST", "/users/delete", {"ids": [f"new {n}" for n in range(300)]})
    assert users_of(first) == before
    wait_for(lambda: users_of(second) == before, "the erasure")
    assert "99" not in second.ids(k=10)
    stats = second.stats()
    assert (stats["model_version"], stats["neighbours"]["erased_entries"]) == (version, 300)
    assert stats["retraining"]
    first.wait_until_learned()
    assert first.stats()["neighbours"]["erased_entries"] == 0


def test_an_event_counts_once_through_retries_a_restart_a_merge_and_a_build(replicas):
    first, second = built(replicas, purchases())
    expected = users_of(first)
    events = [event(user, 3, event_id="order") for user in ("guest", "other")]
    expected["3"] += 2
    for api in (first, second, first):
        api.record(events)
    first.feedback(first.recommend(user_id="clicker", only=["4"])["round_id"], 1)
    expected["4"] += 1
    first.call("POST", "/users/merge", {"from": "guest", "into": "member"})
    wait_for(lambda: users_of(first) == users_of(second) == expected, "both replicas")
    replicas[1].restart()
    assert users_of(second) == expected
    first.train(rested=True)
    assert users_of(first) == expected

    first.call("DELETE", "/users/guest")
    expected["3"] -= 1
    assert users_of(first) == expected
    assert users_of(replicas[1].restart().api()) == expected


def test_users_of_the_last_build_leave_the_links_when_they_are_erased(replicas):
    pushers = [f"pusher {n}" for n in range(10)]
    first, _ = built(
        replicas, [*purchases(), *(event(user, item, time=1.5e9 + 9) for user in pushers for item in (2, 13))]
    )
    first.record([event("u", 2)])
    users, pushed = users_of(first), scores(first, user_id="u")["13"]
    first.call("POST", "/users/delete", {"ids": pushers})
    assert users_of(first) == users | {"2": users["2"] - 10, "13": users["13"] - 10}
    assert scores(first, user_id="u")["13"] < pushed
    assert any("Erased users" in warning for warning in first.stats()["warnings"])


def test_only_the_newest_neighbours_say_whose_their_events_are(replicas):
    first, _ = built(replicas, purchases())
    first.record([event("u", 2)])
    first.train(rested=True)
    first.prune()
    versions = [
        sql(replicas[0], select(func.count(table.c.version.distinct())))[0][0]
        for table in (tables.neighbours, tables.event_senders)
    ]
    assert versions == [2, 1]


def test_a_retrain_leaves_excluded_events_out_at_once_and_a_pin_hears_of_none(replicas):
    first, second = built(replicas, purchases())
    before, since = users_of(first), time.time()
    first.record([event(f"bad {n}", 13) for n in range(5)])
    first.call("PUT", "/models/pin", {"version": first.stats()["model_version"]})
    first.record([event(f"worse {n}", 13) for n in range(3)])
    assert users_of(first) == users_of(replicas[1].restart().api()) == before | {"13": before["13"] + 5}
    first.call("DELETE", "/models/pin")
    assert users_of(first)["13"] == before["13"] + 8
    first.call("POST", "/retrain", {"exclude": [{"since": since}]})
    assert users_of(first) == before
    wait_for(lambda: users_of(second) == before, "the other replica")


def test_a_replica_that_was_away_for_longer_than_the_feed_is_kept_starts_from_the_stored_events(replicas, monkeypatch):
    first, second = built(replicas, purchases())
    before = users_of(second)
    monkeypatch.setattr(feed, "add", lambda *_: None)
    first.record([event("u", 13)])
    replicas[1].replica._follower._read_at -= HOUR
    monkeypatch.setattr("h2n_service.serving.follower.KEPT_SECONDS", 0.01)
    wait_for(lambda: users_of(second)["13"] == before["13"] + 1, "the event")


def test_the_feed_is_read_once_in_order_and_pruned(server, monkeypatch):
    notices = [Notice(-1, [Entry(5, "é", "view", None, 1.5, 2.5)], []), Notice(-1, [], [5])]
    with database_of(server) as database:
        place = database.read(feed.read, None)[1]
        for notice in notices:
            database.write(feed.add, [notice])
        found, place = database.read(feed.read, place)
        assert [each for each in found if each.bandit_id == -1] == notices
        assert database.read(feed.read, place)[0] == []
        monkeypatch.setattr(feed, "KEPT_SECONDS", 0)
        while database.write(feed.prune):
            pass
        database.write(feed.add, notices[:1])
        assert database.read(feed.read, place)[0] == notices[:1]
    assert len(sql(server, select(tables.feed))) == 1


def test_an_open_transaction_neither_holds_up_later_notices_nor_loses_its_own(tmp_path, postgres):
    early, late = (Notice(1, [], [number]) for number in (1, 2))
    with (
        LocalServer(tmp_path, trainer=False, database_url=postgres.create_database()) as server,
        database_of(server) as database,
    ):
        place = database.read(feed.read, None)[1]

        def commit_another_meanwhile(connection):
            feed.add(connection, [early])
            database.write(feed.add, [late])
            return database.read(feed.read, place)

        found, place = database.write(commit_another_meanwhile)
        assert (found, database.read(feed.read, place)[0]) == ([late], [early])


def test_a_build_without_room_for_all_keeps_the_strong_and_the_new(new_bandit, server):
    api = new_bandit()
    api.record([event(f"buyer {n}", "a", time=1000 + n) for n in range(10)])
    api.record([event(f"viewer {n}", "b", "view", time=2000 + n) for n in range(50)])
    shown = [{"key": n, "user_id": f"old {n}", "item_id": "c", "reward": int(n < 5), "time": n} for n in range(500)]
    api.call("POST", "/log", {"rows": shown})
    with database_of(server) as database:
        state = database.read(bandits.read, database.read(bandits.find, api.name))
        whole, roomy, tight = (read_input(database, state, most) for most in (65, 20, 12))
    assert (whole.left_out, len(whole.senders), whole.left_out_until) == (0, 65, None)
    assert sorted(roomy.log.times) == [*range(5), *range(1000, 1010), *range(2045, 2050)]
    assert sorted(tight.log.times) == [*range(1000, 1010), 2048, 2049]
    assert (tight.left_out, tight.left_out_until) == (53, 2047)
