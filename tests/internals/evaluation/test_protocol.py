import os
from dataclasses import replace

import numpy as np
import pytest

from h2n.evaluation import Dataset, read_dataset
from h2n.evaluation.policies.rules import DotProduct, Random
from h2n.evaluation.protocol import World
from h2n.evaluation.runner import play


def matrix(dataset):
    ratings = np.zeros((len(dataset.user_ids), len(dataset.items)))
    ratings[dataset.pair_users, dataset.pair_items] = dataset.pair_rewards
    return ratings


def first_half(dataset, seed):
    """What the rounds exclude when every item is offered."""
    ratings = matrix(dataset)
    known = np.zeros_like(ratings)
    for turn, _ in World(replace(dataset, candidates=None), seed=seed).rounds(2000):
        known[turn.user, turn.excluded] = ratings[turn.user, turn.excluded]
    return known


def test_the_vectors_are_the_scaled_svd_of_half_the_pairs(tastes, world):
    known = first_half(tastes, seed=0)
    assert np.count_nonzero(known) == len(tastes.pair_users) // 2
    left, values, right = np.linalg.svd(known)
    expected = left[:, :20] * values[:20] @ right[:20] * np.sqrt(known.size) / values[:20].sum()
    assert world.shop.user_vectors @ world.shop.item_vectors.T == pytest.approx(expected, abs=1e-4)
    assert world.shop.popularity == pytest.approx(known.sum(axis=0))


def test_no_candidate_was_in_the_first_half_and_rewards_are_real_ratings(tastes, world):
    known, ratings = first_half(tastes, seed=0), matrix(tastes)
    for turn, payoff in world.rounds(200):
        assert len(set(turn.candidates)) == 60
        assert not known[turn.user, turn.candidates].any()
        assert (payoff.rewards[turn.candidates] == ratings[turn.user, turn.candidates]).all()
        assert payoff.best == ratings[turn.user, turn.candidates].max()


def test_the_rounds_depend_on_the_seed_alone(tastes):
    def rounds(variant, seed):
        return [(turn.user, *turn.candidates, payoff.luck) for turn, payoff in World(tastes, variant, seed).rounds(20)]

    assert rounds("plain", 1) == rounds("rotated", 1) == rounds("raw", 1) != rounds("plain", 2)


def test_rotation_keeps_the_items_geometry_and_loses_the_shared_axes(tastes, world):
    rotated = World(tastes, "rotated")
    before, after = world.shop.item_vectors, rotated.shop.item_vectors
    assert after @ after.T == pytest.approx(before @ before.T, abs=1e-4)
    plain_reward, rotated_reward = (play(w, DotProduct(w.shop, 0), 500).mean_reward for w in (world, rotated))
    assert rotated_reward < plain_reward / 2


def test_raw_features_reach_a_policy_only_in_the_raw_variant(tastes, world):
    raw = World(tastes, "raw").shop
    assert (raw.raw, raw.user_features["u1"], set(raw.items[0].features)) == (True, {"likes": "g1"}, {"genre", "year"})
    assert (world.shop.raw, world.shop.user_features, len(world.shop.items[0].features)) == (False, {}, 20)


class Recorder(DotProduct):
    def __init__(self, shop):
        super().__init__(shop, 0)
        self.rewards = []

    def learn(self, turn, pick, reward):
        self.rewards.append(reward)


def test_delayed_rewards_arrive_in_order_and_late(world):
    player = Recorder(world.shop)
    assert play(world, player, 100, delay=30).rewards[:70].tolist() == player.rewards


def test_thinned_rewards_are_clicks_at_the_reported_rate(world):
    player = Recorder(world.shop)
    run = play(world, player, 4000, click_scale=0.2)
    assert set(player.rewards) == {0, 1}
    assert np.mean(player.rewards) == pytest.approx(run.mean_reward, abs=0.015)


def test_a_matrix_of_low_rank_gives_finite_vectors():
    shop = World(Dataset.from_rows([(user, item) for user in range(30) for item in range(3)])).shop
    assert np.isfinite(shop.user_vectors).all()
    assert np.isfinite(shop.item_vectors).all()


@pytest.mark.skipif("H2N_TEST_DATA" not in os.environ, reason="H2N_TEST_DATA does not point at the real data")
def test_the_real_data_sets_have_their_known_shape():
    movielens, groceries = (
        read_dataset(f"{os.environ['H2N_TEST_DATA']}/{name}") for name in ("movielens", "groceries")
    )
    world = World(movielens)
    assert (len(movielens.items), len(world.shop.categories), len(groceries.items)) == (2000, 19, 25_637)
    assert play(world, Random(world.shop, 0), 3000).mean_reward == pytest.approx(0.027, abs=0.01)
    assert play(world, DotProduct(world.shop, 0), 3000).mean_reward == pytest.approx(0.41, abs=0.04)
