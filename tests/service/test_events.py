"""What enters a user's history, and what `exclude_history` finds there."""

import time
from random import Random

import pytest

from harness.shop import event, history_items, items_of
from tests.service.helpers import ABC, in_parallel, invalid, problem, prune_until, shown


def left_by(api, rule, user="u"):
    return "".join(sorted(api.ids(user_id=user, k=9, exclude_history=rule)))


def test_an_event_counts_once_and_at_once(new_bandit):
    api = new_bandit(ABC)
    assert history_items(api, "u") == 0
    events = [event("u", "a", time=5, event_id=1, basket_id=9), event("u", "not yet listed", "view", event_id="2")]
    assert api.record([*events, events[0]]) == {"recorded": 2, "duplicates": 1, "credited": 0}
    assert history_items(api, "u") == 2
    assert api.record([event("u", "a", event_id=1), event("u", "a")])["duplicates"] == 1
    assert items_of(api, "u") == ["a", "not yet listed", "a"]
    oldest = api.history("u")[-1]
    assert oldest.pop("stored_at") == pytest.approx(time.time(), abs=60)
    stored = {"item_id": "a", "type": "purchase", "time": 5, "event_id": "1", "basket_id": "9"}
    assert oldest == stored | {"source": "event", "reward": None, "weight": 1, "value": None}
    assert api.stats()["events"] == 3


