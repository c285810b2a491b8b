"""The time of one decision, beside its peers, from 1,000 to 1,000,000 items, on one core.

    python -m benchmarks.decisions [--largest 1000000]

Prints a Markdown table, and writes results/decisions.json.
"""

import argparse
import time
from itertools import cycle

import numpy as np
import torch

from benchmarks.figures import report
from benchmarks.peers import autograd_loop, forward_pass, vowpal_wabbit
from benchmarks.synthetic import contexts_for, trained_bandit

SIZES = (1000, 10_000, 100_000, 1_000_000)
TURNS = 8


def side_by_side(calls, seconds=0.25):
    """Median milliseconds of each call. They take turns, so that drift in the machine hits all alike."""
    times = {name: [] for name in calls}
    for _ in range(TURNS):
        for name, call in calls.items():
            deadline = time.perf_counter() + seconds
            while (started := time.perf_counter()) < deadline:
                call()
                times[name].append(1000 * (time.perf_counter() - started))
    return {name: float(np.median(ms)) for name, ms in times.items()}


def deciding(bandit, features, **filters):
    contexts = cycle(contexts_for(features, 997))
    return lambda: bandit.recommend(**next(contexts), **filters)


def calls_at(size):
    bandit = trained_bandit(size)
    calls = {"H2N": deciding(bandit, "vector")}
    if size > 1000:
        exclude = [f"item-{number}" for number in range(0, 1000, 10)]
        calls["H2N, filters"] = deciding(
            bandit, "vector", categories=[f"department {n}" for n in range(5)], exclude=exclude
        )
    calls["H2N, skewed"] = deciding(trained_bandit(size, skewed=True), "vector")
    calls["H2N, raw"] = deciding(trained_bandit(size, features="raw"), "raw")
    if size <= 100_000:
        calls["H2N, no filter"] = deciding(trained_bandit(size, rounds=100, filter="never"), "vector")
        if peer := vowpal_wabbit(size):
            calls["Vowpal Wabbit"] = peer
    if size == 1000:
        calls["Autograd loop"] = autograd_loop(size)
        calls["The forward pass alone"] = forward_pass(size)
    return calls


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--largest", type=int, default=SIZES[-1])
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    sizes = [size for size in SIZES if size <= arguments.largest]
    timings = side_by_side({(size, name): call for size in sizes for name, call in calls_at(size).items()})
    columns = {f"{size:,}": {name: ms for (at, name), ms in timings.items() if at == size} for size in sizes}
    report("decisions", vars(arguments), columns)


if __name__ == "__main__":
    main()
