"""Algorithm 1 of the H2N-Bandit paper, line by line: one arm at a time, with autograd, in float64.

It is far too slow to serve. The tests hold every faster path to it. Names are the paper's symbols.
Weights Θ are lists of [inputs, outputs] matrices, and Σ is a matrix or, for the diagonal covariance, a vector.
"""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

Theta = Sequence[Tensor]


class Arm(NamedTuple):
    """The paper has only `x`. The `default` preset adds a prior to f_A, and a variance from counts to the UCB."""

    x: Tensor
    prior: float = 0.0
    variance: float = 0.0


class Category(NamedTuple):
    nu: Tensor
    arms: Mapping[Hashable, Arm]
    prior: float = 0.0


class Model(NamedTuple):
    theta_C1: Theta
    theta_C2: Theta
    theta_A: Theta
    Sigma: Tensor


def f(x: Tensor, theta: Theta) -> Tensor:
    """Eq. 5: a fully connected ReLU network."""
    h = x.double()
    for layer in theta[:-1]:
        h = torch.relu(h @ layer.double())
    return (h @ theta[-1].double())[..., 0]


def gradient(x: Tensor, theta: Theta) -> tuple[Tensor, ...]:
    """∇f(x; Θ), layer by layer."""
    leaves = [layer.detach().double().clone().requires_grad_() for layer in theta]
    return torch.autograd.grad(f(x.clone(), leaves), leaves)


def representation(X_c: Tensor) -> Tensor:
    """Eq. 4 (line 5): the mean and the standard deviation of a category's arms, given a row each."""
    return torch.cat([X_c.mean(0), X_c.std(0, correction=0)])


def pooled_gradient(nu: Tensor, theta_C1: Theta) -> Tensor:
    """The exploration network's input: ∇f_C1, averaged over each unit's incoming weights, and normalised."""
    *hidden, last = gradient(nu, theta_C1)
    pooled = torch.cat([*(layer.mean(0) for layer in hidden), last[:, 0]])
    return torch.nn.functional.normalize(pooled, dim=0)


def F_C(category: Category, model: Model) -> float:
    """Line 6: the reward expected of a category, plus the gain expected from exploring it."""
    exploitation = f(category.nu, model.theta_C1) + category.prior
    return float(exploitation + f(pooled_gradient(category.nu, model.theta_C1), model.theta_C2))


def g(x: Tensor, theta_A: Theta) -> Tensor:
    """The arm network's gradient as one vector, over the root of its width m."""
    m = theta_A[0].shape[1]
    return torch.cat([layer.flatten() for layer in gradient(x, theta_A)]).div(m**0.5)


def f_A(arm: Arm, model: Model) -> float:
    return float(f(arm.x, model.theta_A)) + arm.prior


def UCB(arm: Arm, model: Model, alpha: float) -> float:
    """Eq. 7: alpha times the norm of the gradient in the inverse covariance."""
    g_x = g(arm.x, model.theta_A)
    solved = g_x / model.Sigma if model.Sigma.ndim == 1 else torch.linalg.solve(model.Sigma, g_x)
    return alpha * float((g_x @ solved + arm.variance).sqrt())


def choose(
    C_t: Mapping[Hashable, Category], model: Model, B: int, alpha: float
) -> tuple[Hashable, dict[Hashable, float]]:
    """Lines 5 to 11: the arm to show. Also, for line 14, each chosen category's pseudo-reward (Eq. 6), best first."""
    chosen = sorted(C_t, key=lambda c: -F_C(C_t[c], model))[:B]
    X_t = {i: arm for c in chosen for i, arm in C_t[c].arms.items()}
    bounds = {i: f_A(arm, model) + UCB(arm, model, alpha) for i, arm in X_t.items()}
    pseudo_rewards = {c: min(1.0, max(bounds[i] for i in C_t[c].arms)) for c in chosen}
    return max(bounds, key=bounds.__getitem__), pseudo_rewards


def next_Sigma(Sigma: Tensor, x_t: Tensor, theta_A: Theta) -> Tensor:
    """Line 12. Σ starts as λI."""
    g_t = g(x_t, theta_A)
    return Sigma + (g_t.square() if Sigma.ndim == 1 else g_t.outer(g_t))


def L_A(theta_A: Theta, X: Tensor, r: Tensor, m_lambda: float, theta_0: Theta) -> Tensor:
    """Line 12 descends this: squared error on the rewards less their priors, and a pull toward Θ_0."""
    distance = sum((layer - start).square().sum() for layer, start in zip(theta_A, theta_0, strict=True))
    return ((f(X, theta_A) - r).square().sum() + m_lambda * distance) / 2


def L_C1(theta_C1: Theta, nus: Tensor, pseudo_rewards: Tensor) -> Tensor:
    """Line 16 descends this for the exploitation network, with the pseudo-rewards less their priors."""
    return (f(nus, theta_C1) - pseudo_rewards).square().sum() / 2


def L_C2(theta_C2: Theta, nus: Tensor, pseudo_rewards: Tensor, earlier_theta_C1: Theta) -> Tensor:
    """And this for the exploration network. Its label is what exploitation missed when the category was chosen."""
    inputs = torch.stack([pooled_gradient(nu, earlier_theta_C1) for nu in nus])
    return (f(inputs, theta_C2) - (pseudo_rewards - f(nus, earlier_theta_C1))).square().sum() / 2
