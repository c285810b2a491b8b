"""Recommending from histories, and the neighbours that the trainer builds from them."""

import time

import pytest
from sqlalchemy import select, update

from h2n_service.storage import tables
from h2n_service.storage.models import ModelRow
from h2n_service.storage.retention import neighbours_to_keep
from harness import Server
from harness.shop import catalogue, event, in_taste, purchases
from tests.internals.probes import (
    open_model,
    takers_in_neighbours,
)
from tests.service.helpers import play, scores, sql


@pytest.fixture
def shop(new_bandit):
    api = new_bandit(catalogue(), epsilon=0, seed=0)
    api.record(purchases())
    api.wait_until_learned()
    return api


@pytest.mark.slow
def test_a_new_visitor_gets_their_taste_on_the_next_request_also_after_a_kill(tmp_path, stores):
    """The rows for ids are a hundredth of the users. The library has the same test with 40,000 users."""
    with Server(tmp_path, **stores, history_timeout_seconds=30, database_timeout_seconds=30) as server:
        api = server.api().new_bandit(catalogue(600), epsilon=0, seed=0, advanced={"id_rows": 20})
        api.record(purchases(2000, 600, each=4, tastes=30))
        api.wait_until_learned()
        api.record([event("visitor", 7, "view"), event("visitor", 37, "view")])
        assert in_taste(api, "visitor", 7, 30) > 0.8
        api.record([event("second", 8, "view"), event("second", 38, "view")])
        server.kill()
        server.start()
        for user, taste in (("visitor", 7), ("second", 8), (0, 0), (1999, 19)):
            assert in_taste(api, user, taste, 30) > 0.8


def test_imported_rows_are_ready_when_they_count_as_learned_and_low_ratings_repel(new_bandit):
    api = new_bandit(catalogue(), epsilon=0, seed=0, reward_range=[1, 5])
    rated = [(each["user_id"], each["item_id"], 5, each["time"]) for each in purchases()]
    rated += [("fan", 2, 5, 1), ("fan", 7, 5, 2), ("critic", 2, 1, 1), ("critic", 7, 1, 2)]
    fields = "user_id", "item_id", "reward", "time"
    api.call("POST", "/log", {"rows": [dict(zip(fields, row, strict=True), key=n) for n, row in enumerate(rated)]})
    api.wait_until_learned(len(rated))
    assert {
        bool(model["neighbours_version"]) for model in api.call("GET", "/models")["models"] if model["learned"]
    } == {True}
    assert in_taste(api, "fan", 2) > 0.8
    assert in_taste(api, "critic", 2) <= 0.2


def test_a_round_keeps_its_evidence_and_live_rewards_overrule_the_log(shop, server):
    shop.record([event("u", 2), event("u", 7)])
    pair = {"user_id": "u", "only": ["12", "13"]}
    assert shop.ids(**pair) == ["12"]
    round_id = shop.recommend(**pair)["round_id"]
    assert sql(server, select(tables.rounds.c.evidence).where(tables.rounds.c.id == round_id))[0][0]
    for item, pays in (("12", 0), ("13", 1)):
        play(shop, 60, {item: pays}, user_id="u", only=[item])
    shop.wait_until_learned(120)
    assert shop.ids(**pair) == ["13"]


def test_a_retrain_undoes_a_broken_feed_and_a_pin_has_its_own_neighbours(shop):
    shop.record([event("u", 2, time=1), event("u", 7, time=2)])
    sound, before = shop.stats()["model_version"], scores(shop, user_id="u")
    shop.call("PUT", "/models/pin", {"version": sound})
    since = time.time()
    shop.record(event(user, item, time=1.6e9) for user in range(150) for item in (2, 7, 13))
    shop.wait_until_learned()
    assert scores(shop, user_id="u") == before
    shop.call("DELETE", "/models/pin")
    shop.wait_until_learned()
    assert scores(shop, user_id="u")["13"] > before["13"]

    shop.call("POST", "/retrain", {"exclude": [{"since": since}]})
    assert len(shop.history(0)) == shop.recommend(user_id="0", preview=True)["history_items"] == 6
    shop.wait_until_learned()
    assert in_taste(shop, "u", 2) == 1
    assert max(takers_in_neighbours(shop).values()) < 50


