"""Bulk work on a thread, which stands back while requests are being answered.

A thread alone would not do. A request gives up the GIL dozens of times, and beside a busy thread it waits 5 ms each
time to get it back.
"""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import Callable
from functools import partial
from typing import ParamSpec, TypeVar

from h2n.runtime.pacing import pausing

P = ParamSpec("P")
T = TypeVar("T")

QUIET_SECONDS = 5.0  # without a request, after which bulk work goes at full speed
_TURN_SECONDS = 0.001
_LOOK_SECONDS = 0.0002
_LONGEST_REST_SECONDS = 0.004  # so a server that is never idle still gives it a fifth of its time


class Traffic:
    """One for the process, as the GIL is."""

    def __init__(self) -> None:
        self.busy_queues = 0
        self.seen_at = -math.inf

    @property
    def is_recent(self) -> bool:
        return time.monotonic() < self.seen_at + QUIET_SECONDS


TRAFFIC = Traffic()


async def in_background(work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    return await asyncio.to_thread(giving_way, partial(work, *args, **kwargs))


def giving_way(work: Callable[[], T]) -> T:
    """Not for a transaction that requests may be waiting for."""
    turn_ends_at = time.monotonic() + _TURN_SECONDS

    def rest() -> None:
        nonlocal turn_ends_at
        if (now := time.monotonic()) > turn_ends_at:
            if TRAFFIC.is_recent:
                time.sleep(_LOOK_SECONDS)  # in which the event loop finds what has arrived
                while TRAFFIC.busy_queues and time.monotonic() < now + _LONGEST_REST_SECONDS:
                    time.sleep(_TURN_SECONDS)
            turn_ends_at = time.monotonic() + _TURN_SECONDS

    with pausing(rest):
        return work()
