"""What a price sync, an import and a rebuild do to the requests beside them, and to the learning of live rewards.

Requests arrive at random throughout, and one in three is a reward. The usual request is the median one while nothing
else runs. A reward's wait is `live_lag_seconds` of /stats, read twice a second.
"""

import itertools
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from benchmarks.figures import report
from benchmarks.speed import stack
from benchmarks.speed.fit import TASTES, purchases
from benchmarks.speed.load import open_loop, post
from h2n_service.domain.catalog_base import FEWEST_ITEMS
from harness import Api, Server, wait_for

PRICES = 10_000
_REWARDED_AFTER = 100  # rounds
_SWAP_SECONDS = 10
_DEVICES = "phone", "desktop", "tablet"


def pages(field: str, entries: list[dict[str, Any]]) -> list[bytes]:
    return [orjson.dumps({field: entries[at : at + stack.PAGE]}) for at in range(0, len(entries), stack.PAGE)]


def stock(api: Api, count: int, categories: int) -> None:
    for start in range(0, count, stack.PAGE):
        items = [
            {
                "id": f"item-{n}",
                "categories": [f"aisle {n % categories // 20} > shelf {n % categories}"],
                "features": {"brand": f"brand {n % 701}", "price": 1 + n % 90},
            }
            for n in range(start, min(count, start + stack.PAGE))
        ]
        api.call("PUT", "/items", orjson.dumps({"items": items}))


def new_prices(count: int, seed: int) -> bytes:
    random = np.random.default_rng(seed)
    chosen = random.choice(count, min(count, PRICES), replace=False).tolist()
    return orjson.dumps({"items": [{"id": f"item-{n}", "features": {"price": 99 * random.random()}} for n in chosen]})


def clicks(count: int) -> list[dict[str, Any]]:
    """Each has a context, so each is trained on."""
    users, items = purchases(count, count // 40)
    is_click = np.random.default_rng(1).random(count) < 0.02 + 0.1 * (users % TASTES == items % TASTES)
    rows = enumerate(zip(users.tolist(), items.tolist(), is_click.tolist(), strict=True))
    return [
        {"key": n, "user_id": user, "item_id": f"item-{item}", "reward": int(click), "time": n}
        | {"context": {"device": _DEVICES[n % 3]}}
        for n, (user, item, click) in rows
    ]


class Shop:
    def __init__(self, server: Server, bandit: str, rate: float) -> None:
        self.api, self._port, self._rate = server.api(bandit), server.port, rate
        self._requests = self._visits()

    def during(self, work: Callable[[], object]) -> dict[str, float]:
        """The figures of the traffic while `work` runs, and for a second after."""
        is_over, seen = threading.Event(), list[dict[str, Any]]()

        def watch() -> None:
            while not is_over.wait(0.5):
                seen.append(self.api.stats())

        requests = iter(lambda: None if is_over.is_set() else next(self._requests), None)
        with ThreadPoolExecutor(2) as threads:
            traffic, watching = threads.submit(open_loop, self._port, requests, 3600, self._rate), threads.submit(watch)
            try:
                began = time.perf_counter()
                work()
                seconds = time.perf_counter() - began
                time.sleep(1)
            finally:
                is_over.set()
        run, _ = traffic.result(), watching.result()
        summary = run.summary()
        return {
            "seconds": seconds,
            "p50 (ms)": summary["p50_ms"],
            "p99 (ms)": summary["p99_ms"],
            "slowest (ms)": 1000 * max(answer.seconds for answer in run.answers),
            "not answered 200": summary["others"],
            "longest wait of a reward (s)": max(stats["live_lag_seconds"] for stats in seen),
            "warnings": len({warning for stats in seen for warning in stats["warnings"]}),
        }

    def wait_until(self, holds: Callable[[dict[str, Any]], bool]) -> None:
        wait_for(lambda: holds(self.api.stats()), "the trainer", 3600, 0.5)

    def _visits(self) -> Iterator[bytes]:
        query = f"?bandit={self.api.name}"
        for n in itertools.count():
            visit = {"round_id": n, "user_id": n % 5000, "context": {"device": _DEVICES[n % 3]}}
            yield post(f"/recommend{query}", visit)
            if n >= _REWARDED_AFTER and n % 2:
                yield post(f"/feedback{query}", {"round_id": n - _REWARDED_AFTER, "reward": int(n % 20 == 1)})


def beside_usual(shop: Shop, works: dict[str, Callable[[], object]]) -> dict[str, float]:
    shop.api.recommend(preview=True)
    shop.during(lambda: time.sleep(1))
    phases = {name: shop.during(work) for name, work in ({"nothing else": lambda: time.sleep(4)} | works).items()}
    for figures in phases.values():
        figures["slowest over the usual"] = figures["slowest (ms)"] / phases["nothing else"]["p50 (ms)"]
    print(phases, file=sys.stderr)
    return {f"{name}: {row}": figure for name, figures in phases.items() for row, figure in figures.items()}


def price_syncs(server: Server, options: Any) -> dict[str, float]:
    shop = Shop(server, server.api().new_bandit().name, options.rate)
    stock(shop.api, options.items, options.categories)
    bodies = [new_prices(options.items, seed) for seed in range(options.syncs)]
    works: dict[str, Callable[[], object]] = {}
    if not server.release and options.items >= FEWEST_ITEMS:
        works["a new base"] = lambda: (stack.wait_for_base(server), time.sleep(_SWAP_SECONDS))
    works["syncs"] = lambda: [shop.api.call("PATCH", "/items", body) for body in bodies]
    figures = beside_usual(shop, works)
    return {f"Prices, {row}": figure for row, figure in figures.items()}


def import_and_rebuild(server: Server, options: Any) -> dict[str, float]:
    shop, bodies = Shop(server, server.api().new_bandit().name, options.rate), pages("rows", clicks(options.rows))
    stock(shop.api, options.rows // 40, options.categories)

    def rebuild() -> None:
        """From the last fifth of the rows, which keeps the benchmark short."""
        shop.api.call("POST", "/retrain", {"exclude": [{"since": 0, "until": 0.8 * options.rows}]})
        shop.wait_until(lambda stats: not stats["retraining"])

    works: dict[str, Callable[[], object]] = {
        "storing": lambda: [shop.api.call("POST", "/log", body) for body in bodies],
        "learning": lambda: shop.wait_until(lambda stats: not stats["import_progress"]),
        "rebuild": rebuild,
    }
    return {f"Import, {row}": figure for row, figure in beside_usual(shop, works).items()}


def main() -> None:
    parser = stack.comparing_parser(__doc__)
    parser.add_argument("--items", type=int, default=500_000, help="in the catalogue whose prices change; 0 for none")
    parser.add_argument("--categories", type=int, default=100, help="that the items are dealt to")
    parser.add_argument("--syncs", type=int, default=2, help=f"calls of PATCH, each with {PRICES:,} prices")
    parser.add_argument("--rows", type=int, default=250_000, help="to import; 0 for none")
    parser.add_argument("--rate", type=float, default=100, help="requests a second")
    options = parser.parse_args()

    def both(back_end: str, release: Path | None) -> dict[str, float]:
        figures = {}
        for measure, size in ((price_syncs, options.items), (import_and_rebuild, options.rows)):
            if size:
                with stack.running_server(back_end, release) as server:
                    figures |= measure(server, options)
        return figures

    report("bulk_work", vars(options), stack.columns(options, both))


if __name__ == "__main__":
    main()
