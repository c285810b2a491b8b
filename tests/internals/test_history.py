"""How histories are kept, and the neighbours and evidence that come of them."""

from random import Random

import numpy as np
import pytest

from h2n.history import links, neighbours
from h2n.history.events import MOST_EVENTS, Event
from h2n.history.log import Log
from h2n.history.store import Histories
from tests.library.shops import contexts, trained
from tests.library.test_history import event, purchases, shop


@pytest.mark.parametrize(("reward_range", "bad"), [((-1, 1), -0.5), ((1, 5), 2)])
def test_a_bad_reward_is_a_dislike_from_the_start(reward_range, bad):
    bandit = shop(reward_range=reward_range)
    bandit.learn(bandit.recommend(user_id="new"), bad)
    assert bandit._state.histories.get("new")["weight"].tolist() == [-0.5]


def test_a_fitted_log_in_milliseconds_comes_before_later_events():
    bandit = shop([])
    bandit.fit([{"user_id": "u", "item_id": 1, "time": 1.7e12}])
    bandit.record([event("u", 1, "return")])
    assert bandit._state.histories.get("u")["weight"].tolist() == [1, -1]


def test_a_long_log_of_rewards_leaves_the_scale_of_affinity_alone():
    bandit = shop(advanced={"half_life": 10, "batch_size": 1024})
    bandit.fit({"item_id": n % 200, "reward": n % 2} for n in range(13_000))
    totals = bandit._state.snapshot.totals
    assert totals.affinity_scale == pytest.approx(totals.affinity_unit)


def test_a_label_trains_on_the_evidence_from_before_it():
    bandit = shop()
    decision = bandit.recommend(user_id="new", only=[4])
    bandit.record([event("new", 4)])
    bandit.learn(decision, 1)
    learner = bandit._state.learner
    (signals,) = learner.replay.recent.export()["history"]
    assert signals[learner.counts.signals.names.index("own_count")] == 0


def test_events_out_of_order_or_repeated_give_the_same_history():
    events = [Event("u", f"i{n % 7}", 1 - 2 * (n % 5 == 0), n // 3, f"e{n}") for n in range(30)]
    once, jumbled = Histories(), Histories()
    assert len(once.add(events)["u"]) == 30
    assert sum(len(jumbled.add([each])) for each in Random(0).sample(2 * events, 60)) == 30
    assert jumbled.get("u").tolist() == once.get("u").tolist()


def test_a_flood_from_one_account_is_bounded_and_counts_as_one_user():
    def built(events):
        histories = Histories()
        histories.add(Event(str(each["user_id"]), str(each["item_id"]), 1, each["time"]) for each in purchases())
        histories.add(Event("flood", item, 1, moment, str(moment)) for moment, item in enumerate(events))
        return histories, neighbours.build_neighbours(Log.of(histories.of_user))

    (histories, flooded), (_, ordinary) = built(["0", "1"] * 50_000), built(["0", "1"])
    assert len(histories.get("flood")) == len(histories._known) == MOST_EVENTS
    np.testing.assert_equal(
        [flooded.figures[:, 0], flooded.similar, flooded.follows],
        [ordinary.figures[:, 0], ordinary.similar, ordinary.follows],
    )


@pytest.mark.parametrize("entries", [50, 10**6], ids=["many blocks", "one"])
def test_neighbours_equal_their_plain_statement(monkeypatch, entries):
    monkeypatch.setattr(links, "_ENTRIES_PER_BLOCK", entries)
    random, histories = Random(0), Histories()
    baskets = [random.sample(range(30), random.randrange(2, 26)) for _ in range(40)]
    histories.add(Event(str(u), str(item), 1, t) for u, basket in enumerate(baskets) for t, item in enumerate(basket))
    built = neighbours.build_neighbours(Log.of(histories.of_user))

    def dense(sparse):
        matrix, number = np.zeros((30, 30)), np.array(built.ids, int)
        matrix[number.repeat(np.diff(sparse.starts)), number[sparse.targets]] = sparse.weights
        return matrix

    taken, follows = np.array([[item in basket for item in range(30)] for basket in baskets], float), np.zeros((30, 30))
    inverse = np.linalg.inv(taken.T @ taken + neighbours.RIDGE * np.eye(30))
    np.testing.assert_allclose(dense(built.similar), np.eye(30) - inverse / inverse.diagonal(), atol=1e-5)  # EASE
    for basket in baskets:
        for place, item in enumerate(basket):
            for step, later in enumerate(basket[place + 1 : place + 21]):
                follows[item, later] += 0.9**step
    scale = (taken.sum(0) + 5) ** -0.5
    np.testing.assert_allclose(dense(built.follows), (follows + follows.T / 2) * np.outer(scale, scale), atol=1e-5)


def test_an_event_has_the_weight_of_its_type():
    bandit = shop([], event_weights={"wish": 0.5, "view": 0})
    bandit.record([event("u", n, kind, time=n) for n, kind in enumerate(["wish", "view", "like"])])
    assert bandit._state.histories.get("u")["weight"].tolist() == [0.5, 0, 1]


@pytest.mark.parametrize("advanced", [{}, {"covariance": "full", "width": 4}])
def test_the_arm_network_grows_inputs_for_history_and_trains_them(advanced):
    bandit = trained(200, 100, epsilon=0, advanced=advanced)
    inputs = len(bandit._state.snapshot.arrays["arm.0"])
    bandit.record({**each, "item_id": f"i{each['item_id']}"} for each in purchases())
    assert len(bandit._state.snapshot.arrays["arm.0"]) > inputs
    for context in contexts(30):
        bandit.learn(bandit.recommend(context, user_id=3), 1)
    assert bandit._state.snapshot.arrays["arm.0"][inputs:].any()
