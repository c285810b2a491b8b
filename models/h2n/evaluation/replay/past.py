"""What has happened so far in a replay. A rival sees the log only through this, and so cannot read ahead."""

from __future__ import annotations

import numpy as np

from h2n.evaluation.arrays import Floats, Ints
from h2n.evaluation.event_log import EventLog
from h2n.evaluation.replay.steps import Replay


class _Groups:
    """The events of each user, or of each item, oldest first."""

    def __init__(self, owners: Ints, count: int) -> None:
        self.events = np.argsort(owners, kind="stable")
        self.starts = owners[self.events].searchsorted(np.arange(count))
        self.known = np.zeros(count, np.int64)

    def latest(self, owner: int, most: int | None) -> Ints:
        end = self.starts[owner] + self.known[owner]
        return self.events[self.starts[owner] if most is None else max(self.starts[owner], end - most) : end]


class Past:
    """Events are numbers, in order of time. `users`, `items` and `times` are those of the events so far."""

    def __init__(self, replay: Replay) -> None:
        self._replay, log = replay, replay.log
        self._by_user, self._by_item = _Groups(log.users, log.shape[0]), _Groups(log.items, log.shape[1])
        self._places = np.argsort(self._by_user.events)
        # How many events each user and each item has.
        self.lengths, self.counts = self._by_user.known, self._by_item.known
        self.users: Ints = log.users[:0]
        self.items: Ints = log.items[:0]
        self.times: Floats = replay.times[:0]

    def __len__(self) -> int:
        return len(self.items)

    def advance(self, count: int) -> None:
        """To just before that event."""
        log = self._replay.log
        np.add.at(self.lengths, log.users[len(self) : count], 1)
        np.add.at(self.counts, log.items[len(self) : count], 1)
        self.users, self.items, self.times = log.users[:count], log.items[:count], self._replay.times[:count]

    def as_log(self) -> EventLog:
        return self._replay.log.take(np.arange(len(self)))

    def of_user(self, user: int, most: int | None = None) -> Ints:
        return self._by_user.latest(user, most)

    def of_item(self, item: int, most: int) -> Ints:
        return self._by_item.latest(item, most)

    def beside(self, events: Ints, offsets: Ints) -> tuple[Ints, Ints, Ints]:
        """The same users' events at these offsets from `events`: each one's origin, offset and item."""
        users, wanted = self.users[events], self._places[events][:, None] + offsets
        within = wanted - self._by_user.starts[users][:, None]
        origins, columns = np.nonzero((within >= 0) & (within < self.lengths[users][:, None]))
        return origins, offsets[columns], self.items[self._by_user.events[wanted[origins, columns]]]
