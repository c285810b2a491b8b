"""/h2n.js in a real browser, on static pages of another origin."""

import asyncio
import threading

import pytest
from playwright.sync_api import expect

from h2n_service.api.access.guard import Guard
from harness import free_port, wait_for
from harness.in_process import LocalServer
from harness.shop import TASTES, catalogue, purchases
from tests.chromium import static_site
from tests.service.helpers import column
from tests.service.keys import ADMIN, new_key

CARD = """<template><a href="item-{id}.html" style="display: block; height: 100px">{id}</a></template>"""
HOME = f'<div id="row" data-h2n="home">{CARD}<p>Our bestsellers</p></div>'
CONSENT = "<script>(window.h2n ||= []).push((h2n) => h2n.consent(true))</script>"


@pytest.fixture(scope="module")
def keyed(tmp_path_factory):
    with LocalServer(tmp_path_factory.mktemp("script"), admin_key=ADMIN) as started:
        yield started


class Site:
    def __init__(self, server, folder, origin, page):
        self.url, self.folder, self.origin, self.page = server.url, folder, origin, page
        self.api = server.api().new_bandit(catalogue(), epsilon=0, seed=0)
        self.api.call("PUT", "/placements/home", {"k": 5, "public": True})
        self.key = new_key(self.api, "browser", origins=[origin])

    def write(self, name, body, attributes=""):
        script = f'src="{self.url}/h2n.js" data-key="{self.key["key"]}" data-bandit="{self.api.name}" {attributes}'
        (self.folder / name).write_text(f'<!doctype html><html lang="en"><script async {script}></script>{body}')

    def open(self, body, state="filled", **options):
        self.write("index.html", body, **options)
        self.page.goto(f"{self.origin}/index.html?{hash(body)}")
        expect(self.page.locator("#row")).to_have_attribute("data-h2n-state", state)
        return self.ids()

    def ids(self, selector="#row"):
        return self.page.locator(f"{selector} > a").all_inner_texts()

    def rounds(self):
        return self.api.call("GET", "/log")["rounds"]

    def events(self):
        return sorted((each["type"], each["item_id"]) for each in self.api.call("GET", "/events")["events"])

    def stored(self):
        return self.page.evaluate("localStorage.length + sessionStorage.length") + len(self.page.context.cookies())


@pytest.fixture
def site(browser, keyed, tmp_path):
    thrown = []
    with static_site(tmp_path) as origin, browser.new_page(viewport={"width": 800, "height": 600}) as page:
        page.on("pageerror", lambda error: thrown.append(error))
        yield Site(keyed, tmp_path, origin, page)
    assert thrown == []


def test_a_stranger_clicks_two_items_and_the_next_page_is_personal(site):
    site.api.record(purchases())
    site.api.train()
    site.api.call("PUT", "/placements/home", {"k": 20, "public": True})
    first = site.open(HOME + CONSENT)
    taste = max(range(TASTES), key=lambda each: sum(int(item) % TASTES == each for item in first[10:]))
    chosen = [item for item in first if int(item) % TASTES == taste][-2:]
    for item in chosen:
        site.write(f"item-{item}.html", f'<h1 data-h2n-view="{item}">Item</h1>')
    # The second is clicked in a page that has not been filled again, as in another tab.
    site.page.get_by_text(chosen[0], exact=True).click(button="middle")
    site.page.get_by_text(chosen[1], exact=True).click()
    [round_] = site.rounds()
    wait_for(lambda: len(site.api.history(round_["user_id"])) == 4 if site.api.stats()["rewards"] else None)
    assert {item for item, reward in column(site.rounds()[0], "reward").items() if reward} == set(chosen)
    in_taste = [sum(int(item) % TASTES == taste for item in row[:10]) for row in (first, site.open(HOME + CONSENT))]
    assert in_taste[0] <= 5 < 8 <= in_taste[1]


def test_slots_that_were_never_on_screen_get_no_label(site):
    site.api.call("PUT", "/placements/home", {"k": 20, "public": True, "reward_window_seconds": 5})
    site.api.configure(default_reward=0)
    hidden = f'<div data-h2n="home" style="position: fixed; top: 0; opacity: 0">{CARD}</div>'
    ids = site.open(HOME + hidden)
    site.page.evaluate("scrollTo(0, 700), requestAnimationFrame(() => requestAnimationFrame(() => scrollTo(0, 0)))")
    site.api.wait_until_learned(6)
    labelled = [{item for item, label in column(each, "label").items() if label is not None} for each in site.rounds()]
    assert labelled == [set(ids[:6]), set()]


