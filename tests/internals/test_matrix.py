"""The compiled features equal their plain statements."""

from collections import defaultdict
from random import Random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from h2n import Bandit, Item
from h2n.encoding.tokens import id_token
from h2n.features.matrix import describe, value_of
from h2n.history.activity import HALF_LIVES, ITEMS_PREVIOUS, LAST_TIME, NOW, PULSES, RATES, SECOND, Activity
from h2n.history.clock import Clock
from h2n.history.events import Event
from h2n.history.log import Log
from h2n.history.names import erase_users
from h2n.history.store import Histories
from h2n.history.view import HistoryView
from h2n.model.logged import read_logged
from h2n.storage.upgrade.rounds import logged_row

DAY, START, ITEMS, USERS = 86_400, 1_600_000_000, 12, 25
# Compiled code takes powers of two along straight lines, which errs by up to 6%.
ROUGHLY = {"rel": 0.13, "abs": 1e-3}


@pytest.fixture(scope="module")
def log():
    """(user, item, time), oldest first. Nobody takes anything twice."""
    random = Random(0)
    pairs = random.sample([(user, item) for user in range(USERS) for item in range(ITEMS)], 150)
    return [(*pair, START + 1000 * n) for n, pair in enumerate(pairs)]


def features(log, user, now, built_from, kind="purchase"):
    bandit = Bandit(seed=0, device="cpu")
    bandit.upsert(map(Item, range(ITEMS)))
    for part in (log[:built_from], log[built_from:]):
        bandit.record({"user_id": u, "item_id": item, "time": time, "type": kind} for u, item, time in part)
        bandit._state.rebuild_at = np.inf, np.inf
    state, catalog = bandit._state, bandit._state.catalog.view()
    own, history = state.histories.get(str(user)), state.snapshot.history
    view = HistoryView(history.neighbours, history.activity, catalog)
    profile = view.of_user(own["id"], own["token"], own["weight"], own["time"], now)
    matrix = describe(profile, catalog.items.rows(map(str, range(ITEMS))))
    return lambda name: value_of(matrix, name)


@pytest.mark.parametrize("built_from", [3, 150])
def test_pulses_are_each_items_share_of_users_that_fade_with_time_less_one_in_a_small_trend(log, built_from):
    now = log[-1][2] + 200
    feature = features(log, "stranger", now, built_from)
    for name, half_life in (*list(HALF_LIVES.items())[1:], ("ever", np.inf)):
        pulses = np.bincount([item for _, item, _ in log], [0.5 ** ((now - time) / half_life) for *_, time in log])
        one = 1 / (pulses.sum() + 5)
        left_out = int(half_life <= HALF_LIVES["1d"])
        found = feature(f"share_strong_{name}") + left_out * one
        assert found == pytest.approx(np.maximum(pulses, left_out) * one, rel=0.25, abs=1e-3)
    assert not feature("share_weak_ever").any()


def test_one_users_view_is_no_share_of_a_small_site_however_long_the_span(log):
    lone = [("pusher", 0, log[-1][2])]
    feature = features([each for each in log if each[1]] + lone, "stranger", log[-1][2] + 200, 150, "view")
    assert not any(feature(f"share_first_{span}")[0] for span in (*HALF_LIVES, "ever"))
    assert feature("share_first_ever").any()


@pytest.mark.parametrize("built_from", [3, 150])
def test_recent_links_are_what_the_takers_of_an_item_took_around_it(log, built_from):
    histories = defaultdict(list)
    for user, item, _ in log:
        histories[user].append(item)
    takers = [own for own in histories.values() if histories[0][-1] in own]
    following, near = np.zeros(ITEMS), np.zeros(ITEMS)
    for own in takers:
        at = own.index(histories[0][-1])
        following[own[at + 1 : at + 2]] += 1
        for others in (own[at + 1 : at + 7], own[:at][::-1][:5]):
            near[others] += 1 / np.arange(1, len(others) + 1)
    feature = features(log, 0, log[-1][2], built_from)
    assert feature("recent_next") == pytest.approx(following / (len(takers) + 5), **ROUGHLY)
    assert feature("recent_near_last") == pytest.approx(near / (len(takers) + 5), **ROUGHLY)


