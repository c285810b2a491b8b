"""Processor seconds and peak memory from `record` to ready: python -m benchmarks.history_scale EVENTS

The log is generated: 20 events a user and 40 an item on average, with tastes and a long tail. Run one size at a time.
"""

import resource
import sys
import time

import numpy as np
import torch

from h2n import Bandit, Item

TASTES = 50


def events(count, items):
    random = np.random.default_rng(0)
    activity, appeal = random.lognormal(size=count // 20), 1 / np.arange(5, items // TASTES + 5)
    users = random.choice(len(activity), count, p=activity / activity.sum())
    tastes = np.where(random.random(count) < 0.7, users % TASTES, random.integers(TASTES, size=count))
    taken = TASTES * random.choice(len(appeal), count, p=appeal / appeal.sum()) + tastes
    return [
        {"user_id": f"user-{user}", "item_id": f"item-{item}", "type": "purchase", "time": 1.5e9 + moment}
        for moment, (user, item) in enumerate(zip(users.tolist(), taken.tolist(), strict=True))
    ]


def main(count):
    torch.set_num_threads(1)
    bandit, log = Bandit(seed=0, device="cpu"), events(count, count // 40)
    bandit.upsert(Item(f"item-{n}", [f"aisle {n % 200}"]) for n in range(count // 40))
    started = time.process_time()
    bandit.record(log)
    decision = bandit.recommend(user_id="user-0", k=10)
    seconds, peak = time.process_time() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(
        f"{count:,} events: {seconds:.1f} s, {peak:.2f} GiB with the caller's list; {decision.history_items} items used"
    )


if __name__ == "__main__":
    main(int(sys.argv[1]))
