import pytest
from playwright.sync_api import expect, sync_playwright

from tests.deploy.tools import find_tool

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


# Not for the session: Playwright holds an event loop open, which other modules' asyncio.run would trip over.
@pytest.fixture(scope="module")
def browser():
    chromium = find_tool("chromium")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium, args=QUIET) as started:
        yield started


@pytest.fixture
def page(browser):
    """Fails the test if the page throws, breaks its security policy, or calls another host."""
    trouble = []

    def on_console(message):
        # A refused call is the page's to explain, and the tests read that explanation.
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            trouble.append(message.text)

    def on_request(request):
        if not request.url.startswith("http://127.0.0.1:"):
            trouble.append(request.url)

    with browser.new_page(viewport={"width": 1280, "height": 900}) as opened:
        opened.on("pageerror", trouble.append)
        opened.on("console", on_console)
        opened.on("request", on_request)
        yield opened
    assert trouble == []
