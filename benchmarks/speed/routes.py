"""Rates and latency of the hot routes, each beside its reference; the trainer's pace; and overload.

The load generator, the server, its trainer and the stores all share this machine's cores. It needs wrk.
"""

import itertools
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import httpx
from fastapi import FastAPI

from benchmarks.figures import report
from benchmarks.speed import stack
from benchmarks.speed.load import Run, closed_loop, open_loop, top_rate
from benchmarks.speed.shop import Shop
from harness import Process, Server, wait_for

ORDINARY_ROUNDS_PER_SECOND = 100
TURN_SECONDS = 2
Figures = dict[str, float]

empty_app = FastAPI()


@empty_app.post("/recommend")
async def do_nothing() -> dict[str, bool]:
    return {"ok": True}


class EmptyServer(Process):
    def command(self) -> list[str]:
        options = [f"--port={self.port}", f"--app-dir={Path(__file__).parents[2]}", "--no-access-log"]
        return [sys.executable, "-m", "uvicorn", "benchmarks.speed.routes:empty_app", *options]

    def is_ready(self) -> bool:
        with suppress(httpx.TransportError):
            return httpx.post(f"http://127.0.0.1:{self.port}/recommend", trust_env=False).is_success
        return False


def describe(name: str, run: Run) -> Figures:
    summary = run.summary()
    latency = {f"{name}, {point} (ms)": summary[f"{point}_ms"] for point in ("p50", "p95", "p99")}
    return {f"{name}, per second": summary["per_second"], **latency, f"{name}, not answered 200": summary["others"]}


@contextmanager
def ordinary_load(server: Server) -> Iterator[None]:
    """Rounds that each get a reward, so that the trainer is training and models are being swapped."""
    stop, api, contexts = threading.Event(), server.api(), stack.contexts()

    def play() -> None:
        due, number = time.monotonic(), 0
        while not stop.wait((due := due + 1 / ORDINARY_ROUNDS_PER_SECOND) - time.monotonic()):
            api.feedback(api.recommend(context=next(contexts))["round_id"], int((number := number + 1) % 10 == 0))

    with ThreadPoolExecutor(1) as pool:
        playing = pool.submit(play)
        try:
            yield
        finally:
            stop.set()
        playing.result()


class Bench:
    """A stocked server and the empty route. What is compared takes turns, so that drift hits both alike."""

    def __init__(self, server: Server, empty: EmptyServer, shop: Shop, turns: int) -> None:
        self.server, self.empty, self.shop, self.turns = server, empty, shop, turns
        self.visits = shop.visits()
        self.cycle = itertools.cycle(self.visits)
        self.calls = shop.items // 3  # in one turn of /feedback

    def open_rounds(self, count: int) -> Iterator[bytes]:
        """Their rewards, once the trainer has caught up."""
        rewards = stack.rewards_for(closed_loop(self.server.port, itertools.islice(self.cycle, count), 600))
        stack.settle(self.server)
        return rewards

    @contextmanager
    def training(self, seconds: float) -> Iterator[None]:
        """Rewards come meanwhile at an ordinary rate, so that the trainer trains and models are swapped."""
        rewards = self.open_rounds(round(1.2 * seconds * ORDINARY_ROUNDS_PER_SECOND))
        with ThreadPoolExecutor(1) as pool:
            sending = pool.submit(open_loop, self.server.port, rewards, seconds, ORDINARY_ROUNDS_PER_SECOND, 32)
            yield
        assert {answer.status for answer in sending.result().answers} == {200}

    def beside_the_empty_route(self, requests: Sequence[bytes], turns: int) -> tuple[float, float]:
        """The top rate, and that of the empty route while the server is idle."""
        rates = []
        for _ in range(turns):
            stack.settle(self.server)
            empty = top_rate(self.empty.port, requests, 1)
            with self.training(TURN_SECONDS):
                rates.append((top_rate(self.server.port, requests, TURN_SECONDS), empty))
        return statistics.fmean(rate for rate, _ in rates), statistics.fmean(empty for _, empty in rates)

    def half_load(self, capacity: float) -> Figures:
        seconds = self.turns * TURN_SECONDS
        with self.training(seconds):
            run = open_loop(self.server.port, self.cycle, seconds, capacity / 2)
        ratio = run.summary()["p99_ms"] / run.summary()["p50_ms"]
        return describe("Half load", run) | {"Half load, p99 over p50": ratio}

    def feedback(self, empty_rate: float) -> Figures:
        rewards, before = self.open_rounds(self.calls * self.turns), stack.settle(self.server)
        began = time.perf_counter()
        run = closed_loop(self.server.port, rewards, 600)
        lag = self.server.api().stats()["training_lag_seconds"]
        learned = stack.settle(self.server)["learned"] - before["learned"]
        assert {answer["status"] for answer in run.bodies()} == {"recorded"}
        return describe("/feedback", run) | {
            "/feedback over the empty route": run.summary()["per_second"] / empty_rate,
            "/feedback, seconds sustained": run.seconds,
            "Training lag after /feedback at its top rate (s)": lag,
            "Labels learned per second, until the last is served": learned / (time.perf_counter() - began),
        }


