"""Each baseline's scores against the textbook formula, computed the slow way."""

import numpy as np
import pytest
import torch

from h2n.evaluation.policies import BASELINES, new_player
from h2n.evaluation.policies.contexts import arm_contexts
from h2n.evaluation.policies.kernel import KernelRidge, rbf, task_similarity
from h2n.evaluation.policies.network import Network
from h2n.evaluation.protocol import World
from h2n.evaluation.runner import play


def trained(world, name, rounds=40, **settings):
    """A player, the (user, pick, reward) that it learned, and one more round."""
    player, history = new_player(name, world.shop, 0, settings), []
    *turns, last = [(turn, payoff.rewards.copy()) for turn, payoff in world.rounds(rounds + 1)]
    for turn, rewards in turns:
        pick = player.choose(turn)
        player.learn(turn, pick, rewards[pick.item])
        history.append((turn.user, pick, rewards[pick.item]))
    return player, history, last[0]


def context(shop, user, item):
    joined = np.concatenate([shop.user_vectors[user], shop.item_vectors[item], [0.01]]).astype(float)
    return joined / np.linalg.norm(joined)


def embedded(shop, category, vector):
    return np.kron(np.eye(len(shop.categories))[category], vector)


def arms(shop, turn):
    return [(category, item) for item in turn.candidates for category in np.flatnonzero(shop.membership[:, item])]


def linear_bounds(past, rewards, queries, alpha, ridge):
    past, queries = np.array(past), np.array(queries)
    inverse = np.linalg.inv(ridge * np.eye(past.shape[1]) + past.T @ past)
    return queries @ inverse @ past.T @ rewards + alpha * np.sqrt([x @ inverse @ x for x in queries])


def gaussian(x, y, bandwidth=0.8):
    return np.exp(-np.sum((x - y) ** 2) / (2 * bandwidth**2))


def kernel_bounds(kernel, past, rewards, queries, alpha=0.4, ridge=0.5):
    gram = np.array([kernel(x, y) for x in past for y in past]).reshape(len(past), len(past))
    inverse = np.linalg.inv(gram + ridge * np.eye(len(past)))
    rows = [np.array([kernel(x, y) for y in past]) for x in queries]
    return np.array([k @ inverse @ rewards + alpha * np.sqrt((1 - k @ inverse @ k) / ridge) for k in rows])


def autograd(network, vector):
    first = torch.tensor(network.first.reshape(-1, len(network.last)), dtype=torch.float64, requires_grad=True)
    last = torch.tensor(network.last, dtype=torch.float64, requires_grad=True)
    output = torch.relu(torch.tensor(vector, dtype=torch.float64) @ first) @ last
    return output.item(), *(gradient.numpy() for gradient in torch.autograd.grad(output, [first, last]))


def test_lin_ucb_is_ridge_regression_plus_its_confidence_width(world):
    player, history, turn = trained(world, "lin-ucb", alpha=0.4, ridge=0.5)
    past = [context(world.shop, user, pick.item) for user, pick, _ in history]
    queries = [context(world.shop, turn.user, item) for item in turn.candidates]
    expected = linear_bounds(past, [reward for *_, reward in history], queries, 0.4, 0.5)
    assert player.estimator.scores(player.contexts(turn)) == pytest.approx(expected, abs=1e-5)
    assert player.choose(turn).item == turn.candidates[expected.argmax()]


def test_lin_ucb_category_is_lin_ucb_on_the_category_aware_embedding(world):
    shop = world.shop
    player, history, turn = trained(world, "lin-ucb-category", rounds=80, alpha=0.4, ridge=0.5)
    past = [embedded(shop, pick.memo[0], context(shop, user, pick.item)) for user, pick, _ in history]
    pairs = arms(shop, turn)
    queries = [embedded(shop, category, context(shop, turn.user, item)) for category, item in pairs]
    expected = linear_bounds(past, [reward for *_, reward in history], queries, 0.4, 0.5)
    pick = player.choose(turn)
    assert expected[pairs.index((pick.memo[0], pick.item))] == pytest.approx(expected.max(), abs=1e-6)
    assert pick.arms_scored == len(pairs)


def test_outer_lin_ucb_is_lin_ucb_on_the_outer_product(world):
    def outer(user, item):
        return np.kron([*world.shop.user_vectors[user], 1.0], [*world.shop.item_vectors[item], 1.0])

    player, history, turn = trained(world, "outer-lin-ucb", alpha=0.4, ridge=0.5)
    past = [outer(user, pick.item) for user, pick, _ in history]
    queries = [outer(turn.user, item) for item in turn.candidates]
    expected = linear_bounds(past, [reward for *_, reward in history], queries, 0.4, 0.5)
    assert player.scores(turn) == pytest.approx(expected, abs=1e-4)


