"""Processor seconds and peak memory of a server's build: python -m benchmarks.speed.builds EVENTS

The log is generated straight into SQLite: 20 events a user among 100,000 items, of which a fifth are purchases.
"""

import argparse
import resource
import tempfile
import time
from pathlib import Path

import torch

from h2n_service.config import Config
from h2n_service.storage import bandits
from h2n_service.storage.database import open_database
from h2n_service.training.builds import build_neighbours
from harness.in_process import LocalServer

ITEMS = 100_000
# Users have one of 50 tastes, and within it a long tail of items.
GENERATE = """
WITH RECURSIVE numbers(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < :count)
INSERT INTO events (bandit_id, user_id, time, serial, stored_at, item_id, type, implicit)
SELECT :bandit, printf('user-%09d', n / 20), 1.6e9 + n / 20 * 7919 % 10000000 + n % 20 * 50000, 0, :now,
       n / 20 % 50 + 50 * (abs(random() % 2000) * abs(random() % 2000) * abs(random() % 2000) / 4000000),
       iif(n % 5, 'view', 'purchase'), 0
FROM numbers
"""


def main(count):
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        with LocalServer(folder, trainer=False) as server:
            for start in range(0, ITEMS, 10_000):
                server.api().put_items(
                    [{"id": str(n), "categories": [f"aisle {n % 200}"]} for n in range(start, start + 10_000)]
                )
        with open_database(Config(data_dir=Path(folder, "data"))) as database:
            (state,) = database.read(bandits.read_all)
            values = {"count": count, "bandit": state.id, "now": time.time()}
            database.write(lambda connection: connection.exec_driver_sql(GENERATE, values))
            database.checkpoint()
            started = time.process_time()
            built = build_neighbours(database, state)
    seconds, peak = time.process_time() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{count:,} events: {seconds:.0f} s, {peak:.2f} GiB; kept {built.entries:,}, left out {built.left_out:,}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("count", type=int, nargs="?", default=5_000_000)
    main(parser.parse_args().count)
