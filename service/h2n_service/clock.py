"""The service's time: the system's clock, but for its jumps.

A clock is often wrong for a moment, as after a boot or a bad answer from a time server. Whatever was stamped or judged
by it would outlive the moment. So after a jump the time goes on evenly, and the new one is taken only if it lasts.
"""

from __future__ import annotations

import logging
import math
import time

log = logging.getLogger(__name__)

TOLERANCE_SECONDS = 60.0  # also for the clocks of other machines
_DOUBT_SECONDS = 600.0


class Clock:
    """Times are kept as their distance from the monotonic clock, and so go on by themselves."""

    def __init__(self) -> None:
        self._offset = time.time() - time.monotonic()
        self._past, self._least_offset = 0.0, -math.inf
        self._doubted_at: float | None = None

    def now(self) -> float:
        system, ticks = time.time(), time.monotonic()
        steady, earliest = self._offset + ticks, self._least_offset + ticks - TOLERANCE_SECONDS
        # A process that began too early has nothing to hold a later time against.
        if earliest <= system and (system <= steady + TOLERANCE_SECONDS or steady < earliest):
            self._doubted_at = None
        else:
            expected = max(self._offset, self._least_offset) + ticks
            if (since := self._doubted_at) is None:
                since = self._doubted_at = ticks
                details = {"ahead_seconds": round(system - expected)}
                log.warning("The system's clock has jumped, and is not believed for ten minutes", extra=details)
            if ticks < since + _DOUBT_SECONDS:
                return expected
        self._offset = system - ticks
        return system

    def note_past(self, moment: float) -> None:
        """A time that the database has seen. It tells a clock that goes back from one that is put right."""
        if moment != self._past:
            self._past, self._least_offset = moment, moment - time.monotonic()


_CLOCK = Clock()
now, note_past = _CLOCK.now, _CLOCK.note_past


def reading() -> dict[str, object]:
    """For `follow` in a new process of this machine, which would otherwise believe a jump that is in doubt here."""
    return vars(_CLOCK).copy()


def follow(reading: dict[str, object]) -> None:
    vars(_CLOCK).update(reading)


def latest() -> float:
    """For refusing a caller's time as in the future, which a jump that is still in doubt must not cause."""
    return max(now(), time.time())
