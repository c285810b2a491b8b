"""`blocked`, and merging items with POST /items/merge."""

from concurrent.futures import ThreadPoolExecutor

import pytest

PATHS = {"PUT": "/items", "PATCH": "/items", "POST": "/items/merge"}


def write(api, method, *items, **body):
    return api.call(method, PATHS[method], {"items": items, **body})


def test_only_a_write_that_names_blocked_changes_it(new_bandit):
    api = new_bandit([{"id": "a", "blocked": True}, "b"])
    for method in PATHS:
        write(api, method, {"id": "a", "active": True, "categories": [method]}, {"id": "b", "blocked": None})
        assert [item["blocked"] for item in api.call("GET", "/items")["items"]] == [True, False]
        assert api.ids(k=2, pinned_items=[{"id": "a", "slot": 0}]) == ["b"]
        assert write(api, method, {"id": "a", "blocked": False})["updated"] == 1
        assert sorted(api.ids(k=2)) == ["a", "b"]
        write(api, method, {"id": "a", "blocked": True})
        assert (api.ids(k=2), api.call("GET", "/items/a")["active"]) == (["b"], True)
        refused = api.request(method, PATHS[method], {"items": [{"id": "a", "blocked": "no"}]})
        assert (refused.status_code, refused.json()["field"]) == (422, "items[0].blocked")


@pytest.mark.parametrize("features", [None, []], ids=["checked by column", "checked one by one"])
def test_a_blocked_candidate_is_treated_as_an_inactive_one(new_bandit, features):
    api = new_bandit()
    candidates = [{"id": "a", "active": True, "blocked": True}, {"id": "b", "blocked": False, "features": features}]
    answer = api.recommend(k=2, candidates=candidates, round_id="r")
    assert [item["id"] for item in answer["items"]] == [item["id"] for item in api.round("r")["candidates"]] == ["b"]
    held_out = new_bandit([{"id": "a", "blocked": True}], holdout={"policy": "caller", "fraction": 1})
    for asked in ({}, {"candidates": candidates}):
        assert held_out.ids(user_id="u", baseline=["a", "b"], **asked) == ["a", "b"]  # the caller's own slate
    candidates[0]["blocked"] = False
    assert api.request("POST", "/recommend", {"k": 2, "candidates": candidates, "round_id": "r"}).status_code == 409


def test_a_merge_keeps_what_is_left_out_unless_that_is_to_be_cleared(new_bandit):
    stored = {"id": "a", "categories": ["X"], "features": {"n": 1, "a.b": 2}, "vector": [1, 2], "expires_at": 4e9}
    api = new_bandit([stored | {"attributes": {"price": 3, "sale": 2}}])
    counts = write(api, "POST", {"id": "a", "attributes": {"price": 4}}, {"id": "b"}, clear=["attributes.sale"])
    assert counts == {"created": 1, "updated": 1, "unchanged": 0, "reactivated": 0}
    assert api.call("GET", "/items/a") == stored | {"attributes": {"price": 4}, "active": True, "blocked": False}
    write(api, "POST", {"id": "a"}, clear=["categories", "vector", "attributes", "expires_at", "features.a.b"])
    left = {"id": "a", "categories": [], "features": {"n": 1}, "active": True, "expires_at": None, "blocked": False}
    assert api.call("GET", "/items/a") == left


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({"items": [{"id": "new"}], "clear": ["features", "blocked"]}, "clear[1]"),
        ({"items": [{"id": "new"}], "clear": ["features"] * 10_001}, "clear"),
        ({"items": [{"id": "new"}, {"id": "full", "features": {"more": 1}}]}, "items[1].features"),
        ({"items": [{"id": "new"}, {"id": "full", "attributes": {"more": 1}}]}, "items[1].attributes"),
    ],
)
def test_a_bad_merge_names_its_field_and_changes_nothing(new_bandit, body, field):
    keys = dict.fromkeys(map(str, range(1000)), 1)
    api = new_bandit([{"id": "full", "features": keys, "attributes": keys}])
    before, refused = api.call("GET", "/items"), api.request("POST", "/items/merge", body)
    assert (refused.status_code, refused.json()["field"]) == (422, field)
    assert api.call("GET", "/items") == before


def test_merges_at_the_same_time_lose_none_of_each_others_keys(new_bandit):
    api, keys = new_bandit([{"id": "a", "active": False}]), [f"k{n}" for n in range(24)]
    with ThreadPoolExecutor(6) as pool:
        counts = list(pool.map(lambda key: write(api, "POST", {"id": "a", "features": {key: 1}, "active": True}), keys))
    assert api.call("GET", "/items/a")["features"] == dict.fromkeys(keys, 1)
    assert sum(each["reactivated"] for each in counts) == 1
