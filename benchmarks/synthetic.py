"""Generated catalogues of any size, and bandits trained on them, for timing."""

import numpy as np

from h2n import Bandit, Item

LENGTH = 20
CATEGORIES = 100
PAGE = 50_000


def catalogue(size, features="vector", skewed=False):
    """Pages of items in 100 categories under 10 departments. Skewed, the largest category holds 61% of them."""
    random = np.random.default_rng(0)
    weights = 1 / np.arange(1, CATEGORIES + 1) ** (2 if skewed else 0)
    centres = random.normal(size=(CATEGORIES, LENGTH))
    paths = [(f"department {number % 10} > category {number}",) for number in range(CATEGORIES)]
    for start in range(0, size, PAGE):
        count = min(PAGE, size - start)
        categories = random.choice(CATEGORIES, count, p=weights / weights.sum())
        if features == "vector":
            values = ((centres[categories] + random.normal(size=(count, LENGTH))) / (2 * LENGTH) ** 0.5).tolist()
        else:
            values = [
                {"brand": f"brand {brand}", "colour": f"colour {brand % 12}", "price": price, "organic": brand % 3 == 0}
                for brand, price in zip(
                    random.integers(500, size=count).tolist(), random.lognormal(2, 1, count).tolist(), strict=True
                )
            ]
        yield [Item(f"item-{start + n}", paths[category], values[n]) for n, category in enumerate(categories.tolist())]


def contexts_for(features, count, seed=1):
    """Keyword arguments for `recommend`."""
    random = np.random.default_rng(seed)
    if features == "vector":
        return [{"context": row} for row in (random.normal(size=(count, LENGTH)) / LENGTH**0.5).tolist()]
    return [
        {
            "context": {"device": ("phone", "desktop")[user % 2], "hour": n % 24, "city": f"city {user % 20}"},
            "user_id": f"user-{user}",
        }
        for n, user in enumerate(random.integers(300, size=count).tolist())
    ]


def trained_bandit(size, features="vector", skewed=False, rounds=1000, device="cpu", **advanced):
    """Trained, so that its id tables, its shortlist and its history are in use, as they are in service."""
    bandit = Bandit(seed=0, device=device, advanced=advanced)
    for page in catalogue(size, features, skewed):
        bandit.upsert(page)
    random = np.random.default_rng(2)
    for arguments in contexts_for(features, rounds, seed=3):
        decision = bandit.recommend(**arguments)
        item = decision.items[0].item
        chance = 0.3 + (
            np.dot(item.features, arguments["context"]) if features == "vector" else 0.2 * item.features["organic"]
        )
        bandit.learn(decision, reward=float(random.random() < chance))
    return bandit
