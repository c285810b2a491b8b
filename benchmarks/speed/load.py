"""A load generator for loopback: closed loops to find a rate, open loops to find latency at a given rate.

It speaks just enough HTTP, because a general client costs more per request than the server it would measure.
"""

import asyncio
import gc
import random
import re
import subprocess
import tempfile
import time
from collections.abc import Coroutine, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import orjson
import uvloop

NO_ANSWER = 0
_TIMEOUT_SECONDS = 30
_CONTENT_LENGTH = re.compile(rb"content-length: (\d+)", re.IGNORECASE)
_CYCLE = """
local requests, sent = {}, 0
for each in io.open("requests", "rb"):read("*a"):gmatch("[^\\1]+") do requests[#requests + 1] = each end
function request() sent = sent + 1; return requests[sent % #requests + 1] end
"""


class Answer(NamedTuple):
    status: int
    seconds: float
    body: bytes = b""
    retry_after: bool = False


@dataclass
class Run:
    answers: list[Answer] = field(default_factory=list)
    seconds: float = 0.0
    unsent: int = 0
    """Arrivals of an open loop that found every connection busy."""

    def __iadd__(self, other: "Run") -> "Run":
        self.answers += other.answers
        self.seconds += other.seconds
        self.unsent += other.unsent
        return self

    def having(self, *statuses: int) -> list[Answer]:
        return [answer for answer in self.answers if answer.status in statuses]

    def bodies(self) -> list[Any]:
        return [orjson.loads(answer.body) for answer in self.having(200)]

    def summary(self, *statuses: int) -> dict[str, float]:
        """Rate and latency of the answers with those statuses, by default 200, and the count of all others."""
        milliseconds = [1000 * answer.seconds for answer in self.having(*statuses or [200])]
        p50, p95, p99 = np.percentile(milliseconds or [np.nan], [50, 95, 99]).tolist()
        others = len(self.answers) - len(milliseconds) + self.unsent
        return {
            "per_second": len(milliseconds) / self.seconds,
            "p50_ms": p50,
            "p95_ms": p95,
            "p99_ms": p99,
            "others": others,
        }


def post(path: str, body: Any) -> bytes:
    content = orjson.dumps(body, option=orjson.OPT_SERIALIZE_NUMPY)
    head = (
        f"POST {path} HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\nContent-Length: {len(content)}"
    )
    return head.encode() + b"\r\n\r\n" + content


class _Reply(asyncio.Protocol):
    """Completes `awaited` with the head and body of each answer, or with None when the connection ends."""

    def __init__(self) -> None:
        self.awaited: asyncio.Future[tuple[bytes, bytes] | None] | None = None
        self._received = b""

    def data_received(self, data: bytes) -> None:
        self._received += data
        head, is_whole, body = self._received.partition(b"\r\n\r\n")
        if is_whole and len(body) >= (int(length[1]) if (length := _CONTENT_LENGTH.search(head)) else 0):
            self._received = b""
            self._complete((head, body))

    def connection_lost(self, error: Exception | None) -> None:
        self._complete(None)

    def _complete(self, reply: tuple[bytes, bytes] | None) -> None:
        if self.awaited and not self.awaited.done():
            self.awaited.set_result(reply)


class _Connection:
    def __init__(self, port: int) -> None:
        self._port = port
        self._transport: asyncio.Transport | None = None

    async def ask(self, request: bytes | tuple[bytes, ...]) -> Answer:
        """Several are sent in turn, and timed together."""
        if isinstance(request, tuple):
            answers = [await self.ask(each) for each in request]
            worst = next((each for each in answers if each.status != 200), answers[-1])
            return worst._replace(seconds=sum(each.seconds for each in answers))
        began, loop = time.perf_counter(), asyncio.get_running_loop()
        if self._transport is None or self._transport.is_closing():
            try:
                self._transport, self._reply = await loop.create_connection(_Reply, "127.0.0.1", self._port)
            except OSError:
                return Answer(NO_ANSWER, time.perf_counter() - began)
        self._reply.awaited, overdue = loop.create_future(), loop.call_later(_TIMEOUT_SECONDS, self._transport.abort)
        self._transport.write(request)
        reply = await self._reply.awaited
        overdue.cancel()
        if reply is None:
            return Answer(NO_ANSWER, time.perf_counter() - began)
        return Answer(int(reply[0][9:12]), time.perf_counter() - began, reply[1], b"retry-after" in reply[0].lower())

    def close(self) -> None:
        if self._transport:
            self._transport.close()


def _drive(main: Coroutine[Any, Any, None]) -> None:
    """Without the collector, whose pauses would count as the server's latency."""
    gc.disable()
    try:
        uvloop.run(main)
    finally:
        gc.enable()


def top_rate(port: int, requests: Sequence[bytes], seconds: int, connections: int = 32) -> float:
    """As `closed_loop`, by wrk, which takes a fraction of the processor time. It cycles from a random request on."""
    with tempfile.TemporaryDirectory() as folder:
        start = random.randrange(len(requests))
        Path(folder, "requests").write_bytes(b"".join(each + b"\1" for each in [*requests[start:], *requests[:start]]))
        Path(folder, "cycle.lua").write_text(_CYCLE)
        command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "-s", "cycle.lua", f"http://127.0.0.1:{port}"]
        printed = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout
    assert "Non-2xx" not in printed, printed
    return float(re.findall(r"Requests/sec:\s*([\d.]+)", printed)[0])


def closed_loop(port: int, requests: Iterator[bytes], seconds: float, connections: int = 32) -> Run:
    """Each connection sends its next request when the last is answered, until time or requests run out."""
    run, began = Run(), time.perf_counter()

    async def keep_asking() -> None:
        connection = _Connection(port)
        while time.perf_counter() - began < seconds and (request := next(requests, None)):
            run.answers.append(await connection.ask(request))
        connection.close()

    async def drive() -> None:
        await asyncio.gather(*(keep_asking() for _ in range(connections)))

    _drive(drive())
    run.seconds = time.perf_counter() - began
    return run


def open_loop(port: int, requests: Iterator[bytes], seconds: float, rate: float, connections: int = 900) -> Run:
    """Requests arrive at random, `rate` a second, whether or not earlier ones are answered, as real users' do."""
    run, began, rng = Run(), time.perf_counter(), random.Random(0)
    idle = [_Connection(port) for _ in range(connections)]

    async def ask(connection: _Connection, request: bytes) -> None:
        run.answers.append(await connection.ask(request))
        idle.append(connection)

    async def drive() -> None:
        due = 0.0
        async with asyncio.TaskGroup() as tasks:
            while (due := due + rng.expovariate(rate)) < seconds and (request := next(requests, None)):
                await asyncio.sleep(began + due - time.perf_counter())
                if idle:
                    tasks.create_task(ask(idle.pop(), request))
                else:
                    run.unsent += 1
        for connection in idle:
            connection.close()

    _drive(drive())
    run.seconds = time.perf_counter() - began
    return run
