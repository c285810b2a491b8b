import numpy as np
import pytest

from h2n_service.domain.feeds import Feeds
from harness import wait_for


def follow(arrivals, showings, seconds=1):
    """Whether each step leaves the rewards collapsed."""
    feeds, alarms = Feeds(), []
    for step, (arrived, shown) in enumerate(zip(arrivals, np.broadcast_to(showings, len(arrivals)), strict=True)):
        feeds = feeds.after(int(arrived), 0, int(shown), step * seconds)
        alarms.append(feeds.rewards.has_collapsed)
        assert not feeds.events.has_collapsed
    return np.array(alarms)


@pytest.mark.parametrize("left", [0, 0.1])
@pytest.mark.parametrize(("showings", "rate"), [(20, 0.02), (5000, 0.2)])
def test_a_collapse_is_noticed_for_as_long_as_it_lasts(showings, rate, left):
    rates = np.repeat([rate, left * rate, rate], 2000)
    before, during, after = np.split(follow(np.random.default_rng(0).binomial(showings, rates), showings), 3)
    assert not before.any()
    assert during[250:].all()
    assert not after[60:].any()


def test_nights_and_a_rate_that_swings_by_a_third_are_no_collapse():
    day = np.sin(np.arange(14 * 144) * 2 * np.pi / 144)
    showings = (100_000 * day.clip(0) + 10).astype(int)
    assert not follow(np.random.default_rng(0).binomial(showings, 0.03 + 0.01 * day), showings, 600).any()


def test_a_feed_that_comes_in_batches_is_missed_only_when_a_batch_is():
    hour = [0] * 57 + [200] * 3
    alarms = follow(hour * 20 + [0] * 200, 1000, 60)
    assert not alarms[5 * 60 : 21 * 60].any()
    assert alarms[-1]


def test_one_outage_does_not_hide_the_next():
    assert follow([50] * 500 + [0] * 500 + [50] * 500 + [0] * 5, 1000)[-1]


def test_a_backfill_does_not_become_the_usual_rate():
    assert not follow([50] * 100 + [10**6] + [50] * 100, 1000).any()


def test_a_server_warns_while_clicks_and_events_stay_away(server, new_bandit):
    api = new_bandit([f"item-{n}" for n in range(20)], default_reward=0)

    def visit(is_tracked):
        answer = api.recommend(k=20)
        if is_tracked:
            for item in answer["items"][:10]:
                api.feedback(answer["round_id"], item_id=item["id"])
            api.record({"user_id": "ann", "item_id": item["id"], "type": "view"} for item in answer["items"][:10])
        return api.train()["warnings"]

    def gauges():
        return [server.metric(f"h2n_{feed}_collapsed", bandit=api.name) for feed in ("rewards", "events")]

    for _ in range(12):
        assert not visit(is_tracked=True)
    warnings = wait_for(lambda: len(said := visit(is_tracked=False)) == 2 and said)
    assert "reward rate has collapsed" in warnings[0]
    assert "Events have stopped" in warnings[1]
    assert gauges() == [1, 1]
    wait_for(lambda: not visit(is_tracked=True))
    assert gauges() == [0, 0]
