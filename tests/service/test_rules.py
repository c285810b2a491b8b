"""Attributes, rules, saved placements and holdouts over HTTP. tests/library holds the rules to their meaning."""

import pytest

from h2n_service.client import Client, Item, Refused
from harness import wait_for
from harness.shop import event
from tests.service.helpers import ABC, column, in_parallel, invalid, problem, shown

BRANDS = "acme", "birch", "cedar"
SHELF = [
    {
        "id": str(n),
        "categories": [f"food > aisle {n % 2}"],
        "features": {"brand": BRANDS[n % 3]},
        "attributes": {"price": n, "stores": ["s1", "s2"][: 1 + n % 2]},
    }
    for n in range(12)
]
CHEAP = {"price": {"$lt": 6}}


def nested(depth):
    return {"$or": [nested(depth - 1)]} if depth else CHEAP


def test_attributes_are_kept_by_a_put_merged_by_a_patch_and_never_learned(new_bandit):
    api = new_bandit([{"id": "a", "attributes": {"price": 5, "tags": ["sale"]}}, "b"])

    def attributes():
        served = api.recommend(only=["a"], return_attributes=True, preview=True)["items"][0]["attributes"]
        assert served == api.call("GET", "/items/a").get("attributes", {})
        return served

    def patch(value):
        return api.request("PATCH", "/items", {"items": [{"id": "a", "attributes": value}]})

    before = column(api.recommend(k=2, preview=True), "score")
    assert api.put_items(["a"])["unchanged"] == 1
    assert attributes() == {"price": 5, "tags": ["sale"]}
    assert patch({"price": 4, "tags": None, "stock": True}).json()["updated"] == 1
    invalid(patch({"size": {"eu": 40}}), "items[0].attributes.size")
    invalid(api.request("PUT", "/items", {"items": [{"id": "a", "attributes": {"$a": 1}}]}), "items[0].attributes.$a")
    assert attributes() == {"price": 4, "stock": True}
    assert column(api.recommend(k=2, preview=True), "score") == before
    assert patch(None).is_success
    assert attributes() == {}


def test_rules_bind_the_answer_and_are_logged_with_it(new_bandit):
    api = new_bandit(SHELF, epsilon=1)
    rules = {
        "where": CHEAP,
        "boost": [{"where": {"stores": "s2"}, "factor": 2}],
        "max_per": {"brand": 1},
        "pinned_items": [{"id": "4", "slot": 1}, {"id": "11", "slot": 0}],
    }
    request = {"k": 5, "return_attributes": ["brand", "price"], **rules}
    for answer in in_parallel(lambda _: api.recommend(**request), range(20)):
        attributes = column(answer, "attributes")
        assert sorted(each["brand"] for each in attributes.values()) == [*BRANDS]
        assert max(each["price"] for each in attributes.values()) < 6
        assert (shown(answer)[1], answer["items"][1]["probability"]) == ("4", 1)
    assert api.feedback(answer["round_id"], item_id="4") == "recorded"
    assert api.round(answer["round_id"]).items() >= rules.items()
    assert api.recommend(round_id="r", **request) == api.recommend(round_id="r", **request)
    problem(api.request("POST", "/recommend", request | {"round_id": "r", "where": {}}), 409, "round_conflict")


def test_inline_candidates_take_rules_too(new_bandit):
    api = new_bandit()
    answer = api.recommend(candidates=SHELF, k=12, where={"price": {"$gt": 9}, "stores": "s2"})
    assert shown(answer) == ["11"]
    assert column({"items": api.round(answer["round_id"])["candidates"]}, "attributes")["3"]["price"] == 3


def test_a_bad_rule_is_named_and_changes_nothing(new_bandit):
    api = new_bandit(SHELF)
    api.call("PUT", "/placements/home", {"where": CHEAP})
    bad = {
        "where.price.$near": {"where": {"price": {"$near": 1}}},
        "where" + ".$or[0]" * 8 + ".$or": {"where": nested(9)},
        "boost[0].factor": {"boost": [{"where": {}, "factor": 0}]},
        "max_per.brand": {"max_per": {"brand": 0}},
        "pinned_items[1].slot": {"pinned_items": [{"id": "1", "slot": 0}, {"id": "2", "slot": 0}]},
        "k": {"k": 101},
    }
    for field, body in bad.items():
        invalid(api.request("POST", "/recommend", body), field)
        invalid(api.request("PUT", "/placements/home", body), field)
    assert api.call("GET", "/placements/home")["where"] == CHEAP
    assert api.call("GET", "/log")["rounds"] == []


def test_a_placement_that_names_a_huge_integer_id_is_read_back(new_bandit):
    api = new_bandit(["a", str(10**25)])
    api.call("PUT", "/placements/home", {"pinned_items": [{"id": 10**25, "slot": 0}], "where": {"$id": 10**25}})
    assert api.ids(placement="home", k=2) == [str(10**25)]


def test_keys_and_values_stay_text_and_one_that_no_item_has_is_warned_of(new_bandit):
    text = "'; DROP TABLE items; -- __import__('os') %s \\"
    api = new_bandit([{"id": "a", "attributes": {text: text}}, "b"])
    api.call("PUT", "/placements/a%2Fb", {"where": {text: text}})
    assert api.ids(placement="a/b", k=2) == ["a"]
    assert api.stats()["warnings"] == []
    assert api.ids(where={"prcie": {"$lt": 5}}) == []
    assert ["'prcie'" in warning for warning in api.stats()["warnings"]] == [True]