def test_events_out_of_order_or_twice_give_the_same_history(new_bandit):
    events = [event("u", n % 7, "like" if n % 5 else "return", time=n // 3, event_id=n) for n in range(30)]
    once, jumbled = new_bandit(), new_bandit()
    once.record(events)
    answers = in_parallel(lambda each: jumbled.record([each]), Random(0).sample(2 * events, 60))
    assert sum(answer["recorded"] for answer in answers) == 30
    ours, theirs = ([entry["event_id"] for entry in api.history("u")] for api in (once, jumbled))
    assert ours == theirs


@pytest.mark.parametrize(
    ("bad", "field", "hint"),
    [
        ({"type": "wish"}, "type", "event_weights"),
        ({"type": "shown"}, "type", "event_weights"),
        ({"time": time.time() + 2 * 86_400}, "time", "a day ahead"),
        ({"time": 1.7e12}, "time", ""),
        ({"user_id": ""}, "user_id", ""),
        ({"item_id": "a\0"}, "item_id", "NUL"),
        ({"basket_id": "x" * 257}, "basket_id", "256"),
        ({"price": 3}, "price", "not a known field"),
    ],
)
def test_one_bad_event_fails_the_call_and_nothing_is_kept(new_bandit, bad, field, hint):
    api = new_bandit()
    response = api.request("POST", "/events", {"events": [event("u", "a"), event("u", "b") | bad]})
    assert hint in invalid(response, f"events[1].{field}")
    problem(api.request("GET", "/users/u"), 404, "unknown_user")


def test_weights_are_merged_checked_and_hold_for_old_events(new_bandit):
    api = new_bandit(ABC, event_weights={"wish": 0.5})
    api.record([event("u", "a", "wish", time=2), event("u", "b", "view", time=1)])
    assert [entry["weight"] for entry in api.history("u")] == [0.5, 0.3]
    assert history_items(api, "u") == 2
    assert api.configure(event_weights={"wish": -1, "view": 0})["event_weights"]["purchase"] == 1
    assert [entry["weight"] for entry in api.history("u")] == [-1, 0]
    assert history_items(api, "u") == 1
    for settings, field in (
        ({"event_weights": {"any": 1}}, "event_weights.any"),
        ({"event_rewards": {"gift": 1}}, "event_rewards"),
        ({"event_rewards": {"wish": 2}}, "event_rewards.wish"),
        ({"history_days": 0}, "history_days"),
    ):
        invalid(api.request("PUT", f"/bandits/{api.name}", settings), field)


def test_an_event_is_credited_to_the_open_round_and_is_one_entry(new_bandit):
    api = new_bandit(ABC, event_rewards={"purchase": 1, "cart": 0.5}, reward_window_seconds=1.5)
    round_id = api.recommend(user_id="u", k=2, only=["a", "b"])["round_id"]
    assert api.record([event("u", "a", time=1)], credit=False)["credited"] == 0
    bought = event("u", "a", event_id="order", time=2)
    others = [event("u", "b", "view", time=3), event("u", "c", time=4), event("stranger", "a")]
    assert api.record([bought, *others]) == {"recorded": 4, "duplicates": 0, "credited": 1}
    # A retry, and a smaller reward than the first.
    assert api.record([bought, event("u", "a", "cart", time=5)]) == {"recorded": 1, "duplicates": 1, "credited": 0}
    assert {item["id"]: item["reward"] for item in api.round(round_id)["items"]} == {"a": 1, "b": None}
    assert [entry["reward"] for entry in api.history("u")] == [None, None, None, 1, None]
    assert api.wait_until_learned(2)["rewards"] == 1
    assert {item["id"]: item["label"] for item in api.round(round_id)["items"]} == {"a": 1, "b": 0}


def test_the_lines_of_an_order_share_an_event_id(new_bandit):
    api = new_bandit(ABC)
    lines = [event("u", "a", event_id="o"), event("u", "b", event_id="o"), event("u", "a", "return", event_id="o")]
    assert api.record([*lines, event("v", "a", event_id="o")])["recorded"] == 4
    assert [api.record([line])["duplicates"] for line in lines] == [1, 1, 1]
    assert sorted(items_of(api, "u")) == ["a", "a", "b"]


@pytest.mark.parametrize("settings", [{}, {"default_reward": 0}], ids=["final at once", "windowed"])
def test_a_reward_is_history_at_once_and_a_mere_showing_is_not(new_bandit, settings):
    api = new_bandit(ABC, **settings)
    round_id = api.recommend(user_id="u", k=3)["round_id"]
    api.feedback(round_id, 0, item_id="a")
    assert history_items(api, "u") == 0
    assert [api.feedback(round_id, 1, item_id="b") for _ in range(2)] == ["recorded", "duplicate"]
    assert history_items(api, "u") == 1
    assert [(entry["item_id"], entry["source"]) for entry in api.history("u")] == [("b", "reward")]


def test_each_rule_of_exclude_history(new_bandit):
    api = new_bandit(list("abcdefg"))
    api.record([event("u", "a", "view"), event("u", "a", "view"), event("u", "b", "view"), event("u", "c", time=9)])
    api.call("POST", "/log", {"rows": [{"key": 1, "user_id": "u", "item_id": "d", "reward": 0}]})
    api.feedback(api.recommend(user_id="u", only=["e"])["round_id"])
    api.recommend(user_id="u", only=["f"])
    api.recommend(user_id="u", only=["g"], defer=True)
    assert left_by(api, {"event": "view"}) == "cdefg"
    assert left_by(api, {"event": "view", "at_least": 2}) == "bcdefg"
    assert left_by(api, {"event": "purchase", "within_seconds": 3600}) == "abcdefg"
    assert left_by(api, {"event": "any"}) == "fg"
    assert left_by(api, {"event": "shown"}) == "abcg"
    assert left_by(api, {"event": "offered"}) == "abcd"
    rules = [{"event": "purchase"}, {"event": "rewarded"}]
    assert left_by(api, rules) == "abdfg"
    assert left_by(api, []) == left_by(api, rules, "another") == "abcdefg"
    logged = api.round(api.recommend(user_id="u", exclude_history=rules)["round_id"])
    assert (logged["filters"]["exclude"], logged["history_items"]) == (["c", "e"], 4)
    for rule, field in (({"event": "wish"}, ".event"), ([{}, {"at_least": 0}], "[1].at_least"), ([{}] * 11, "")):
        invalid(api.request("POST", "/recommend", {"user_id": "u", "exclude_history": rule}), f"exclude_history{field}")


def test_history_outlives_the_log_and_then_expires_too(new_bandit):
    api = new_bandit(list("abcde"), retention_days=1 / 86_400)
    rows = {"rows": [{"key": 1, "user_id": "u", "item_id": "a", "reward": 1}, {"key": 2, "item_id": "a", "reward": 1}]}
    api.call("POST", "/log", rows)
    api.feedback(api.recommend(user_id="u", only=["b"])["round_id"])
    api.recommend(user_id="u", only=["c"])
    api.recommend(user_id="u", only=["d"], defer=True)
    prune_until(api, lambda: not api.call("GET", "/log")["rounds"], "the rounds to be pruned")
    assert [left_by(api, {"event": name}) for name in ("rewarded", "shown", "offered")] == ["cde", "de", "ae"]
    assert api.call("POST", "/log", rows) == {"imported": 0, "duplicates": 2}
    assert history_items(api, "u") == 2

    api.configure(history_days=1 / 86_400)
    assert history_items(api, "u") == 0
    assert left_by(api, [{"event": "any"}, {"event": "offered"}]) == "abcde"
    prune_until(api, lambda: api.call("POST", "/log", rows)["imported"], "the expired rows to be forgotten")


@pytest.mark.slow
def test_a_flood_from_one_account_is_read_only_as_far_as_the_limit(new_bandit):
    api = new_bandit(ABC)
    api.record(event("flood", n, "view", time=n) for n in range(10_000))
    assert history_items(api, "flood") == 1000
    invalid(api.request("POST", "/events", {"events": [event("u", "a")] * 10_001}), "events")
    assert api.call("POST", "/users/merge", {"from": "flood", "into": "u"})["events"] == 10_000
    assert api.call("POST", "/users/delete", {"ids": ["u"]})["bandits"][api.name]["events"] == 10_000


def test_users_histories_and_events_come_in_pages(new_bandit):
    api = new_bandit(ABC, holdout={"fraction": 1})
    api.record(event(user, n, time=n // 2) for user in ("u/1", "u2", "ü") for n in range(5))
    api.feedback(api.recommend(user_id="u2")["round_id"])

    def pages(path, field):
        page = api.call("GET", path, limit=2)
        yield from page[field]
        while page["next_cursor"]:
            page = api.call("GET", path, limit=2, cursor=page["next_cursor"])
            yield from page[field]

    assert [(user["id"], user["events"]) for user in pages("/users", "users")] == [("u/1", 5), ("u2", 6), ("ü", 5)]
    assert list(pages("/users/u/1", "history")) == api.history("u/1")
    assert api.call("GET", "/users/u2")["variant"] == "holdout"
    assert api.record(pages("/events", "events")) == {"recorded": 0, "duplicates": 15, "credited": 0}


def test_a_merge_moves_history_and_open_rounds_and_erasure_covers_the_first_id(new_bandit):
    api = new_bandit(ABC, event_rewards={"purchase": 1})
    api.record([event("anon", "x", "view", time=1), event("u", "y", time=2)])
    answer = api.recommend(user_id="anon", k=3)
    assert [history_items(api, user) for user in ("anon", "u")] == [1, 1]
    merge = {"from": "anon", "into": "u"}
    assert api.call("POST", "/users/merge", merge) == {"events": 1, "rounds": 1}
    assert api.call("POST", "/users/merge", merge) == {"events": 0, "rounds": 0}
    assert api.call("POST", "/users/merge", {"from": "u", "into": "u"}) == {"events": 0, "rounds": 0}
    assert [history_items(api, user) for user in ("anon", "u")] == [0, 2]

    first, second, third = shown(answer)
    assert api.record([event("u", first)])["credited"] == 1
    assert api.feedback(user_id="anon", item_id=second) == "recorded"
    assert api.feedback(answer["round_id"], user_id="anon", item_id=third) == "recorded"
    assert items_of(api, "u") == [third, second, first, "y", "x"]

    api.record([event("anon", "z")])
    api.call("POST", "/users/merge", {"from": "u", "into": "account"})
    assert api.call("DELETE", "/users/account") == {"rounds": 1, "rewards": 3}
    assert api.call("GET", "/users")["users"] == []


def test_a_former_id_cannot_reward_what_was_shown_after_the_sign_in(new_bandit):
    api = new_bandit(ABC, event_rewards={"purchase": 1})
    before = api.recommend(user_id="device", only=["a"])
    api.call("POST", "/users/merge", {"from": "device", "into": "u"})
    after = api.recommend(user_id="u", only=["b"])
    assert api.record([event("device", "b"), event("device", "a"), event("nobody", "a")])["credited"] == 1
    assert api.feedback(before["round_id"], user_id="device") == "duplicate"
    late = api.request("POST", "/feedback", {"round_id": after["round_id"], "user_id": "device", "reward": 1})
    assert (late.status_code, late.json()["field"]) == (422, "user_id")


def test_one_call_erases_users_from_every_bandit(new_bandit):
    apis, user = [new_bandit(ABC) for _ in range(3)], "erased everywhere"
    for api in apis:
        api.record([event(user, "a"), event("kept", "a")])
        assert history_items(api, user) == 1
    counts = {"rounds": 0, "rewards": 0, "events": 1}
    assert apis[0].call("POST", "/users/delete", {"ids": [user, "nobody"]}) == {"bandits": {apis[0].name: counts}}
    erased = apis[0].call("POST", "/users/delete", {"ids": [user], "all_bandits": True})["bandits"]
    assert [erased[api.name]["events"] for api in apis] == [0, 1, 1]
    assert [(history_items(api, user), history_items(api, "kept")) for api in apis] == [(0, 1)] * 3
