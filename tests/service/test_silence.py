"""What a shown item without a reward teaches when no `default_reward` is set, and how credited events combine."""

import time
from random import Random

import pytest

from harness import wait_for
from harness.shop import event
from tests.service.helpers import ABC, column, in_parallel, problem, shown

WINDOW = 0.3


def report(api, rewards):
    """Each in a round of three items, of which two stay silent."""
    learned = api.stats()["learned"]
    for reward in rewards:
        assert api.feedback(api.recommend(k=3)["round_id"], reward, item_id="a") == "recorded"
    return api.wait_until_learned(learned + len(rewards))


def labels_after_window(api, round_id):
    closes_at = api.round(round_id)["closes_at"]
    wait_for(lambda: time.time() > closes_at + 0.3)
    api.wait_until_learned()
    return column(api.round(round_id), "label")


@pytest.mark.parametrize(
    ("settings", "rewards", "silence"),
    [
        ({}, [1] * 21, 0),
        ({}, [0.2, 1, 1] * 7, 0),
        ({"reward_range": [-1, 1]}, [1] * 21, 0),
        ({}, [1] * 20 + [0], None),
        ({"reward_range": [1, 5]}, [5, 4] * 10 + [3], None),
        ({"reward_range": [1, 5]}, [5, 4, 5], None),
        ({"reward_range": [-1, 1]}, [1] * 20 + [-1], None),
        ({"event_rewards": {"like": 1}}, [0.5, 0], None),
    ],
    ids=["clicks", "two values", "signed", "misses", "ratings", "first ratings", "dislikes", "events and misses"],
)
def test_silence_is_a_miss_only_for_a_bandit_that_hears_of_nothing_but_successes(
    new_bandit, settings, rewards, silence
):
    api = new_bandit(ABC, reward_window_seconds=WINDOW, **settings)
    assert report(api, rewards)["silence"] == ("unknown" if silence is None else "miss")
    round_id = api.recommend(k=3)["round_id"]
    api.feedback(round_id, rewards[0], item_id="b")
    assert labels_after_window(api, round_id) == {"a": silence, "b": rewards[0], "c": silence}
    assert api.call("GET", f"/bandits/{api.name}")["default_reward"] is None


def test_a_click_after_the_window_corrects_its_miss_once(new_bandit):
    api = new_bandit(ABC, reward_window_seconds=WINDOW)
    report(api, [1] * 21)
    round_id = api.recommend(k=3, placement="mail")["round_id"]
    assert labels_after_window(api, round_id) == {"a": 0, "b": 0, "c": 0}
    learned = api.wait_until_learned(66)["learned"]

    assert [api.feedback(round_id, item_id="b") for _ in range(2)] == ["recorded", "duplicate"]
    problem(
        api.request("POST", "/feedback", {"round_id": round_id, "item_id": "b", "reward": 0.5}), 409, "reward_conflict"
    )
    assert api.feedback(round_id, 0, item_id="c") == "recorded"  # as was presumed, so it teaches nothing more
    assert api.wait_until_learned(learned + 1)["learned"] == learned + 1
    assert column(api.round(round_id), "label") == {"a": 0, "b": 1, "c": 0}
    assert api.stats(placement="mail")["mean_reward"] == pytest.approx(1 / 3)


def test_the_rounds_before_the_verdict_get_their_misses_once(new_bandit):
    api = new_bandit(ABC, reward_window_seconds=WINDOW)
    silent, deferred = api.recommend(k=3)["round_id"], api.recommend(k=3, defer=True)["round_id"]
    assert report(api, [1] * 21)["silence"] == "miss"
    assert api.wait_until_learned(66)["mean_reward"] == pytest.approx(21 / 66)
    assert api.feedback(silent, item_id="b") == "recorded"
    api.call("POST", f"/rounds/{deferred}/impressions", {"item_ids": ["c"]})
    assert api.wait_until_learned(68)["learned"] == 68
    assert column(api.round(silent), "label") == {"a": 0, "b": 1, "c": 0}
    assert column(api.round(deferred), "label") == {"a": None, "b": None, "c": 0}


def test_a_slot_of_a_deferred_round_is_a_miss_only_once_it_was_seen(new_bandit):
    api = new_bandit(ABC, event_rewards={"click": 1}, reward_window_seconds=WINDOW)
    round_id = api.recommend(k=3, defer=True)["round_id"]
    for learned, item in enumerate("ab", 1):  # the second comes after the window
        assert api.call("POST", f"/rounds/{round_id}/impressions", {"item_ids": [item]})["status"] == "recorded"
        assert api.wait_until_learned(learned)["learned"] == learned
    assert column(api.round(round_id), "label") == {"a": 0, "b": 0, "c": None}


def test_a_stray_miss_does_not_change_the_verdict_and_a_caller_that_starts_to_report_them_does(new_bandit):
    api = new_bandit(ABC, reward_window_seconds=WINDOW)
    assert report(api, [1] * 130 + [0])["silence"] == "miss"
    assert report(api, [0] * 5)["silence"] == "unknown"


@pytest.mark.parametrize(
    ("settings", "label"),
    [({}, 0.8), ({"default_reward": 0}, 0.8), ({"reward_aggregation": "max"}, 0.8), ({"reward_aggregation": "sum"}, 1)],
    ids=["no setting", "a default", "max", "sum"],
)
def test_several_events_for_a_slot_give_the_largest_reward_unless_they_are_summed(new_bandit, settings, label):
    api = new_bandit(ABC, event_rewards={"click": 0.1, "purchase": 0.8}, reward_window_seconds=1, **settings)
    assert api.stats()["silence"] == "miss"
    round_id = api.recommend(user_id="u", k=3)["round_id"]
    api.record([event("u", "a", "click", event_id="visit"), event("u", "b", "click")])
    api.record([event("u", "a", "purchase", event_id="visit"), event("u", "a", "click")])
    assert labels_after_window(api, round_id) == pytest.approx({"a": label, "b": 0.1, "c": 0})
    assert api.stats()["learned"] == 3


def share_of_best_items(api, seed, rounds=4000):
    """Twenty items and two segments, each with one item at 30% and the rest at 8%. Only clicks are sent."""
    random, best = Random(seed), {"x": "3", "y": "14"}

    def visit(segment, chance):
        answer = api.recommend(context={"segment": segment})
        is_best = shown(answer) == [best[segment]]
        if chance < (0.3 if is_best else 0.08):
            api.feedback(answer["round_id"])  # on a busy machine a few miss the short window
        return is_best

    chosen = []
    for _ in range(rounds // 20):
        chosen += in_parallel(lambda each: visit(*each), [(random.choice("xy"), random.random()) for _ in range(20)], 4)
        api.wait_until_learned()
    return sum(chosen[-1000:]) / 1000


@pytest.mark.slow
def test_a_site_that_sends_only_clicks_learns_as_well_as_with_a_default_reward(embedded_server):
    def shares(**settings):
        items, api = list(map(str, range(20))), embedded_server.api()
        bandits = (api.new_bandit(items, seed=seed, reward_window_seconds=0.1, **settings) for seed in range(3))
        return sorted(share_of_best_items(bandit, seed) for seed, bandit in enumerate(bandits))

    assert shares()[1] > max(0.8, shares(default_reward=0)[1] - 0.1)