def test_a_users_own_counts_fade_and_their_visits_end_at_pauses(log):
    now = log[-1][2]
    own = [("u", 1, now - 80_000), ("u", 1, now - 40_000), ("u", 2, now - 39_990), ("u", 1, now - 600)]
    feature = features(sorted(log + own, key=lambda each: each[2]), "u", now, 154)
    assert feature("own_count")[:4] == pytest.approx([0, 3, 1, 0])
    faded = sum(0.5 ** ((now - time) / 1800) for _, item, time in own if item == 1)
    assert feature("own_count_within_30m")[1] == pytest.approx(faded, **ROUGHLY)
    assert [feature(f"user_{name}")[0] for name in ("events", "items", "visits", "events_of_visit")] == [4, 2, 3, 1]


def test_an_items_share_of_visits_weighs_recent_and_small_ones_and_those_at_this_hour(log):
    now = log[-1][2]
    own = [("u", 1, now - DAY), ("u", 2, now - DAY / 2 - 9), ("u", 3, now - DAY / 2)]
    feature = features(sorted(log + own, key=lambda each: each[2]), "u", now, 153)
    older, newer = 0.5 ** (2 / 16), 0.5 ** (1 / 16)
    for kind, weights in (("recent", [older, newer]), ("small", [older, newer * 2**-0.7]), ("same_hour", [older, 0])):
        assert feature(f"own_share_{kind}")[1:3] == pytest.approx(np.divide(weights, sum(weights) + 0.5), **ROUGHLY)


def test_a_short_history_reaches_what_follows_the_items_that_follow_its_own():
    steps = [(1, 2), (2, 3), (4, 5)] * 5 + [(1,)] + [(item,) for item in range(100, 2200)]
    log = [(user, item, START + 100 * user + n) for user, own in enumerate(steps) for n, item in enumerate(own)]
    feature = features(log, 15, log[-1][2], len(log))
    assert feature("follows_all")[3] == feature("second_step")[5] == 0 < feature("second_step")[3]


def test_a_pause_counts_as_a_day_at_most():
    clock, times = Clock(), START + np.array([0, 10, 20, 50 * DAY, 50 * DAY + 10, 50 * DAY + 20.0])
    clock.advance(times, np.arange(1, 7))
    assert clock.ages(times[[0, 3]], times[-1]).tolist() == [DAY + 40, 20]
    assert clock.ages(times[[0, 3]], times[-1] + 900 * DAY) == pytest.approx([2 * DAY + 40, DAY + 20], abs=10)


def test_a_round_that_an_earlier_release_logged_keeps_its_header_and_affinity():
    signals = [0.25, -0.5, 0.125, *[0.0] * 15, 0.15 * np.log(4), 0.0, 0.0]
    logged = read_logged([logged_row([-1, 0.5, *signals]), logged_row(signals)], 4)
    assert logged.expected.tolist() == [0.5, 0]
    assert logged.history == pytest.approx(np.array([[0.25, -0.5, 0.125, 0.02]] * 2))


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 3), st.sampled_from([0.3, 1.0])), min_size=1, max_size=30))
def test_erasing_a_user_leaves_the_pulses_and_links_of_a_log_without_them(steps):
    def activity_of(is_kept):
        # Two users who are never erased move the clock alike in both logs.
        events = [(user, item, weight, n) for n, (user, item, weight) in enumerate(steps) if is_kept(user)]
        events += [(user, 9, 1.0, n + (user - 10.5) / 100) for n in range(-1, len(steps)) for user in (10, 11)]
        histories, activity = Histories(), Activity.of_items([], np.zeros(0, np.int64), 0)
        histories.add(Event(str(user), str(item), weight, START + 100 * n) for user, item, weight, n in events)
        activity.add(Log.of(histories.of_user), np.inf)
        return activity

    def contents(activity):
        tables, chains = activity.tables, []
        items = activity.numbers(np.array([id_token(str(item)) for item in range(4)]))
        for position in tables.last_events[items]:
            chains.append([])
            while position:
                chains[-1].append(tables.events[position, SECOND])
                position = tables.events[position, ITEMS_PREVIOUS]
        idle = tables.state[NOW] - tables.pulses[items, LAST_TIME]
        return tables.pulses[items, :PULSES] * np.tile(np.exp2(-idle[:, None] * RATES), 3), tables.totals, chains

    erased = activity_of(lambda _: True)
    erase_users(erased, np.array([id_token("0")]))
    (*figures, chains), (*expected, expected_chains) = contents(erased), contents(activity_of(bool))
    assert chains == expected_chains
    for found, wanted in zip(figures, expected, strict=True):
        assert found == pytest.approx(wanted, rel=0.03, abs=0.03)