def test_an_erased_user_is_a_stranger_at_once_and_leaves_the_neighbours(new_bandit):
    api = new_bandit([*catalogue(20), "private"], epsilon=0, seed=0)
    api.record([event("u", 2), event("u", "private"), event("another", 2)])
    play(api, 40, {"3": 1}, user_id="u", only=["3"])
    api.wait_until_learned(40)
    assert scores(api, user_id="u") != scores(api, user_id="stranger")
    assert "private" in takers_in_neighbours(api)

    api.call("PUT", "/models/pin", {"version": api.stats()["model_version"]})
    api.call("DELETE", "/users/u")
    assert scores(api, user_id="u") == scores(api, user_id="stranger")
    api.call("DELETE", "/models/pin")
    api.train(rested=True)
    assert "private" not in takers_in_neighbours(api)

    for item in "34":  # without misses both would be expected to pay 1, and chance would choose
        play(api, 40, {item: 0}, only=[item])
    play(api, 40, {"4": 1}, user_id="u", only=["4"])
    api.wait_until_learned(160)
    assert api.ids(user_id="u", only=["3", "4"]) == ["4"]


def test_purchases_that_came_before_the_catalogue_count_once_it_is_there_and_only_once(new_bandit):
    api = new_bandit(epsilon=0)
    rows = [{"key": n, "reward": 1, "implicit": True, **each} for n, each in enumerate(purchases())]
    api.call("POST", "/log", {"rows": [{name: row[name] for name in row.keys() - {"type"}} for row in rows]})
    api.wait_until_learned(len(rows))
    api.put_items(catalogue())
    version = api.wait_until_learned()["model_version"]
    assert in_taste(api, 3, 3) > 0.8
    assert open_model(api, version).labels_learned == 0


def test_damaged_neighbours_are_built_again(own_server):
    server = own_server()
    api = server.api().new_bandit(catalogue(), epsilon=0)
    api.record(purchases())
    api.wait_until_learned()
    damaged = api.call("GET", "/models")["models"][0]["neighbours_version"]
    sql(server, update(tables.neighbours).where(tables.neighbours.c.version == damaged).values(data=b"damaged"))
    server.restart()
    api.feedback(api.recommend()["round_id"], 0)
    assert api.train()["learned"] == 1
    assert in_taste(api, 3, 3) > 0.8


def test_few_versions_of_the_neighbours_are_kept_and_some_are_old():
    now = 100 * 86_400
    models = [ModelRow(1, -n, now - 600 * n, 0, None, False, 0, 10_000 - n) for n in range(6 * 24 * 30)]
    kept = neighbours_to_keep(models, now) - {None}
    assert set(range(9996, 10_001)) < kept
    assert len(kept) < 22
    assert min(kept) < 10_000 - 6 * 24 * 24


@pytest.mark.parametrize("kind", ["view", "ping"])
def test_the_service_and_the_library_keep_a_purchase_under_a_thousand_lesser_events(shop, kind):
    shop.configure(event_weights={"ping": 0})
    for part in range(2):
        shop.record([event("u", "help", kind, time=1.6e9 + 600 * part + n) for n in range(600)])
    shop.record([event("u", 2, time=1.55e9)])
    shop.wait_until_learned()
    assert in_taste(shop, "u", 2) > 0.8


def test_what_a_user_had_or_returned_stays_away_unless_the_setting_allows_repeats(shop):
    kinds = enumerate(["purchase", "return", "view"])
    shop.record([event("u", 2, time=1), *(event("u", 7, kind, time=2 + n) for n, kind in kinds)])
    assert shop.ids(user_id="u", only=["2", "7", "13"], k=3)[0] == "13"
    shop.configure(repeats=True)
    assert set(shop.ids(user_id="u", only=["2", "7", "13"], k=2)) == {"2", "13"}
