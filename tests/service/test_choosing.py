"""What /recommend returns."""

import time
from collections import Counter

import pytest

from harness import wait_for
from tests.service.helpers import ABC, column, in_parallel, invalid, play, problem, shown

SHOP = [
    {"id": "bun", "categories": ["Food > Bakery"]},
    {"id": "milk", "categories": ["Food>Dairy", "Food > Dairy"]},
    {"id": "fork", "categories": ["Foodware"]},
    {"id": 7},
]


def test_an_empty_catalogue_says_how_to_add_items(new_bandit):
    assert "PUT /items" in problem(new_bandit().request("POST", "/recommend", {}), 409, "empty_catalog")


def test_an_answer_has_the_documented_fields_and_needs_no_body(new_bandit):
    answer = new_bandit(["only"]).call("POST", "/recommend")
    assert answer.keys() == {"round_id", "model_version", "variant", "selected_categories", "history_items", "items"}
    assert (answer["variant"], answer["model_version"]) == ("bandit", 0)
    [item] = answer["items"]
    assert item.keys() == {"id", "score", "expected_reward", "probability", "explored"}
    assert (item["id"], item["probability"]) == ("only", 1)


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({"only": None, "exclude": None, "categories": None}, {"bun", "milk", "fork", "7"}),
        ({"only": []}, set()),
        ({"only": ["bun", 7, "unknown"]}, {"bun", "7"}),
        ({"exclude": ["bun", "unknown"]}, {"milk", "fork", "7"}),
        ({"categories": ["Food"]}, {"bun", "milk"}),
        ({"categories": ["Bakery"]}, set()),
        ({"categories": ["Food"], "only": ["bun", "milk", "fork"], "exclude": ["milk"]}, {"bun"}),
    ],
)
def test_items_are_distinct_and_pass_every_filter(new_bandit, filters, expected):
    assert sorted(shown(new_bandit(SHOP).recommend(k=10, **filters))) == sorted(expected)


def test_only_reaches_items_outside_the_top_categories(new_bandit):
    items = [{"id": f"i{n}", "categories": [f"c{n}"]} for n in range(30)]
    api = new_bandit(items, top_categories=1, advanced={"filter": "always"})
    assert [api.ids(only=[item["id"]]) for item in items] == [[item["id"]] for item in items]


def test_candidates_replace_the_catalogue_and_are_logged_as_given(new_bandit):
    api = new_bandit(ABC)
    candidates = [
        {"id": "x", "categories": ["New"], "features": [0.5, 2]},
        {"id": "y", "categories": [], "features": {"colour": "red"}},
    ]
    answer = api.recommend(candidates=[*candidates, {"id": "z", "active": False}], k=5)
    assert sorted(shown(answer)) == ["x", "y"]
    assert api.round(answer["round_id"])["candidates"] == candidates
    assert api.ids(candidates=[]) == []
    assert api.stats()["items"] == 3


def test_two_candidates_with_one_id_are_refused_by_name(new_bandit):
    response = new_bandit().request("POST", "/recommend", {"candidates": [{"id": 7}, {"id": "7"}]})
    assert "'7'" in invalid(response, "candidates[1].id")


def test_a_repeated_round_id_returns_the_first_answer(new_bandit):
    api = new_bandit([f"i{n}" for n in range(50)])
    body = {"round_id": "req/81", "k": 3, "context": {"a": 1, "b": 2}, "debug": True}
    first, *others = in_parallel(lambda _: api.recommend(**body), range(16))
    assert all(other == first for other in others)
    api.call("POST", "/items/delete", {"ids": [f"i{n}" for n in range(50)]})
    assert api.recommend(**body | {"context": {"b": 2, "a": 1}, "defer": False}) == first
    assert api.stats()["rounds"] == 1


def test_a_repeated_round_id_with_another_body_conflicts(new_bandit):
    api = new_bandit(ABC)
    api.recommend(round_id=81)
    problem(api.request("POST", "/recommend", {"round_id": "81", "k": 2}), 409, "round_conflict", "round_id")


def test_a_preview_opens_no_round_and_fixes_no_length(new_bandit):
    api = new_bandit(ABC)
    answer = api.recommend(preview=True, debug=True, context=[1, 2])
    assert answer["round_id"] is None
    assert answer["debug"]["items"][0]["bonus"] > 0
    api.recommend(context=[1, 2, 3])
    assert api.stats()["rounds"] == 1


