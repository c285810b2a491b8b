"""The replay's steps, its rivals against plain formulas, and that no policy sees ahead."""

import math
from collections import Counter
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from h2n.evaluation.event_log import DAY, EventLog
from h2n.evaluation.replay.comparison import play
from h2n.evaluation.replay.past import Past
from h2n.evaluation.replay.players import BanditPlayer, RivalPlayer
from h2n.evaluation.replay.rivals import HOUR, RIVALS, RefittedEase, Trending
from h2n.evaluation.replay.steps import replay_of
from tests.evaluation.logs import shelf_log
from tests.internals.probes import weights_of

SETTINGS = {
    "trending": {"hours": 48},
    "buy-again": {"hours": 200},
    "recent-neighbours": {"hours": 48, "power": 0.5, "reach": 2, "decay": 0.6},
    "stan": {"hours": 500, "own_steps": 2, "their_steps": 4, "neighbours": 1000},
    "ease": {"ridge": 10, "period": DAY},
}


@pytest.fixture(scope="module")
def replay():
    return replay_of(EventLog.from_rows(*shelf_log(again=True), keeps_rare=True))


def steps_of(replay):
    log, bounds = replay.log, replay.starts.tolist()
    ids = [log.catalogue[item].id for item in log.items]
    return [(log.user_ids[log.users[a]], "".join(sorted(ids[a:b]))) for a, b in pairwise(bounds)]


def test_a_step_is_one_users_events_at_one_moment_and_nobody_is_dropped():
    rows = [
        ("v", "c", 9),
        ("u", "a", 1),
        ("v", "a", 1),
        ("u", "b", 1),
        ("u", "a", 1),
        ("u", "a", 5),
        ("w", "d", 3 * DAY),
    ]
    log = EventLog.from_rows(rows, keeps_rare=True)
    again, once = replay_of(log, days=1, repeats=True), replay_of(log, share=0.5, repeats=False)
    assert steps_of(again) == [("v", "a"), ("u", "ab"), ("u", "a"), ("v", "c"), ("w", "d")]
    assert steps_of(once) == [("v", "a"), ("u", "ab"), ("v", "c"), ("w", "d")]
    assert (again.asked(0, 10).tolist(), once.asked(0, 10).tolist()) == ([4], [2, 3])
    assert again.earlier().asked(0, 10).tolist() == [3]


def plain_scores(name, events, user, time, hours, **settings):
    """`events` are (user, item, time), oldest first."""
    scores, histories = Counter(), {}
    for taker, item, when in events:
        histories.setdefault(taker, []).append((item, when))
    own = histories[user]
    last = list(dict.fromkeys(item for item, _ in reversed(own)))[:10]
    if name in ("trending", "buy-again"):
        for item, when in own if name == "buy-again" else [event[1:] for event in events]:
            scores[item] += 0.5 ** ((time - when) / (hours * HOUR))
    elif name == "recent-neighbours":
        trending, takings = plain_scores("trending", events, user, time, hours), Counter(e[1] for e in events)
        for history in histories.values():
            for place, (item, _) in enumerate(history):
                for after, _ in history[place + 1 : place + 1 + settings["reach"]] if item in last else ():
                    vote = settings["decay"] ** last.index(item) / takings[item]
                    scores[after] += vote * trending[after] ** settings["power"]
    else:
        for history in (history for taker, history in histories.items() if taker != user):
            places = {item: place for place, (item, _) in enumerate(history)}
            if shared := [item for item in last if item in places]:
                anchor = places[shared[0]]
                likeness = sum(math.exp(-last.index(item) / settings["own_steps"]) for item in shared)
                likeness *= math.exp((history[anchor][1] - time) / (hours * HOUR)) / math.sqrt(len(history))
                for place, (item, _) in enumerate(history):
                    scores[item] += likeness * math.exp(-abs(place - anchor) / settings["their_steps"])
    return scores


@pytest.mark.parametrize("name", ["trending", "buy-again", "recent-neighbours", "stan"])
def test_a_rival_scores_by_its_formula(replay, name):
    past = Past(replay)
    model = RIVALS[name].make(past, **SETTINGS[name])
    for start in replay.starts[replay.asked(0, 5)]:
        past.advance(start)
        user, time = replay.log.users[start], replay.times[start]
        events = list(zip(past.users.tolist(), past.items.tolist(), past.times.tolist(), strict=True))
        plain, scores = plain_scores(name, events, user, time, **SETTINGS[name]), model.scores(user, time)
        expected = np.array([plain[item] for item in range(len(scores))])
        assert scores / scores.sum() == pytest.approx(expected / expected.sum())


def test_ease_is_fitted_again_once_its_period_is_over(replay):
    past, start = Past(replay), replay.starts[replay.first]
    model, time = RefittedEase(past, 10, DAY), replay.times[start]
    absent = min(set(range(80)).difference(replay.log.users[start : start + 20].tolist()))
    past.advance(start)
    first = model.scores(absent, time)
    past.advance(start + 20)
    assert model.scores(absent, time + DAY - 1) == pytest.approx(first)
    assert model.scores(absent, time + DAY) != pytest.approx(first)


def answers(replay, name, asked):
    past, shown = Past(replay), []
    if name == "h2n":
        player = BanditPlayer(past, 0, {}, rewards=True)
    else:
        player = RivalPlayer(past, RIVALS[name].make(past, **SETTINGS[name]), Trending(past, 24))
    recommend = player.recommend
    player.recommend = lambda *request: shown.append(recommend(*request)) or shown[-1]
    play(replay, asked, past, player)
    return shown


@pytest.mark.parametrize("name", ["h2n", *RIVALS])
def test_an_answer_depends_on_no_event_of_its_step_or_after_it(replay, name):
    asked, log = np.arange(replay.first, replay.end, 10), replay.log
    cut = replay.starts[asked[3]]
    other = replace(replay, log=replace(log, items=np.append(log.items[:cut], (log.items[cut:] + 1) % log.shape[1])))
    ours, theirs = answers(replay, name, asked), answers(other, name, asked)
    assert ours[:4] == theirs[:4]
    assert ours != theirs


@pytest.mark.parametrize("rewards", [True, False])
def test_h2n_hears_of_each_event_once_and_of_an_item_with_its_first_event(rewards):
    rows = [(f"u{n % 7}", f"i{n % 5 if n < 90 else n}", 1000 + n) for n in range(100)]
    replay = replay_of(EventLog.from_rows(rows, keeps_rare=True), share=0.3, repeats=True)
    past = Past(replay)
    player = BanditPlayer(past, 0, {}, rewards=rewards)
    gains = play(replay, replay.asked(0, 30), past, player)
    assert gains[:20].all()
    assert not gains[20:].any()
    assert len(player.bandit) == 5 + 9
    assert sum(len(weights_of(player.bandit, f"u{n}")) for n in range(7)) == 99
