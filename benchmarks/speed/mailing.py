"""The rate and peak memory of `h2n recommend --all-users`, beside the rate of single calls for the same request.

Every user has a history of purchases in one of 50 tastes. The single calls go one after another.
"""

import subprocess
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from random import Random
from typing import Any

from benchmarks.figures import report
from benchmarks.speed import stack
from h2n_service.cli.waiting import wait_until_ready
from h2n_service.client import Client, Item
from harness.h2n_processes import H2N

ITEMS, TASTES, PURCHASES, SLOTS = 5000, 50, 5, 10


def purchases(users: int) -> Iterator[dict[str, Any]]:
    random = Random(0)
    for user in range(users):
        for number, item in enumerate(random.sample(range(user % TASTES, ITEMS, TASTES), PURCHASES)):
            yield {"user_id": f"user-{user}", "item_id": item, "type": "purchase", "time": number}


def single_calls(client: Client, calls: int) -> float:
    """Users a second."""
    users = [user.id for user in islice(client.users(), calls)]
    began = time.perf_counter()
    for user in users:
        client.recommend(user_id=user, k=SLOTS, placement="mail", exclude_history={"event": "offered"}, defer=True)
    return len(users) / (time.perf_counter() - began)


def mailing(url: str, users: int) -> tuple[float, float]:
    """Seconds from the command's start to its end, and its peak MiB."""
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "mail.csv")
        options = ["--all-users", "--k", str(SLOTS), "--exclude-history", "offered", "--out", str(out), "--url", url]
        began, peak = time.perf_counter(), 0.0
        # Sampled, since the kernel's own peak for a child counts the parent that it was forked from.
        with subprocess.Popen([*H2N, "recommend", *options]) as command:
            while command.poll() is None:
                peak = max(peak, stack.resident_mib(command.pid))
                time.sleep(0.25)
        seconds = time.perf_counter() - began
        assert command.returncode == 0
        with out.open(encoding="utf-8") as file:
            assert sum(1 for _ in file) == users + 1
    return seconds, peak


def measure(users: int, calls: int, back_end: str, release: Path | None) -> dict[str, float]:
    with stack.running_server(back_end, release) as server, Client(server.url, timeout=120) as client:
        client.upsert(Item(str(item), [f"shelf {item // 100}"]) for item in range(ITEMS))
        client.record(purchases(users), credit=False)
        wait_until_ready(client)
        singly = single_calls(client, calls)
        seconds, peak = mailing(server.url, users)
    return {
        "Single calls, users a second": singly,
        "Mailing, users a second": users / seconds,
        "Mailing, seconds": seconds,
        "The command's peak memory, MiB": peak,
    }


if __name__ == "__main__":
    parser = stack.comparing_parser(__doc__)
    parser.add_argument("--users", type=int, default=100_000, help="how many get the mailing")
    parser.add_argument("--calls", type=int, default=2000, help="how many single calls to time")
    arguments = parser.parse_args()
    columns = stack.columns(arguments, partial(measure, arguments.users, arguments.calls))
    report("mailing", vars(arguments) | {"items": ITEMS, "k": SLOTS}, columns)
