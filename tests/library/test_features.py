"""Raw values, and the bounded tables that hold their rows."""

from random import Random

import numpy as np
import pytest
import torch

from benchmarks.ablation_cases import tastes
from benchmarks.learning_cases import play, share, start
from h2n import Bandit, Item
from h2n.features.tokens import MOST_CONTEXT_TOKENS, NUMBER_FLAG, context_tokens, id_token
from h2n.model import snapshot_bytes_bound


def tokens(context, **types):
    return context_tokens(context, None, types)


def test_numbers_under_id_keys_are_labels_and_lists_of_them_are_sets():
    two, three = tokens({"cart_ids": [25671, 26081]}), tokens({"cart_ids": ["26081", 7, 25671.0]})
    assert set(two) < set(three)
    assert max(three) < NUMBER_FLAG <= min(tokens({"price": 25671}))


def test_feature_types_override_the_reading_of_any_key():
    assert tokens({"zip": 94110}, zip="label") == tokens({"zip": "94110"})
    assert tokens({"age": "31"}, age="number") == tokens({"age": 31})
    assert tokens({"q": "Red SHOES, red"}, q="text") == tokens({"q": "shoes red"}, q="text")
    assert tokens({"a": {"b": 1, "c": "x"}, "d": None}, **{"a.b": "ignore"}) == tokens({"a": {"c": "x"}})


def test_a_long_list_cannot_crowd_out_single_values():
    found = tokens({"seen_ids": list(range(5000)), "device": "phone"})
    assert len(found) == MOST_CONTEXT_TOKENS
    assert set(tokens({"device": "phone"})) < set(found)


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


def test_a_users_few_labels_tell_their_taste_for_items_they_have_not_met():
    assert tastes(seed=0) > 0.63


def test_vectors_may_arrive_after_learning_has_begun():
    bandit, random = start(0, "abcd")
    play(bandit, random, 200, lambda _, item_id: float(item_id == "c"))
    bandit.upsert([Item("e", features=[1.0, 2.0])])
    log = play(bandit, random, 100, lambda _, item_id: float(item_id == "c"), lambda: [random.random()] * 3)
    assert share(log, lambda _: "c") > 0.8


def test_endless_new_values_fill_bounded_tables_and_keep_the_useful_rows():
    bandit = Bandit(seed=0, advanced={"id_rows": 64, "replay_size": 100})
    for round_ in range(500):
        context = {"request": f"r{round_}", "session": f"s{round_ // 4}", "device": "phone"}
        decision = bandit.recommend(context, user_id=round_, k=2, candidates=[Item("staple"), Item(f"once-{round_}")])
        bandit.learn(decision, rewards={"staple": 1, f"once-{round_}": 0})
    state = bandit._state
    for side in ("context", "item"):
        keys = state.snapshot.arrays[f"{side}.keys"]
        assert 32 < len(keys) <= 64
        assert getattr(state.snapshot.inputs, side).table.rows(torch.from_numpy(keys)).tolist() == list(
            range(len(keys))
        )
    assert id_token("staple") in state.snapshot.arrays["item.keys"]
    assert set(tokens({"device": "phone"})) <= set(state.snapshot.arrays["context.keys"])
    assert not set(tokens({"request": "r490"})) & set(state.snapshot.arrays["context.keys"])
    assert len(state.learner.replay) == 100
    assert len(state.snapshot.to_bytes()) < snapshot_bytes_bound(state.settings, 0, 0)