def test_kernel_ucb_is_exact_below_its_cap(world):
    player, history, turn = trained(world, "kernel-ucb", alpha=0.4, ridge=0.5, bandwidth=0.8)
    past = [context(world.shop, user, pick.item) for user, pick, _ in history]
    queries = [context(world.shop, turn.user, item) for item in turn.candidates]
    expected = kernel_bounds(gaussian, past, [reward for *_, reward in history], queries)
    assert player.estimator.scores(player.contexts(turn)) == pytest.approx(expected, abs=1e-4)


def test_past_its_cap_a_kernel_method_is_the_nystrom_estimate_over_all_rewards():
    random = np.random.default_rng(0)
    points = random.normal(size=(60, 5)).astype(np.float32)
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    rewards, model = random.random(50), KernelRidge(lambda x, y: rbf(x, y, 0.8), 5, alpha=0, ridge=0.5, support=10)
    for point, reward in zip(points, rewards, strict=False):
        model.add(point, reward)
    values = np.array([[gaussian(x, y) for y in points[:10]] for x in points], dtype=float)
    weights = np.linalg.solve(0.5 * values[:10] + values[:50].T @ values[:50], values[:50].T @ rewards)
    assert model.scores(points[50:]) == pytest.approx(values[50:] @ weights, abs=1e-4)


def test_kernel_ucb_ind_learns_each_category_alone(world):
    shop = world.shop
    player, history, turn = trained(world, "kernel-ucb-ind", alpha=0.4, ridge=0.5, bandwidth=0.8)
    queries = arm_contexts(shop, turn.user, turn.candidates)
    for category, estimator in enumerate(player.estimators):
        own = [(context(shop, user, pick.item), reward) for user, pick, reward in history if pick.memo[0] == category]
        expected = kernel_bounds(gaussian, [x for x, _ in own], [reward for _, reward in own], queries)
        assert estimator.scores(queries) == pytest.approx(expected, abs=1e-4)


def test_kmtl_ucb_multiplies_the_context_kernel_by_task_similarity(world):
    shop = world.shop
    player, history, turn = trained(world, "kmtl-ucb", rounds=25, alpha=0.4, ridge=0.5, bandwidth=0.8)
    shared = shop.membership.T @ player.similarity @ shop.membership

    def kernel(left, right):
        tasks = shared[left[1], right[1]] / np.sqrt(shared[left[1], left[1]] * shared[right[1], right[1]])
        return tasks * gaussian(context(shop, *left), context(shop, *right))

    past, queries = [(user, pick.item) for user, pick, _ in history], [(turn.user, item) for item in turn.candidates]
    expected = kernel_bounds(kernel, past, [reward for *_, reward in history], queries)
    assert player.estimator.scores(player.contexts(turn)) == pytest.approx(expected, abs=1e-4)


def test_task_similarity_falls_with_the_distance_between_mean_embeddings(world):
    left, right = (arm_contexts(world.shop, 0, np.arange(start, start + 4)) for start in (0, 4))
    within_left, within_right, across = (
        np.mean([gaussian(x, y) for x in xs for y in ys]) for xs, ys in [(left, left), (right, right), (left, right)]
    )
    expected = np.exp(-(within_left + within_right - 2 * across) / (2 * 0.3**2))
    assert task_similarity([left, right], 0.8, 0.3).ravel() == pytest.approx([1, expected, expected, 1], abs=1e-5)


@pytest.mark.parametrize("name", ["neural-ucb", "neural-ucb-category"])
def test_neural_ucb_scores_equal_autograd_with_a_diagonal_covariance(world, name):
    shop, width = world.shop, 16
    player = new_player(name, shop, 0, {"alpha": 0.4, "ridge": 0.02, "width": width})

    def output_and_gradient(block, vector):
        output, *layers = autograd(player.network, vector if name == "neural-ucb" else embedded(shop, block, vector))
        return output, np.concatenate([layer.ravel() for layer in layers])

    covariance = 0.02
    for turn, payoff in world.rounds(25):
        pick = player.choose(turn)
        covariance += output_and_gradient(pick.memo[0], context(shop, turn.user, pick.item))[1] ** 2 / width
        player.learn(turn, pick, payoff.rewards[pick.item])
    block, queries = pick.memo[0], arm_contexts(shop, turn.user, turn.candidates)
    slow = [output_and_gradient(block, query) for query in queries]
    expected = [output + 0.4 * np.sqrt((gradient**2 / width / covariance).sum()) for output, gradient in slow]
    assert player.scores(block, queries) == pytest.approx(expected, abs=1e-5)


