"""The long fault run: two replicas and two trainers under traffic, with one fault after another."""

import argparse
import random
import sys
import tempfile
import time
from collections import Counter
from contextlib import nullcontext

from benchmarks.figures import report
from harness import Postgres, Redis, wait_for
from tests.faults.checker import find_violations
from tests.faults.cluster import BANDITS, running_cluster
from tests.faults.faults import FAULTS, PROCESS_FAULTS, inject
from tests.faults.traffic import running_traffic
from tests.faults.visitors import ERASURE, EVENTS, IMPORT, ITEMS, MERGE, REWARD, ROUND

NAMES = {ROUND: "rounds", REWARD: "rewards", EVENTS: "events", IMPORT: "imports", MERGE: "merges", ERASURE: "erasures"}
NAMES[ITEMS] = "items"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--writes", type=int, default=100_000, help="the fewest writes to have acknowledged")
    parser.add_argument("--faults", type=int, default=100, help="how many faults to inject")
    parser.add_argument("--seed", type=int, default=0, help="orders the faults")
    parser.add_argument("--embedded", action="store_true", help="on SQLite, and not on Postgres and Redis")
    options = parser.parse_args()
    rng = random.Random(options.seed)
    names = list(PROCESS_FAULTS if options.embedded else FAULTS)
    plan = [name for _ in range(options.faults) for name in rng.sample(names, len(names))][: options.faults]

    with (
        tempfile.TemporaryDirectory() as folder,
        nullcontext() if options.embedded else Postgres(durable=True) as postgres,
        nullcontext() if options.embedded else Redis() as redis,
        running_cluster(folder, postgres, redis) as cluster,
    ):
        began = time.monotonic()
        with running_traffic(cluster, clients=8, pause_seconds=0.015) as ledger:
            for number, name in enumerate(plan, 1):
                due = number * options.writes / (len(plan) + 1)
                wait_for(lambda due=due: len(ledger.acknowledged) >= due, "traffic", 600)
                print(
                    f"{time.monotonic() - began:4.0f} s, {len(ledger.acknowledged):,} writes: {name}", file=sys.stderr
                )
                inject(name, cluster, ledger)
            wait_for(lambda: len(ledger.acknowledged) >= options.writes, "traffic", 600)
        seconds = time.monotonic() - began
        violations = find_violations(cluster, ledger)
        learned = sum(cluster.api(bandit).stats()["learned"] for bandit in BANDITS)
        staged = sum(each.table == "staged_writes" for each in cluster.sightings())

    figures = {
        "Seconds": seconds,
        **{f"Fault: {name}": count for name, count in sorted(Counter(plan).items())},
        "Writes acknowledged": len(ledger.acknowledged),
        **{f"Acknowledged calls: {name}": ledger.acknowledged.count(route) for route, name in NAMES.items()},
        "Staged writes": staged,
        "Calls that had to be retried": len(ledger.retried),
        "Writes that a standby never received": ledger.unreplicated.total(),
        "Labels learned, defaults included": learned,
        "Violations": sum(map(len, violations.values())),
    }
    report("faults", vars(options), {"two replicas, two trainers": figures})
    if violations:
        sys.exit("\n".join(f"{kind}: {len(found)}, such as {found[0]}" for kind, found in violations.items()))


if __name__ == "__main__":
    main()
