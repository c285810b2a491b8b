"""A load generator for loopback: closed loops to find a rate, open loops to find latency at a given rate.

It speaks just enough HTTP, because a general client costs more per request than the server it would measure.
"""

import asyncio
import random
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import orjson
import uvloop

NO_ANSWER = 0
_TIMEOUT_SECONDS = 30
_CONTENT_LENGTH = re.compile(rb"content-length: (\d+)", re.IGNORECASE)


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


class _Connection:
    def __init__(self, port: int) -> None:
        self._port = port
        self._streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None

    async def ask(self, request: bytes) -> Answer:
        began = time.perf_counter()
        try:
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                if self._streams is None or self._streams[0].at_eof():
                    self.close()
                    self._streams = await asyncio.open_connection("127.0.0.1", self._port)
                reader, writer = self._streams
                writer.write(request)
                head = await reader.readuntil(b"\r\n\r\n")
                length = _CONTENT_LENGTH.search(head)
                body = await reader.readexactly(int(length[1]) if length else 0)
        except (OSError, asyncio.IncompleteReadError):
            self.close()
            return Answer(NO_ANSWER, time.perf_counter() - began)
        return Answer(int(head[9:12]), time.perf_counter() - began, body, b"retry-after" in head.lower())

    def close(self) -> None:
        if self._streams:
            self._streams[1].close()
            self._streams = None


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

    uvloop.run(drive())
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

    uvloop.run(drive())
    run.seconds = time.perf_counter() - began
    return run
