"""An embedding beside raw values, on either side."""

from random import Random

import pytest

from h2n import Bandit, InvalidInput, Item


def test_both_the_vector_and_the_raw_values_are_learned_on_each_side():
    random, bandit = Random(0), Bandit(seed=0, device="cpu")
    bandit.upsert(Item(f"{size}{side}", features={"size": size}, vector=[side, 1]) for size in "sl" for side in (-1, 1))
    hits = []
    for _ in range(1200):
        size, side = random.choice("sl"), random.choice((-1, 1))
        decision = bandit.recommend({"wants": size}, context_vector=[side, 1])
        hits.append(decision.items[0].id == f"{size}{side}")
        bandit.learn(decision, hits[-1])
    assert sum(hits[-200:]) > 160  # either half alone finds 100


def test_an_item_comes_back_as_it_was_given_also_after_saving(tmp_path):
    items = [Item("a", (), {"size": "s"}, True, None, [0.5, 1]), Item("b", (), None, True, None, [2, 3])]
    items.append(Item("c", (), [4, 5], True))
    bandit = Bandit(seed=0, device="cpu")
    bandit.upsert(items)
    bandit.recommend({"hour": 3}, context_vector=[1.0])
    bandit.save(tmp_path / "shop.h2n")
    decision = Bandit.load(tmp_path / "shop.h2n").recommend(k=3)
    assert sorted((choice.item for choice in decision.items), key=lambda item: item.id) == items


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda b: b.upsert([Item("x", features=[1, 2], vector=[1, 2])]), r"items\[0\].vector.*second vector"),
        (lambda b: b.upsert([Item("x", vector=[1, 2, 3])]), r"items\[0\].vector.*has 3 numbers"),
        (lambda b: b.upsert([Item("x", vector={"a": 1})]), "must be a list of numbers"),
        (lambda b: b.recommend([1], context_vector=[1]), "context_vector.*second vector"),
        (lambda b: b.recommend(context_vector=[float("nan")]), r"context_vector\[0\]"),
    ],
)
def test_a_bad_vector_is_named(call, message):
    bandit = Bandit(device="cpu")
    bandit.upsert([Item("a", features=[1, 2])])
    with pytest.raises(InvalidInput, match=message):
        call(bandit)
