"""What holds in every view: keys, addresses, staleness, phones, and users' text."""

import re

import httpx
import pytest
from playwright.sync_api import expect

from harness import Server
from tests.dashboard import shop
from tests.dashboard.shop import names, press, visit

VIEWS = [
    {},
    {"view": "users"},
    {"view": "users", "id": shop.ODD_USER},
    {"view": "items"},
    {"view": "items", "id": ".."},
    {"view": "placements"},
    {"view": "placements", "id": "<b>home</b>"},
    {"view": "experiments"},
    {"view": "model"},
    {"view": "keys"},
]


def test_every_view_fits_a_dark_phone_and_keeps_markup_as_text(page, busy):
    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme="dark")
    for address in VIEWS:
        visit(page, busy, **address)
        assert page.evaluate("document.documentElement.scrollWidth") == 360, address
        assert page.locator("main :is(b, i, script, img:not(.picture))").count() == 0, address
        assert not re.search(r"NaN|undefined|null|Infinity|\[object", page.inner_text("main")), address
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(15, 18, 26)"


def test_each_view_has_an_address_and_the_keyboard_reaches_it(page, busy):
    visit(page, busy)
    page.get_by_role("link", name="Items").press("Enter")
    page.get_by_role("searchbox").press_sequentially("green")
    expect(names(page)).to_have_text(["Green tea"])
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("h2")).to_have_text("Green tea")
    expect(page.locator("main")).to_be_focused()
    page.reload()
    expect(page.locator("h2")).to_have_text("Green tea")
    page.go_back()
    expect(page.get_by_role("searchbox")).to_have_value("green")


def test_it_asks_for_the_admin_key_and_keeps_it_out_of_addresses(visitor, keyed):
    page, addresses = visitor, []
    page.on("request", lambda request: addresses.append(request.url))
    page.goto(f"{keyed.url}/dashboard")
    for wrong in (shop.CLIENT_KEY, "guess", "鍵"):
        page.get_by_label("Key", exact=True).fill(wrong)
        page.keyboard.press("Enter")
        expect(page.locator("#key-problem")).to_have_text("That is no key with the scope admin or read.")
        page.reload()
    page.get_by_label("Key", exact=True).fill(shop.ADMIN_KEY)
    page.keyboard.press("Enter")
    expect(page.locator("#next-step")).to_be_visible()
    page.reload()
    press(page, "Forget key")
    page.reload()
    expect(page.get_by_label("Key", exact=True)).to_be_visible()
    assert not [address for address in addresses if "secret" in address]
    as_client = {"Authorization": f"Bearer {shop.CLIENT_KEY}"}
    assert keyed.http.get("/console/keys", headers=as_client).status_code == 403


def test_an_unknown_bandit_is_named_and_another_can_be_chosen(page, busy):
    page.goto(f"{busy.http.base_url}/dashboard?bandit=missing")
    expect(page.locator("main")).to_contain_text("no bandit 'missing'")
    page.get_by_label("Bandit").select_option(busy.name)
    expect(page.locator("#rounds strong")).to_have_text("400")
    assert f"bandit={busy.name}" in page.url


def test_a_stopped_server_shows_wherever_one_has_scrolled_until_it_is_back(page, tmp_path):
    with Server(tmp_path, trainer=False) as server:
        page.set_viewport_size({"width": 400, "height": 500})
        visit(page, server.api().new_bandit(shop.items()))
        page.locator("#categories").scroll_into_view_if_needed()
        server.stop()
        expect(page.locator("#stale")).to_contain_text(re.compile(r"does not answer\. These figures are from \d\d:"))
        expect(page.locator("#stale")).to_be_in_viewport()
        expect(page.locator("header")).not_to_be_in_viewport()
        expect(page.locator("main")).to_have_css("filter", "grayscale(1)")
        server.start()
        expect(page.locator("#stale")).to_be_hidden()


def test_a_selection_outlasts_the_refresh_also_in_text_that_changes(page, fresh):
    visit(page, fresh)
    page.evaluate("""() => {
        const [start, end] = ["#rounds strong", "#latency h3"].map((each) => document.querySelector(each).firstChild);
        getSelection().setBaseAndExtent(end, 8, start, 1);
    }""")
    fresh.recommend()
    expect(page.locator("#rounds strong")).to_have_text("1")
    assert page.evaluate("getSelection().toString()").split() == ["Lists", "served.", "1", "in", "all", "Decision"]


def test_the_policy_allows_nothing_inline_and_only_the_listed_pictures(keyed, embedded_server, pictures):
    for server, more in ((embedded_server, set()), (keyed, {pictures})):
        policy = httpx.get(f"{server.url}/dashboard").headers["Content-Security-Policy"]
        rules = {rule.split()[0]: set(rule.split()[1:]) for rule in policy.split("; ")}
        assert rules.pop("img-src") == {"'self'", *more}
        assert rules["default-src"] == {"'none'"}
        assert set().union(*rules.values()) == {"'none'", "'self'", "'script'"}
    assert embedded_server.http.get("/dashboard/__init__.py").status_code == 404


@pytest.mark.parametrize("is_proxied", [False, True], ids=["direct", "prefix"])
def test_both_pages_work_directly_and_under_a_path_prefix(page, embedded_server, nginx, is_proxied):
    base = f"{nginx.url}/h2n" if is_proxied else embedded_server.url
    bandit = embedded_server.api().new_bandit(shop.items())
    page.goto(f"{base}/")
    expect(page).to_have_url(f"{base}/dashboard")
    page.goto(f"{base}/dashboard/?bandit={bandit.name}&view=users&id=u")
    expect(names(page.locator("#slate"))).to_have_count(len(shop.TITLES))

    page.get_by_role("link", name="API").click()
    page.locator("#operations-Probes-healthz .opblock-summary-control").click()
    page.get_by_role("button", name="Try it out").click()
    with page.expect_response(f"{base}/healthz") as called:
        page.get_by_role("button", name="Execute").click()
    assert called.value.ok
