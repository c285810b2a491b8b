"""Revenue: its totals, what is attributed, and what each side of the holdout spends."""

import time
from random import Random

import pytest

from harness.shop import event
from tests.service.helpers import invalid, shown


def revenue(api, **params):
    api.wait_until_learned()
    return api.stats(**params)["revenue"]


def stored_total(api):
    signs = {"purchase": 1, "return": -1}
    events = api.call("GET", "/events", limit=10_000)["events"]
    return round(sum(signs.get(each["type"], 0) * (each["value"] or 0) for each in events), 2)


@pytest.mark.parametrize("size", [40, 900])
@pytest.mark.parametrize("as_columns", [False, True])
def test_the_total_agrees_with_the_events_through_retries_and_returns(new_bandit, size, as_columns):
    api, random, now = new_bandit(), Random(0), time.time()
    cents = [random.randrange(1, 10**7) for _ in range(size)]
    lines = [event(n % 7, n, value=own / 100, time=now - 1e8 + n * 1e5) for n, own in enumerate(cents)]
    lines += [
        event(0, 0, "return", value=None, time=now),
        event(1, 1, "return", value=0.01, time=now),
        event(2, 2, "cart", value=99, time=now),
        event(3, "never bought", "return", value=None, time=now),
    ]
    lines = [each | {"event_id": f"e{n}"} for n, each in enumerate(lines)]
    for sent in (lines[: size // 2], lines, lines):
        if as_columns:
            api.call("POST", "/events/columns", {name: [each[name] for each in sent] for name in sent[0]})
        else:
            api.record(sent)
    assert revenue(api)["total"] == stored_total(api) == (sum(cents[1:]) - 1) / 100
    assert revenue(api, window_seconds=3600)["total"] == -(cents[0] + 1) / 100


def test_a_return_takes_back_no_more_than_was_paid_unless_it_says_so(new_bandit):
    api = new_bandit()
    for kind, value, total in [
        *(("purchase", 10, 10), ("purchase", 30, 40), ("return", None, 10), ("return", None, 0), ("return", None, 0)),
        ("return", -5, -5),
    ]:
        api.record([event("u", "a", kind, value=value)])
        assert revenue(api)["total"] == stored_total(api) == total
    invalid(api.request("POST", "/events", {"events": [event("u", "a", value=-1)]}), "events[0].value")


def test_a_purchase_is_owed_to_the_latest_showing_that_its_buyer_saw(new_bandit):
    api = new_bandit([{"id": "shirt", "aliases": ["L"]}, "hat", "sock", "belt", "tie"])
    api.record([event("u", "shirt", value=1000)])
    api.recommend(user_id="u", placement="home", only=["shirt", "hat"], k=2)
    api.recommend(user_id="u", placement="cart", only=["hat"])
    api.recommend(user_id="u", only=["tie"])
    mail = api.recommend(user_id="u", placement="mail", only=["sock", "belt"], k=2, defer=True)
    api.call("POST", f"/rounds/{mail['round_id']}/impressions", {"item_ids": ["sock"]})
    values = {"L": 1, "hat": 2, "sock": 4, "belt": 8, "tie": 16}
    api.record([*(event("u", item, value=value) for item, value in values.items()), event("other", "hat", value=32)])
    found = revenue(api)
    assert (found["total"], found["attributed"], found["by_placement"]) == (1063, 23, {"home": 1, "cart": 2, "mail": 4})
    api.record([event("u", "sock", "return")])
    assert [revenue(api, placement=name)["attributed"] for name in ("mail", "cart")] == [0, 2]


def test_attribution_runs_from_the_showing_or_from_a_click(new_bandit):
    api = new_bandit(["clicked", "seen"], attribution_seconds=100)
    answer = api.recommend(user_id="u", k=2)
    shown_at = api.round(answer["round_id"])["created_at"]
    time.sleep(0.2)
    api.feedback(answer["round_id"], item_id="clicked")
    api.record(
        [event("u", "clicked", value=1, time=shown_at + 100.1), event("u", "seen", value=2, time=shown_at + 100.1)]
    )
    api.record([event("u", "seen", value=4, time=shown_at + 99), event("u", "seen", value=8, time=shown_at - 1)])
    assert revenue(api)["attributed"] == 5


def test_each_side_of_the_holdout_counts_all_purchases_since_a_users_first_round(new_bandit):
    api = new_bandit(["a"], holdout={"fraction": 0.5})
    api.record([event(user, "a", value=777) for user in range(80)])
    answers = api.call("POST", "/recommend/batch", {"requests": [{"user_id": n % 80} for n in range(90)] + [{}]})
    sides = [each["variant"] for each in answers["results"][:80]]
    spent = [(n % 4 > 0) * (60 if side == "bandit" else 10) for n, side in enumerate(sides)]
    api.record([event("never served", "a", value=5), *(event(n, "other", value=own) for n, own in enumerate(spent))])
    found = revenue(api)
    for side in ("bandit", "holdout"):
        own = [value for value, theirs in zip(spent, sides, strict=True) if theirs == side]
        assert found["per_user"][side] == pytest.approx(sum(own) / len(own))
    lift = found["lift_vs_holdout"]
    assert (found["attributed"], lift["treated_count"] + lift["control_count"]) == (0, 80)
    assert 0 < lift["low"] < 5 < lift["high"]
    api.configure(holdout=None)
    api.prune()
    assert revenue(api) == found


def test_a_saved_objective_uses_the_values_of_the_log_and_of_the_user(new_bandit):
    api = new_bandit(["cheap", "dear"], epsilon=0, repeats=True)
    api.record(
        [event(f"{item}{n}", item, value=value) for item, value in (("cheap", 2), ("dear", 30)) for n in range(9)]
    )
    api.record([event("bulk", "cheap", value=900), event("bulk", "cheap", value=800)])
    api.call("PUT", "/placements/home", {"objective": "revenue"})
    api.wait_until_learned()
    answer = api.recommend(placement="home")
    assert (shown(answer), api.round(answer["round_id"])["objective"]) == (["dear"], "revenue")
    scores = [
        api.recommend(placement="home", user_id="bulk", only=["cheap"], preview=True, objective=aim)
        for aim in (None, "reward")
    ]
    assert scores[0]["items"][0]["score"] / scores[1]["items"][0]["score"] == pytest.approx(850)
    invalid(api.request("PUT", "/placements/home", {"objective": "profit"}), "objective")


def test_each_return_undoes_its_own_purchase_also_under_another_variant(new_bandit):
    api = new_bandit([{"id": "shirt", "aliases": ["M", "L"]}])
    api.record([event("u", "M", value=100, basket_id="1")])
    api.recommend(user_id="u", placement="home")
    for item, kind, more, expected in [
        ("L", "purchase", {"value": 10}, (110, 10)),
        ("M", "return", {"basket_id": "unknown"}, (110, 10)),
        ("shirt", "return", {"value": 4}, (106, 6)),
        ("shirt", "return", {}, (100, 0)),
        ("L", "purchase", {"value": 30}, (130, 30)),
        ("M", "return", {}, (30, 30)),
        ("L", "return", {"value": 35}, (-5, 0)),
    ]:
        api.record([event("u", item, kind, **more)])
        found = revenue(api)
        assert (found["total"], found["attributed"]) == expected
        assert found["total"] == stored_total(api)


def test_an_order_that_was_sent_under_two_ids_counts_once_when_they_are_merged(new_bandit):
    api = new_bandit()
    api.record([event(user, "a", value=30, event_id="o1", time=1e9) for user in ("guest", "u")])
    api.call("POST", "/users/merge", {"from": "guest", "into": "u"})
    assert revenue(api)["total"] == stored_total(api) == 30