def test_a_requests_own_field_wins_over_its_placements_but_both_filters_apply(new_bandit):
    api = new_bandit(SHELF, default_reward=0)
    saved = {"k": 4, "where": CHEAP, "exclude": ["0"], "categories": ["food > aisle 0"], "max_per": {"category": 1}}
    api.call("PUT", "/placements/home", saved | {"exclude_history": {"event": "purchase"}})

    def home(**body):
        return sorted(api.ids(placement="home", **body))

    assert home() in (["2"], ["4"])
    assert home(max_per={}) == home(max_per={}, categories=["food"]) == ["2", "4"]
    assert len(home(max_per={}, k=1)) == 1
    assert home(where={"price": {"$gt": 2}}) == home(exclude=["2"]) == ["4"]
    assert home(categories=["food > aisle 1"]) == []
    api.record([event("u", 4)])
    assert home(user_id="u", max_per={}) == ["2"]

    api.call("PUT", "/placements/mail", {"reward_window_seconds": 0.01})
    mail, other = (api.recommend(placement=name)["round_id"] for name in ("mail", "other"))
    api.wait_until_learned(1)
    assert (api.feedback(mail), api.feedback(other)) == ("late", "recorded")
    assert [each["name"] for each in api.call("GET", "/placements")["placements"]] == ["home", "mail"]


def test_a_retry_gets_its_first_answer_after_the_placement_has_changed(new_bandit):
    api = new_bandit(SHELF)
    api.call("PUT", "/placements/home", {"k": 3})
    first = api.recommend(placement="home", round_id="r")
    assert api.call("DELETE", "/placements/home") == {"deleted": 1}
    problem(api.request("GET", "/placements/home"), 404, "unknown_placement")
    assert api.recommend(placement="home", round_id="r") == first
    assert (len(first["items"]), len(api.ids(placement="home"))) == (3, 1)


def test_buy_again_serves_the_users_most_taken_items_then_bestsellers_within_the_rules(new_bandit):
    api = new_bandit(SHELF, holdout={"policy": "buy_again", "fraction": 1})
    own = [(3, "purchase"), (5, "purchase"), (5, "purchase"), *[(1, "view")] * 3, (2, "purchase"), (2, "return")]
    others = [event(user, item) for item, users in ((9, 8), (8, 6)) for user in range(users)]
    api.record([*(event("u", *each, time=moment) for moment, each in enumerate(own)), *others])
    api.wait_until_learned()
    wait_for(lambda: api.ids(user_id="u", k=5) == ["5", "3", "1", "9", "8"])
    assert api.ids(user_id="stranger", k=2) == ["9", "8"]
    ruled = {"where": {"price": {"$gt": 1}}, "max_per": {"brand": 1}, "pinned_items": [{"id": "10", "slot": 0}]}
    assert api.ids(user_id="u", k=5, **ruled) == ["10", "5", "3"]


def test_shadowing_returns_the_baseline_as_given_and_learns_from_it(new_bandit):
    api = new_bandit(holdout={"policy": "caller", "fraction": 1}, epsilon=0)
    assert api.ids(baseline=["x", 7]) == ["x", "7"]
    api.put_items(ABC)
    for _ in range(30):
        answer = api.recommend(k=3, baseline=["a", "unknown", "c"], where={"price": 1}, exclude=["a"])
        assert (answer["variant"], column(answer, "probability")) == ("holdout", {"a": 1, "unknown": 1, "c": 1})
        for item_id in shown(answer):
            api.feedback(answer["round_id"], int(item_id == "c"), item_id=item_id)
    api.wait_until_learned(90)
    answer = api.recommend(only=["a", "c"])
    assert (answer["variant"], shown(answer)) == ("bandit", ["c"])
    invalid(api.request("POST", "/recommend", {"baseline": ["a", "a"]}), "baseline[1]")


def test_the_lift_is_per_placement_and_leaves_out_shadowing_and_requests_without_a_baseline(new_bandit):
    api = new_bandit(["ours"])

    def visit(user, placement, pays, **body):
        answer = api.recommend(user_id=user, placement=placement, **body)
        api.feedback(answer["round_id"], pays[shown(answer)[0]])

    stages = [
        (1, "home", {"theirs": 1}, ["theirs"]),
        (0.5, "home", {"ours": 0.6, "theirs": 0.4}, ["theirs"]),
        (0.5, "cart", {"ours": 0.2, "theirs": 0.4}, ["theirs"]),
        (0.5, "home", {"ours": 0}, None),
    ]
    for fraction, placement, pays, baseline in stages:
        api.configure(holdout={"policy": "caller", "fraction": fraction})
        in_parallel(lambda user, a=placement, b=pays, c=baseline: visit(user, a, b, baseline=c), range(80))
    api.wait_until_learned(320)
    home, cart = (api.stats(placement=name)["lift_vs_holdout"] for name in ("home", "cart"))
    assert (home["lift"], cart["lift"]) == pytest.approx((0.5, -0.5))
    assert home["treated_count"] + home["control_count"] == 80


def test_the_client_has_all_of_it(server, new_bandit):
    with Client(server.url, bandit=new_bandit().name, timeout=30) as client:
        client.upsert(Item(name, attributes={"price": price}) for price, name in enumerate(ABC))
        assert client.item("b").attributes == {"price": 1}
        saved = client.save_placement("home", k=3, where={"price": {"$gt": 0}})
        assert client.placements() == [client.placement("home")] == [saved]
        pins = iter([{"id": "c", "slot": 0}])
        answer = client.recommend(placement="home", pinned_items=pins, return_attributes=["price"], baseline=["a"])
        assert [(item.id, item.attributes) for item in answer.items] == [("c", {"price": 2}), ("b", {"price": 1})]
        logged = client.round(answer)
        assert (logged.where, logged.baseline) == (saved.where, ["a"])
        client.delete_placement("home")
        with pytest.raises(Refused, match="home"):
            client.placement("home")
