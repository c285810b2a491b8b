"""The long run of seeded fuzzing: no 500, and how much time and memory the worst case takes."""

import argparse
import sys
import tempfile
from collections import Counter
from contextlib import ExitStack

from benchmarks.figures import report
from harness import Postgres, Server
from tests.fuzz.run import fuzz

CASES_PER_SEED = 2000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--seeds", type=int, default=10, help=f"each gets a bandit and {CASES_PER_SEED} cases")
    parser.add_argument("--first-seed", type=int, default=1)
    parser.add_argument("--postgres", action="store_true", help="in place of SQLite")
    options = parser.parse_args()
    with ExitStack() as stack:
        url = stack.enter_context(Postgres()).create_database() if options.postgres else None
        server = stack.enter_context(Server(stack.enter_context(tempfile.TemporaryDirectory()), database_url=url))
        outcomes, memory = [], []
        for seed in range(options.first_seed, options.first_seed + options.seeds):
            outcomes.append(fuzz(server, seed, CASES_PER_SEED))
            memory.append(server.metric("process_resident_memory_bytes") / 2**20)

    statuses = Counter(status for outcome in outcomes for _, status in outcome.statuses.elements())
    seconds, slowest = max(outcome.slowest for outcome in outcomes)
    figures = {
        "Cases": statuses.total(),
        **{f"Answered {status}": count for status, count in sorted(statuses.items())},
        "Slowest case (s)": seconds,
        "Memory after the first seed (MiB)": memory[0],
        "Most memory after any (MiB)": max(memory),
    }
    report("fuzz", vars(options), {"postgres" if url else "embedded": figures})
    print(f"The slowest was {slowest}", file=sys.stderr)
    if failures := [case for outcome in outcomes for case in outcome.failures]:
        sys.exit("\n".join(failures))


if __name__ == "__main__":
    main()
