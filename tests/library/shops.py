"""Small generated catalogues, and bandits that have learned on them."""

from random import Random

import numpy as np

from h2n import Bandit, Item
from tests.internals.probes import (
    preview,
)


def vector_items(count, length=4, categories=6, seed=0):
    """A third of them are in two categories."""
    random = np.random.default_rng(seed)
    paths = [f"dept {n % 2} > aisle {n}" for n in range(categories)]
    return [
        Item(f"i{n}", list(random.choice(paths, 1 + (n % 3 == 0), replace=False)), random.normal(size=length).tolist())
        for n in range(count)
    ]


def contexts(count, length=4, seed=1):
    return np.random.default_rng(seed).normal(size=(count, length)).tolist()


def train(bandit, rounds, length=4, seed=2):
    """An item pays if its first number has the sign of the context's."""
    for number, context in enumerate(contexts(rounds, length, seed)):
        decision = bandit.recommend(context, user_id=f"u{number % 5}")
        bandit.learn(decision, float(context[0] * decision.items[0].item.features[0] > 0))
    return bandit


def trained(count=60, rounds=60, length=4, item_length=None, device="cpu", **settings):
    bandit = Bandit(seed=0, device=device, **settings)
    bandit.upsert(vector_items(count, item_length or length))
    return train(bandit, rounds, length)


def raw_context(random):
    return {"city": random.choice("xyz"), "basket": random.lognormvariate(3, 1), "request": str(random.random())}


def raw_shop(**settings):
    bandit, random = Bandit(seed=0, device="cpu", **settings), Random(0)
    bandit.upsert(
        Item(f"i{n}", [f"dept {n % 2} > aisle {n % 6}"], {"brand": "xyz"[n % 3], "price": n}) for n in range(200)
    )
    for number in range(100):
        decision = bandit.recommend(context := raw_context(random), user_id=f"u{number % 5}")
        bandit.learn(decision, float(decision.items[0].item.features["brand"] == context["city"]))
    return bandit, [raw_context(random) for _ in range(20)]


def shelved_shop(device="cpu", items=900, **settings):
    bandit, random = Bandit(seed=0, device=device, **settings), Random(0)
    shelves = [f"dept {n % 2} > aisle {n}" for n in range(12)]
    bandit.upsert(
        Item(f"i{n}", random.sample(shelves, n % 3), {"size": "sl"[n % 2]}, attributes={"price": n % 100})
        for n in range(items)
    )
    return bandit


def history_shop(items=900, **settings):
    """Long and short histories with repeats and dislikes, items without events, and events of items that are gone."""
    bandit, random = shelved_shop(items=items, **settings), Random(0)
    bandit.record(
        {
            "user_id": f"u{user}",
            "item_id": f"i{user % 3 + 3 * int(random.random() ** 2 * items / 3.2) + items * (moment == 7)}",
            "type": random.choice(["view", "view", "like", "purchase", "purchase", "dislike"]),
            "time": moment,
        }
        for user in range(120)
        for moment in range(400 if user < 2 else user % 40)
    )
    for number in range(40):
        decision = bandit.recommend(user_id=f"u{number % 5}", k=3)
        bandit.learn(decision, rewards={choice.id: float(random.random() < 0.3) for choice in decision.items})
    bandit.remove(["i3"])
    bandit.upsert([Item("i6", active=False), Item("newcomer", ["dept 0 > aisle 0"])])
    return bandit


def frozen(bandit, requests):
    """For tests of internals: a batch of decisions that leave the model as it is."""
    return bandit._state.policy.decide(bandit._state.snapshot, bandit._state.catalog.view(), requests)


def scores(bandit, context, user_id=None):
    """Each item's expected reward and bonus."""
    decision = preview(bandit, context, user_id=user_id, k=len(bandit), debug=True)
    pairs = zip(decision.items, decision.debug["items"], strict=True)
    return {choice.id: (choice.expected_reward, debug["bonus"]) for choice, debug in pairs}
