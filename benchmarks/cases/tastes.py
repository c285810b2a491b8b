"""Problems in which users differ."""

import numpy as np

from benchmarks.cases.learning import start
from h2n import Bandit, Item


def tastes(seed, **settings):
    """200 users in three tastes are never shown an item twice. The share of later rounds that suit the user."""
    bandit, random = start(seed, map(str, range(120)), **settings)
    met, suits = {user: [] for user in range(200)}, []
    for _ in range(4000):
        user = random.randrange(200)
        decision = bandit.recommend(user_id=user, exclude=met[user])
        met[user].append(decision.items[0].id)
        suits.append(int(met[user][-1]) % 3 == user % 3)
        bandit.learn(decision, random.random() < (0.7 if suits[-1] else 0.05))
    return np.mean(suits[2000:])


def fan_and_crowd(seed, **settings):
    bandit = Bandit(seed=seed, epsilon=0, device="cpu", **settings)
    bandit.upsert([Item("niche"), Item("broad")])
    for number in range(300):
        bandit.learn(bandit.recommend(user_id="fan", only=["niche"]), 1)
        if number % 10 == 0:
            bandit.learn(bandit.recommend(user_id=number, only=["niche"]), 0)
            bandit.learn(bandit.recommend(user_id=number, only=["broad"]), number % 20 == 0)
    return bandit
