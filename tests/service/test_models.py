"""Learning through HTTP, versions, pins and rebuilds."""

import time

import pytest

from tests.internals.probes import (
    open_model,
)
from tests.service.helpers import ABC, invalid, play, problem, scores

TRUE = {"a": 0.9, "b": 0.1, "c": 0.1}
INVERTED = {item: 1 - chance for item, chance in TRUE.items()}


def teach(api, pays, rounds=20):
    """Shows every item equally often, and returns the version that has learned it."""
    learned = api.stats()["learned"]
    for item in pays:
        play(api, rounds, pays, only=[item])
    return api.wait_until_learned(learned + rounds * len(pays))["model_version"]


def best(api):
    expected = scores(api)
    return max(expected, key=expected.get)


def test_the_drill_inverted_rewards_then_a_pin_then_a_rebuild_without_them(new_bandit):
    api = new_bandit(ABC, seed=0)
    good = teach(api, TRUE)
    good_scores = scores(api)

    since = time.time()
    teach(api, INVERTED, rounds=60)
    until = time.time()
    assert best(api) != "a"

    api.call("PUT", "/models/pin", {"version": good})
    assert scores(api) == pytest.approx(good_scores, abs=1e-6)
    assert play(api, 40, TRUE) > 0.7
    stats = api.wait_until_learned(280)
    assert stats["model_version"] > stats["serving_version"] == good

    api.call("POST", "/retrain", {"exclude": [{"since": since, "until": until}]})
    rebuilt = api.wait_until_learned(280)["model_version"]
    api.call("DELETE", "/models/pin")
    assert api.recommend(preview=True)["model_version"] == rebuilt
    assert scores(api)["b"] < 0.4
    assert play(api, 40, TRUE) > 0.7
    assert api.call("POST", "/retrain")["exclude"] == [{"since": since, "until": until}]
    assert api.call("POST", "/retrain", {"exclude": []})["exclude"] == []


def test_versions_are_listed_and_can_be_downloaded(new_bandit):
    api = new_bandit(ABC)
    version = teach(api, TRUE, rounds=2)
    api.call("PUT", "/models/pin", {"version": version})
    newest = api.call("GET", "/models")["models"][0]
    assert (newest["version"], newest["learned"], newest["pinned"]) == (version, 6, True)
    assert newest["trained_until"] == max(logged["created_at"] for logged in api.call("GET", "/log")["rounds"])
    data = api.request("GET", f"/models/{version}/file").content
    assert (open_model(api, version).version, len(data)) == (version, newest["bytes"])
    problem(api.request("PUT", "/models/pin", {"version": 999}), 404, "unknown_model")
    problem(api.request("GET", "/models/999/file"), 404, "unknown_model")
    invalid(api.request("POST", "/retrain", {"exclude": [{"since": 2, "until": 1}]}), "exclude[0]")


@pytest.mark.parametrize(
    "change",
    [{"advanced": {"width": 24}}, {"feature_types": {"size": "label"}, "reward_range": [-1, 2]}],
    ids=["network", "encoding"],
)
def test_a_new_network_is_trained_from_the_log_and_an_old_one_can_still_be_pinned(new_bandit, change):
    api = new_bandit([{"id": item, "features": {"size": size}} for size, item in enumerate(ABC)], seed=0)
    old = teach(api, TRUE)
    old_scores = scores(api)
    api.configure(**change)
    assert best(api) == "a"
    stats = api.wait_until_learned(60)
    assert (stats["learned"], stats["model_version"], best(api)) == (60, old + 1, "a")
    assert api.call("GET", "/models")["models"][0]["rebuilt"]
    api.call("PUT", "/models/pin", {"version": old})
    api.wait_until_learned(60)
    assert scores(api) == pytest.approx(old_scores, abs=1e-5)


def test_epsilon_applies_at_once_without_a_new_model(new_bandit):
    api = new_bandit(ABC, epsilon=0)
    version = teach(api, TRUE, rounds=1)
    api.configure(epsilon=1)
    answer = api.recommend(preview=True)
    assert (answer["model_version"], answer["items"][0]["explored"]) == (version, True)