def test_a_feed_scrolls_through_the_catalogue_without_repeating_itself_or_another_row(site):
    site.open(f'{HOME}<div id="feed" data-h2n="home" data-h2n-k="20" data-h2n-scroll>{CARD}</div>')
    assert len(site.ids("#feed")) == 20
    wait_for(lambda: site.page.evaluate("void scrollTo(0, 1e6)") or len(site.ids("#feed")) >= 95)
    assert sorted(map(int, site.ids() + site.ids("#feed"))) == list(range(100))


def test_nothing_is_stored_until_the_site_says_so_or_after_it_takes_that_back(site):
    for _ in range(2):
        site.open(HOME)
        assert site.stored() == 0
    site.page.evaluate("h2n.consent(true)")
    site.open(HOME)
    users = [each["user_id"] for each in site.rounds()]
    assert (site.stored(), users[0] != users[1] == users[2]) == (1, True)
    site.page.evaluate("h2n.consent(false)")
    site.page.evaluate("delete row.dataset.h2nState, h2n.refresh()")
    assert (site.stored(), site.rounds()[-1]["user_id"] in users) == (0, False)


def test_a_sign_in_keeps_the_history_and_a_sign_out_leaves_a_stranger(site):
    site.open(f'<h1 data-h2n-view="7"></h1>{HOME}{CONSENT}')
    wait_for(lambda: site.events() == [("view", "7")])

    def backend(visitor_token):
        body = {"user_id": "ann", "key_id": site.key["id"], "visitor_token": visitor_token}
        return site.api.call("POST", "/tokens", body)["token"]

    site.page.expose_function("backend", backend)
    site.open(f"{HOME}{CONSENT}<script>h2n.push((h2n) => h2n.signIn(backend))</script>")
    assert [each["user_id"] for each in site.rounds()] == ["ann", "ann"]
    assert (site.api.history("ann")[0]["item_id"], site.stored()) == ("7", 0)
    site.page.evaluate("h2n.signOut(), h2n.track('cart', 8)")
    assert len(site.api.history("ann")) == 1 < len(site.events())


def test_the_page_keeps_its_own_content_once_the_key_is_revoked_and_a_new_key_works(site):
    site.open(HOME + CONSENT)
    other = new_key(site.api, "browser", origins=[site.origin])
    site.api.call("DELETE", f"/keys/{site.key['id']}")
    assert site.open(HOME + "<!-- revoked -->", "failed") == []
    expect(site.page.get_by_text("Our bestsellers")).to_be_visible()
    site.key = other
    assert len(site.open(HOME + "<!-- replaced -->")) == 5


def test_the_page_works_if_h2n_is_down_or_a_row_is_wrong(site):
    site.open(HOME, "failed", attributes=f'data-url="http://127.0.0.1:{free_port()}"')
    expect(site.page.get_by_text("Our bestsellers")).to_be_visible()
    site.open(
        f'<p data-h2n="home"></p><p data-h2n="private">{CARD}</p><p data-h2n-context="{{" data-h2n>{CARD}</p>{HOME}'
    )
    expect(site.page.locator("p[data-h2n-state=failed]")).to_have_count(3)


def test_a_click_arrives_although_its_page_is_gone_before_it_could_be_sent(site, monkeypatch):
    (site.folder / "away.html").write_text("Away")
    first, *others = site.open(HOME.replace("item-{id}", "away"))
    is_gone, check = threading.Event(), Guard.check_preflight

    async def held_back(*arguments):
        await asyncio.to_thread(is_gone.wait, 60)
        await check(*arguments)

    monkeypatch.setattr(Guard, "check_preflight", held_back)
    site.page.get_by_text(first, exact=True).click()
    site.page.wait_for_url("**/away.html")
    is_gone.set()
    wait_for(lambda: site.events() == [("click", first)])
    wait_for(lambda: all(column(site.rounds()[0], "seen")[item] for item in others))


