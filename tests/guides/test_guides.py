"""The guides' commands run as printed, and print what the guides show."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from harness import Server, wait_for
from tests.chromium import static_site
from tests.conftest import SHARED

ROOT = Path(__file__).parents[2]
DOCUMENTED_URL = "http://127.0.0.1:8000"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", (ROOT / "docs" / page).read_text(), re.DOTALL | re.MULTILINE)


@pytest.fixture(scope="module")
def embedded_server(tmp_path_factory):
    """A real process, which learns while the guides' traffic comes."""
    with Server(tmp_path_factory.mktemp("guides"), **SHARED) as started:
        yield started


@pytest.fixture
def follow(embedded_server, tmp_path):
    """Runs a script in an empty folder, against the test server in place of the documented one."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("H2N_")}
    environment |= {"H2N_URL": embedded_server.url, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    (tmp_path / "examples").symlink_to(ROOT / "examples")

    def run(script, interpreter=("bash", "-euo", "pipefail", "-c")):
        command = [*interpreter, script.replace(DOCUMENTED_URL, embedded_server.url)]
        result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=400)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    yield run
    for name in ("store", "shop", "rollout", "films", "paper", "site"):
        embedded_server.api().request("DELETE", f"/bandits/{name}")


def assert_shown(page, output):
    lines = "".join(blocks(page, "text")).splitlines()
    assert lines
    assert [line for line in lines if line not in output] == []


def test_the_guide_leads_from_two_files_to_personal_recommendations_and_learning_from_clicks(follow):
    assert_shown("your-data.md", follow("".join(blocks("your-data.md", "bash"))))


def test_a_short_run_of_the_shop_example_serves_five_places_and_beats_the_bestsellers(
    follow, embedded_server, tmp_path
):
    script = "".join(blocks("shop.md", "bash"))
    output = follow(script.replace("--visits 10000", "--visits 4000").replace("py --visits 2000", "py --visits 400"))
    assert_shown("shop.md", output)
    home, product, cart, search, mail = (
        re.findall(r"^  (\w+ .*?\d+)", part, re.MULTILINE)[:5] for part in output.split("\n\n")[2:7]
    )
    assert sum("Bakery" in name for name in product) > 1
    assert "Cheese" in " ".join(cart[:2])
    assert sum("Bakery" in name for name in search) == len(mail) == 5
    assert set(mail).isdisjoint(home)
    assert float(re.search(r"Lift over bestsellers: ([-+]\d+)%", output)[1]) > 0

    rows = [
        [item["id"] for item in row["items"]] for row in json.loads((tmp_path / "page.json").read_text())["results"]
    ]
    assert rows[0] == ["shirt"]
    assert len({item for row in rows for item in row}) == 17

    stats = embedded_server.api("shop").stats()
    seen = sum(int(line.split()[2]) for line in output.splitlines() if line.startswith(("H2N ", "Bestsellers ")))
    assert stats["rounds"] == 400 + 5 + 2
    assert stats["learned"] - stats["imported"] == seen < 400 * 10


def test_the_publishers_guide_fills_a_front_page_that_scrolls_with_no_settings(follow, tmp_path):
    output = follow("".join(blocks("publisher.md", "bash")))
    assert_shown("publisher.md", output)
    rows = re.findall(r"^\w.*:\n((?:  a\d+ .*\n)+)", output, re.MULTILINE)
    *page, read_next = ([(int(n), section) for n, section in re.findall(r"  a(\d+) +(\w+)", row)] for row in rows)
    trending, latest, feed, *_ = page
    assert len({article for row in page for article in row}) == 4 + 4 + 3 * 6
    # There are 280 articles, 40 a day, and this reader leans to sport.
    assert min(trending)[0] >= 200
    assert sorted(feed)[2][0] >= 200
    assert min(latest)[0] >= 272
    assert sum(section == "Sport" for _, section in feed) >= 3
    assert len(read_next) == 3
    assert min(read_next)[0] >= 200
    mailed = list(map(int, re.findall(r'"a(\d+)"', (tmp_path / "newsletter.csv").read_text(encoding="utf-8"))))
    assert len(mailed) == 15
    assert min(mailed) >= 240


def test_the_rollout_goes_from_shadowing_to_a_measured_lift_to_full_traffic(follow, embedded_server, tmp_path):
    script = "".join(blocks("rollout.md", "bash"))
    script = re.sub(r"--visits 1000(?= --seed [145])", "--visits 30", script)
    output = follow(script.replace("--visits 10000", "--visits 3000"))
    assert_shown("rollout.md", output)
    served = list(map(int, re.findall(r"^H2N +(\d+)", output, re.MULTILINE)))
    assert (served[0], served[3]) == (0, 30)
    assert 0 < served[1] < served[2] < 1000
    assert float(re.findall(r"interval ([-+]\d+)%", output)[-1]) > 0
    finished = json.loads((tmp_path / "finished.json").read_text())
    assert (finished["status"], list(finished["results"])) == ("finished", ["now", "money"])
    last = embedded_server.api("rollout").call("GET", "/log", limit=10_000)["rounds"][-1]
    assert last["max_per"] == {"brand": 2}
    assert max(item["features"]["price"] for item in last["items"]) < 200


def test_the_examples_on_the_client_page_run(follow):
    assert follow("".join(blocks("client.md", "python")), (sys.executable, "-c")) == "recorded\n"


def test_the_browser_guide_leads_to_a_row_that_learns_from_a_click(follow, browser, embedded_server, tmp_path):
    with static_site(tmp_path) as origin, browser.new_page() as page:
        follow("".join(blocks("browser.md", "bash")).replace("http://localhost:3000", origin))
        page.goto(origin)
        links = page.locator("[data-h2n-state=filled] a")
        links.first.wait_for()
        assert [bool(re.fullmatch(r"\w.+ \d+, \$\d+\.\d\d", text)) for text in links.all_inner_texts()] == [True] * 6
        links.first.click()
        wait_for(lambda: embedded_server.api("site").stats()["rewards"] == 1)
