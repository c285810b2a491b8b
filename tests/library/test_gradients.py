"""The closed forms, against autograd and direct linear algebra."""

import numpy as np
import pytest
import torch

from h2n import Bandit, Item
from h2n.features.block import encode_contexts, encode_items
from h2n.features.history import HISTORY_PRIOR, visitor_keys
from h2n.policy.covariance import Diagonal, Full, accumulate
from h2n.policy.inputs import DOT, Contexts
from h2n.policy.network import backward, forward, initial_weights, pooled_gradients
from h2n.policy.trace import read_traces
from h2n.records import Request
from tests.library.shops import contexts, frozen, scores, trained, vector_items

CPU = torch.device("cpu")


def network(weights, x):
    for weight in weights[:-1]:
        x = torch.relu(x @ weight)
    return (x @ weights[-1])[..., 0]


def layer_gradients(weights, x):
    leaves = [weight.clone().double().requires_grad_() for weight in weights]
    return torch.autograd.grad(network(leaves, x.clone().double()), leaves)


def whole_gradients(weights, rows):
    return torch.stack([torch.cat([part.flatten() for part in layer_gradients(weights, x)]) for x in rows])


def small_network(depth):
    generator = torch.Generator().manual_seed(depth)
    return initial_weights(5, 8, depth, generator), torch.randn(30, 5, generator=generator)


@pytest.mark.parametrize("depth", [2, 3, 5])
@pytest.mark.parametrize("kind", [Diagonal, Full])
def test_the_variance_is_eq_7_computed_directly(kind, depth):
    weights, x = small_network(depth)
    gradients = whole_gradients(weights, x)
    count = gradients.shape[1]
    sums = torch.zeros((count,) * (2 if kind is Full else 1), dtype=torch.float64)
    accumulate(sums, weights, forward(weights, x[:20])[1])

    covariance = 0.01 * torch.eye(count) + gradients[:20].T @ gradients[:20] / 8
    if kind is Diagonal:
        covariance = covariance.diag().diag()
    expected = (gradients * torch.linalg.solve(covariance, gradients.T).T).sum(1) / 8
    assert kind(sums, 0.01, weights).variance(forward(weights, x)[1]).tolist() == pytest.approx(
        expected.tolist(), rel=1e-4
    )


@pytest.mark.parametrize("depth", [2, 4])
def test_pooled_gradients_equal_autograds(depth):
    weights, x = small_network(depth)
    for row, pooled in zip(x, pooled_gradients(weights, forward(weights, x)[1]), strict=True):
        *hidden, last = layer_gradients(weights, row)
        expected = torch.cat([*(part.mean(0) for part in hidden), last[:, 0]])
        torch.testing.assert_close(pooled.double(), expected / expected.norm().clamp_min(1e-12), atol=1e-5, rtol=0)


@pytest.mark.parametrize("depth", [2, 4])
def test_the_loss_gradient_equals_autograds(depth):
    weights, x = small_network(depth)
    errors, found = torch.linspace(-1, 1, len(x)), [torch.empty_like(weight) for weight in weights]
    backward(weights, forward(weights, x)[1], errors, found)
    leaves = [weight.clone().requires_grad_() for weight in weights]
    torch.testing.assert_close(found, list(torch.autograd.grad(network(leaves, x) @ errors, leaves)))


@pytest.mark.parametrize(("length", "item_length"), [(4, 4), (3, 5), (150, 150)])
def test_gradients_reach_the_embeddings_and_the_bridge_as_in_autograd(length, item_length):
    bandit = trained(length=length, item_length=item_length)
    learner, items = bandit._state.learner, vector_items(8, item_length)
    requests = [Request(context, f"u{n % 5}") for n, context in enumerate(contexts(8, length))]
    history, rewards, trainer = torch.rand(8, 4), torch.rand(8), learner._arms
    with torch.inference_mode():
        trainer.adam.average(1.0)
        inputs = trainer.serving_inputs(learner.ledgers, learner.settings.tuning)
        looked = (
            inputs.look_up_contexts(encode_contexts(requests, length, {}).to(CPU)),
            inputs.item.look_up(encode_items(items, item_length, {}).to(CPU)),
        )
        found = trainer.differentiate(inputs, *looked, history, rewards, 0.4)

    given = inputs.context.embed(looked[0]), inputs.item.embed(looked[1]), inputs.bridge, inputs.gain
    leaves = own, vectors, inputs.bridge, inputs.gain = [tensor.clone().requires_grad_() for tensor in given]
    x = inputs.join(Contexts(own, inputs.query(own)), vectors[:, None], history[:, None])[:, 0]
    loss = (network([weight.clone() for weight in trainer.weights], x) + 0.4 * x[:, DOT] - rewards).square().mean() / 2
    by_own, by_item, by_bridge, by_gain = torch.autograd.grad(loss, leaves)
    width = learner.settings.tuning.embedding_size
    torch.testing.assert_close(
        [*found, trainer.adam.gradients["bridge"], trainer.adam.gradients["gain"]],
        [by_own[:, -width:], by_item[:, -width:], by_bridge, by_gain],
    )


