"""The protocol: its split, its measures, and what a policy may know."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from h2n import H2NError, InvalidInput, Item
from h2n.evaluation.event_log import EventLog
from h2n.evaluation.own_log.bandit import BanditRecommender
from h2n.evaluation.own_log.play import day_one, live, ndcg
from h2n.evaluation.own_log.results import Results
from h2n.evaluation.own_log.split import DAY, Rules, choose_rules
from h2n.evaluation.own_log.study import Study
from h2n.evaluation.own_log.tasks import cut, dead_items
from h2n.evaluation.standings import Outcome
from h2n.evaluation.tuning import climb


def events(log):
    return list(zip(log.users.tolist(), log.items.tolist(), strict=True))


def test_rare_items_go_first_and_then_quiet_users():
    rows = [(f"u{user}", f"i{item}", None) for user in range(5) for item in range(5)]
    rows += [("quiet", item, None) for item in ("i0", "i1", "i2", "i3", "rare")] + [("u0", "rare", None)] * 9
    log = EventLog.from_rows(rows, [Item("i0", ["a"], active=False)])
    assert (log.shape, len(log)) == ((5, 5), 25)
    assert log.catalogue[:2] == [Item("i0", ["a"]), Item("i1")]
    with pytest.raises(InvalidInput, match="too sparse"):
        EventLog.from_rows(rows[5:25])


@pytest.mark.parametrize("times", [[None] * 25, [7.0] * 25, [None, *range(24)]])
def test_times_are_usable_only_if_all_are_there_and_they_differ(times):
    assert EventLog.from_rows((f"u{n // 5}", f"i{n % 5}", time) for n, time in enumerate(times)).times is None


def test_the_rules_follow_from_the_log(films, baskets):
    assert choose_rules(films) == Rules(share=0.2)
    assert choose_rules(baskets) == Rules(days=14, repeats=True)
    assert choose_rules(replace(baskets, times=None)) == Rules(share=0.2, repeats=True)
    assert choose_rules(replace(baskets, times=baskets.times / 5)) == Rules(share=0.2, repeats=True)
    assert choose_rules(baskets, share=0.5, repeats=False) == Rules(share=0.5)


def test_the_future_is_the_last_share_of_each_user(films):
    past, future = cut(films, Rules(share=0.2), "plain", 0)
    assert sorted(events(past) + events(future)) == sorted(events(films))
    assert (np.diff(past.times) >= 0).all()
    for user, count in enumerate(np.bincount(films.users)):
        assert (future.users == user).sum() == round(0.2 * count)
        assert past.times[past.users == user].max() <= future.times[future.users == user].min()


def test_the_future_is_the_last_days_of_the_log(baskets):
    past, future = cut(baskets, Rules(days=14), "plain", 0)
    assert past.times.max() <= baskets.times.max() - 14 * DAY < future.times.min()


@pytest.mark.parametrize(("variant", "coarse"), [("plain", 1), ("plain", 40 * DAY), ("plain", None), ("shuffled", 1)])
def test_tuning_sees_no_event_of_the_future_on_any_seed(films, variant, coarse):
    study = Study(replace(films, times=coarse and films.times // coarse), Rules(), variant)
    assert (study.tuning_seed(1) is None) == ((variant, coarse) == ("plain", 1))
    for seed in range(4):
        task, validation = study.task(seed, False), study.validation(seed, False)
        for user in range(len(films.user_ids)):
            assert {*validation.owned[user], *validation.future[user]} <= set(task.owned[user])
            assert not set(task.owned[user]) & set(task.future[user])


def test_another_future_changes_neither_the_past_nor_the_tuning(baskets):
    rules, later = Rules(days=14, repeats=True), baskets.times > baskets.times.max() - 14 * DAY
    other = replace(baskets, items=np.where(later, (baskets.items + 1) % len(baskets.catalogue), baskets.items))
    first, second = Study(baskets, rules), Study(other, rules)
    assert events(first.task(0, True).past) == events(second.task(0, True).past)
    assert first.validation(0, True).future.items.tolist() == second.validation(0, True).future.items.tolist()
    settings = first.settings("ease", {}, 0, True)
    assert settings == second.settings("ease", {}, 0, True)
    assert first.play("ease", settings, 0, True)["day_one"] > second.play("ease", settings, 0, True)["day_one"]


def test_the_seed_decides_the_ties_and_the_visits(films):
    tied = replace(films, times=films.times // (40 * DAY))
    first, again, other = (Study(tied, Rules()).task(seed, False) for seed in (0, 0, 1))
    assert (events(first.past), first.visits.tolist()) == (events(again.past), again.visits.tolist())
    assert set(events(first.past)) != set(events(other.past))
    assert first.visits.tolist() != other.visits.tolist()
    assert len(first.visits) == 4 * len(first.day_one_users) == 4 * len(films.user_ids)


def test_a_large_log_has_1000_users_on_day_one_and_6000_visits():
    log = EventLog.from_rows((str(user), str(item), None) for user in range(1600) for item in range(5))
    task = Study(log, Rules()).task(0, False)
    assert (len(set(task.day_one_users)), len(task.visits)) == (1000, 6000)


def test_the_largest_category_dies_and_every_second_one_after_it(films):
    names = ["c", "a", "a", "a", "a", "b", "b", "b", "c", "d"]
    assert dead_items([Item(str(n), [name, "d"]) for n, name in enumerate(names)]).tolist() == [0, 1, 2, 3, 4, 8]
    plain, shifted = (Study(films, Rules(), variant).task(0, False) for variant in ("plain", "shifted"))
    assert (events(plain.past), plain.visits.tolist()) == (events(shifted.past), shifted.visits.tolist())
    assert shifted.future.items.tolist() == [item for item in plain.future.items if item not in shifted.dead]


def test_ndcg_by_hand():
    assert ndcg([7, 1, 8], {7, 8}) == pytest.approx((1 + 1 / 2) / (1 + 1 / math.log2(3)))
    assert ndcg(range(10), set(range(50))) == 1
    assert ndcg([], {1}) == 0


class Oracle:
    def __init__(self, task):
        self.task, self.shown, self.lessons = task, [], 0

    def recommend(self, user, k, exclude):
        allowed = [item for item in range(len(self.task.past.catalogue)) if item not in exclude]
        best = sorted(allowed, key=lambda item: item not in self.task.future[user])[:k]
        self.shown += [(user, item) for item in best]
        return best

    def learn(self, user, rewards):
        self.lessons += 1


@pytest.mark.parametrize("repeats", [True, False])
def test_an_oracle_earns_each_future_item_once(baskets, repeats):
    task = Study(baskets, Rules(days=14, repeats=True)).task(0, repeats)
    oracle = Oracle(task)
    assert (day_one(task, oracle), oracle.lessons) == (1, 0)
    oracle = Oracle(task)
    hits = sum(min(5 * visits, len(task.future[user])) for user, visits in Counter(task.visits.tolist()).items())
    assert live(task, oracle) == pytest.approx(hits / (5 * len(task.visits)))
    assert len(set(oracle.shown)) == len(oracle.shown)
    assert bool(set(oracle.shown) & set(events(task.past))) == repeats


def test_a_policy_that_shows_what_is_excluded_is_stopped(films):
    task = Study(films, Rules()).task(0, False)
    cheat = Oracle(task)
    cheat.recommend = lambda user, k, exclude: exclude[:k]
    with pytest.raises(H2NError, match="an excluded one"):
        live(task, cheat)


@pytest.mark.parametrize("timed", [True, False])
def test_h2n_is_handed_the_past_and_nothing_else(films, timed, monkeypatch):
    handed = []
    monkeypatch.setattr("h2n.bandit.Bandit.record", lambda _, rows: handed.extend(rows))
    past = Study(films if timed else replace(films, times=None), Rules()).task(0, False).past
    BanditRecommender(past, 0, {})
    expected = [(films.user_ids[user], films.catalogue[item].id) for user, item in events(past)]
    assert [(row["user_id"], row["item_id"]) for row in handed] == expected
    assert [row["time"] for row in handed if "time" in row] == (past.times.tolist() if timed else [])


def test_tuning_climbs_to_the_peak_and_tries_no_setting_twice():
    tried = []

    def score(settings):
        tried.append(tuple(settings.values()))
        return 1 / (1 + abs(settings["a"] - 8) + abs(settings["b"] - 1))

    assert climb({"a": range(10), "b": range(10)}, score) == {"a": 8, "b": 1}
    assert len(set(tried)) == len(tried) < 20


def test_the_lead_is_over_the_best_rival_seed_by_seed():
    values = {"h2n": (0.3, 0.8), "ease": (0.2, 0.4), "als": (0.25, 0.1), "h2n:alpha=0": (0.9, 0.9)}
    outcomes = [Outcome(name, seed, False, {}, {"live": values[name][seed]}) for name in values for seed in (0, 1)]
    lead, rival = Results({}, outcomes).lead("h2n", "live")
    assert (lead.value, lead.high, rival) == (pytest.approx(1.75), pytest.approx(1.75 + 12.706 * 0.25), "ease")
