"""The log's own time, in seconds from its start.

It is real time without the long pauses, so that a log that ended last year is as fresh as it was then. It takes two
users to move it, so that one event with a wild time does not.
"""

from dataclasses import dataclass, field

import numpy as np

from h2n.runtime.arrays import Array
from h2n.runtime.compiled.entry import EntryPoint
from h2n.runtime.compiled.records import Doubles, Integers

LONGEST_PAUSE = 86_400
# Between events, time passes in steps this long, so that asking twice gives one answer.
TICK = 600


@dataclass
class Clock:
    # Real times between which none passed, in pairs, and how much had been left out by each.
    pauses: Array = field(default_factory=lambda: np.zeros(0))
    skipped: Array = field(default_factory=lambda: np.zeros(0))
    # The real time that it shows, and the last event's time and user. The user is 0 before the first.
    shown: float = 0.0
    last_time: float = 0.0
    last_user: int = 0

    def advance(self, times: Array, users: Array) -> tuple[Array, Array]:
        """What it shows at each of these events: as a real time, and as its own."""
        if not self.last_user:
            self.shown = self.last_time = float(times[0])
            self.pauses, self.skipped = times[:1].copy(), times[:1].copy()
        shown, longest = witnessed(times, users, self.shown, self.last_time, self.last_user)
        self.shown, self.last_time, self.last_user = shown.item(-1), times.item(-1), users.item(-1)
        if longest <= LONGEST_PAUSE:
            return shown[1:], shown[1:] - self.skipped.item(-1)
        # A pause's last day is the one that counts.
        long = np.flatnonzero(np.diff(shown) > LONGEST_PAUSE)
        pauses = np.column_stack([shown[long], shown[long + 1] - LONGEST_PAUSE])
        skipped = self.skipped[-1] + (pauses - pauses[:, :1]).cumsum()
        self.pauses, self.skipped = np.append(self.pauses, pauses), np.append(self.skipped, skipped)
        return shown[1:], shown[1:] - np.interp(shown[1:], self.pauses, self.skipped)

    def real(self, times: Array) -> Array:
        """For some of its own times."""
        found: Array = times + np.interp(times, self.pauses - self.skipped, self.skipped)
        return found

    def ticked(self, now: float, own_last: float = 0.0) -> float:
        """`now`, back to the last step since the latest event: anyone's, or the user's own."""
        latest = max(self.shown, own_last)
        return now - (now - latest) % TICK if now > latest else now

    def ages(self, times: Array, now: float) -> Array:
        """How long before `now` these real times were. What is ahead has just happened."""
        pauses, skipped = self.pauses, self.skipped
        if not (len(pauses) and len(times)):
            return np.zeros(len(times), np.float32)
        ages = now - times
        if now > self.shown + LONGEST_PAUSE:  # a pause that has not ended yet
            ages -= np.maximum(now - LONGEST_PAUSE - np.maximum(times, self.shown), 0)
        if len(pauses) > 1:
            ages -= np.interp(now, pauses, skipped) - np.interp(times, pauses, skipped)
        return np.maximum(ages, 0, dtype=np.float32)


@EntryPoint
def witnessed(times: Doubles, users: Integers, start: float, last_time: float, last_user: int) -> tuple[Array, float]:
    """The latest time that two users have reached, before the events and after each; and its longest step."""
    shown, longest = np.empty(len(times) + 1), 0.0
    shown[0] = start
    for at in range(len(times)):
        shown[at + 1] = max(shown[at], min(times[at], last_time)) if users[at] != last_user else shown[at]
        last_time, last_user, longest = times[at], users[at], max(longest, shown[at + 1] - shown[at])
    return shown, longest
