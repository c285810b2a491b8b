"""What a decision is timed against. Both take 20 + 20 features."""

import importlib.util

import numpy as np
import torch

from benchmarks.synthetic import LENGTH

WIDTH = 100


def autograd_loop(size):
    """Neural-UCB as it is usually written: one backward pass per arm, with a diagonal covariance."""
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Linear(2 * LENGTH, WIDTH), torch.nn.ReLU(), torch.nn.Linear(WIDTH, 1))
    parameters = list(network.parameters())
    diagonal = torch.ones(sum(parameter.numel() for parameter in parameters))
    inputs = torch.randn(size, 2 * LENGTH)

    def decide():
        scores = []
        for x in inputs:
            expected = network(x)
            gradient = torch.cat([part.flatten() for part in torch.autograd.grad(expected, parameters)])
            scores.append(expected.item() + 0.1 * (gradient * gradient / diagonal / WIDTH).sum().sqrt().item())
        return np.argmax(scores)

    return decide


def forward_pass(size):
    """The floor under H2N's decision: the arm network alone, in its real shape, with no bonus."""
    random, inputs = np.random.default_rng(0), LENGTH + 18
    shapes = (WIDTH, inputs), (inputs, size), WIDTH
    first, x, last = (random.normal(size=shape).astype(np.float32) for shape in shapes)
    zeros = np.zeros(size, np.float32)

    def decide():
        hidden = first @ x
        return last @ np.maximum(hidden, zeros, out=hidden)

    return decide


def vowpal_wabbit(size):
    """`predict` on examples that are already parsed, with the options that earn the most. None if not installed."""
    if not importlib.util.find_spec("vowpalwabbit"):
        return None
    import vowpalwabbit

    random = np.random.default_rng(0)

    def features():
        return " ".join(f"{index}:{value:.4f}" for index, value in enumerate(random.normal(size=LENGTH) / LENGTH**0.5))

    workspace = vowpalwabbit.Workspace("--cb_explore_adf -q UI --squarecb --gamma_scale 30000 --quiet")
    for _ in range(100):
        workspace.learn(
            [f"shared |U {features()}", f"0:{-random.random():.2f}:0.5 |I {features()}", f"|I {features()}"]
        )
    examples = workspace.parse([f"shared |U {features()}", *(f"|I {features()}" for _ in range(size))])
    return lambda: workspace.predict(examples)
