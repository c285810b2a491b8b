"""The closed forms and the hand-written gradients, against Algorithm 1 with autograd."""

import numpy as np
import pytest
import torch

from h2n.encoding.block import encode_contexts, encode_items
from h2n.model import algorithm
from h2n.model.covariance import Diagonal, Full
from h2n.model.inputs import Contexts
from h2n.model.network import backward, forward, initial_weights, pooled_gradients
from h2n.schema.records import Request
from h2n.training.covariance import GradientSums
from tests.library.shops import contexts, trained, vector_items

CPU = torch.device("cpu")


def summed(kind, weights, batches):
    count = sum(weight.numel() for weight in weights)
    sums = GradientSums(np.zeros((count,) * (2 if kind is Full else 1)), CPU)
    for x in batches:
        sums.add(weights, x)
    return torch.from_numpy(sums.export()["covariance"])


def small_network(depth):
    generator = torch.Generator().manual_seed(depth)
    return initial_weights(5, 8, depth, generator), torch.randn(30, 5, generator=generator)


@pytest.mark.parametrize("depth", [2, 3, 5])
@pytest.mark.parametrize("kind", [Diagonal, Full])
def test_the_variance_is_eq_7_computed_directly(kind, depth):
    weights, x = small_network(depth)
    sums = summed(kind, weights, [x[:20]])
    covariance = 0.01 * (torch.eye(len(sums)) if kind is Full else torch.ones(len(sums))).double()
    for row in x[:20]:
        covariance = algorithm.next_Sigma(covariance, row, weights)
    model = algorithm.Model([], [], weights, covariance)
    expected = [algorithm.UCB(algorithm.Arm(row), model, alpha=1) ** 2 for row in x]
    assert kind(sums, 0.01, weights).variance(forward(weights, x)[1]).tolist() == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("depth", [2, 4])
def test_pooled_gradients_equal_autograds(depth):
    weights, x = small_network(depth)
    for row, pooled in zip(x, pooled_gradients(weights, forward(weights, x)[1]), strict=True):
        torch.testing.assert_close(pooled.double(), algorithm.pooled_gradient(row, weights), atol=1e-5, rtol=0)


@pytest.mark.parametrize("depth", [2, 4])
def test_the_loss_gradient_equals_autograds(depth):
    weights, x = small_network(depth)
    errors, found = torch.linspace(-1, 1, len(x)), [torch.empty_like(weight) for weight in weights]
    backward(weights, forward(weights, x)[1], errors, found)
    leaves = [weight.clone().requires_grad_() for weight in weights]
    torch.testing.assert_close(found, list(torch.autograd.grad(algorithm.f(x, leaves).float() @ errors, leaves)))


@pytest.mark.parametrize(("length", "item_length"), [(4, 4), (3, 5), (150, 150)])
def test_gradients_reach_the_embeddings_and_the_bridge_as_in_autograd(length, item_length):
    bandit = trained(length=length, item_length=item_length)
    learner, items = bandit._state.learner, vector_items(8, item_length)
    requests = [Request(context, f"u{n % 5}") for n, context in enumerate(contexts(8, length))]
    signals, rewards, loss = torch.rand(8, len(learner.counts.signals)), torch.rand(8), learner.arm_loss
    with torch.inference_mode():
        inputs = loss.inputs(learner.settings.tuning)
        looked = (
            inputs.look_up_contexts(encode_contexts(requests, length, {}, [0] * len(requests)).to(CPU)),
            inputs.item.look_up(encode_items(items, item_length, {}).to(CPU)),
        )
        found = loss.differentiate(inputs, *looked, signals, rewards, 0.4)

    given = inputs.context.embed(looked[0]), inputs.item.embed(looked[1]), inputs.bridge, inputs.gain
    leaves = own, vectors, inputs.bridge, inputs.gain = [tensor.clone().requires_grad_() for tensor in given]
    inputs.arm_gains, weights = inputs.arm_gains.clone(), [weight.clone() for weight in loss.weights]
    x, dot = inputs.arms(Contexts(own, inputs.query(own)), vectors[:, None], signals[:, None])
    mean_loss = algorithm.L_A(weights, x[:, 0], rewards - 0.4 * dot[:, 0], 0, weights) / len(x)
    by_own, by_item, by_bridge, by_gain = torch.autograd.grad(mean_loss, leaves)
    width = learner.settings.tuning.embedding_size
    torch.testing.assert_close(
        [*found, loss.adam.gradients["bridge"], loss.adam.gradients["gain"]],
        [by_own[:, -width:], by_item[:, -width:], by_bridge, by_gain],
    )


@pytest.mark.parametrize("kind", [Diagonal, Full])
def test_100_000_nearly_identical_contexts_match_a_float64_solve(kind):
    weights, x = small_network(2)
    alike = x[:1] + 1e-4 * torch.randn(100_000, 5, generator=torch.Generator().manual_seed(0))
    sums = summed(kind, weights, alike.split(1000))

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