def test_items_text_stays_text_and_their_links_run_no_script(site):
    attack = '<img src=x onerror="window.ran = 1">{url}'
    urls = ["javascript:window.ran=1", " \tJaVa\nScript:window.ran=1", "data:text/html,x", "https://shop.example/tea"]
    items = [
        {"id": f"../{n}?#", "attributes": {"title": attack, "url": url, "price": 1234.5, "code": "window.ran = 1"}}
        for n, url in enumerate(urls)
    ]
    site.api.put_items(items)
    pins = [{"id": item["id"], "slot": slot} for slot, item in enumerate(items)]
    site.api.call("PUT", "/placements/home", {"k": 4, "public": True, "return_attributes": True, "pinned_items": pins})
    site.open("""<div id="row" data-h2n="home"><template><p>
        <a href="{url}" title="{title}">{title}</a> <i>{price:2}{missing}{constructor}</i> <a href="/p/{id}"></a>
        <button onclick="//{code}">Buy</button> <script>"{code}"</script> <iframe srcdoc="{title}"></iframe>
        </p></template></div>""")
    links = site.page.locator("a[title]")
    assert links.all_inner_texts() == [attack] * 4
    assert [each.get_attribute("href") for each in links.all()] == [None, None, None, urls[-1]]
    assert site.page.locator("i").first.inner_text() == "1,234.50"
    assert site.page.locator("a:not([title])").first.get_attribute("href") == "/p/..%2F0%3F%23"
    assert "window.ran = 1" not in "".join(
        site.page.locator("#row button, #row script, iframe").evaluate_all("(all) => all.map((each) => each.outerHTML)")
    )
    assert (site.page.locator("img").count(), site.page.evaluate("window.ran")) == (0, None)


def test_a_date_is_written_in_the_pages_language_whatever_its_form(site):
    dates = [1_709_640_000, "2024-03-05", "2024-03-05T12:00:00Z", "soon"]
    site.api.put_items([{"id": f"dated{n}", "attributes": {"day": day}} for n, day in enumerate(dates)])
    pins = [{"id": f"dated{slot}", "slot": slot} for slot in range(4)]
    site.api.call("PUT", "/placements/home", {"k": 4, "public": True, "return_attributes": True, "pinned_items": pins})
    site.open('<div id="row" data-h2n="home"><template><i>{day:date}</i></template></div>')
    assert site.page.locator("i").all_inner_texts() == ["Mar 5, 2024"] * 3 + ["soon"]


def test_a_slot_without_a_box_is_seen_and_a_sliver_of_a_tall_one_is_not(site):
    boxless = CARD.replace("<a", '<div style="display: contents"><a').replace("</a>", "</a></div>")
    sliver = f'<div data-h2n="home" style="position: fixed; top: 0; left: 790px; width: 300px">{CARD}</div>'
    site.open(f'<div id="row" data-h2n="home">{boxless}</div>{sliver.replace("100px", "500px")}')
    wait_for(lambda: all(column(site.rounds()[0], "seen").values()))
    assert not any(column(site.rounds()[1], "seen").values())


def test_a_click_after_a_sign_in_rewards_the_round_that_was_shown_before_it(site):
    first, *_ = site.open(HOME.replace("item-{id}.html", "#{id}"))
    site.page.evaluate("void h2n.signIn(() => new Promise(() => {}))")
    site.page.get_by_text(first, exact=True).click()
    wait_for(lambda: column(site.rounds()[0], "reward")[first])
    assert site.events() == [("click", first)]


def test_a_later_row_repeats_nothing_and_a_refill_that_fails_brings_back_the_pages_own_content(site):
    first = site.open(f'{HOME}<p data-h2n="home" data-h2n-k="many">{CARD}</p>')
    later = f'<div id="later" data-h2n="home" data-h2n-k="100">{CARD}</div>'
    site.page.evaluate("(html) => (document.body.insertAdjacentHTML('beforeend', html), h2n.refresh())", later)
    assert sorted(map(int, first + site.ids("#later"))) == list(range(100))
    site.page.evaluate("row.dataset.h2n = 'private', delete row.dataset.h2nState, h2n.refresh()")
    assert (site.ids(), site.page.get_by_text("Our bestsellers").is_visible()) == ([], True)
