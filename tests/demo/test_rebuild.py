"""The demo's shop, through a server that is then retrained."""

from random import Random
from statistics import fmean

import pytest

from h2n_service.demo.show import SETTINGS
from h2n_service.demo.traffic import _browse
from harness.in_process import LocalServer


@pytest.mark.slow
def test_expected_rewards_stay_true_and_top_picks_varied_after_a_rebuild(tmp_path, own_clock, open_shop):
    def pass_a_moment(_):
        own_clock.now += 0.005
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
        shop, random = open_shop(api), Random(0)
        visits = [shop.visit(random) for _ in range(1500)]
        server.http.event_hooks["response"] = [pass_a_moment]
        for _ in range(30):
            own_clock.now += 1
            api.train()
            for _ in range(100):
                _browse(server.http, shop, shop.visit(random), random)
        own_clock.now += 1
        api.train(rested=True)
        before = top_picks()
        api.call("POST", "/retrain", {})
        own_clock.now += 1
        api.train(rested=True)
        after = top_picks()
    expected, true, distinct = after
    assert expected == pytest.approx(true, abs=0.05)
    assert distinct > 20
    assert true > 0.95 * before[1]
