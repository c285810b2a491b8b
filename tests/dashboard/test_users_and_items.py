import random

from playwright.sync_api import expect

from tests.dashboard import shop
from tests.dashboard.shop import accept_dialogs, names, press, visit


def test_a_user_is_found_and_their_history_stands_beside_what_they_would_get(page, busy):
    visit(page, busy, view="users")
    page.get_by_role("searchbox").fill("../")
    expect(page.locator("#users tbody tr")).to_have_count(1)
    page.get_by_role("link", name=shop.ODD_USER).click()
    expect(page.locator("h2")).to_contain_text(shop.ODD_USER)
    expect(page.locator("#history tbody tr")).to_have_count(2)
    expect(page.locator("#history")).to_contain_text("gonenot in the catalogue")
    expect(names(page.locator("#slate"))).to_have_count(len(shop.TITLES))
    assert busy.stats()["rounds"] == 400


def test_the_reasons_name_items_by_title_and_follow_the_history(page, fresh):
    groups, rng = (list(shop.TITLES)[:4], list(shop.TITLES)[4:]), random.Random(0)
    bought = ((n, at, each) for n in range(200) for at, each in enumerate(rng.sample(groups[n % 2], 3)))
    fresh.record({"user_id": n, "item_id": each, "type": "purchase", "time": 1e5 * at} for n, at, each in bought)
    fresh.wait_until_learned()
    visit(page, fresh, view="users", id="newcomer")
    expect(page.locator("#history")).to_contain_text("No history")
    fresh.record([{"user_id": "newcomer", "item_id": "tea", "type": "purchase"}])
    expect(page.locator("#slate .reasons").first).to_contain_text("Green tea")


def test_a_user_is_erased_from_every_bandit_after_a_question(page, fresh, keyed):
    other = keyed.api().new_bandit(["tea"])
    for bandit in (fresh, other):
        bandit.record({"user_id": "..", "item_id": "tea", "type": "view"} for _ in range(15))
    visit(page, fresh, view="users", id="..")
    press(page, "Older")
    expect(page.locator("#history tbody tr")).to_have_count(3)
    page.once("dialog", lambda dialog: dialog.dismiss())
    press(page, "Erase user")
    assert fresh.call("GET", "/users")["users"]
    accept_dialogs(page)
    page.get_by_label("From every bandit").check()
    press(page, "Erase user")
    expect(page.locator("#history")).to_contain_text("No history")
    assert fresh.call("GET", "/users")["users"] == other.call("GET", "/users")["users"] == []


def test_items_are_searched_and_shown_with_the_pictures_that_are_allowed(page, busy):
    visit(page, busy, view="items")
    assert set(names(page).all_text_contents()) == set(shop.TITLES.values())
    expect(page.locator("img.picture")).to_have_js_property("naturalWidth", 9)
    page.get_by_role("searchbox").fill("creme")
    expect(names(page)).to_have_text(["Crème brûlée"])
    page.get_by_role("searchbox").fill("<b>")
    expect(names(page)).to_have_text(["<b>Pot</b>"])
    page.keyboard.press("Enter")
    expect(page.locator("#facts")).to_contain_text("add https://unlisted.example to H2N_IMAGE_ORIGINS")
    expect(page.locator("#facts tr", has_text="price")).to_have_text("price2attribute")
    shown = next(item["shown"] for item in busy.stats()["top_items"] if item["id"] == "pot")
    expect(page.locator("#traffic tr", has_text="home").locator("td").nth(1)).to_have_text(f"{shown}")
    expect(names(page.locator("#similar")).first).to_have_text("Green tea")


def test_an_item_says_what_keeps_it_out_and_goes_out_of_service_and_back(page, fresh):
    fresh.call("PUT", "/placements/cheap", {"where": {"price": {"$lt": 3}, "brand": "b"}})
    fresh.call("PUT", "/placements/home", {"pinned_items": [{"id": "..", "slot": 0}]})
    visit(page, fresh, view="items", id="..")
    rows = page.locator("#obstacles tbody tr")
    expect(rows).to_have_text(["cheapkept outNot met: price is under 3", "homepassesPinned to slot 1"])
    accept_dialogs(page)
    press(page, "Take out of service")
    expect(page.locator("#obstacles")).to_contain_text("out of service, so it is shown nowhere")
    expect(page.locator("h2 .badge")).to_have_text("blocked")
    expect(rows.last).to_contain_text("passes")
    fresh.put_items([{"id": "..", "active": True}])
    assert ".." not in fresh.ids(k=8)
    press(page, "Put back in service")
    expect(page.locator("#obstacles")).to_contain_text("It is in service")
    assert ".." in fresh.ids(k=8)