def test_neural_ts_draws_around_the_estimate_with_the_bonus_as_deviation(world):
    player, _, turn = trained(world, "neural-ts", alpha=0.4)
    query = arm_contexts(world.shop, turn.user, turn.candidates[:1])
    (mean,), (width,) = player.estimates(0, query)
    draws = (player.scores(0, query.repeat(5000, axis=0)) - mean) / (0.4 * width)
    assert (draws.mean(), draws.std()) == pytest.approx((0, 1), abs=0.05)


def test_ee_net_feeds_the_pooled_gradient_to_its_second_network(world):
    player, _, turn = trained(world, "ee-net")
    scores = []
    for item in turn.candidates:
        vector = context(world.shop, turn.user, item)
        output, first, last = autograd(player.exploitation, vector)
        flat = np.concatenate([first.T.ravel(), last])
        pooled = np.array([flat[start : start + len(vector)].mean() for start in range(0, len(flat), len(vector))])
        features = np.concatenate([pooled / np.linalg.norm(pooled), vector]) / np.sqrt(2)
        assert player.estimates(vector[None].astype(np.float32))[1][0] == pytest.approx(features, abs=1e-4)
        scores.append(output + autograd(player.exploration, features)[0])
    assert player.choose(turn).item == turn.candidates[np.argmax(scores)]


def test_the_training_gradient_equals_autograd():
    random = np.random.default_rng(0)
    network = Network(4, 8, 0.01, 0.01, random, blocks=3)
    network.weights += 0.1
    rows = np.c_[random.normal(size=(6, 4)), random.integers(3, size=6), random.random(6)].astype(np.float32)
    expected = 0.2 * (network.weights - network.initial)
    for *vector, block, label in rows:
        output, first, last = autograd(network, np.kron(np.eye(3)[int(block)], vector))
        expected += (output - label) * np.concatenate([first.ravel(), last]) / len(rows)
    assert network.loss_gradient(rows, pull=0.2) == pytest.approx(expected, abs=1e-5)


def test_the_rules_pick_their_largest_score(world):
    shop, (turn, _) = world.shop, next(world.rounds(1))
    products = shop.item_vectors @ shop.user_vectors[turn.user]
    for name, scores in [("most-popular", shop.popularity), ("dot-product", products)]:
        assert scores[new_player(name, shop, 0, {}).choose(turn).item] == scores[turn.candidates].max()


def test_the_context_free_bandit_picks_the_largest_mean_plus_bonus(world):
    player, history, turn = trained(world, "context-free", rounds=400, alpha=0.4, prior=0.1)
    seen = {item: [0.1] + [reward for _, pick, reward in history if pick.item == item] for item in turn.candidates}
    bounds = {item: np.mean(rewards) + 0.4 / np.sqrt(len(rewards)) for item, rewards in seen.items()}
    assert bounds[player.choose(turn).item] == pytest.approx(max(bounds.values()))


@pytest.mark.parametrize("variant", ["plain", "raw"])
def test_vowpal_wabbit_answers_the_same_from_reused_examples_as_from_text(tastes, variant):
    pytest.importorskip("vowpalwabbit")
    player, _, turn = trained(World(tastes, variant), "vowpal-wabbit", options="-q UI --squarecb --gamma_scale 100")
    lines = [player.user_lines[turn.user], *(player.item_lines[item] for item in turn.candidates)]
    assert player.probabilities(turn) == pytest.approx(player.workspace.predict(lines))
    assert np.ptp(player.probabilities(turn)) > 0.01


@pytest.mark.parametrize("name", ["outer-lin-ucb", "kernel-ucb", "neural-ucb", "neural-ts", "ee-net", "vowpal-wabbit"])
def test_a_baseline_that_can_model_interactions_learns_them(world, name):
    if name == "vowpal-wabbit":
        pytest.importorskip("vowpalwabbit")
    chance = play(world, BASELINES["random"](world.shop, 0), 1500).mean_reward
    assert play(world, new_player(name, world.shop, 0, {}), 1500).rewards[-500:].mean() > 2 * chance
