import json
import os
import re
import subprocess

import pytest
from playwright.sync_api import expect

from harness import Server
from tests.dashboard import shop
from tests.dashboard.shop import names, visit


def test_an_empty_bandit_leads_from_step_to_step(page, keyed):
    bandit = keyed.api().new_bandit()
    visit(page, bandit)
    step = page.locator("#next-step [aria-current]")
    expect(step).to_contain_text(f"h2n import items products.csv --url {keyed.url} --bandit {bandit.name}")
    expect(page.locator("#figures")).to_be_hidden()
    bandit.put_items(["m"])
    expect(step).to_contain_text("h2n import events")
    expect(page.locator("#reward")).to_contain_text("No rewards in this period.")
    bandit.record([{"user_id": "o'neil", "item_id": "m", "type": "view"}])
    answers = []
    for route in ("/recommend", "/feedback"):
        expect(step.locator("pre")).to_contain_text(route)
        settings = os.environ | {"H2N_ADMIN_KEY": shop.ADMIN_KEY}
        done = subprocess.run(step.locator("pre").inner_text(), shell=True, env=settings, capture_output=True)
        answers.append(json.loads(done.stdout))
    assert (answers[0]["history_items"], answers[1]["status"]) == (1, "recorded")
    expect(page.locator("#next-step")).to_be_hidden()


def test_it_leads_with_money_and_what_is_trending(page, fresh):
    fresh.recommend(user_id="ann", only=["007"])
    bought = [("ann", "007", 1200.5), ("bob", "007", 10), ("bob", "tea", 5)]
    fresh.record({"user_id": u, "item_id": item, "type": "purchase", "value": value} for u, item, value in bought)
    visit(page, fresh)
    expect(page.locator("#money strong")).to_have_text(["–", "1,215.50", "1,200.50"])
    expect(page.locator("#lift-revenue")).to_contain_text("Set a holdout")
    expect(names(page.locator("#trending")).first).to_have_text("Spy")


def test_a_busy_bandit_shows_its_figures(page, busy):
    visit(page, busy, period=3600)
    stats = busy.stats(window_seconds=3600)
    expect(page.locator("#rounds strong")).to_have_text("400")
    expect(page.locator("#mean strong")).to_have_text(f"{stats['mean_reward']:.3f}")
    for figure, name in (("#lift-random", "lift_vs_random"), ("#lift-holdout", "lift_vs_holdout")):
        shown = float(page.inner_text(f"{figure} strong").rstrip("%"))
        assert shown == pytest.approx(100 * stats[name]["lift"], rel=0.01)
    expect(page.locator("#latency strong")).to_have_text(re.compile(r"[\d.]+ m?s"))
    expect(page.locator("#lag")).to_contain_text("400 learned")
    expect(page.locator("#events tbody tr")).to_have_text(["purchase120", "view2"])
    expect(page.locator("#coverage")).to_contain_text("8 of 8 items have been shown")
    assert set(names(page.locator("#top-items")).all_text_contents()) == set(shop.TITLES.values())
    expect(page.locator("#categories")).to_contain_text("<i>shelf 1</i>")

    legend = page.locator("#reward .u-legend")
    expect(legend.locator(".u-label")).to_have_text(["At", "Bandit", "Random draws", "Holdout"])
    page.locator("#reward .u-over").hover()
    expect(legend).to_contain_text(re.compile(r"\d\d:\d\d"))


def test_rewards_in_an_open_window_are_said_to_wait_and_until_when(page, fresh):
    fresh.configure(default_reward=0, reward_window_seconds=600)
    for _ in range(40):
        fresh.feedback(fresh.recommend(placement="home")["round_id"])
    visit(page, fresh)
    expect(page.locator("#reward")).to_contain_text(
        re.compile(r"40 rewards are waiting in 40 rounds.* end, .*\d\d:\d\d")
    )
    expect(page.locator("#lag")).to_contain_text("0 learned, 40 waiting")
    expect(page.locator("#lift-random")).to_contain_text("Outcomes wait for their window")
    visit(page, fresh, view="placements", id="home")
    expect(page.locator("#reward")).to_contain_text("Rewards wait until")


def test_a_new_item_is_seen_on_trial(page, fresh):
    fresh.feedback(fresh.recommend()["round_id"])
    fresh.wait_until_learned(1)
    for is_active in (False, True):
        fresh.call("PATCH", "/items", {"items": [{"id": "tea", "active": is_active}]})
    fresh.put_items([{"id": "n", "attributes": {"title": "Novelty"}}])
    fresh.feedback(fresh.recommend(only=["n"])["round_id"], 0.5)
    visit(page, fresh)
    expect(page.locator("#new-items")).to_contain_text("1 arrived, 1 on trial, 0 not yet shown. Shown in 1 slot")
    expect(names(page.locator("#new-items"))).to_have_text(["Novelty"])


def test_an_import_shows_its_progress(page, tmp_path):
    with Server(tmp_path, trainer=False) as server:
        bandit = server.api().new_bandit(["m"])
        bandit.call("POST", "/log", {"rows": [{"key": n, "item_id": "m", "reward": 1} for n in range(30)]})
        bandit.record([{"user_id": "u", "item_id": "m", "type": "view"}])
        visit(page, bandit)
        expect(page.locator("#events")).to_contain_text("1 event has just arrived")
        expect(page.locator("#notices")).to_contain_text("Importing: 0 of 30 rows learned")
        expect(page.get_by_role("progressbar", name="Import")).to_have_attribute("max", "30")
