"""The demo's shop, through a server that is then retrained."""

from datetime import datetime
from random import Random
from statistics import fmean

import pytest

from h2n_service import clock
from h2n_service.demo.past import _events
from h2n_service.demo.shop import Shop
from h2n_service.demo.show import PAST_VISITS, SETTINGS
from h2n_service.demo.traffic import _browse
from harness.in_process import LocalServer


@pytest.mark.slow
def test_expected_rewards_stay_true_and_top_picks_varied_after_a_rebuild(tmp_path, monkeypatch):
    shop, random, columns = Shop(), Random(0), ("time", "user_id", "item_id", "type", "basket_id")
    visits = [shop.visit(random) for _ in range(1500)]
    events = [dict(zip(columns, row, strict=True)) for row in _events(shop, PAST_VISITS)]
    # On a clock of its own, and one shopper at a time, so that neither the hour nor the load has a say.
    now = datetime.fromisoformat(events[-1]["time"]).timestamp() + 12 * 3600
    monkeypatch.setattr("time.time", lambda: now)
    monkeypatch.setattr(clock, "now", lambda: now)
    monkeypatch.setattr("h2n_service.api.bulk.LARGE_BYTES", 2**30)  # a helper process would have the real clock

    def pass_a_moment(_):
        nonlocal now
        now += 0.005
        server.follow_events()

    def top_picks():
        asked = [{"user_id": visit.user_id, "context": visit.context, "preview": True} for visit in visits]
        answers = [(visit, api.recommend(**body)) for visit, body in zip(visits, asked, strict=True)]
        picks = [(visit, answer["items"][0]) for visit, answer in answers if answer["variant"] == "bandit"]
        picks = [(visit, item) for visit, item in picks if not item["explored"]]
        expected, true = (
            fmean(item["expected_reward"] for _, item in picks),
            fmean(shop.click_chance(visit, item["id"]) for visit, item in picks),
        )
        return expected, true, len({item["id"] for _, item in picks})

    with LocalServer(tmp_path) as server:
        api = server.api()
        api.configure(**SETTINGS, seed=0)
        api.put_items(shop.items())
        for start in range(0, len(events), 1000):
            api.record(events[start : start + 1000])
        server.http.event_hooks["response"] = [pass_a_moment]
        for _ in range(30):
            now += 1
            api.train()
            for _ in range(100):
                _browse(server.http, shop, shop.visit(random), random)
        now += 1
        api.train(rested=True)
        before = top_picks()
        api.call("POST", "/retrain", {})
        now += 1
        api.train(rested=True)
        after = top_picks()
    expected, true, distinct = after
    assert expected == pytest.approx(true, abs=0.05)
    assert distinct > 20
    assert true > 0.95 * before[1]
