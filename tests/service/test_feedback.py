"""How rewards and impressions become labels."""

import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from h2n_service.storage import bandits, log
from harness import wait_for
from tests.service.helpers import ABC, column, database_of, in_parallel, invalid, problem

WINDOW = 1.5


def post(api, **body):
    return api.request("POST", "/feedback", {"reward": 1} | body)


def see(api, round_id, *item_ids):
    return api.call("POST", f"/rounds/{round_id}/impressions", {"item_ids": item_ids})["status"]


def wait_until_closed(api, round_id):
    closes_at = api.round(round_id)["closes_at"]
    wait_for(lambda: time.time() > closes_at)


def test_a_reward_is_recorded_once_and_another_value_conflicts(new_bandit):
    api = new_bandit(ABC)
    round_id = api.recommend()["round_id"]
    assert api.round(round_id)["items"][0]["reward"] is None
    assert post(api, round_id=round_id, reward=0.5).json() == {"status": "recorded", "round_id": round_id}
    assert api.feedback(round_id, 0.5) == "duplicate"
    assert "reward_aggregation" in problem(post(api, round_id=round_id), 409, "reward_conflict")
    stats = api.wait_until_learned(1)
    assert (stats["rounds"], stats["rewards"], stats["learned"], stats["mean_reward"]) == (1, 1, 1, 0.5)
    assert api.round(round_id)["items"][0]["label"] == 0.5


def test_without_a_default_silence_teaches_nothing_and_no_reward_is_late(new_bandit):
    api = new_bandit(ABC, reward_window_seconds=0.01)
    round_id = api.recommend(k=3)["round_id"]
    wait_until_closed(api, round_id)
    assert api.feedback(round_id, item_id="b") == "recorded"
    assert api.wait_until_learned(1)["learned"] == 1
    assert column(api.round(round_id), "label") == {"a": None, "b": 1, "c": None}


def test_feedback_that_fits_no_shown_item_is_refused(new_bandit):
    api = new_bandit(ABC)
    round_id = api.recommend(only=["a", "b"], k=2, user_id="u")["round_id"]
    invalid(post(api, round_id=round_id), "item_id")
    invalid(post(api, round_id=round_id, item_id="c"), "item_id")
    invalid(post(api, round_id=round_id, item_id="a", user_id="v"), "user_id")
    assert "reward_range" in invalid(post(api, round_id=round_id, item_id="a", reward=1.5), "reward")
    invalid(post(api, item_id="a"), "round_id")
    invalid(post(api, user_id="u"), "item_id")
    problem(post(api, round_id="nope"), 404, "unknown_round")
    problem(post(new_bandit(ABC), round_id=round_id, item_id="a"), 404, "unknown_round")
    assert api.stats()["rewards"] == 0


def test_feedback_for_a_deleted_item_still_counts(new_bandit):
    api = new_bandit(["a"])
    round_id = api.recommend()["round_id"]
    api.call("DELETE", "/items/a")
    assert api.feedback(round_id) == "recorded"
    assert api.wait_until_learned(1)["top_items"][0]["id"] == "a"


def test_with_a_default_labels_wait_for_the_window_and_later_rewards_are_late(new_bandit):
    api = new_bandit(ABC, default_reward=0, reward_window_seconds=WINDOW)
    round_id = api.recommend(k=3)["round_id"]
    assert api.feedback(round_id, item_id="a") == "recorded"
    closes_at = api.round(round_id)["closes_at"]
    wait_for(lambda: api.train()["learned"])
    assert time.time() > closes_at
    assert [api.feedback(round_id, item_id=item) for item in "bba"] == ["late", "late", "duplicate"]
    assert api.feedback(round_id, 0.5, item_id="a") == "late"
    stats, logged = api.wait_until_learned(3), api.round(round_id)
    assert (stats["rewards"], stats["learned"]) == (1, 3)
    assert column(logged, "label") == {"a": 1, "b": 0, "c": 0}
    assert column(logged, "reward") == {"a": 1, "b": None, "c": None}
    assert column(logged, "late_reward") == {"a": 0.5, "b": 1, "c": None}


def test_every_reward_recorded_near_the_end_of_its_window_is_in_the_label(new_bandit):
    api = new_bandit(["a"], default_reward=0, reward_window_seconds=0.1)

    def race(number):
        round_id = api.recommend()["round_id"]
        time.sleep(number % 10 * 0.02)
        return api.feedback(round_id)

    with ThreadPoolExecutor(1) as thread:
        training = thread.submit(api.wait_until_learned, 80)
        statuses = Counter(in_parallel(race, range(80), threads=16))
    stats = training.result()
    assert statuses["late"]
    assert (stats["learned"], stats["top_items"][0]["total_reward"]) == (80, statuses["recorded"])


