"""The long fault run: two replicas and two trainers under traffic, with one fault after another."""

import argparse
import random
import sys
import tempfile
import time
from collections import Counter

from benchmarks.figures import report
from tests.faults.checker import find_violations
from tests.faults.cluster import BANDITS, running_cluster
from tests.faults.faults import FAULTS, inject
from tests.faults.traffic import running_traffic
from tests.support import Postgres, Redis, wait_for


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--rewards", type=int, default=50_000, help="the fewest rewards to have acknowledged")
    parser.add_argument("--faults", type=int, default=30, help="how many faults to inject")
    parser.add_argument("--seed", type=int, default=0, help="orders the faults")
    options = parser.parse_args()
    rng = random.Random(options.seed)
    plan = [name for _ in range(options.faults) for name in rng.sample(list(FAULTS), len(FAULTS))][: options.faults]

    with (
        tempfile.TemporaryDirectory() as folder,
        Postgres(durable=True) as postgres,
        Redis() as redis,
        running_cluster(folder, postgres, redis) as cluster,
    ):
        began = time.monotonic()
        with running_traffic(cluster, clients=8, pause_seconds=0.03) as ledger:
            for number, name in enumerate(plan, 1):
                due = number * options.rewards / (len(plan) + 1)
                wait_for(lambda due=due: len(ledger.acknowledged) >= due, "traffic", 600)
                print(
                    f"{time.monotonic() - began:4.0f} s, {len(ledger.acknowledged):,} rewards: {name}", file=sys.stderr
                )
                inject(name, cluster, ledger)
            wait_for(lambda: len(ledger.acknowledged) >= options.rewards, "traffic", 600)
        seconds = time.monotonic() - began
        violations = find_violations(cluster, ledger)
        learned = sum(cluster.api(bandit).stats()["learned"] for bandit in BANDITS)

    first_answers = Counter(feedback.answers[0] for feedback in ledger.feedback if feedback.answers)
    figures = {
        "Seconds": seconds,
        **{f"Fault: {name}": count for name, count in sorted(Counter(plan).items())},
        "Rounds served": len(ledger.served),
        "Rewards acknowledged": len(ledger.acknowledged),
        **{f"First definite answer: {answer}": count for answer, count in first_answers.items()},
        "Feedback calls that had to be retried": len(ledger.retried),
        "Labels learned, defaults included": learned,
        "Violations": sum(map(len, violations.values())),
    }
    report("faults", vars(options), {"two replicas, two trainers": figures})
    if violations:
        sys.exit("\n".join(f"{kind}: {len(found)}, such as {found[0]}" for kind, found in violations.items()))


if __name__ == "__main__":
    main()
