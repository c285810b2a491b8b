"""Whether requests are being answered, so that bulk work knows when to go in small steps."""

from __future__ import annotations

import math
import time

QUIET_SECONDS = 5.0  # without a request, after which bulk work goes at full speed


class Traffic:
    def __init__(self) -> None:
        self.seen_at = -math.inf

    @property
    def is_recent(self) -> bool:
        return time.monotonic() < self.seen_at + QUIET_SECONDS


TRAFFIC = Traffic()