def label_to_serving_seconds(server: Server) -> float:
    api = server.api()
    api.feedback(api.recommend(context=next(stack.contexts()))["round_id"])
    began, recorded = time.perf_counter(), api.stats()["rewards"]
    version = wait_for(lambda: (stats := api.stats())["learned"] >= recorded and stats["model_version"])
    wait_for(lambda: api.stats()["serving_version"] >= version)
    return time.perf_counter() - began


def measure_delay(server: Server, samples: int) -> Figures:
    delays = []
    with ordinary_load(server):
        for number in range(samples):
            # Staggered, or each sample would begin just after a publication.
            time.sleep(number / samples)
            delays.append(label_to_serving_seconds(server))
    return {"Label to serving, median (s)": statistics.median(delays), "Label to serving, longest (s)": max(delays)}


def measure_overload(server: Server, visits: Iterator[bytes], seconds: float, capacity: float) -> Figures:
    before, memory = stack.resident_mib(server.pid), []
    with ThreadPoolExecutor(1) as pool:
        flood = pool.submit(open_loop, server.port, visits, seconds, 5 * capacity)
        while not flood.done():
            memory.append(stack.resident_mib(server.pid))
            time.sleep(0.5)
    run, after = flood.result(), open_loop(server.port, visits, seconds / 3, capacity / 2)
    refused = run.having(429, 503)
    assert all(answer.retry_after for answer in refused)
    return {
        "Overload: offered per second": (len(run.answers) + run.unsent) / seconds,
        "Overload: answered 200 per second": run.summary()["per_second"],
        "Overload: their p99 (ms)": run.summary()["p99_ms"],
        "Overload: refused per second": run.summary(429, 503)["per_second"],
        "Overload: refusals' p50 (ms)": run.summary(429, 503)["p50_ms"],
        "Overload: refusals' p99 (ms)": run.summary(429, 503)["p99_ms"],
        "Overload: other answers, or none": len(run.answers) - len(run.having(200, 429, 503)),
        "Overload: not sent, all 900 connections waiting": run.unsent,
        "Overload: memory before (MiB)": before,
        "Overload: memory at half time (MiB)": memory[len(memory) // 2],
        "Overload: most memory (MiB)": max(memory),
        **describe("Half load straight after", after),
    }


def measure(shop: Shop, turns: int, back_end: str, release: Path | None) -> Figures:
    with (
        tempfile.TemporaryDirectory() as folder,
        EmptyServer(folder) as bare,
        stack.running_server(back_end, release) as server,
    ):
        shop.stock(server)
        bench = Bench(server, bare, shop, turns)
        capacity, empty = bench.beside_the_empty_route(bench.visits, turns)
        figures = {"Empty FastAPI route, per second": empty} | rates("/recommend", capacity, empty)
        figures |= bench.half_load(capacity)
        figures |= bench.feedback(empty) | measure_delay(server, turns)
        stack.settle(server)
        figures |= measure_overload(server, bench.cycle, 1.2 * turns, capacity)
        return figures


def rates(name: str, rate: float, empty: float) -> Figures:
    return {f"{name}, per second": rate, f"{name} over the empty route": rate / empty}


def main() -> None:
    parser = stack.comparing_parser(__doc__)
    parser.add_argument("--items", type=int, default=10_000, help="size of the catalogue, and the number of users")
    parser.add_argument("--turns", type=int, default=5, help="how often each measurement and its reference alternate")
    options = parser.parse_args()
    figures = stack.columns(options, partial(measure, Shop(options.items), options.turns))
    report("routes", vars(options), figures)


if __name__ == "__main__":
    main()
