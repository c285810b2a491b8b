"""Memory, load time and restart time of the service with a large catalogue."""

import re
import shutil
import time
from functools import partial
from pathlib import Path

from benchmarks.figures import report
from benchmarks.speed import stack
from benchmarks.speed.load import closed_loop
from h2n_service.domain.catalog_base import FEWEST_ITEMS
from harness import Server


def memory(server: Server) -> tuple[float, float]:
    """Of the replica and of its trainer, once the trainer has learned from some traffic."""
    run = closed_loop(server.port, stack.recommendations(), 1)
    closed_loop(server.port, stack.rewards_for(run), 10)
    stack.settle(server)
    return stack.resident_mib(server.pid), stack.resident_mib(*server.children())


def time_restart(server: Server) -> float:
    server.stop()
    began = time.perf_counter()
    server.start()
    server.api().recommend(context=next(stack.contexts()))
    return time.perf_counter() - began


def proportional_mib(server: Server) -> float:
    """Of all its processes, with shared pages counted once."""
    rollups = (Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in (server.pid, *server.children()))
    return sum(int(re.findall(r"Pss: +(\d+)", each)[0]) for each in rollups) / 1024


def measure(items: int, back_end: str, release: Path | None) -> dict[str, float]:
    with stack.running_server(back_end, release) as server:
        stack.load_items(server, 10)
        idle = memory(server)
        began = time.perf_counter()
        stack.load_items(server, items)
        loading = time.perf_counter() - began
        if not release and items >= FEWEST_ITEMS:
            stack.wait_for_base(server)
        built = time.perf_counter() - began - loading
        shutil.rmtree(Path(server.settings["data_dir"], "mapped"), ignore_errors=True)  # as on a new machine
        restart = time_restart(server)
        assert server.metric("h2n_catalog_items") == items
        loaded, one = memory(server), proportional_mib(server)
        server.workers = 2
        time_restart(server)
        memory(server)
        two = proportional_mib(server)
    return {
        "Items stored per second": items / loading,
        "From then until the base is built (s)": built,
        "Start to first recommendation (s)": restart,
        "Replica with 10 items (MiB)": idle[0],
        "Memory for the catalogue (MiB)": loaded[0] - idle[0],
        "A second worker adds (MiB)": two - one,
    }


def main() -> None:
    parser = stack.comparing_parser(__doc__)
    parser.add_argument("--items", type=int, default=1_000_000, help="size of the catalogue")
    options = parser.parse_args()
    report("catalogue", vars(options), stack.columns(options, partial(measure, options.items)))


if __name__ == "__main__":
    main()
