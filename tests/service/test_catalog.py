"""The routes of items and bandits."""

from urllib.parse import quote

import pytest

from h2n_service.storage import bandits
from harness import Api
from tests.service.helpers import ABC, in_parallel, invalid, problem


def test_put_replaces_an_item_but_keeps_it_inactive(new_bandit):
    api = new_bandit([{"id": "a", "categories": ["X"], "features": {"old": 1}, "active": False, "expires_at": 4e9}])
    assert api.put_items([{"id": "a", "features": {"new": 2}}, "b"]) == {"created": 1, "updated": 1, "unchanged": 0}
    stored = {"id": "a", "categories": [], "features": {"new": 2}, "active": False, "expires_at": None}
    stored |= {"blocked": False}
    assert api.call("GET", "/items/a") == stored
    assert api.put_items([stored, "b"]) == {"created": 0, "updated": 0, "unchanged": 2}


def test_patch_merges_into_an_item(new_bandit):
    api = new_bandit([{"id": "a", "categories": ["X"], "features": {"price": 3, "size": {"w": 1}, "sale": True}}])
    api.call("PATCH", "/items", {"items": [{"id": "a", "features": {"size": {"h": 2}, "sale": None}}]})
    stored = api.call("GET", "/items/a")
    assert (stored["categories"], stored["features"]) == (["X"], {"price": 3, "size": {"w": 1, "h": 2}})


def test_a_write_is_all_or_nothing(new_bandit):
    api = new_bandit(["a"])
    items = [{"id": "b", "features": [1, 2]}, {"id": "c", "features": [1]}]
    invalid(api.request("PUT", "/items", {"items": items}), "items[1].features")
    patches = [{"id": "a", "active": False}, {"id": "b", "active": False}]
    problem(api.request("PATCH", "/items", {"items": patches}), 404, "unknown_item", "items[1].id")
    assert api.ids(k=3) == ["a"]
    api.put_items([{"id": "b", "features": [1, 2, 3]}])


def test_pages_list_each_item_once(new_bandit):
    ids = [f"i{n}" for n in range(25)]
    api = new_bandit(ids)
    assert api.call("POST", "/items/delete", {"ids": ["i3", "i3", "unknown"]}) == {"deleted": 1}
    listed, params = [], {}
    for _ in range(3):
        page = api.call("GET", "/items", limit=8, **params)
        listed, params = listed + [item["id"] for item in page["items"]], {"cursor": page["next_cursor"]}
    assert (listed, params["cursor"]) == (sorted(set(ids) - {"i3"}), None)
    assert api.stats()["items"] == 24
    invalid(api.request("GET", "/items", cursor="é!"), "cursor")


def test_a_page_of_large_items_ends_early_and_the_next_has_the_rest(new_bandit):
    api = new_bandit([{"id": name, "features": {"text": "x" * 950_000}} for name in "abcdefghij"])
    first = api.call("GET", "/items")
    second = api.call("GET", "/items", cursor=first["next_cursor"])
    assert [[item["id"] for item in page["items"]] for page in (first, second)] == [list("abcdefghi"), ["j"]]
    assert second["next_cursor"] is None


@pytest.mark.parametrize("text", ["a/b é", "映画", "<b>x</b>", "=1+1", "007", "x'; --\n?#%2F", "delete"])
def test_ids_and_values_may_hold_any_text(new_bandit, text):
    api, path = new_bandit([{"id": text, "categories": [text], "features": {text: f" {text} "}}]), quote(text, safe="")
    assert api.call("GET", f"/items/{path}")["features"] == {text: f" {text} "}
    api.recommend(round_id=text, user_id=text, defer=True)
    assert api.call("POST", f"/rounds/{path}/impressions", {"item_ids": [text]})["status"] == "recorded"
    assert api.feedback(user_id=text, item_id=text, event_id=text) == "recorded"
    assert api.round(path)["user_id"] == text
    assert api.call("DELETE", f"/users/{path}") == {"rounds": 1, "rewards": 1}
    assert api.call("DELETE", f"/items/{path}") == {"deleted": 1}
    problem(api.request("GET", f"/items/{path}"), 404, "unknown_item")
    problem(api.request("DELETE", f"/items/{path}"), 404, "unknown_item")


def test_concurrent_writes_all_arrive(new_bandit):
    api = new_bandit()
    in_parallel(lambda n: api.put_items([f"i{n}", "common"]), range(24))
    assert len(api.ids(k=100)) == api.stats()["items"] == 25


def test_settings_left_out_keep_their_values_and_null_resets_them(new_bandit):
    api = new_bandit(epsilon=0.1, default_reward=0, holdout={"fraction": 0.2})
    api.configure(retention_days=7, default_reward=None)
    settings = api.call("GET", f"/bandits/{api.name}")
    expected = {"epsilon": 0.1, "default_reward": None, "retention_days": 7, "top_categories": 4}
    expected |= {"holdout": {"policy": "popular", "fraction": 0.2}, "reward_window_seconds": 600}
    assert expected.items() <= settings.items()
    assert settings in api.call("GET", "/bandits")["bandits"]


@pytest.mark.parametrize(
    ("settings", "field"),
    [
        ({"alpha": -1}, "alpha"),
        ({"alpha": 1e9}, "alpha"),
        ({"advanced": {"ridge": 0}}, "advanced.ridge"),
        ({"advanced": {"covariance": "full", "width": 1024}}, "advanced"),
        ({"default_reward": 2}, "default_reward"),
        ({"reward_range": [1, 1]}, "reward_range"),
        ({"holdout": {"fraction": 2}}, "holdout.fraction"),
        ({"epsilom": 0.1}, "epsilom"),
    ],
)
def test_bad_settings_are_refused_and_create_nothing(server, settings, field):
    api = Api(server.http, "never-created")
    invalid(api.request("PUT", f"/bandits/{api.name}", settings), field)
    problem(api.request("GET", "/stats"), 404, "unknown_bandit")


def test_a_deleted_bandit_leaves_nothing_to_its_namesake(new_bandit):
    api = new_bandit(ABC)
    round_id = api.recommend()["round_id"]
    api.call("DELETE", f"/bandits/{api.name}")
    problem(api.request("POST", "/recommend", {}), 404, "unknown_bandit")
    api.configure()
    assert (api.stats()["items"], api.stats()["rounds"]) == (0, 0)
    problem(api.request("POST", "/feedback", {"round_id": round_id, "reward": 1}), 404, "unknown_round")


def test_the_default_bandit_always_exists(server):
    assert server.http.get("/stats").json()["bandit"] == "default"
    problem(server.http.delete("/bandits/default"), 409, "default_bandit")
    invalid(server.http.put("/bandits/two%20words", json={}), "name")


def test_a_retired_setting_is_refused_by_name(new_bandit):
    api = new_bandit(["a"], advanced={"levels": 3})
    refusal = api.request("PUT", f"/bandits/{api.name}", {"advanced": {"weight_average": 0.9}})
    assert "weight_average" in invalid(refusal, "advanced")
    assert api.call("GET", f"/bandits/{api.name}")["advanced"] == {"levels": 3}


def test_a_database_holds_a_limited_number_of_bandits(own_server, monkeypatch):
    api = own_server().api()
    monkeypatch.setattr(bandits, "MOST_BANDITS", 2)
    second = api.new_bandit()
    assert "at most 2 bandits" in invalid(api.request("PUT", "/bandits/third", {}), "name")
    assert second.configure(epsilon=0.1)["epsilon"] == 0.1
