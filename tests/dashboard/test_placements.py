import pytest
from playwright.sync_api import expect

from tests.dashboard.shop import ADMIN_KEY, accept_dialogs, lose_answer, names, press, visit


def saved(bandit, name):
    return {key: value for key, value in bandit.call("GET", f"/placements/{name}").items() if value is not None}


def save(page):
    press(page, "Save")
    expect(page.locator("#outcome")).to_contain_text("is saved")
    expect(page.locator("#save-state")).to_have_text("Saved")


def test_the_list_has_each_placements_reward_and_lift(page, busy):
    visit(page, busy, view="placements", period=3600)
    stats, cells = busy.stats(placement="home"), page.locator("#placements tbody td")
    expect(cells.nth(1)).to_have_text("400")
    expect(cells.nth(2)).to_have_text(f"{stats['mean_reward']:.3f}")
    shown = float(cells.nth(3).locator("strong").inner_text().rstrip("%"))
    assert shown == pytest.approx(100 * stats["lift_vs_random"]["lift"], rel=0.01)


def test_rules_are_made_in_the_form_previewed_and_then_saved(page, fresh):
    visit(page, fresh, view="placements")
    page.get_by_label("Name of a new placement").fill("cart")
    press(page, "New placement")
    page.get_by_label("Items to show").fill("3")
    where, boosts, caps, pins = (page.locator(f"#{part}") for part in ("where", "boosts", "caps", "pins"))
    press(where, "+ Condition")
    where.get_by_label("Attribute").select_option("price")
    where.get_by_label("Test").select_option("is under")
    expect(page.locator("#after")).to_contain_text("price needs a number")
    where.get_by_label("Value", exact=True).fill("6")
    press(boosts, "+ Boost")
    boosts.get_by_label("Attribute").select_option("sale")
    boosts.get_by_label("Factor").fill("50")
    press(caps, "+ Cap")
    caps.get_by_label("Attribute").select_option("brand")
    pins.get_by_role("searchbox").fill("crème")
    pins.get_by_role("button", name="Crème brûlée").click()
    pins.get_by_label("Slot").fill("2")

    expect(names(page.locator("#after")).nth(1)).to_have_text("Crème brûlée")
    expect(page.locator("#after .reasons")).to_contain_text(["Boosted", "Pinned", "Boosted"])
    expect(names(page.locator("#before"))).to_have_count(1)
    assert fresh.call("GET", "/placements")["placements"] == []
    save(page)
    assert saved(fresh, "cart") == {
        "name": "cart",
        "k": 3,
        "where": {"price": {"$lt": 6}},
        "boost": [{"where": {"sale": True}, "factor": 50}],
        "max_per": {"brand": 2},
        "pinned_items": [{"id": "映画", "slot": 1}],
    }
    expect(names(page.locator("#before"))).to_have_count(3)


def test_a_date_can_be_typed_where_items_hold_unix_seconds(page, fresh):
    times = {"tea": 1_935_403_200, "pot": 1_900_000_000}
    fresh.call("PATCH", "/items", {"items": [{"id": key, "attributes": {"added": at}} for key, at in times.items()]})
    fresh.call("PUT", "/placements/new", {"where": {"added": {"$gte": 0}}})
    visit(page, fresh, view="placements", id="new")
    page.locator("#where").get_by_label("Value", exact=True).fill("2031-01-01")
    expect(names(page.locator("#after"))).to_have_text(["Green tea"])


