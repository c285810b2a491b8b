"""Batched decisions per second on a GPU against one CPU core, and whether they choose alike. Needs only the library.

PYTHONPATH=models python -m benchmarks.speed.gpu [--items 100000]

Every user has a history, and every second request has a `where`.
"""

import argparse
import time
from dataclasses import replace

import torch

from benchmarks.figures import report
from benchmarks.speed.synthetic import catalogue, contexts_for, give_history, trained_bandit
from h2n.catalog import Catalog
from h2n.policy.decisions import Policy
from h2n.schema.records import Request
from h2n.schema.rules import check_rules
from h2n.scoring.loading import has_kernel
from h2n.storage.models import history_bytes, model_bytes, read_history, read_model

BATCHES = (1, 16, 256, 1024)
USERS, EVENTS = 500, 50
HALF = check_rules({"$category": {"$in": [f"department {number}" for number in range(5)]}})


def measure(trained, device, items, requests):
    """Decisions per second and the choices, by batch size. `decide` ends with a copy to the host, so it has waited."""
    history = read_history(history_bytes(trained.history))
    snapshot = read_model(model_bytes(trained), torch.device(device), history)
    catalog = Catalog(snapshot.settings, snapshot.device)
    for page in catalogue(items):
        catalog.upsert(page)
    policy, view = Policy(replace(snapshot.settings, epsilon=0), seed=0), catalog.view()
    results = {}
    for size in BATCHES:
        policy.decide(snapshot, view, requests[:size])
        started, starts = time.perf_counter(), range(0, len(requests), size)
        decisions = [each for start in starts for each in policy.decide(snapshot, view, requests[start : start + size])]
        results[size] = len(requests) / (time.perf_counter() - started), [each.items[0].id for each in decisions]
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--items", type=int, default=100_000)
    parser.add_argument("--device", default="cuda", help="cpu checks the benchmark itself")
    arguments = parser.parse_args()
    if arguments.device != "cpu" and not torch.cuda.is_available():
        print("Skipped: there is no CUDA device.")
        return
    torch.set_num_threads(1)
    state = give_history(trained_bandit(arguments.items), USERS, EVENTS)._state
    users = [f"u{number % USERS}" for number in range(2 * BATCHES[-1])]
    requests = [
        Request(**fields, user_id=user, history=state.histories.get(user), rules=HALF if number % 2 else None)
        for number, (user, fields) in enumerate(zip(users, contexts_for("vector", len(users)), strict=True))
    ]
    on_cpu, on_device = (measure(state.snapshot, each, arguments.items, requests) for each in ("cpu", arguments.device))
    core = f"One core, by {'the kernel' if has_kernel(state.snapshot) else 'torch, as numba is missing'}, per second"
    columns = {}
    for size in BATCHES:
        (slow, expected), (fast, found) = on_cpu[size], on_device[size]
        same = sum(a == b for a, b in zip(expected, found, strict=True)) / len(found)
        columns[f"Batch of {size}"] = {
            core: slow,
            "The device, per second": fast,
            "Ratio": fast / slow,
            "Same choice": same,
        }
    report("gpu", vars(arguments), columns)


if __name__ == "__main__":
    main()
