"""Merged ids, and how an erasure follows them."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import pytest
from sqlalchemy import func, select

from h2n_service.storage import merges, tables
from harness import Server, wait_for
from harness.shop import event, history_items, items_of
from tests.service.helpers import ABC, invalid, problem, sql
from tests.service.test_erasure import tables_that_mention


def merge(api, source, target):
    return api.call("POST", "/users/merge", {"from": source, "into": target})


def users_of(api):
    return {user["id"]: user["events"] for user in api.call("GET", "/users", limit=1000)["users"]}


def test_erasing_a_merged_id_erases_what_came_from_it_and_no_more(new_bandit, server):
    api = new_bandit(list("abcdef"))
    api.record([event("erased-first", "a"), event("erased-guest", "b"), event("member", "c"), event("account", "d")])
    api.call("POST", "/log", {"rows": [{"key": 1, "user_id": "erased-guest", "item_id": "e", "reward": 1}]})
    gone, kept = (api.recommend(user_id=user, only=["f"])["round_id"] for user in ("erased-guest", "member"))
    for source, target in (("erased-first", "erased-guest"), ("erased-guest", "member"), ("member", "account")):
        merge(api, source, target)
    api.feedback(gone)
    assert history_items(api, "account") == 6

    assert api.call("DELETE", "/users/erased-guest") == {"rounds": 2, "rewards": 2}
    assert (sorted(items_of(api, "account")), history_items(api, "account")) == (["c", "d"], 2)
    problem(api.request("GET", f"/rounds/{gone}"), 404, "unknown_round")
    assert api.round(kept)["user_id"] == "account"
    assert tables_that_mention(server, api, "erased-") == set()


def test_erasing_one_user_of_a_shared_device_leaves_the_other_whole(new_bandit):
    api = new_bandit(ABC)
    for user, item in (("first", "a"), ("second", "b")):
        api.record([event("device", item), event(user, "c")])
        merge(api, "device", user)
    api.call("DELETE", "/users/first")
    assert users_of(api) == {"second": 2}
    api.call("DELETE", "/users/device")
    assert items_of(api, "second") == ["c"]


def test_an_id_that_was_merged_in_one_bandit_is_erased_from_all(new_bandit):
    shop, blog = new_bandit(ABC), new_bandit(ABC)
    guest, member = f"guest of {shop.name}", f"member of {shop.name}"
    for api in (shop, blog):
        api.record([event(guest, "a"), event("kept", "a")])
    merge(shop, guest, member)
    shop.call("POST", "/users/delete", {"ids": [member], "all_bandits": True})
    assert users_of(shop) == users_of(blog) == {"kept": 1}


def test_a_chain_of_merges_takes_a_row_each_and_is_followed_to_both_ends(new_bandit, server, monkeypatch):
    api, length = new_bandit(ABC), 60
    round_id = api.recommend(user_id="0", only=["a"])["round_id"]
    for number in range(length):
        merge(api, str(number), str(number + 1))
    of_bandit = select(func.count()).join_from(
        tables.merges, tables.bandits, tables.merges.c.bandit_id == tables.bandits.c.id
    )
    assert sql(server, of_bandit.where(tables.bandits.c.name == api.name)) == [(length,)]
    assert api.call("POST", "/feedback", {"user_id": "0", "item_id": "a", "reward": 1})["round_id"] == round_id

    monkeypatch.setattr(merges, "MOST_FORMER_IDS", length)
    assert "former ids" in invalid(api.request("POST", "/users/merge", {"from": "more", "into": str(length)}), "into")
    assert merge(api, str(length - 1), str(length)) == {"events": 0, "rounds": 0}

    api.record([event("0", "b")])
    api.call("DELETE", f"/users/{length}")
    assert users_of(api) == {}


def test_an_event_stays_a_duplicate_under_both_ids_after_a_merge(new_bandit):
    api, sent = new_bandit(ABC), event("guest", "a", event_id="order", time=5)
    assert api.record([sent, sent | {"user_id": "member"}, sent | {"item_id": "b"}])["recorded"] == 3
    merge(api, "guest", "member")
    assert sorted(items_of(api, "member")) == ["a", "b"]
    assert api.record([sent | {"item_id": "b"}, *api.call("GET", "/events")["events"]])["recorded"] == 0


def test_no_request_that_is_under_way_leaves_an_erased_users_purchases(new_bandit):
    api = new_bandit(ABC)
    with ThreadPoolExecutor(6) as pool:
        for attempt in range(15):
            user = f"user {attempt}"
            api.record([event(user, "a")])
            asked = [pool.submit(api.recommend, user_id=user, exclude_history={"event": "purchase"}) for _ in range(12)]
            asked[0].result()
            api.call("DELETE", f"/users/{user}")
            assert all(each.result()["items"] for each in asked)
    assert [each for each in api.call("GET", "/log", limit=1000)["rounds"] if each["filters"]["exclude"]] == []
    assert api.feedback(api.recommend(user_id=user)["round_id"]) == "recorded"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("path", "body", "left"),
    [("/users/merge", {"from": "big", "into": "u"}, {"u": 20_000}), ("/users/delete", {"ids": ["big"]}, {})],
    ids=["merge", "erasure"],
)
def test_a_merge_or_an_erasure_that_is_cut_by_a_kill_is_finished(tmp_path, stores, path, body, left):
    with Server(tmp_path, trainer=False, **stores) as server, ThreadPoolExecutor(1) as thread:
        api = server.api().new_bandit(ABC)
        for start in (0, 10_000):
            api.record(event("big", "a", time=start + n) for n in range(10_000))
        own = tables.events.c.bandit_id == select(tables.bandits.c.id).filter_by(name=api.name).scalar_subquery()
        remaining = select(func.count()).where(own, tables.events.c.user_id == "big")
        api.recommend()  # under traffic the steps leave room between them
        call = thread.submit(api.request, "POST", path, body)
        wait_for(lambda: sql(server, remaining) < [(20_000,)], interval=0.001)
        server.kill()
        with suppress(httpx.TransportError):
            call.result()
        time.sleep(0.1)
        assert sql(server, remaining) > [(0,)]
        server.start()
        wait_for(lambda: users_of(api) == left)