def test_saving_keeps_whatever_the_api_had_saved(page, fresh):
    either = [{"brand": "a", "sale": False}, {"tags": {"$in": ["x, y", 1, "1", None, True]}}, {"$id": {"$nin": []}}]
    fields = {
        "where": {"$or": either, "code": {"$ne": 2**53 + 1}, "__proto__": {"$exists": False}, "price": {"$gte": 1e-7}},
        "boost": [{"where": {"$and": [{"price": {"$gt": 1}}, {"price": {"$lt": 5}}]}, "factor": 0.5}],
        "exclude_history": [{"event": "purchase", "within_seconds": 100, "at_least": 2}],
        "exclude": [f"x{n}" for n in range(200)],
        "only": [],
        "categories": ["<i>shelf 1</i>"],
        "max_per": {"maker": 1},
        "relation": "together",
        "reward_window_seconds": 90.5,
        "strategy": "trending",
        "half_life_seconds": 600,
        "objective": {"attribute": "price"},
        "return_attributes": ["price"],
    }
    fresh.call("PUT", "/placements/odd", fields)
    before = saved(fresh, "odd")
    visit(page, fresh, view="placements", id="odd")
    expect(page.locator("#save-state")).to_have_text("Saved")
    expect(page.locator("#caps")).to_contain_text("No item has the attribute “maker”")
    page.get_by_label("Items to show").fill("2")
    save(page)
    assert saved(fresh, "odd") == before | {"k": 2}


def test_half_made_rules_are_not_saved_and_the_draft_outlasts_a_proxys_refusal(page, fresh):
    fresh.call("PUT", "/placements/home", {"where": {"$or": [{"brand": "a"}, {"price": {"$lt": 5}, "sale": True}]}})
    visit(page, fresh, view="placements", id="home")
    for _ in range(2):
        press(page.locator("#where .nested"), "Remove condition 1")
    press(page.locator("#where"), "+ Condition")
    page.locator("#where").get_by_label("Attribute").last.select_option("$category")
    press(page, "Save")
    expect(page.locator("#outcome")).to_contain_text("Category needs a value")

    page.locator("#where").get_by_label("Value", exact=True).last.fill("Drinks ")
    page.route("**/bandits?*", lambda route: route.fulfill(status=429, body="Slow down"), times=1)
    expect(page.locator("#stale")).to_contain_text("429")
    lose_answer(page, "PUT", arrives=True)
    save(page)
    assert saved(fresh, "home")["where"] == {"$or": [{"brand": "a"}, {"$category": "Drinks"}]}


def test_no_change_is_lost_unasked_and_a_refusal_gives_its_cause(page, fresh):
    fresh.call("PUT", "/placements/home", {"k": 1})
    visit(page, fresh, view="placements", id="home")
    page.get_by_label("Items to show").fill("1000")
    press(page, "Save")
    expect(page.locator("#outcome")).to_contain_text("Nothing was changed. Items to show: is 1000; the limit is 100")

    page.get_by_label("Items to show").fill("4")
    page.once("dialog", lambda dialog: dialog.dismiss())
    with page.expect_event("dialog") as asked:
        page.get_by_role("link", name="Users").click()
    assert "without saving" in asked.value.message
    expect(page.get_by_label("Items to show")).to_have_value("4")

    accept_dialogs(page)
    press(page, "Delete")
    expect(page.locator("#placements")).to_contain_text("A placement is a spot")


def test_a_draft_outlasts_a_forgotten_key(visitor, fresh):
    def sign_in():
        visitor.get_by_label("Key", exact=True).fill(ADMIN_KEY)
        visitor.keyboard.press("Enter")

    visitor.goto(f"{fresh.http.base_url}/dashboard?bandit={fresh.name}&view=placements&id=home")
    sign_in()
    visitor.get_by_label("Items to show").fill("4")
    expect(names(visitor.locator("#after"))).to_have_count(4)
    press(visitor, "Forget key")
    sign_in()
    expect(visitor.get_by_label("Items to show")).to_have_value("4")
    expect(visitor.locator("#save-state")).to_have_text("Not saved")


