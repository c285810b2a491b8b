"""What a decision is timed against. The bandits take 20 + 20 features."""

import importlib.util

import numpy as np

from benchmarks.speed.synthetic import LENGTH, LONG_HISTORY

WIDTH, FACTORS = 100, 64


def als(size):
    """`implicit`'s `recommend`, for a user whose factors are stored. Its time does not depend on their values."""
    if not importlib.util.find_spec("implicit"):
        return None
    from implicit.cpu.als import AlternatingLeastSquares
    from scipy.sparse import csr_matrix

    random, model = np.random.default_rng(0), AlternatingLeastSquares(FACTORS, num_threads=1)
    model.user_factors, model.item_factors = (random.standard_normal((n, FACTORS), np.float32) for n in (1, size))
    taken = csr_matrix((np.ones(LONG_HISTORY), random.choice(size, LONG_HISTORY), [0, LONG_HISTORY]), (1, size))
    return lambda: model.recommend(0, taken, N=1, filter_already_liked_items=False)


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
