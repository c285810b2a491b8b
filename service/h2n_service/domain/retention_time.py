"""The time by which retention deletes.

Deleting cannot be undone, and a process that starts three years late cannot tell a wrong clock from a long stop. So
this time catches up with the clock gradually, while the trainer runs.
"""

from __future__ import annotations

import logging
import time

from h2n_service import clock
from h2n_service.domain.bandits import BanditState
from h2n_service.domain.settings import DAY

log = logging.getLogger(__name__)

_BELIEVED_GAP_SECONDS = 600.0
_CATCH_UP_RATE = 2
# A gap of any size is believed once a trainer has run with it for this long.
_LONGEST_DOUBT_SECONDS = 7 * DAY


class RetentionTime:
    def __init__(self) -> None:
        self._asked_at = time.monotonic()
        self._doubted_seconds = 0.0

    def after(self, state: BanditState) -> float:
        """The bandit's next `pruned_at`."""
        now, ticks = clock.now(), time.monotonic()
        # A machine that was paused has not run meanwhile.
        run_seconds, self._asked_at = min(ticks - self._asked_at, _BELIEVED_GAP_SECONDS), ticks
        if now - state.pruned_at <= _BELIEVED_GAP_SECONDS or self._doubted_seconds > _LONGEST_DOUBT_SECONDS:
            self._doubted_seconds = 0.0
            return now
        if not self._doubted_seconds:
            details = {"bandit": state.name, "ahead_seconds": round(now - state.pruned_at)}
            log.warning("The clock has jumped since the last pruning, so retention catches up slowly", extra=details)
        self._doubted_seconds += run_seconds
        return min(now, state.pruned_at + _CATCH_UP_RATE * run_seconds)
