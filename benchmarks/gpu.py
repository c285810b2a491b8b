"""Batched decisions per second on a GPU against one CPU core, and whether they choose alike. Needs only the library.

PYTHONPATH=models python -m benchmarks.gpu [--items 100000]
"""

import argparse
import time
from dataclasses import replace

import torch

from benchmarks.synthetic import catalogue, contexts_for, trained_bandit
from h2n.catalog import Catalog
from h2n.model import Snapshot
from h2n.policy import Policy
from h2n.records import Request

BATCHES = (1, 16, 256, 1024)


def measure(trained, device, items, requests):
    """Decisions per second and the choices, by batch size. `decide` ends with a copy to the host, so it has waited."""
    snapshot = Snapshot.from_bytes(trained.to_bytes(), torch.device(device))
    catalog = Catalog(snapshot.settings, snapshot.device)
    for page in catalogue(items):
        catalog.upsert(page)
    policy, view = Policy(replace(snapshot.settings, epsilon=0), seed=0), catalog.view()
    results = {}
    for size in BATCHES:
        policy.decide(snapshot, view, requests[:size])
        started = time.perf_counter()
        decisions = [
            d
            for start in range(0, len(requests), size)
            for d in policy.decide(snapshot, view, requests[start : start + size])
        ]
        results[size] = len(requests) / (time.perf_counter() - started), [d.items[0].id for d in decisions]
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
    trained = trained_bandit(arguments.items)._state.snapshot
    requests = [Request(**request) for request in contexts_for("vector", 2 * BATCHES[-1])]
    on_cpu, on_device = (measure(trained, device, arguments.items, requests) for device in ("cpu", arguments.device))
    print(f"| Batch | One core, per second | {arguments.device}, per second | Ratio | Same choice |")
    print("|---" * 5 + "|")
    for size in BATCHES:
        (slow, expected), (fast, found) = on_cpu[size], on_device[size]
        same = sum(a == b for a, b in zip(expected, found, strict=True)) / len(found)
        print(f"| {size} | {slow:,.0f} | {fast:,.0f} | {fast / slow:.1f} | {same:.1%} |")


if __name__ == "__main__":
    main()
