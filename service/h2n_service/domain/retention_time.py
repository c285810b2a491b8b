"""The time by which retention deletes.

Deleting cannot be undone, and a process that starts three years late cannot tell a wrong clock from a long stop. So
this time catches up with the clock gradually, while the trainer runs. Nor does it follow a clock that is behind, to
which all that is stored would seem to be from the future.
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
        is_near = -clock.TOLERANCE_SECONDS <= now - state.pruned_at <= _BELIEVED_GAP_SECONDS
        if is_near or self._doubted_seconds > _LONGEST_DOUBT_SECONDS:
            self._doubted_seconds = 0.0
            return now
        if not self._doubted_seconds:
            details = {"bandit": state.name, "ahead_seconds": round(now - state.pruned_at)}
            log.warning("The clock has jumped since the last pruning, so retention follows it slowly", extra=details)
        self._doubted_seconds += run_seconds
        if now < state.pruned_at:
            return state.pruned_at
        return min(now, state.pruned_at + _CATCH_UP_RATE * run_seconds)
