"""The demo's shop front, as a newcomer."""

import re

import httpx
import pytest
from playwright.sync_api import expect

from harness import Api, free_port
from tests.demo.test_demo import address_in, running_demo


@pytest.fixture(scope="module")
def front(tmp_path_factory):
    with (
        running_demo(tmp_path_factory.mktemp("front"), "--visits", 0, "--port", free_port()) as (_, printed),
        httpx.Client(base_url=address_in(printed), trust_env=False, timeout=60) as http,
    ):
        Api(http).configure(epsilon=0, holdout=None)
        yield re.search(r"rows change: (\S+)", printed)[1]


def test_a_newcomer_opens_products_and_the_rows_change(browser, front):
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
