"""A clock that is wrong for a while: in a running server, and from its start."""

import time
from contextlib import contextmanager

import pytest

from h2n_service import clock
from h2n_service.domain import retention_time
from harness.shop import catalogue, event, history_items, purchases
from tests.service.helpers import ABC, column
from tests.service.test_log import read_log

DAY, YEAR = 86_400, 365 * 86_400


@pytest.fixture
def wrong_clock(monkeypatch):
    """`with wrong_clock(seconds)` moves the system's clock. A `believed` one is as in a process that started so."""
    real = time.time

    @contextmanager
    def moved(seconds, believed=False):
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda: real() + seconds)
            patch.setattr(clock, "now", time.time if believed else clock.now)
            yield

    yield moved
    clock._CLOCK.__init__()


def contents(api):
    rounds = [each["round_id"] for each in read_log(api)]
    models = [each["version"] for each in api.call("GET", "/models")["models"]][-5:]
    return rounds, api.history("u"), models, api.stats()["mean_reward"], api.stats()["top_items"]


@pytest.mark.parametrize("believed", [False, True], ids=["running", "started so"])
def test_nothing_is_deleted_for_a_clock_that_is_years_ahead_and_the_log_says_why(own_server, wrong_clock, believed):
    server = own_server()
    api = server.api().new_bandit([*ABC, {"id": "for a month", "expires_at": time.time() + 30 * DAY}])
    api.record([event("u", "a")])
    api.call("POST", "/log", {"rows": [{"key": 1, "user_id": "u", "item_id": "b", "reward": 1}]})
    for _ in range(5):
        api.feedback(api.recommend(user_id="u")["round_id"])
        api.train()
    api.prune()
    before = contents(api)
    with wrong_clock(3 * YEAR, believed):
        api.ids()
        api.prune()
        api.prune()
    assert contents(api) == before
    assert len(api.ids(k=4)) == 4
    assert "clock has jumped" in server.log


@pytest.mark.parametrize("seconds", [3 * YEAR, -3 * YEAR], ids=["ahead", "behind"])
def test_what_comes_during_a_jump_has_the_right_time(own_server, wrong_clock, seconds):
    api = own_server().api().new_bandit(ABC)
    api.record([event("u", "a")])
    with wrong_clock(seconds):
        api.record([event("u", "b")])
        api.feedback(api.recommend(user_id="u", only=["c"])["round_id"])
        assert history_items(api, "u") == 3
    api.prune()
    assert [entry["time"] for entry in api.history("u")] == pytest.approx([time.time()] * 3, abs=60)
    assert api.stats()["learned"] == len(read_log(api)) == 1


def test_a_helper_that_starts_during_a_jump_keeps_its_parents_time(own_server, wrong_clock, monkeypatch):
    monkeypatch.setattr(clock, "note_past", lambda _: None)
    server = own_server()
    with wrong_clock(-DAY):
        clock._CLOCK.__init__()  # so the helper's system clock, which is right, is a day ahead of this one
        server.api().record([event("u", n) for n in range(2000)])
        assert server.api().history("u")[0]["time"] == pytest.approx(time.time(), abs=60)


def test_a_process_that_starts_in_the_past_goes_by_the_time_that_the_database_has_seen(wrong_clock):
    past = time.time() - 3600
    with wrong_clock(-30 * YEAR):
        started = clock.Clock()
        started.note_past(past)
        assert started.now() == pytest.approx(past, abs=5)
    assert started.now() == pytest.approx(time.time(), abs=5)


def test_a_new_time_is_believed_if_it_lasts_or_puts_a_clock_right(wrong_clock, monkeypatch):
    with wrong_clock(YEAR):
        started = clock.Clock()
    started.note_past(time.time() - 3600)
    assert started.now() == pytest.approx(time.time(), abs=5)
    monkeypatch.setattr(clock, "_DOUBT_SECONDS", 0)
    with wrong_clock(DAY):
        assert started.now() == pytest.approx(time.time(), abs=5)


def test_nothing_waits_for_a_time_that_a_process_wrongly_believed(own_server, wrong_clock):
    api = own_server().api().new_bandit(catalogue(20), default_reward=0, reward_window_seconds=0.1)
    api.record(purchases(30, 20, each=2))
    with wrong_clock(30 * DAY, believed=True):
        built = api.train() and api.call("GET", "/models")["models"][0]["neighbours_version"]
        api.record([event("u", "1")])
        waiting = api.recommend(user_id="u", only=["2"])["round_id"]
        api.train()
        unseen = api.recommend(user_id="u", only=["3"])["round_id"]
        api.feedback(unseen)
    api.call("DELETE", "/users/7")
    api.prune()
    api.wait_until_learned(2)
    api.prune()

    assert api.call("GET", "/models")["models"][0]["neighbours_version"] > built
    assert [column(api.round(each), "label") for each in (waiting, unseen)] == [{"2": 0}, {"3": 1}]
    times = [*(each["created_at"] for each in read_log(api)), *(entry["time"] for entry in api.history("u"))]
    assert times == pytest.approx([time.time()] * 4, abs=60)


def test_retention_catches_up_after_a_long_stop(own_server, wrong_clock, monkeypatch):
    api = own_server().api().new_bandit(ABC)
    api.recommend()
    api.train()
    with wrong_clock(91 * DAY, believed=True):
        api.prune()
        assert len(read_log(api)) == 1
        monkeypatch.setattr(retention_time, "_CATCH_UP_RATE", 1e12)
        api.prune()
        assert read_log(api) == []


def test_a_clock_that_stays_years_behind_changes_nothing_that_is_stored(own_server, wrong_clock):
    api = own_server().api().new_bandit(ABC)
    api.record([event("u", item, time=time.time() - n * DAY) for n, item in enumerate(ABC)])
    api.feedback(api.recommend(user_id="u")["round_id"])
    api.prune()
    before = api.history("u"), read_log(api)
    with wrong_clock(-3 * YEAR, believed=True):
        api.prune()
        api.prune()
    api.prune()
    assert (api.history("u"), read_log(api)) == before


def test_a_round_from_a_clock_a_little_ahead_is_closed_and_takes_a_later_click(own_server, wrong_clock):
    api = own_server().api().new_bandit(ABC, event_rewards={"click": 1})
    with wrong_clock(300, believed=True):
        round_id = api.recommend(only=["a"])["round_id"]
    api.prune()
    api.train()
    with wrong_clock(602, believed=True):
        assert api.train()["learned"] == 1
        api.feedback(round_id)
        assert api.train()["learned"] == 2
        assert column(api.round(round_id), "label") == {"a": 1}


def test_entries_from_the_future_keep_their_order_also_if_they_differ_only_in_time(own_server, wrong_clock):
    api = own_server().api().new_bandit(ABC)
    with wrong_clock(30 * DAY, believed=True):
        for user, item in ("ua", "va", "vc", "vb"):
            api.record([event(user, item, event_id="e")])
        api.call("POST", "/users/merge", {"from": "u", "into": "v"})
    api.prune()
    assert [entry["item_id"] for entry in api.history("v")] == list("bcaa")
    assert api.history("v")[0]["time"] == pytest.approx(time.time(), abs=60)
