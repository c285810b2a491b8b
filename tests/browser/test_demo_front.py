"""The demo's shop front, as a newcomer and as someone who wants an item on it."""

import re
from itertools import count

import httpx
import pytest
from playwright.sync_api import expect

from h2n_service.demo.front import PLACEMENTS
from h2n_service.demo.shop import Shop
from harness import Api, free_port
from tests.demo.test_demo import address_in, running_demo
from tests.service.helpers import shown
from tests.service.keys import new_visitor


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    with (
        running_demo(tmp_path_factory.mktemp("front"), "--visits", 0, "--port", free_port()) as (_, printed),
        httpx.Client(base_url=address_in(printed), trust_env=False, timeout=60) as http,
    ):
        Api(http).configure(epsilon=0, holdout=None)
        yield Api(http), re.search(r"rows change: (\S+)", printed)[1]


def test_a_newcomer_opens_products_and_the_rows_change(browser, demo):
    _, front = demo
    with browser.new_page() as page:

        def for_you():
            page.goto(front)
            expect(page.locator("[data-h2n-state=filled]")).to_have_count(3)
            return sum(
                bool(re.search("Running|Cycling|Climbing", each)) for each in page.locator("b").all_inner_texts()[:6]
            )

        before = for_you()
        page.goto(f"{front}/products/birch-running-68")
        page.locator("[data-h2n=similar] a", has_text="Running").first.click()
        expect(page.locator("#status")).to_contain_text("2 products")
        assert before <= 2 < 4 <= for_you()


def test_one_address_that_sends_all_it_may_cannot_put_an_item_on_the_front_page(demo):
    api, front = demo
    site = {"key": re.search(r'data-key="(\w+)"', httpx.get(front, trust_env=False).text)[1]}

    def front_page():
        requests = [{"placement": name, "preview": True} for name in list(PLACEMENTS)[:3]]
        return [
            item
            for row in api.call("POST", "/recommend/batch", {"requests": requests, "distinct": True})["results"]
            for item in shown(row)
        ]

    before, products = front_page(), Shop().products
    # One that few want, and one just like any other.
    ranked = api.ids(strategy="trending", k=100)
    targets = [next(item for item in products if item not in ranked), ranked[-1]]
    events = [{"item_id": item, "type": "view"} for item in (before[0], *targets)] * 33
    visitors, sent = [new_visitor(api, site, Origin=front) for _ in range(55)], 0
    for turn in count():
        if not visitors[turn % len(visitors)].request("POST", "/events", {"events": events}).is_success:
            break
        sent += len(events)
    assert sent > 5000
    assert set(targets).isdisjoint(before + front_page())
    api.call("POST", "/retrain", {})
    api.wait_until_learned()
    assert set(targets).isdisjoint(front_page())
