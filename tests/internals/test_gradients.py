"""The closed forms, against Algorithm 1 with autograd."""

import numpy as np
import pytest
import torch

from h2n.model import algorithm
from h2n.model.covariance import Diagonal, Full
from h2n.model.network import forward, initial_weights, pooled_gradients
from h2n.training.covariance import GradientSums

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
