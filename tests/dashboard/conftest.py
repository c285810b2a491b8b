import pytest

from harness import Server
from tests.chromium import browser as browser
from tests.chromium import static_site
from tests.dashboard import shop


@pytest.fixture
def visitor(browser):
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


@pytest.fixture
def page(visitor):
    """One that has been given the admin key."""
    visitor.add_init_script(f"sessionStorage.setItem('h2n-admin-key', '{shop.ADMIN_KEY}')")
    return visitor


@pytest.fixture(scope="session")
def pictures(tmp_path_factory):
    """The origin of a shop's pictures."""
    folder = tmp_path_factory.mktemp("pictures")
    (folder / "tea.svg").write_text('<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"/>')
    with static_site(folder) as origin:
        yield origin


@pytest.fixture(scope="session")
def keyed(tmp_path_factory, pictures):
    settings = {"api_key": shop.CLIENT_KEY, "admin_key": shop.ADMIN_KEY, "image_origins": pictures}
    patience = {"max_queue_seconds": 60, "database_timeout_seconds": 30, "history_timeout_seconds": 30}
    with Server(tmp_path_factory.mktemp("keyed"), **settings, **patience) as server:
        yield server


@pytest.fixture
def fresh(keyed, pictures):
    """A bandit that the test may change."""
    return keyed.api().new_bandit(shop.items(pictures), seed=0)


@pytest.fixture(scope="session")
def busy(keyed, pictures):
    """Only tea pays well, and its buyers buy a pot. The uniform draws and the holdout have had traffic."""
    settings = {"epsilon": 0.4, "holdout": {"policy": "popular", "fraction": 0.3}, "seed": 0}
    bandit, ids = keyed.api().new_bandit(shop.items(pictures), **settings), list(shop.TITLES)
    bandit.record(
        {"user_id": f"past{n}", "item_id": item_id, "type": "purchase", "basket_id": n}
        for n in range(60)
        for item_id in ids[2 * (n % 4) :][:2]
    )
    bandit.record({"user_id": shop.ODD_USER, "item_id": item_id, "type": "view"} for item_id in ("tea", "gone"))
    bandit.wait_until_learned()
    for number in range(1, 401):
        shown = bandit.recommend(user_id=f"u{number}", placement="home")
        bandit.feedback(shown["round_id"], 1 if shown["items"][0]["id"] == "tea" else 0.2)
        if number % 100 == 0:
            bandit.wait_until_learned(number)
    return bandit
