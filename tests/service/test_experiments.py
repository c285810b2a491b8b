"""Experiments: who gets which variant, what each earned, and how one ends."""

from collections import Counter

import pytest
from sqlalchemy import select

from h2n_service.client import Client
from h2n_service.storage import tables
from harness import wait_for
from harness.shop import event
from tests.service.helpers import invalid, problem, shown, sql

VARIANTS = {"old": {"share": 0.5}, "new": {"share": 0.5, "only": ["b"], "k": None}}
TEST = {"placement": "home", "variants": VARIANTS}


@pytest.fixture
def api(new_bandit):
    api = new_bandit(["a", "b", "c"], default_reward=None)
    api.call("PUT", "/placements/home", {"k": 2, "only": ["a", "c"]})
    api.call("PUT", "/experiments/test", TEST)
    return api


def serve(api, users, **body):
    requests = [{"user_id": user, "placement": "home", **body} for user in users]
    return api.call("POST", "/recommend/batch", {"requests": requests})["results"]


def variants(answers):
    return [each["experiment"]["variant"] for each in answers]


def results(api):
    api.wait_until_learned()
    return api.call("GET", "/experiments/test")["results"]


def test_a_user_keeps_their_variant_on_every_replica_and_gets_its_fields(own_server):
    api, other = own_server().api(), own_server(trainer=False).api()
    api.put_items(["a", "b", "c"])
    api.call("PUT", "/placements/home", {"k": 2, "only": ["a", "c"]})
    shares = {"old": {"share": 0.8}, "new": VARIANTS["new"] | {"share": 0.2}}
    api.call("PUT", "/experiments/test", TEST | {"variants": shares})
    answers = serve(api, range(300))
    assert 35 < Counter(variants(answers))["new"] < 90
    assert {(each["experiment"]["variant"], *sorted(shown(each))) for each in answers} == {
        ("old", "a", "c"),
        ("new", "b"),
    }
    wait_for(lambda: "experiment" in other.recommend(placement="home", preview=True))
    assert variants(serve(other, range(300), preview=True)) == variants(answers)
    assert "experiment" not in api.recommend(user_id=1, placement="cart")
    first = api.recommend(user_id=1, placement="home", round_id="r")
    assert first["experiment"] == api.round("r")["experiment"] == {"name": "test", "variant": variants(answers)[1]}
    api.call("DELETE", "/experiments/test")
    assert api.recommend(user_id=1, placement="home", round_id="r") == first
    assert "experiment" not in api.recommend(user_id=1, placement="home")


def test_results_are_per_user_and_finishing_keeps_them_and_adopts_a_variant(api):
    api.record([event(n, "x", value=50) for n in range(100)])
    answers = serve(api, range(100))
    sides = variants(answers)
    serve(api, range(50))
    api.wait_until_learned()
    for answer in answers:
        api.feedback(answer["round_id"], 0.9 if len(answer["items"]) == 1 else 0, item_id=shown(answer)[0])
    api.record(
        [event(n, item, value=20) for n in range(100) for item in ("p", "q", "r")[: 3 if sides[n] == "new" else 1]]
    )
    api.wait_until_learned()
    api.record([event(n, item, "return") for n in range(100) for item in ("x", "r")])
    old, new = (found := results(api)).values()
    assert [old["users"], new["users"]] == [sides.count("old"), sides.count("new")]
    measures = [each[f"{name}_per_user"] for each in (old, new) for name in ("reward", "purchases", "revenue")]
    assert measures == pytest.approx([0, 1, 20, 0.9, 2, 40])
    assert (old["lifts"], new["lifts"]["reward"]["enough_data"]) == (None, False)
    assert new["lifts"]["revenue"]["lift"] == pytest.approx(1)

    invalid(api.request("POST", "/experiments/test/finish", {"adopt": "other"}), "adopt")
    assert api.call("GET", "/experiments/test")["status"] == "running"
    finished = api.call("POST", "/experiments/test/finish", {"adopt": "new"})
    assert (finished["status"], finished["adopted"], finished["warnings"]) == ("finished", "new", [])
    assert api.call("POST", "/experiments/test/finish", {"adopt": "new"}) == finished
    api.record([event(n, "z", value=1000) for n in range(100)])
    api.prune()
    assert results(api) == found
    assert {(*shown(each), "experiment" in each) for each in serve(api, range(20))} == {("b", False)}
    api.call("PUT", "/experiments/next", TEST)
    assert [each["status"] for each in api.call("GET", "/experiments")["experiments"]] == ["running", "finished"]


