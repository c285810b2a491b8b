"""An item's other ids mean the item, through the API."""

from random import Random

import pytest

from harness import wait_for
from harness.shop import event, in_taste, purchases
from tests.library.test_aliases import after_write
from tests.service.helpers import column, in_parallel, invalid

SHIRT = {"id": "shirt", "aliases": ["M", "L"]}


def aliases(api):
    return {item["id"]: set(item.get("aliases", ())) for item in api.call("GET", "/items", limit=1000)["items"]}


def test_events_that_were_stored_before_count_for_the_item_and_later_ones_on_every_replica(own_server):
    api, other = own_server().api(), own_server(trainer=False).api()
    api.configure(epsilon=0, seed=0)
    api.put_items(list(map(str, range(100))))
    api.record(each | {"item_id": f"sku {each['item_id']}"} for each in purchases())
    api.record([event("new", "sku 7", "view")])
    api.wait_until_learned()
    api.call("PATCH", "/items", {"items": [{"id": str(n), "aliases": [f"sku {n}"]} for n in range(100)]})
    api.train(rested=True)
    assert in_taste(api, "new", 2) > 0.8
    assert api.history("new")[0]["item_id"] == "sku 7"
    wait_for(lambda: other.stats()["serving_version"] == api.stats()["model_version"])
    api.record([event(f"rush {n}", "sku 99") for n in range(60)])
    wait_for(lambda: other.ids(strategy="trending") == api.ids(strategy="trending") == ["99"])


@pytest.mark.parametrize("way", ["round", "user", "event", "many events"])
def test_size_l_is_bought_where_the_shirt_was_shown(new_bandit, way):
    api = new_bandit([SHIRT, "hat"], event_rewards={"purchase": 1} if "event" in way else {})
    round_id = api.recommend(user_id="u", k=2)["round_id"]
    if "event" in way:
        others = [event(n, "hat", "view") for n in range(300 * (way == "many events"))]
        assert api.record([*others, event("u", "L")])["credited"] == 1
    else:
        assert api.feedback(**{"round_id": round_id} if way == "round" else {"user_id": "u"}, item_id="L") == "recorded"
    assert column(api.round(round_id), "reward") == {"shirt": 1, "hat": None}
    assert api.ids(user_id="u", k=2, exclude_history={"event": "rewarded"}) == ["hat"]
    assert api.ids(user_id="u", k=2, strategy="buy_again") == ["shirt"]


def test_impressions_exclusions_and_imported_rows_mean_the_item(new_bandit):
    api = new_bandit([SHIRT | {"categories": ["Tops"]}, "hat"])
    round_id = api.recommend(k=2, defer=True)["round_id"]
    api.call("POST", f"/rounds/{round_id}/impressions", {"item_ids": ["M"]})
    assert column(api.round(round_id), "seen") == {"shirt": True, "hat": False}
    api.record([event("u", "M", "view"), event("u", "L", "view")])
    assert api.ids(user_id="u", k=2, exclude_history={"event": "view", "at_least": 2}) == ["hat"]
    api.call("POST", "/log", {"rows": [{"key": "1", "item_id": "L", "reward": 1}]})
    assert column(api.round("import:1"), "categories") == {"shirt": ["Tops"]}


def test_a_candidate_that_was_shown_under_an_alias_takes_its_feedback(new_bandit):
    api = new_bandit([SHIRT])
    api.recommend(user_id="u", candidates=[{"id": "M", "aliases": ["ignored"]}])
    assert api.feedback(user_id="u", item_id="M") == "recorded"


def test_each_kind_of_write_keeps_or_clears_them_and_a_deletion_frees_them(new_bandit):
    api = new_bandit([SHIRT])
    api.put_items(["shirt"])
    api.call("PATCH", "/items", {"items": [{"id": "shirt", "active": True}]})
    api.call("POST", "/items/merge", {"items": [{"id": "shirt"}]})
    assert api.put_items([SHIRT])["unchanged"] == 1
    api.call("POST", "/items/merge", {"items": [{"id": "shirt"}], "clear": ["aliases"]})
    api.put_items([{"id": "top", "aliases": ["M"]}, {"id": "vest", "aliases": ["L"]}])
    api.call("PATCH", "/items", {"items": [{"id": "top", "aliases": None}]})
    api.call("DELETE", "/items/vest")
    api.put_items(["M", "L"])
    assert aliases(api) == {name: set() for name in ("shirt", "top", "M", "L")}


def test_a_write_is_refused_whole_just_when_an_id_would_belong_to_two_items(new_bandit):
    random, refusals = Random(0), 0
    for _ in range(6):
        api, stored = new_bandit(["z"]), {"z": set()}
        for _ in range(12):
            names = random.sample("abcdefgh", random.randint(1, 2))
            write = {name: random.choice([None, [], random.sample("abcdefghijk", 2)]) for name in names}
            response = api.request("PUT", "/items", {"items": [{"id": n, "aliases": own} for n, own in write.items()]})
            after = after_write(stored, write)
            stored = after or stored
            assert (response.status_code, aliases(api)) == (200 if after else 422, stored)
            refusals += not after
    assert 10 < refusals < 60


def test_an_alias_moves_within_a_write_that_is_stored_in_pieces(new_bandit):
    api = new_bandit([SHIRT])
    api.put_items([{"id": "top", "aliases": ["M"]}, *map(str, range(500)), {"id": "shirt", "aliases": ["L"]}])
    assert [api.ids(only=[name]) for name in "ML"] == [["top"], ["shirt"]]
    clash = {"items": [{"id": "0"}, {"id": "1", "aliases": ["M"]}]}
    assert "'top'" in invalid(api.request("PUT", "/items", clash), "items[1].aliases")


def test_of_writers_that_claim_one_alias_only_one_gets_it(new_bandit):
    api = new_bandit()
    claims = in_parallel(lambda n: api.request("PUT", "/items", {"items": [{"id": n, "aliases": ["x"]}]}), range(6))
    assert sorted(each.status_code for each in claims) == [200, *[422] * 5]