@pytest.mark.parametrize(("aggregation", "labels"), [("max", {"a": 2, "b": 4}), ("sum", {"a": 3, "b": 5})])
def test_events_combine_into_one_clipped_label(new_bandit, aggregation, labels):
    api = new_bandit(ABC, reward_aggregation=aggregation, reward_range=[0, 5], reward_window_seconds=WINDOW)
    round_id = api.recommend(k=3)["round_id"]
    events = [("a", "click", 1), ("a", "buy", 2), ("b", "click", 4), ("b", "buy", 4), ("a", "buy", 2)]
    statuses = [api.feedback(round_id, reward, item_id=item, event_id=event) for item, event, reward in events]
    assert statuses == ["recorded"] * 4 + ["duplicate"]
    problem(post(api, round_id=round_id, item_id="a", event_id="buy", reward=3), 409, "event_conflict")
    stats = api.wait_until_learned(2)
    assert (stats["rewards"], stats["learned"], stats["mean_reward"]) == (4, 2, sum(labels.values()) / 2)
    assert column(api.round(round_id), "label") == labels | {"c": None}


def test_sum_needs_an_event_id_and_max_does_not(new_bandit):
    api = new_bandit(ABC, reward_aggregation="sum")
    invalid(post(api, round_id=api.recommend()["round_id"]), "event_id")
    api.configure(reward_aggregation="max")
    round_id = api.recommend()["round_id"]
    assert [api.feedback(round_id, reward) for reward in (0.2, 0.7)] == ["recorded", "recorded"]


def test_a_deferred_round_learns_only_from_what_was_seen_or_rewarded(new_bandit):
    api = new_bandit([*ABC, "d"], default_reward=0, reward_window_seconds=WINDOW)
    never_seen, round_id = (api.recommend(k=4, defer=True)["round_id"] for _ in range(2))
    assert api.round(round_id)["closes_at"] is None
    before = time.time()
    assert [see(api, round_id, "a"), see(api, round_id, "a")] == ["recorded", "duplicate"]
    assert api.feedback(round_id, item_id="c") == "recorded"
    assert api.round(round_id)["closes_at"] >= before + WINDOW
    api.wait_until_learned(2)
    assert see(api, round_id, "d") == "late"
    assert column(api.round(round_id), "label") == {"a": 0, "b": None, "c": 1, "d": None}
    assert api.stats()["learned"] == 2
    assert api.feedback(never_seen, item_id="b") == "recorded"


def test_impressions_must_fit_a_deferred_round(new_bandit):
    api = new_bandit(ABC)
    plain, deferred = (api.recommend(only=["a"], defer=defer)["round_id"] for defer in (False, True))
    problem(api.request("POST", f"/rounds/{plain}/impressions", {"item_ids": ["a"]}), 409, "not_deferred")
    problem(api.request("POST", "/rounds/nope/impressions", {"item_ids": ["a"]}), 404, "unknown_round")
    invalid(api.request("POST", f"/rounds/{deferred}/impressions", {"item_ids": ["a", "b"]}), "item_ids[1]")
    assert column(api.round(deferred), "seen") == {"a": False}


def test_a_purchase_goes_to_the_users_latest_open_round_that_showed_the_item(new_bandit):
    item = '50%_"off"\\'
    api = new_bandit([item, item.upper(), "b"])
    api.recommend(user_id="u", only=[item])
    latest = api.recommend(user_id="u", only=[item])["round_id"]
    api.recommend(user_id="u", only=[item.upper(), "b"], k=2)
    api.recommend(user_id="u", only=[item], defer=True)
    api.recommend(user_id="v", only=[item])
    assert post(api, user_id="u", item_id=item).json() == {"status": "recorded", "round_id": latest}
    assert post(api, user_id="v", item_id="b").json() == {"status": "unmatched", "round_id": None}


def test_a_purchase_searches_a_bounded_number_of_a_busy_users_rounds(new_bandit, server):
    api = new_bandit(["a", "b"])
    oldest = api.recommend(user_id="guest", only=["a"])["round_id"]
    with database_of(server) as database:
        bandit_id = database.read(bandits.find, api.name)
        row = database.read(log.read_rounds, bandit_id, [oldest], log.WHOLE)[oldest]
        later = [row._replace(id=str(n), item_ids='["b"]', closes_at=row.closes_at + n + 1) for n in range(10_000)]
        database.write(log.add_rounds, later)
    assert [api.feedback(user_id="guest", item_id=item) for item in "ab"] == ["unmatched", "recorded"]


def test_a_purchase_after_the_window_is_unmatched(new_bandit):
    api = new_bandit(["a"], reward_window_seconds=0.05)
    wait_until_closed(api, api.recommend(user_id="u")["round_id"])
    assert api.feedback(user_id="u", item_id="a") == "unmatched"


def test_a_retried_purchase_does_not_credit_a_newer_round(new_bandit):
    api = new_bandit(["a"], reward_aggregation="sum")
    first = api.recommend(user_id="u")["round_id"]
    purchase = {"user_id": "u", "item_id": "a", "event_id": "order-5"}
    assert Counter(in_parallel(lambda _: api.feedback(**purchase), range(8))) == {"recorded": 1, "duplicate": 7}
    api.recommend(user_id="u")
    assert post(api, **purchase).json() == {"status": "duplicate", "round_id": first}


def test_click_only_traffic_without_a_default_needs_no_warning(new_bandit):
    api = new_bandit(ABC)
    for number in range(25):
        api.feedback(api.recommend(k=3)["round_id"], item_id=ABC[number % 3])
    stats = api.wait_until_learned(25)
    assert (stats["silence"], stats["warnings"]) == ("miss", [])
