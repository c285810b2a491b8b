"""Rates and latency of /recommend and /feedback beside an empty FastAPI route, the trainer's pace, and overload.

The load generator, the server, its trainer and the stores all share this machine's cores.
"""

import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
from fastapi import FastAPI

from benchmarks import http_stack as stack
from benchmarks.figures import report
from benchmarks.http_load import Run, closed_loop, open_loop
from tests.support import Process, Server, wait_for

ORDINARY_ROUNDS_PER_SECOND = 100
TURNS = 5
Figures = dict[str, float]

empty_app = FastAPI()


@empty_app.post("/recommend")
async def do_nothing() -> dict[str, bool]:
    return {"ok": True}


class EmptyServer(Process):
    def command(self) -> list[str]:
        options = [f"--port={self.port}", f"--app-dir={Path(__file__).parents[1]}", "--no-access-log"]
        return [sys.executable, "-m", "uvicorn", "benchmarks.http_speed:empty_app", *options]

    def is_ready(self) -> bool:
        with suppress(httpx.TransportError):
            return httpx.post(f"http://127.0.0.1:{self.port}/recommend", trust_env=False).is_success
        return False


def empty_route_rate(server: EmptyServer) -> float:
    """The higher of our generator's rate and wrk's, so that a slow generator cannot flatter the ratios."""
    rates = [closed_loop(server.port, stack.recommendations(), 1).summary()["per_second"]]
    if shutil.which("wrk"):
        with tempfile.NamedTemporaryFile("w", suffix=".lua") as script:
            print('wrk.method = "POST"\nwrk.body = "{}"', file=script, flush=True)
            command = ["wrk", "-t1", "-c32", "-d1s", "-s", script.name, f"http://127.0.0.1:{server.port}/recommend"]
            printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        rates.append(float(re.findall(r"Requests/sec:\s*([\d.]+)", printed)[0]))
    return max(rates)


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


def recommend_while_training(server: Server, seconds: float, rate: float | None, earlier: Run) -> Run:
    """The earlier run's rounds are rewarded meanwhile at an ordinary rate, which keeps the trainer training."""
    with ThreadPoolExecutor(1) as pool:
        pool.submit(open_loop, server.port, stack.rewards_for(earlier), seconds, ORDINARY_ROUNDS_PER_SECOND, 32)
        if rate is None:
            return closed_loop(server.port, stack.recommendations(), seconds)
        return open_loop(server.port, stack.recommendations(), seconds, rate)


def measure_feedback(server: Server, seconds: float, *runs: Run) -> Figures:
    rewards, before = stack.rewards_for(*runs), stack.settle(server)
    began = time.perf_counter()
    run = closed_loop(server.port, rewards, seconds)
    lag = server.api().stats()["training_lag_seconds"]
    learned = stack.settle(server)["learned"] - before["learned"]
    assert {answer["status"] for answer in run.bodies()} == {"recorded"}
    return describe("/feedback", run) | {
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


def measure_overload(server: Server, seconds: float, capacity: float) -> Figures:
    before, memory = stack.resident_mib(server.pid), []
    with ThreadPoolExecutor(1) as pool:
        flood = pool.submit(open_loop, server.port, stack.recommendations(), seconds, 5 * capacity)
        while not flood.done():
            memory.append(stack.resident_mib(server.pid))
            time.sleep(0.5)
    run, after = flood.result(), open_loop(server.port, stack.recommendations(), seconds / 3, capacity / 2)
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


def beside_the_empty_route(server: Server, empty: EmptyServer, seconds: float, earlier: Run) -> tuple[Run, float]:
    """They take turns, so that drift in the machine hits both alike."""
    full, rates = Run(), []
    for _ in range(TURNS):
        rates.append(empty_route_rate(empty))
        earlier = recommend_while_training(server, seconds / TURNS, None, earlier)
        full.answers += earlier.answers
        full.seconds += earlier.seconds
        stack.settle(server)
    return full, statistics.fmean(rates)


def measure(back_end: str, items: int, seconds: float) -> Figures:
    with tempfile.TemporaryDirectory() as folder, EmptyServer(folder) as bare, stack.running_server(back_end) as server:
        stack.load_items(server, items)
        trained_on, *spare = (closed_loop(server.port, stack.recommendations(), seconds / 5) for _ in range(3))
        closed_loop(server.port, stack.rewards_for(trained_on), seconds)
        stack.settle(server)

        full, empty = beside_the_empty_route(server, bare, 2 * seconds, spare[0])
        capacity = full.summary()["per_second"]
        half = recommend_while_training(server, seconds, capacity / 2, spare[1])
        figures = {"Empty FastAPI route, per second": empty, **describe("/recommend", full)}
        figures["/recommend over the empty route"] = capacity / empty
        figures |= describe("Half load", half)
        figures["Half load, p99 over p50"] = half.summary()["p99_ms"] / half.summary()["p50_ms"]

        unrewarded = closed_loop(server.port, stack.recommendations(), 2 * seconds)
        figures |= measure_feedback(server, seconds, half, unrewarded)
        figures["/feedback over the empty route"] = figures["/feedback, per second"] / empty
        figures |= measure_delay(server, round(seconds))
        for count in (100, 1000):
            requests = stack.recommendations(candidates=next(stack.item_pages(count)))
            summary = closed_loop(server.port, requests, seconds / 4, connections=1).summary()
            assert not summary["others"]
            figures[f"{count:,} inline candidates, one connection, p50 (ms)"] = summary["p50_ms"]
        stack.settle(server)
        return figures | measure_overload(server, seconds, capacity)


def main() -> None:
    parser = stack.parser(__doc__)
    parser.add_argument("--items", type=int, default=10_000, help="size of the catalogue")
    parser.add_argument("--seconds", type=float, default=10, help="length of each measurement")
    options = parser.parse_args()
    figures = {back_end: measure(back_end, options.items, options.seconds) for back_end in options.back_ends}
    report("http_speed", vars(options), figures)


if __name__ == "__main__":
    main()