def test_a_sold_out_item_can_be_blocked_and_putting_it_back_does_not_activate_it(page, fresh):
    fresh.call("PATCH", "/items", {"items": [{"id": "tea", "active": False}]})
    visit(page, fresh, view="items", id="tea")
    expect(page.locator("h2 .badge")).to_have_text("inactive")
    accept_dialogs(page)
    press(page, "Take out of service")
    expect(page.locator("h2 .badge")).to_have_text("blocked")
    visit(page, fresh, view="items")
    expect(page.locator(".item", has_text="Green tea").locator(".badge")).to_have_text("blocked")
    page.get_by_role("link", name="Green tea").click()
    press(page, "Put back in service")
    expect(page.locator("#outcome")).to_contain_text("still out of service")
    assert "tea" not in fresh.ids(k=8)
    press(page, "Activate")
    expect(page.locator("#outcome")).to_contain_text("is back in service")
    assert "tea" in fresh.ids(k=8)


def test_an_item_says_where_it_ranks_and_what_takes_its_slot(page, fresh):
    order = {"objective": {"attribute": "worth"}}
    worths = [{"id": item, "attributes": {"worth": 1000.0**-place}} for place, item in enumerate(shop.TITLES)]
    fresh.call("PATCH", "/items", {"items": worths})
    fresh.call("PUT", "/placements/capped", order | {"k": 4, "max_per": {"brand": 1}})
    fresh.call("PUT", "/placements/pinned", order | {"k": 1, "pinned_items": [{"id": "007", "slot": 0}]})
    fresh.call("PUT", "/placements/short", order | {"k": 2})
    fresh.configure(epsilon=1)
    drawn = 0
    while drawn < 2:
        [item] = fresh.recommend(only=["a/b é", "007"])["items"]
        assert item["explored"]
        drawn += item["id"] == "a/b é"
    visit(page, fresh, view="items", id="a/b é")
    ranks = "It ranks 3 of 8 for a stranger"
    causes = [f"A cap leaves it no slot. {ranks}", f"Pins take every slot. {ranks}", f"{ranks}. There are 2 slots"]
    expect(page.locator("#obstacles td:last-child")).to_have_text(causes)
    expect(page.locator("#obstacles")).to_contain_text("never chosen it: it was only drawn at random, 2 times")


def test_users_who_rated_an_item_low_are_counted_and_said_to_dislike_it(page, fresh):
    ratings = [("tea", 0.1, n) for n in range(9)] + [(item, 0.9, n) for item in ("pot", "007") for n in range(9)]
    rows = [{"key": f"{item}{n}", "user_id": n, "item_id": item, "reward": stars} for item, stars, n in ratings]
    fresh.call("POST", "/log", {"rows": rows})
    fresh.wait_until_learned()
    visit(page, fresh, view="items", id="tea")
    expect(page.locator("#traffic")).to_contain_text("9 users have it in their history, of whom 9 disliked")
    visit(page, fresh)
    expect(page.locator("#events tbody tr")).to_have_text(["imported row27"])


def test_the_closest_title_comes_first_however_its_marks_are_typed(page, keyed):
    titles = {f"{n:03}": f"Supper {n} up north" for n in range(120)}
    titles |= {"x1": "Up in the Air (2009)", "x2": "Up (2009)", "x3": "WALL·E (2008)", "x4": "Ocean’s Eleven"}
    items = [{"id": key, "attributes": {"title": title}} for key, title in titles.items()]
    visit(page, keyed.api().new_bandit([*items, {"id": "bare", "categories": ["Film"]}]), view="items")
    for typed, found in (("Up", "x2"), ("wall-e", "x3"), ("ocean's", "x4"), ("bar", "bare")):
        page.get_by_role("searchbox").fill(typed)
        expect(names(page).first).to_have_text(titles.get(found, found))