def test_what_has_no_effect_is_said_beside_its_field(page, fresh):
    pins = [{"id": item, "slot": slot} for item, slot in (("tea", 0), ("a/b é", 1), ("007", 2), ("pot", 7))]
    where = {"price": {"$lt": 5}, "brand": {"$in": ["a", "b", "Acme"]}}
    rules = {"k": 3, "where": where, "max_per": {"brand": 1}, "pinned_items": pins}
    fresh.call("PUT", "/placements/home", rules | {"categories": ["<i>shelf 0</i>", "<i>shelf 1</i>", "Shoes"]})
    visit(page, fresh, view="placements", id="home")
    causes = ["a cap leaves it no room", "a filter leaves it out", "the last slot that is shown is 3"]
    expect(page.locator("#pins .flaw")).to_have_text([f"Skipped: {cause}." for cause in causes])
    expect(page.locator("#where .flaw")).to_have_text(["No item has the brand “Acme”."])
    expect(page.locator("#only-categories .flaw")).to_have_text(["No item has the category “Shoes”."])
    offered = page.locator("#where input.text").first.evaluate("(box) => [...box.list.options].map((o) => o.value)")
    assert offered == ["a", "b"]


def test_a_refusal_is_in_the_forms_words_and_an_operator_is_no_key(page, fresh):
    fresh.call("PUT", "/placements/home", {"where": {"brand": "a"}, "boost": [{"where": {"sale": True}, "factor": 2}]})
    visit(page, fresh, view="placements", id="home")
    page.get_by_label("Factor").fill("-1")
    expect(page.locator("#after")).to_contain_text("Boost 1, factor: ")
    press(page, "Save")
    expect(page.locator("#outcome")).to_contain_text("Nothing was changed. Boost 1, factor: ")
    page.locator("#where").get_by_label("Attribute").select_option("Another…")
    page.get_by_label("Attribute's key").fill("$or")
    expect(page.locator("#after")).to_contain_text("cannot start with $")


def test_the_preview_asks_as_the_site_does(page, fresh):
    fresh.recommend(placement="home", k=3, context={"device": "phone"})
    with page.expect_request(lambda sent: "phone" in (sent.post_data or "")):
        visit(page, fresh, view="placements", id="home")
    expect(names(page.locator("#before"))).to_have_count(3)
    expect(page.get_by_label("A recent context").locator("option")).to_have_text(['{"device":"phone"}', "No context"])


def test_a_change_is_tested_as_an_experiment_and_then_adopted(page, fresh):
    fresh.call("PUT", "/placements/home", {"k": 2, "max_per": {"brand": 1}})
    visit(page, fresh, view="placements", id="home")
    page.get_by_label("Aim at").select_option("Reward × price")
    press(page, "Remove cap 1")
    page.on("dialog", lambda dialog: dialog.accept("a/b"))
    press(page, "Test first")
    expect(page.locator("#experiments h3")).to_have_text("a/brunning")
    assert "objective" not in saved(fresh, "home")
    users = [fresh.recommend(placement="home", user_id=n)["experiment"]["variant"] for n in range(9)]
    expect(page.locator("#experiments td:nth-child(2)")).to_have_text(
        [f"{users.count(v)}" for v in ("control", "changed")]
    )
    press(page, "Adopt changed")
    expect(page.locator("#experiments h3")).to_have_text("a/bfinished")
    assert saved(fresh, "home") == {"name": "home", "k": 2, "objective": {"attribute": "price"}}


def test_on_a_phone_a_message_leaves_save_in_reach_and_nothing_is_cut_off(page, fresh):
    page.set_viewport_size({"width": 360, "height": 700})
    visit(page, fresh, view="placements", id="home")
    page.get_by_label("Items to show").fill("1000")
    press(page, "Save")
    expect(page.locator("#outcome")).to_contain_text("Nothing was changed")
    page.get_by_label("Items to show").fill("8")
    save(page)
    expect(names(page.locator("#after"))).to_have_count(8)
    assert page.locator(".detail, .reasons").evaluate_all("(all) => all.every((e) => e.scrollHeight <= e.clientHeight)")
    assert page.locator("nav a").evaluate_all("(all) => new Set(all.map((each) => each.offsetHeight)).size") == 1
