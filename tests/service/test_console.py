"""The routes that only the dashboard calls, on both back ends."""

import time

import pytest

from h2n import Item
from h2n_service.config import load_config
from h2n_service.domain.cards import card_of
from h2n_service.errors import StartupError
from harness import wait_for
from harness.in_process import call_h2n

ITEMS = [
    {"id": f"m{n}", "categories": [f"Shop > Shelf {n % 2}"], "attributes": {"price": n, "brand": "abc"[n % 3]}}
    for n in range(12)
]


def overview(bandit):
    return bandit.call("GET", "/console/overview", window_seconds=600)


def preview(bandit, draft=None, **request):
    return bandit.call("POST", "/console/preview", {"request": request, "draft": draft})


def test_events_are_counted_by_type_once_however_they_come(new_bandit, server, tmp_path):
    bandit = new_bandit(ITEMS)
    sent = [{"user_id": "u", "item_id": "m1", "type": "view", "event_id": f"e{n}"} for n in range(250)]
    for events in (sent[:3], sent, sent[:3]):
        bandit.record(events)
    lines = ["user_id,item_id,type,time", "a,m1,purchase,1700000000", "a,m2,view,1700000001", "b,m1,cart,1700000002"]
    for count in (3, 4):
        (tmp_path / "events.csv").write_text("\n".join(lines[:count]))
        flags = "--no-wait", "--url", server.url, "--bandit", bandit.name
        assert call_h2n("import", "events", tmp_path / "events.csv", *flags).returncode == 0
    bandit.wait_until_learned()
    assert overview(bandit)["event_types"] == {"view": 251, "purchase": 1, "cart": 1}


def test_coverage_new_items_and_an_items_traffic(new_bandit):
    bandit = new_bandit(ITEMS)
    for item_id in ["m0"] * 4 + ["m1", "m2", "m3"]:
        bandit.feedback(bandit.recommend(only=[item_id], placement="home")["round_id"], int(item_id == "m0"))
    bandit.wait_until_learned(7)
    bandit.call("DELETE", "/items/m3")
    bandit.put_items(["early", "late"])
    bandit.feedback(bandit.recommend(only=["early"])["round_id"], 0.5)
    bandit.wait_until_learned(8)

    seen = wait_for(
        lambda: (found := overview(bandit))["new_items"]["shown"] and found["coverage"]["shown"] == 4 and found
    )
    assert seen["coverage"]["with_half_of_slots"] == 1
    assert seen["new_items"].items() >= {"arrived": 2, "on_trial": 2, "never_shown": 1, "mean_reward": 0.5}.items()
    traffic = bandit.call("GET", "/console/item", id="m0")["traffic"]
    assert [(each["placement"], each["shown"], each["reward"]) for each in traffic] == [(None, 4, 4), ("home", 4, 4)]
    (home,) = bandit.call("GET", "/console/placements", window_seconds=600)
    assert (home["rounds"], home["mean_reward"], home["saved"]) == (7, pytest.approx(4 / 7), None)


def test_rewards_are_awaited_until_their_window_ends(new_bandit):
    bandit = new_bandit(ITEMS, default_reward=0, reward_window_seconds=500)
    rounds = [bandit.recommend()["round_id"] for _ in range(5)]
    for round_id in rounds[:3]:
        bandit.feedback(round_id)
    bandit.wait_until_learned()
    awaited = wait_for(lambda: (found := overview(bandit)["awaited"])["rounds"] == 5 and found)
    assert (awaited["rewards"], awaited["has_more"]) == (3, False)
    assert time.time() + 400 < awaited["first"] <= awaited["last"] < time.time() + 501


def test_an_item_is_said_to_pass_a_placement_exactly_if_it_can_be_served_there(new_bandit):
    bandit = new_bandit(ITEMS)
    placements = {
        "cheap": {"where": {"price": {"$gt": 1, "$lt": 6}, "$or": [{"brand": "a"}, {"$id": "m4"}]}},
        "lists": {"only": ["m0", "m1", "m3"], "exclude": ["m3"], "categories": ["Shop > Shelf 1"]},
        "moved": {"boost": [{"where": {"brand": "b"}, "factor": 2}], "pinned_items": [{"id": "m7", "slot": 1}]},
    }
    for name, fields in placements.items():
        bandit.call("PUT", f"/placements/{name}", fields)
    verdicts = {
        (each["name"], item["id"]): each
        for item in ITEMS
        for each in bandit.call("GET", "/console/item", id=item["id"])["placements"]
    }
    passing = {key for key, each in verdicts.items() if not any(map(each.get, ("is_excluded", "is_unlisted", "unmet")))}
    assert passing == {(name, each) for name in placements for each in bandit.ids(placement=name, k=12)}
    assert verdicts["cheap", "m9"]["unmet"] == [{"price": {"$lt": 6}}]
    assert (verdicts["moved", "m7"]["factors"], verdicts["moved", "m7"]["slot"]) == ([2], 1)


def test_a_preview_leaves_nothing_to_chance_and_saves_nothing(new_bandit):
    bandit = new_bandit(ITEMS, epsilon=1, holdout={"fraction": 0.5})
    bandit.call("PUT", "/placements/home", {"k": 3, "where": {"price": {"$lt": 4}}})
    answers = [preview(bandit, placement="home") for _ in range(8)]
    assert all(answer == answers[0] for answer in answers)
    assert (answers[0]["variant"], answers[0]["eligible"], len(answers[0]["items"])) == ("bandit", 4, 3)
    assert not any(item["explored"] for item in answers[0]["items"])

    drafted = preview(bandit, {"k": 5, "where": {"price": {"$gte": 10}, "colour": None}}, placement="home")
    assert ({item["id"] for item in drafted["items"]}, drafted["unknown_keys"]) == ({"m10", "m11"}, ["colour"])
    for user in map(str, range(6)):
        assert preview(bandit, user_id=user)["variant"] == bandit.recommend(user_id=user, preview=True)["variant"]
    assert bandit.call("GET", "/placements/home")["k"] == 3
    assert bandit.stats()["rounds"] == 0


@pytest.mark.parametrize(
    ("address", "is_shown"),
    [
        ("https://cdn.example.com/a.png", True),
        ("https://eu.shop.example/a.png", True),
        ("http://cdn.example.com/a.png", False),
        ("https://cdn.example.com.other.example/a.png", False),
        ("https://cdn.example.com@other.example/a.png", False),
        ("https://other.example/.shop.example", False),
        ("javascript:alert(1)", False),
        ("/items", False),
    ],
)
def test_a_picture_is_offered_only_from_a_listed_origin(monkeypatch, address, is_shown):
    monkeypatch.setenv("H2N_IMAGE_ORIGINS", "https://CDN.example.com/, https://*.shop.example")
    card = card_of(Item("a", active=True, attributes={"image_url": [address]}), load_config().image_origins)
    assert card["image"] == (address if is_shown else None)


@pytest.mark.parametrize("given", ["cdn.example.com", "*", "https://a.example/images", "https://a.example;script-src"])
def test_what_is_no_origin_stops_the_server_by_name(monkeypatch, given):
    monkeypatch.setenv("H2N_IMAGE_ORIGINS", given)
    with pytest.raises(StartupError, match=r"H2N_IMAGE_ORIGINS: .* is not an origin"):
        load_config()
