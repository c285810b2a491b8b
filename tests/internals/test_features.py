"""The tokens of raw values, and the bounded tables that hold their rows."""

import torch

from h2n import Bandit, Item
from h2n.encoding.tokens import MOST_CONTEXT_TOKENS, NUMBER_FLAG, context_tokens, id_token
from h2n.model.sizes import snapshot_bytes_bound
from h2n.storage.models import model_bytes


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
    assert len(model_bytes(state.snapshot)) < snapshot_bytes_bound(state.settings, 0, 0)


def test_of_a_list_stored_before_the_limits_only_the_start_is_read():
    assert context_tokens({"a": [*range(10_000), *range(10**6, 10**6 + 10**5)]}, None, {"a": "label"}).keys() == (
        context_tokens({"a": [*range(10_000)]}, None, {"a": "label"}).keys()
    )
