"""The time of one decision, beside its peers, from 1,000 to 1,000,000 items, on one core.

    python -m benchmarks.speed.decisions [--largest 1000000]

Prints a Markdown table, and writes results/decisions.json.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import partial
from itertools import cycle
from unittest.mock import patch

import numpy as np
import torch

from benchmarks.figures import ROOT, report
from benchmarks.speed.peers import als, vowpal_wabbit
from benchmarks.speed.synthetic import LOYAL_USERS, bandit_with_history, contexts_for, trained_bandit
from harness.releases import COMMITS, checkout, python_path

SIZES = (1000, 10_000, 100_000, 1_000_000)
FOLLOWED = (1000, "H2N"), (10_000, "H2N, 200 events")
TURNS, SECONDS = 8, 0.2


def timed(call):
    """One turn's milliseconds."""
    times, deadline = [], time.perf_counter() + SECONDS
    while (started := time.perf_counter()) < deadline:
        call()
        times.append(1000 * (time.perf_counter() - started))
    return times


def in_the_kernel(call):
    """One turn's milliseconds within compiled calls."""
    from h2n.runtime.compiled.entry import EntryPoint

    times = []

    def enter(*arguments, enter=EntryPoint.__call__):
        started, found = time.perf_counter(), enter(*arguments)
        times[-1] += 1000 * (time.perf_counter() - started)
        return found

    with patch.object(EntryPoint, "__call__", enter):
        timed(lambda: (times.append(0), call()))
    return times


def side_by_side(turns):
    """Median milliseconds. They take turns, so that drift in the machine hits all alike."""
    times = {name: [] for name in turns}
    for _ in range(TURNS):
        for name, turn in turns.items():
            times[name] += turn()
    return {name: float(np.median(ms)) for name, ms in times.items()}


@contextmanager
def turns_of(folder):
    """Another release decides in a process of its own, one turn for each line that it reads."""
    command, environment = [sys.executable, "-m", __spec__.name, "--follow"], {"PYTHONPATH": python_path(folder)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=ROOT, env=os.environ | environment, text=True, **pipes) as child:

        def turn(name):
            print(name, file=child.stdin, flush=True)
            return json.loads(child.stdout.readline())

        turn("H2N")
        yield turn


def follow():
    calls = deciding(trained_bandit(SIZES[0]), "vector"), asking(bandit_with_history(SIZES[1]), "user")
    named = dict(zip((name for _, name in FOLLOWED), calls, strict=True))
    for line in sys.stdin:
        print(json.dumps(timed(named[line.strip()])), flush=True)


def asking(bandit, prefix):
    users = cycle([f"{prefix}-{number}" for number in range(LOYAL_USERS)])
    return lambda: bandit.recommend(user_id=next(users), k=10)


def deciding(bandit, features, **filters):
    contexts = cycle(contexts_for(features, 997))
    return lambda: bandit.recommend(**next(contexts), **filters)


def turns_at(size):
    bandit = trained_bandit(size)
    calls = {"H2N": deciding(bandit, "vector")}
    if size > 1000:
        exclude = [f"item-{number}" for number in range(0, 1000, 10)]
        calls["H2N, filters"] = deciding(
            bandit, "vector", categories=[f"department {n}" for n in range(5)], exclude=exclude
        )
    if size <= 100_000:
        calls["H2N, no filter"] = deciding(trained_bandit(size, rounds=100, filter="never"), "vector")
        if peer := vowpal_wabbit(size):
            calls["Vowpal Wabbit"] = peer
    if size in (10_000, 1_000_000):
        shop = bandit_with_history(size)
        calls |= {"H2N, 200 events": asking(shop, "user")}
        if peer := als(size):
            calls["ALS"] = peer
    turns = {name: partial(timed, call) for name, call in calls.items()}
    shown = [name for name in ("H2N", "H2N, 200 events") if name in calls]
    return turns | {f"{name}: the kernel alone": partial(in_the_kernel, calls[name]) for name in shown}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--largest", type=int, default=SIZES[-1])
    parser.add_argument("--beside", choices=COMMITS, default="0.2.0", help="an earlier release")
    parser.add_argument("--follow", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    if arguments.follow:
        return follow()
    sizes = [size for size in SIZES if size <= arguments.largest]
    with checkout(arguments.beside) as folder, turns_of(folder) as earlier:
        turns = {(size, name): turn for size in sizes for name, turn in turns_at(size).items()}
        turns |= {(size, f"{name}, {arguments.beside}"): partial(earlier, name) for size, name in FOLLOWED}
        timings = side_by_side(turns)
    columns = {f"{size:,}": {name: ms for (at, name), ms in timings.items() if at == size} for size in sizes}
    report("decisions", vars(arguments), columns)


if __name__ == "__main__":
    main()