@pytest.mark.parametrize(
    ("name", "body", "field"),
    [
        ("other", TEST, "placement"),
        ("test", TEST | {"variants": VARIANTS | {"new": {"share": 0.5}}}, "variants"),
        ("test", TEST | {"variants": dict(reversed(VARIANTS.items()))}, "variants"),
        ("other", {"placement": "x", "variants": {"a": {"share": 0.5}, "b": {"share": 0.4}}}, "variants"),
        ("other", {"placement": "x", "variants": {"a": {"share": 0.5}}}, "variants"),
        ("other", {"placement": "x", "variants": VARIANTS | {"new": {"share": 0.5, "kk": 1}}}, "variants.new.kk"),
        (
            "other",
            {"placement": "x", "variants": VARIANTS | {"new": {"share": 0.5, "objective": 1}}},
            "variants.new.objective",
        ),
    ],
)
def test_a_bad_experiment_changes_nothing(api, name, body, field):
    before = api.call("GET", "/experiments")
    invalid(api.request("PUT", f"/experiments/{name}", body), field)
    assert api.call("PUT", "/experiments/test", TEST) == before["experiments"][0]
    assert api.call("GET", "/experiments") == before
    problem(api.request("GET", "/experiments/other"), 404, "unknown_experiment")


def test_a_split_that_is_not_as_set_gets_a_warning(api):
    sides = variants(serve(api, range(200), preview=True))
    serve(api, [n for n, side in enumerate(sides) if side == "old" or n < 40])
    api.wait_until_learned()
    assert "not the split" in api.call("GET", "/experiments/test")["warnings"][0]


def test_a_visitor_who_signs_in_to_buy_or_to_return_counts_once(api):
    serve(api, ["guest"])
    api.record([event("guest", "a", value=5)])
    api.call("POST", "/users/merge", {"from": "guest", "into": "u"})
    serve(api, ["u"])
    api.record([event("u", "b", value=30), event("u", "a", "return")])
    assert sum(each["users"] * (each["revenue_per_user"] or 0) for each in results(api).values()) == 30


def test_a_held_out_user_is_in_no_experiment_on_a_trending_row_either(api):
    api.configure(holdout={"fraction": 1})
    api.call("PUT", "/placements/home", {"strategy": "trending"})
    assert "experiment" not in serve(api, ["u"])[0]


def test_those_who_are_held_out_are_in_no_experiment(api):
    api.configure(holdout={"fraction": 0.5})
    answers = serve(api, range(40))
    assert {(each["variant"], "experiment" in each) for each in answers} == {("bandit", True), ("holdout", False)}
    assert sum(each["users"] for each in results(api).values()) == sum("experiment" in each for each in answers)


@pytest.mark.parametrize("is_learned", [False, True])
def test_an_erased_user_leaves_the_results_with_their_former_id(server, api, is_learned):
    serve(api, ["guest", "stays"])
    api.call("POST", "/users/merge", {"from": "guest", "into": "u"})
    serve(api, ["u"])
    api.record([event("u", "a", value=100), event("stays", "a", value=1)])
    if is_learned:
        assert sum(each["users"] for each in results(api).values()) == 3
    api.call("DELETE", "/users/u")
    assert [(each["users"], each["revenue_per_user"]) for each in results(api).values() if each["users"]] == [(1, 1)]
    api.call("POST", "/experiments/test/finish")
    api.prune()
    bandit = select(tables.bandits.c.id).where(tables.bandits.c.name == api.name).scalar_subquery()
    for table in (tables.participants, tables.trial_cells):
        assert sql(server, select(table).where(table.c.bandit_id == bandit)) == []


def test_the_client_and_the_metrics_have_it(server, new_bandit):
    api = new_bandit(["a", "b"])
    with Client(server.url, bandit=api.name, timeout=60) as client:
        client.start_experiment(
            "test", placement="home", variants={"a": {"share": 0.5}, "b": {"share": 0.5, "objective": "revenue"}}
        )
        answer = client.recommend(user_id="u", placement="home", objective={"attribute": "margin"})
        client.record([event("u", answer.ids[0], value=12.5)])
        assert client.stats().revenue.by_placement == {"home": 12.5}
        variant = answer.experiment["variant"]
        assert client.experiment("test").results[variant].revenue_per_user == next(client.events()).value == 12.5
        assert server.metric("h2n_experiment_rounds_total", bandit=api.name, experiment="test", variant=variant) == 1
        assert [client.finish_experiment("test", adopt="b")] == client.experiments()
        assert client.placement("home").objective == "revenue"
        client.delete_experiment("test")
        assert client.experiments() == []
