"""Product pages, carts, search, mail and new arrivals, from one bandit."""

from collections import Counter

import pytest

from harness.shop import catalogue, event, purchases
from tests.service.helpers import ABC, invalid, play, problem, shown


def batch(api, requests):
    return api.call("POST", "/recommend/batch", {"requests": requests})["results"]


def test_a_product_page_a_cart_and_their_reasons(new_bandit):
    api = new_bandit([*catalogue(), "pasta", "sauce"], epsilon=0, seed=0)
    baskets = [event(f"cook {n}", item, basket_id=n, time=1e9) for n in range(30) for item in ("pasta", "sauce")]
    api.record(purchases() + baskets)
    api.wait_until_learned()
    page = {"seed_items": [2, "unknown"], "k": 8, "placement": "product", "explain": True, "round_id": "page"}
    answer = api.recommend(**page)
    assert set(shown(answer)[:4]) < {str(n) for n in range(7, 100, 5)}
    assert answer["items"][0]["because"][0] == {"kind": "similar_to", "item_id": "2"}
    scores = [item["score"] for item in answer["items"]]
    assert scores == sorted(scores, reverse=True)
    assert api.recommend(**page) == answer
    problem(api.request("POST", "/recommend", page | {"seed_items": [3]}), 409, "round_conflict")
    logged = api.round("page")
    assert [logged[name] for name in ("placement", "seed_items", "relation")] == [
        "product",
        ["2", "unknown"],
        "similar",
    ]
    assert [item["score"] for item in logged["items"]] == scores

    assert api.ids(seed_items=["pasta"], relation="together", user_id="3") == ["sauce"]
    assert len(api.ids(seed_items=["unknown"], k=5)) == 5


def test_search_starts_in_the_callers_order_and_follows_the_rewards(new_bandit):
    api = new_bandit(list("abcdef"), epsilon=0, seed=0, default_reward=0, reward_window_seconds=2)
    search = {"base_scores": {"c": 9.5, "a": 7, "e": -1, "unknown": 99}, "k": 5, "placement": "search"}
    assert api.ids(**search) == ["c", "a", "e"]
    rewarded = 0
    for _ in range(150):
        answer = api.recommend(**search)
        rewarded += api.feedback(answer["round_id"], item_id="e") == "recorded"
    api.wait_until_learned(450)
    assert api.ids(**search)[0] == "e"
    assert api.round(answer["round_id"])["base_scores"] == search["base_scores"]
    assert api.stats(placement="search")["rewards"] == rewarded


def test_each_placement_has_figures_of_its_own(new_bandit):
    api = new_bandit(ABC)
    play(api, 6, {"a": 1}, only=["a"], placement="home")
    play(api, 4, {"b": 0}, only=["b"], placement="<cart>")
    play(api, 2, {"c": 1}, only=["c"])
    whole = api.wait_until_learned(12)
    assert whole["placements"] == [
        {"name": "home", "shown": 6, "mean_reward": 1},
        {"name": "<cart>", "shown": 4, "mean_reward": 0},
    ]
    for name, expected in ((None, (12, 12, 8 / 12, 3)), ("<cart>", (4, 4, 0, 1)), ("unused", (0, 0, None, 0))):
        stats = api.stats(placement=name) if name else whole
        assert (stats["rounds"], stats["learned"], stats["mean_reward"], len(stats["top_items"])) == expected

    batch(api, [{"placement": f"page {n}"} for n in range(120)])
    assert len(api.wait_until_learned()["placements"]) == 100
    assert (api.stats()["rounds"], api.stats(placement="home")["rounds"]) == (132, 6)


def test_a_batch_answers_in_order_and_a_bad_request_fails_alone(new_bandit):
    api = new_bandit(catalogue(30))
    mail = {"user_id": "u", "k": 10, "defer": True, "exclude_history": {"event": "offered"}}
    api.recommend(round_id="taken")
    first, bad_k, second, no_object, conflict, third, empty = batch(
        api, [mail, {"k": 0}, mail, 7, {"round_id": "taken", "k": 2}, mail, mail]
    )
    assert len({*shown(first), *shown(second), *shown(third)}) == 30
    assert empty["items"] == []
    assert [(each["status"], each["field"]) for each in (bad_k, no_object, conflict)] == [
        (422, "k"),
        (422, "body"),
        (409, "round_id"),
    ]
    assert [shown(each) for each in batch(api, [{"only": [n % 30]} for n in range(70)])] == [
        [str(n % 30)] for n in range(70)
    ]
    assert api.feedback(second["round_id"], item_id=shown(second)[3]) == "recorded"
    assert batch(api, []) == []
    assert "1000" in invalid(api.request("POST", "/recommend/batch", {"requests": [{}] * 1001}), "requests")


