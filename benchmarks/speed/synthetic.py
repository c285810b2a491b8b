"""Generated catalogues of any size, and bandits trained on them, for timing."""

import numpy as np

from h2n import Bandit, Item

LENGTH = 20
CATEGORIES = 100
PAGE = 50_000
TASTES, LOYAL_USERS, LONG_HISTORY = 50, 300, 200


def catalogue(size, features="vector"):
    """Pages of items in 100 categories under 10 departments."""
    random = np.random.default_rng(0)
    centres = random.normal(size=(CATEGORIES, LENGTH))
    paths = [(f"department {number % 10} > category {number}",) for number in range(CATEGORIES)]
    for start in range(0, size, PAGE):
        count = min(PAGE, size - start)
        categories = random.choice(CATEGORIES, count, p=np.full(CATEGORIES, 1 / CATEGORIES))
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


def trained_bandit(size, features="vector", rounds=1000, device="cpu", **advanced):
    """Trained, so that its id tables, its shortlist and its history are in use, as they are in service."""
    bandit = Bandit(seed=0, device=device, advanced=advanced)
    for page in catalogue(size, features):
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


def events_for(size, users=3000, each=50, seed=5):
    """A log with tastes and a long tail, over at most 20,000 of the items. The first few users have 200 events."""
    random, sold = np.random.default_rng(seed), min(size, 20_000)
    appeal = 1 / np.arange(5, sold // TASTES + 5)
    for user in range(users):
        count = LONG_HISTORY if user < LOYAL_USERS else each
        tastes = np.where(random.random(count) < 0.7, user % TASTES, random.integers(TASTES, size=count))
        taken = (TASTES * random.choice(len(appeal), count, p=appeal / appeal.sum()) + tastes) * (size // sold)
        for moment, item in enumerate(taken.tolist()):
            yield {"user_id": f"user-{user}", "item_id": f"item-{item}", "type": "purchase", "time": 1.5e9 + moment}


def bandit_with_history(size, rounds=1000):
    """As a shop has it: no vectors, a log, and then live rewards. They go to other users than the loyal ones."""
    bandit, random = Bandit(seed=0, device="cpu"), np.random.default_rng(2)
    for page in catalogue(size, "raw"):
        bandit.upsert(page)
    bandit.record(events_for(size))
    for user in random.integers(LOYAL_USERS, 3000, rounds).tolist():
        decision = bandit.recommend(user_id=f"user-{user}")
        bandit.learn(decision, reward=float(random.random() < 0.1 + decision.items[0].expected_reward / 2))
    return bandit


def give_history(bandit, users, each, most_items=20_000):
    """Random neighbours, and histories of the users u0, u1 and so on. Real ones take scipy, which a GPU may lack."""
    from h2n.encoding.tokens import id_token
    from h2n.features.affinity import prior_weights
    from h2n.features.matrix import NAMES
    from h2n.history.activity import Activity
    from h2n.history.events import Event
    from h2n.history.links import Links
    from h2n.history.log import Log
    from h2n.history.neighbours import NO_NEIGHBOURS
    from h2n.model.history import HistoryModel

    state, random = bandit._state, np.random.default_rng(6)
    ids = list(state.catalog.store.row_of)[:most_items]

    def links(count=100):
        targets = random.integers(len(ids), size=count * len(ids), dtype=np.int32)
        return Links(count * np.arange(len(ids) + 1), targets, random.random(len(targets), np.float32) / 20)

    tokens, figures = np.array(list(map(id_token, ids))), 50 * random.random((len(ids) + 1, 4), np.float32) ** 4
    neighbours = NO_NEIGHBOURS._replace(
        ids=ids, tokens=tokens, figures=figures, similar=links(), follows=links(), together=Links.empty(len(ids))
    )
    taken, activity = (
        random.integers(len(ids), size=(users, each)).tolist(),
        Activity.of_items(ids, tokens, users * each),
    )
    events = (Event(f"u{user}", ids[item], 1.0, at) for user in range(users) for at, item in enumerate(taken[user]))
    activity.add(Log.of(state.histories.add(events)), each)
    state.learner.use_history(HistoryModel(neighbours, activity, prior_weights(), NAMES, 100, 0.1, 1.0))
    state.is_recording, state.rebuild_at = True, (np.inf, np.inf)
    state.catch_up()
    return bandit
