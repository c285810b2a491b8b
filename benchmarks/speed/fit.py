"""Processor seconds and peak memory from `fit` or `record` to ready: python -m benchmarks.speed.fit [fit]

The log is generated: 20 events a user and 40 an item on average, with tastes and a long tail. Run one size at a time.
"""

import argparse
import resource
import time

import numpy as np
import torch

from h2n import Bandit, Item

TASTES = 50


def purchases(count, items):
    """The user and the item of each, as numbers."""
    random = np.random.default_rng(0)
    activity, appeal = random.lognormal(size=count // 20), 1 / np.arange(5, items // TASTES + 5)
    users = random.choice(len(activity), count, p=activity / activity.sum())
    tastes = np.where(random.random(count) < 0.7, users % TASTES, random.integers(TASTES, size=count))
    return users, TASTES * random.choice(len(appeal), count, p=appeal / appeal.sum()) + tastes


def events(count, items, **more):
    users, taken = purchases(count, items)
    return [
        {"user_id": f"user-{user}", "item_id": f"item-{item}", "time": 1.5e9 + moment, **more}
        for moment, (user, item) in enumerate(zip(users.tolist(), taken.tolist(), strict=True))
    ]


def main(verb, count):
    torch.set_num_threads(1)
    bandit = Bandit(seed=0, device="cpu")
    log = events(count, count // 40, **{"fit": {}, "record": {"type": "purchase"}}[verb])
    bandit.upsert(Item(f"item-{n}", [f"aisle {n % 200}"]) for n in range(count // 40))
    started = time.process_time()
    getattr(bandit, verb)(log)
    decision = bandit.recommend(user_id="user-0", k=10)
    seconds, peak = time.process_time() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(
        f"{count:,} events: {seconds:.1f} s, {peak:.2f} GiB with the caller's list; {decision.history_items} items used"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("verb", nargs="?", choices=["fit", "record"], default="record")
    parser.add_argument("--count", type=int, default=1_000_000)
    main(**vars(parser.parse_args()))