def test_a_vector_goes_beside_raw_values_everywhere(new_bandit):
    item = {"id": "a", "features": {"size": "s"}, "vector": [0.5, 1]}
    api = new_bandit([item, {"id": "b", "features": [1, 2]}])
    api.call("PATCH", "/items", {"items": [{"id": "a", "features": {"size": "l"}}]})
    assert api.call("GET", "/items/a")["vector"] == [0.5, 1]
    visit = {"context": {"hour": 3}, "context_vector": [1, 2, 3]}
    round_id = api.recommend(**visit, candidates=[item, {"id": "c", "features": [3, 4], "active": False}])["round_id"]
    logged = api.round(round_id)
    assert visit.items() <= logged.items()
    assert item.items() <= logged["items"][0].items()
    assert item.items() <= logged["candidates"][0].items()
    api.feedback(round_id)
    api.call("POST", "/log", {"rows": [{"key": 1, "item_id": "a", "reward": 0, **visit}]})
    assert api.wait_until_learned(2)["warnings"] == []

    invalid(api.request("POST", "/recommend", {"context": [1, 2]}), "context")
    invalid(api.request("POST", "/recommend", {"context_vector": [1, 2]}), "context_vector")
    invalid(api.request("PUT", "/items", {"items": [{"id": "x", "vector": [1]}]}), "items[0].vector")
    invalid(api.request("PATCH", "/items", {"items": [{"id": "b", "vector": [1, 2]}]}), "items[0].vector")


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({"relation": "alike"}, "relation"),
        ({"seed_items": list(range(101))}, "seed_items"),
        ({"seed_items": [""]}, "seed_items[0]"),
        ({"base_scores": {"a": float("nan")}}, "base_scores.a"),
        ({"base_scores": {"a": 1e99}}, "base_scores.a"),
        ({"base_scores": dict.fromkeys(range(10_001), 1)}, "base_scores"),
        ({"placement": "x" * 257}, "placement"),
        ({"context": [1], "context_vector": [1]}, "context_vector"),
    ],
)
def test_a_bad_field_is_named(new_bandit, body, field):
    invalid(new_bandit(ABC).request("POST", "/recommend", body), field)


def test_arrivals_get_their_share_with_true_probabilities_also_after_a_restart(own_server):
    server = own_server()
    api = server.api().new_bandit(catalogue(20), new_items={"share": 0.1}, seed=0, alpha=0)
    play(api, 100, dict.fromkeys(map(str, range(20)), 1), only=list(range(4)))
    api.wait_until_learned(100)
    api.put_items(["new 1", "new 2"])
    api.call("PATCH", "/items", {"items": [{"id": "new 1", "categories": ["changed since"]}]})
    server.restart()
    answers = batch(api, [{"k": 4, "preview": True}] * 1000)
    slots = [(slot, item["id"], item["probability"]) for each in answers for slot, item in enumerate(each["items"])]
    assert sum(item.startswith("new") for _, item, _ in slots) / len(slots) == pytest.approx(0.1, abs=0.025)
    for (_, _, chance), count in Counter(slots).items():
        assert abs(count - 1000 * chance) < 5 * (1000 * chance * (1 - chance)) ** 0.5 + 2


def test_a_saved_placement_gets_figures_after_any_number_of_made_up_names(new_bandit):
    api = new_bandit(ABC)
    batch(api, [{"placement": f"made up {n}"} for n in range(1000)])
    api.wait_until_learned()
    api.call("PUT", "/placements/cart", {"k": 1})
    play(api, 3, {"a": 1}, only=["a"], placement="cart")
    assert {"name": "cart", "shown": 3, "mean_reward": 1} in api.wait_until_learned(3)["placements"]
    assert api.stats(placement="cart")["rounds"] == 3