def test_frequencies_on_a_frozen_model_match_the_returned_probabilities(new_bandit):
    api = new_bandit(ABC, epsilon=0.6, seed=1)
    play(api, 24, {"a": 1, "b": 0, "c": 0})
    api.wait_until_learned(24)
    items = in_parallel(lambda _: api.recommend(preview=True)["items"][0], range(400))
    chances = {item["id"]: item["probability"] for item in items}
    assert sum(chances.values()) == pytest.approx(1)
    for item_id, count in Counter(item["id"] for item in items).items():
        assert count / 400 == pytest.approx(chances[item_id], abs=0.09)
    assert sum(item["explored"] for item in items) / 400 == pytest.approx(0.6, abs=0.09)


def test_an_item_is_gone_from_the_next_call_once_deactivated_or_deleted(new_bandit):
    api = new_bandit(ABC)
    api.call("PATCH", "/items", {"items": [{"id": "a", "active": False}]})
    assert sorted(api.ids(k=3)) == ["b", "c"]
    api.call("DELETE", "/items/b")
    assert api.ids(k=3) == ["c"]
    api.put_items([{"id": "c", "active": False}])
    assert api.ids(k=3) == []


def test_an_item_expires_by_itself(new_bandit):
    expires_at = time.time() + 0.5
    api = new_bandit(["a", {"id": "old", "expires_at": "2001-01-01T00:00:00Z"}, {"id": "b", "expires_at": expires_at}])
    wait_for(lambda: api.ids(k=3) == ["a"])
    assert time.time() >= expires_at
    api.call("PATCH", "/items", {"items": [{"id": "old", "expires_at": None}]})
    assert sorted(api.ids(k=3)) == ["a", "old"]


def test_history_excludes_what_that_user_was_shown_or_rewarded(new_bandit):
    api = new_bandit(["a", "b", "c", "d"])
    answer = api.recommend(user_id="u", only=["a", "b"], k=2)
    api.feedback(answer["round_id"], 1, item_id="a")
    api.feedback(answer["round_id"], 0, item_id="b")
    deferred = api.recommend(user_id="u", only=["c", "d"], k=2, defer=True)
    api.call("POST", f"/rounds/{deferred['round_id']}/impressions", {"item_ids": ["c"]})

    def left(user_id="u", **history):
        return sorted(api.ids(user_id=user_id, k=9, exclude_history=history))

    assert left(event="shown", within_seconds=3600) == ["d"]
    assert left(event="rewarded") == ["b", "c", "d"]
    assert left("someone else") == ["a", "b", "c", "d"]
    assert left(within_seconds=1e-4) == left(event="rewarded", within_seconds=1e-4) == ["a", "b", "c", "d"]
    invalid(api.request("POST", "/recommend", {"exclude_history": {"event": "shown"}}), "user_id")


def test_the_holdout_is_the_same_users_and_gets_the_most_rewarded_items(new_bandit):
    api = new_bandit([*ABC, "d"], holdout={"policy": "popular", "fraction": 0.3})
    purchases = enumerate("cccbba")
    api.call("POST", "/log", {"rows": [{"key": key, "item_id": item, "reward": 1} for key, item in purchases]})
    api.wait_until_learned(6)

    def variants():
        return in_parallel(lambda user: api.recommend(user_id=user, preview=True)["variant"], range(150))

    first = variants()
    assert first == variants()
    assert 22 <= first.count("holdout") <= 70
    user = first.index("holdout")
    wait_for(lambda: api.ids(user_id=user, k=3) == ["c", "b", "a"] == api.ids(user_id=user, k=3))
    answer = api.recommend(user_id=user, k=2, exclude=["c"])
    assert column(answer, "probability") == {"b": 1, "a": 1}
    assert api.round(answer["round_id"])["variant"] == "holdout"
    assert {api.recommend()["variant"] for _ in range(50)} == {"bandit", "holdout"}


def test_a_seed_that_is_set_on_a_serving_bandit_decides_its_draws(new_bandit):
    def draws():
        api = new_bandit(ABC, epsilon=1)
        api.ids()
        api.configure(seed=7)
        return [api.ids()[0] for _ in range(20)]

    assert draws() == draws()