@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize("advanced", [{}, {"depth": 3}, {"covariance": "full", "width": 6}])
def test_served_scores_equal_autograds(preset, advanced):
    plain = {"count_bonus": 0, "scale_bonus": False, "filter": "never", "ridge": 0.01}
    bandit = trained(20, preset=preset, alpha=0.5, advanced=advanced | plain)
    snapshot, items, request = bandit._state.snapshot, vector_items(20), Request(contexts(1)[0], "u1")
    block, item_block = encode_contexts([request], 4, {}), encode_items(items, 4, {}).to(CPU)
    with torch.inference_mode():
        features = snapshot.arms.embed(item_block)
        visitors = torch.from_numpy(visitor_keys(block, [request]))
        pairs = snapshot.arms.pair_history(visitors, item_block.tokens[None, :, 0])
        history = torch.cat([features[:, -6:-4], pairs[0]], 1)
        x = snapshot.inputs.join(snapshot.inputs.contexts(block.to(CPU)), features[None, :, :-6], history[None])[0]
    assert history.any(0).all() == (preset == "default")

    weights, sums = snapshot.network("arm"), torch.from_numpy(snapshot.arrays["covariance"])
    gradients = whole_gradients(weights, x) / weights[0].shape[1] ** 0.5
    solved = (
        gradients / (sums + 0.01)
        if sums.ndim == 1
        else torch.linalg.solve(sums + 0.01 * torch.eye(len(sums)), gradients.T).T
    )
    prior = history @ torch.tensor(HISTORY_PRIOR) + (preset == "default") * snapshot.totals.mean_reward * x[:, DOT]
    expected = (network(weights, x) + prior).clamp(0, 1)
    served = scores(bandit, request.context, "u1")
    wanted = torch.stack([expected, 0.5 * (gradients * solved).sum(1).sqrt()], 1)
    np.testing.assert_allclose([served[item.id] for item in items], wanted, rtol=1e-3, atol=1e-5)


def test_the_papers_categories_are_eq_4_over_the_candidates_and_labelled_by_eq_6():
    bandit = trained(40, preset="paper", epsilon=0, top_categories=2)
    context, items = contexts(1)[0], vector_items(40)[:25]
    decision = frozen(bandit, [Request(context, only=[item.id for item in items])])[0]
    nodes = read_traces([decision.trace], 18)[2]
    assert len(decision.selected_categories) == 2
    for name, summary, label in zip(decision.selected_categories, nodes.summaries, nodes.pseudo_rewards, strict=True):
        members = [item for item in items if name in item.categories]
        x = np.array([[*context, *item.features, 0.01] for item in members])
        x /= np.linalg.norm(x, axis=1, keepdims=True)
        np.testing.assert_allclose(summary, np.concatenate([x.mean(0), x.std(0)]), rtol=0.01, atol=1e-5)
        best = frozen(bandit, [Request(context, candidates=[Item(m.id, (), m.features) for m in members], debug=True)])[
            0
        ]
        assert label == pytest.approx(min(1, best.items[0].expected_reward + best.debug["items"][0]["bonus"]), abs=0.05)


@pytest.mark.parametrize("kind", [Diagonal, Full])
def test_100_000_nearly_identical_contexts_match_a_float64_solve(kind):
    weights, x = small_network(2)
    alike = x[:1] + 1e-4 * torch.randn(100_000, 5, generator=torch.Generator().manual_seed(0))
    sums = torch.zeros((48,) * (2 if kind is Full else 1), dtype=torch.float64)
    for batch in alike.split(1000):
        accumulate(sums, weights, forward(weights, batch)[1])

    first, last = (weight.double() for weight in weights)
    rows = torch.cat([alike, x]).double()
    hidden = torch.relu(rows @ first)
    gradients = torch.cat([(rows[:, :, None] * (hidden.sign() * last[:, 0])[:, None]).flatten(1), hidden], 1) / 8**0.5
    covariance = 0.01 * torch.eye(48) + gradients[:-30].T @ gradients[:-30]
    covariance = covariance if kind is Full else covariance.diag().diag()
    expected = (gradients[-30:] * torch.linalg.solve(covariance, gradients[-30:].T).T).sum(1)
    torch.testing.assert_close(
        kind(sums, 0.01, weights).variance(forward(weights, x)[1]).double(), expected, rtol=1e-3, atol=0
    )


@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize("features", [None, [0.0, 0.0], [1.0, 2.0], {"size": 3}])
def test_blank_or_identical_items_get_finite_scores_and_share_the_traffic(preset, features):
    bandit = Bandit(seed=0, preset=preset, epsilon=0, device="cpu")
    bandit.upsert([Item(name, features=features) for name in "abcd"])
    if preset == "default" or isinstance(features, list):
        bandit.learn(bandit.recommend([0.0, 0.0], candidates=[Item("other", features=features)]), 1.0)
        decisions = frozen(bandit, [Request([0.0, 0.0])] * 200)
        assert {decision.items[0].id for decision in decisions} == set("abcd")
        assert {decision.items[0].probability for decision in decisions} == {0.25}
    bandit.learn(bandit.recommend([0.0, 0.0]), 1.0)
    assert np.isfinite(list(scores(bandit, [0.0, 0.0]).values())).all()
