"""Warm starts."""

import os
from pathlib import Path
from random import Random

import numpy as np
import pandas as pd
import pytest

from h2n import Bandit, InvalidInput, Item
from tests.internals.probes import (
    labels_taken,
)

POPULARITY = [1 / rank for rank in range(1, 201)]


def shop(**settings):
    bandit = Bandit(seed=0, epsilon=0, **settings)
    bandit.upsert(Item(n, [f"aisle {n % 10}"]) for n in range(200))
    return bandit


@pytest.mark.parametrize("advanced", [{}, {"filter": "always", "shortlist": 0}])
def test_purchases_alone_teach_each_segment_its_aisle(advanced):
    bandit, random = shop(top_categories=1, advanced=advanced), Random(0)
    segments = [random.randrange(4) for _ in range(800)]
    bandit.fit({"context": {"segment": f"s{s}"}, "item_id": 10 * random.randrange(20) + s} for s in segments)
    assert [int(bandit.recommend({"segment": f"s{s}"}).items[0].id) % 10 for s in range(4)] == [0, 1, 2, 3]
    assert labels_taken(bandit) == 800


def test_purchases_alone_teach_what_suits_a_vector():
    random, bandit = np.random.default_rng(0), Bandit(seed=0, epsilon=0)
    vectors, shoppers = random.normal(size=(200, 4)), random.normal(size=(1600, 4))
    bandit.upsert(Item(n, features=vector) for n, vector in enumerate(vectors))
    bought = (shoppers @ vectors.T + random.gumbel(size=(1600, 200))).argmax(axis=1)
    bandit.fit({"context": shopper, "item_id": item} for shopper, item in zip(shoppers[:1400], bought, strict=False))
    best = np.argsort(-shoppers[1400:] @ vectors.T)[:, :10]
    chosen = [int(bandit.recommend(shopper).items[0].id) for shopper in shoppers[1400:]]
    assert np.mean([item in top for item, top in zip(chosen, best, strict=True)]) > 0.8


def test_a_data_frame_teaches_what_its_rows_would():
    rows = [{"userId": n % 3, "movieId": n % 7, "rating": n % 7 % 5 + 1.0, "timestamp": 1e9 - n} for n in range(60)]
    rows[5]["userId"] = None
    from_rows, from_frame = shop(reward_range=(1, 5)), shop(reward_range=(1, 5))
    from_rows.fit(rows)
    from_frame.fit(pd.DataFrame(rows))
    decision = from_frame.recommend(user_id=1, only=range(7))
    assert decision == from_rows.recommend(user_id=1, only=range(7))
    assert decision.items[0].id == "4"


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([{"item_id": 1, "reward": 1}, {"item_id": 2, "reward": 4}], r"rows\[1\].reward: 4 is outside reward_range"),
        ([{"item_id": 1, "reward": 1}, {"item_id": 2}], r"rows\[1\].reward: must be a number"),
        ([{"thing": 1}], "no item_id, only thing"),
        ([{"item_id": 1, "opened": 0}], "no reward, but have opened"),
        ([{"item_id": 1, "context": [1]}, {"item_id": 1, "context": [1, 2]}], r"rows\[1\].context: has 2 numbers"),
        ([("u1", 1, 1)], "must be a dict"),
    ],
)
def test_a_bad_row_is_named_and_nothing_is_learned(rows, message):
    bandit = shop()
    with pytest.raises(InvalidInput, match=message):
        bandit.fit(rows)
    assert bandit.recommend().model_version == 0


@pytest.mark.slow
def test_movielens_ratings_beat_a_cold_start_from_the_first_round():
    if "H2N_TEST_DATA" not in os.environ:
        pytest.skip("H2N_TEST_DATA does not name a folder with movielens/")
    folder = Path(os.environ["H2N_TEST_DATA"], "movielens")
    movies, ratings = pd.read_csv(folder / "movies.csv"), pd.read_csv(folder / "ratings.csv")
    held_out = ratings.sample(frac=0.2, random_state=0)
    earned = []
    for log in (ratings.drop(held_out.index), ratings[:0]):
        bandit = Bandit(seed=0, reward_range=(0.5, 5))
        bandit.upsert(Item(movie.movieId, movie.genres.split("|")) for movie in movies.itertuples())
        bandit.fit(log)
        earned.append(
            np.array(
                [
                    rated.set_index("movieId").rating[
                        int(bandit.recommend(user_id=user, only=rated.movieId).items[0].id)
                    ]
                    for user, rated in held_out.groupby("userId")
                ]
            )
        )
    print(f"mean held-out rating of the first choice: warm {earned[0].mean():.2f}, cold {earned[1].mean():.2f}")
    gains = earned[0] - earned[1]
    assert gains.mean() > 3 * gains.std() / len(gains) ** 0.5


def bestseller_log(random):
    return [{"user_id": n, "item_id": item} for n, item in enumerate(random.choices(range(200), POPULARITY, k=4000))]


@pytest.mark.parametrize("best_rate", [0.3, 0.03])
@pytest.mark.slow
def test_bestsellers_are_not_abandoned_for_earning_less_than_a_sure_sale(best_rate):
    bandit, random, earned = shop(), Random(0), []
    bandit.fit(bestseller_log(random))
    for number in range(1500):
        decision = bandit.recommend(user_id=f"new {number}")
        earned.append(POPULARITY[int(decision.items[0].id)])
        bandit.learn(decision, random.random() < best_rate * earned[-1])
    assert np.mean(earned) > 0.6
