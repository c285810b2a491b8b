"""Learning from raw values."""

from random import Random

import numpy as np
import pytest

from benchmarks.cases.learning import play, share, start
from benchmarks.cases.tastes import tastes
from h2n import Bandit, Item


@pytest.mark.parametrize(("centre", "spread"), [(0, 1e-9), (2000, 1), (1.8e9, 1e3), (0, 1e20)])
def test_a_number_of_any_scale_is_learned(centre, spread):
    bandit, random = start(0, "ab")

    def best(context):
        return "a" if context["x"] > centre else "b"

    log = play(bandit, random, 500, lambda c, i: float(i == best(c)), lambda: {"x": random.gauss(centre, spread)})
    assert share(log[-150:], best) > 0.85


def test_new_items_are_judged_by_how_their_features_suit_the_context():
    bandit, random, colours = Bandit(seed=0), Random(0), ["red", "green", "blue"]
    hits = []
    for round_ in range(600):
        liked = random.choice(colours)
        fresh = [Item(f"{round_}-{colour}", features={"colour": colour}) for colour in colours]
        decision = bandit.recommend({"likes": liked}, candidates=fresh)
        hits.append(decision.items[0].id.endswith(liked))
        bandit.learn(decision, float(hits[-1]))
    assert np.mean(hits[-150:]) > 0.9


def test_user_ids_alone_are_learned():
    bandit, random = start(0, "abc")
    hits = []
    for _ in range(700):
        user = random.randrange(12)
        decision = bandit.recommend(user_id=user)
        hits.append(decision.items[0].id == "abc"[user % 3])
        bandit.learn(decision, float(hits[-1]))
    assert np.mean(hits[-150:]) > 0.9


@pytest.mark.slow
def test_a_users_few_labels_tell_their_taste_for_items_they_have_not_met():
    assert tastes(seed=0) > 0.63


def test_vectors_may_arrive_after_learning_has_begun():
    bandit, random = start(0, "abcd")
    play(bandit, random, 200, lambda _, item_id: float(item_id == "c"))
    bandit.upsert([Item("e", features=[1.0, 2.0])])
    log = play(bandit, random, 100, lambda _, item_id: float(item_id == "c"), lambda: [random.random()] * 3)
    assert share(log, lambda _: "c") > 0.8
