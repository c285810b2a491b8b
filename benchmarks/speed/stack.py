"""What the HTTP benchmarks share: a server on either back end, and a generated catalogue."""

import argparse
import itertools
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from benchmarks.speed.load import Run, post
from harness import Api, Postgres, Redis, Server, wait_for
from harness.releases import COMMITS, checkout

Figures = dict[str, float]
BACK_ENDS = ("embedded", "postgres")
FEATURES = 20
PAGE = 10_000


def parser(description: str | None) -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(description=description, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    made.add_argument("--back-ends", nargs="+", choices=BACK_ENDS, default=BACK_ENDS, help="which to measure")
    return made


def comparing_parser(description: str | None) -> argparse.ArgumentParser:
    """Of the options that `columns` reads."""
    made = parser(description)
    made.add_argument("--beside", choices=COMMITS, help="an earlier release, to measure in the same run")
    return made


def columns(options: argparse.Namespace, measure: Callable[[str, Path | None], Figures]) -> dict[str, Figures]:
    """Of each back end, and of the earlier release on it."""
    found = {}
    with checkout(options.beside) if options.beside else nullcontext() as folder:
        for back_end in options.back_ends:
            found[back_end] = measure(back_end, None)
            if folder:
                found[f"{back_end}, {options.beside}"] = measure(back_end, folder)
    return found


@cache
def compile_kernel() -> None:
    """Otherwise a server would score with torch at first, beside a compiler."""
    subprocess.run([sys.executable, "-c", "import h2n; h2n.Bandit(device='cpu')"], check=True)


@contextmanager
def running_server(back_end: str, release: Path | None = None) -> Iterator[Server]:
    """`h2n serve` with its trainer and default settings, perhaps from another checkout. Commits reach the disk."""
    compile_kernel()
    with ExitStack() as stack:
        stores = {}
        if back_end == "postgres":
            postgres, redis = stack.enter_context(Postgres(durable=True)), stack.enter_context(Redis())
            stores = {"database_url": postgres.create_database(), "redis_url": redis.url}
        server = stack.enter_context(
            Server(stack.enter_context(tempfile.TemporaryDirectory()), release=release, **stores)
        )
        yield server
        server.stop()


def vectors(rng: np.random.Generator, count: int) -> np.ndarray:
    return (rng.standard_normal((count, FEATURES)) / FEATURES**0.5).round(4)


def item_pages(count: int) -> Iterator[list[dict[str, Any]]]:
    """A hundred items to a category, and items of one category are alike."""
    rng = np.random.default_rng(0)
    centres = vectors(rng, max(1, count // 100))
    for start in range(0, count, PAGE):
        numbers = np.arange(start, min(count, start + PAGE))
        shelves = numbers % len(centres)
        features = (centres[shelves] + 0.5 * vectors(rng, len(numbers))).round(4)
        yield [
            {"id": f"item-{number}", "categories": [f"aisle {shelf // 100} > shelf {shelf}"], "features": vector}
            for number, shelf, vector in zip(numbers.tolist(), shelves.tolist(), features.tolist(), strict=True)
        ]


def load_items(server: Server, count: int) -> None:
    for page in item_pages(count):
        server.api().call("PUT", "/items", orjson.dumps({"items": page}))


def wait_for_base(server: Server) -> None:
    wait_for(lambda: "Built the catalogue" in server.log, "the catalogue's base", 1800, 0.5)


def record_events(api: Api, events: Sequence[dict[str, Any]]) -> float:
    """Waits until they have reached the served neighbours. Returns the seconds that sending them took."""
    began = time.perf_counter()
    for start in range(0, len(events), PAGE):
        api.call("POST", "/events", orjson.dumps({"events": events[start : start + PAGE]}))
    seconds = time.perf_counter() - began
    wait_for(lambda: not api.stats()["retraining"], "the neighbours", 1800, 0.5)
    api.wait_until_learned()
    return seconds


def contexts() -> Iterator[list[float]]:
    return itertools.cycle(vectors(np.random.default_rng(1), 1000).tolist())


def recommendations(**more: Any) -> Iterator[bytes]:
    return itertools.cycle(
        [post("/recommend", {"context": each, **more}) for each in itertools.islice(contexts(), 200)]
    )


def rewards_for(*runs: Run) -> Iterator[bytes]:
    """One reward for each round of those runs, which showed one item; a tenth are clicks."""
    rounds = [answer["round_id"] for run in runs for answer in run.bodies()]
    return iter([post("/feedback", {"round_id": each, "reward": int(n % 10 == 0)}) for n, each in enumerate(rounds)])


def settle(server: Server) -> dict[str, Any]:
    """Waits until all that was recorded is learned and served."""
    return server.api().wait_until_learned(server.api().stats()["rewards"])


def resident_mib(*pids: int) -> float:
    command = ["ps", "-o", "rss=", "-p", ",".join(map(str, pids))]
    return sum(map(int, subprocess.run(command, capture_output=True, check=True).stdout.split())) / 1024
