"""The log that a build works on. It streams past, and only as much of it is held as a build has room for."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from h2n.encoding.tokens import id_token
from h2n.history.events import STRONG_WEIGHT, paid
from h2n.history.log import Log
from h2n.runtime.arrays import Array
from h2n_service.domain.bandits import BanditState
from h2n_service.domain.feed import sender_of
from h2n_service.domain.history import Weighing
from h2n_service.storage import history
from h2n_service.storage.database import Database

MOST_ENTRIES = 10_000_000
# Where both kinds outgrow the room, weak entries keep this share of it: the latest views say what is going on.
_WEAK_SHARE = 0.2
_SLACK = 1.3


class BuildInput(NamedTuple):
    log: Log
    senders: Array
    has_events: bool  # and not only rewards and imported rows
    # The entries for which there was no room, and the time of the newest of them.
    left_out: int
    left_out_until: float | None


def read_input(database: Database, state: BanditState, most: int = MOST_ENTRIES) -> BuildInput:
    weigh, has_events, room = lru_cache(maxsize=4096)(Weighing.of(state).weight), False, _Room(most)
    ids: dict[str, str] = {}  # so that an item's id is held once
    for users, origins, items, kinds, rewards, are_imported, times, baskets, values in history.read_everyone(
        database, state
    ):
        has_events = has_events or any(kinds)
        log = Log(
            _numbers(users, id_token),
            np.array(list(map(ids.setdefault, items, items)), object),
            _numbers(items, id_token),
            np.fromiter(map(weigh, kinds, rewards, are_imported), np.float32),
            np.array(times),
            _numbers(baskets, lambda name: 0 if name is None else id_token(name)),
            np.fromiter(map(paid, kinds, values), np.float32),
            np.equal(np.array(kinds, object), np.array(None)) & ~np.array(are_imported, np.bool_),
        )
        senders = _numbers([origin or user for origin, user in zip(origins, users, strict=True)], sender_of)
        room.add(log.take(log.weights != 0), senders[log.weights != 0])
    log, senders = room.trimmed()
    order = log.order()
    return BuildInput(log.take(order), senders[order], has_events, room.left_out, room.left_out_until)


class _Room:
    """Keeps the newest entries of each kind. Weak ones give way to strong ones."""

    def __init__(self, most: int) -> None:
        self.left_out, self._most, self._size = 0, most, 0
        self.left_out_until: float | None = None
        self._pages: list[list[Array]] = [[each] for each in (*Log.of({}), np.zeros(0, np.int64))]

    def add(self, log: Log, senders: Array) -> None:
        for pages, column in zip(self._pages, (*log, senders), strict=True):
            pages.append(column)
        self._size += len(senders)
        if self._size > _SLACK * self._most:
            self.trimmed()

    def trimmed(self) -> tuple[Log, Array]:
        for pages in self._pages:  # one column at a time, which halves the memory
            pages[:] = [np.concatenate(pages)]
        is_kept = self._fitting(Log(*(pages[0] for pages in self._pages[:-1])))
        for pages in self._pages:
            pages[0] = pages[0][is_kept]
        *columns, senders = (pages[0] for pages in self._pages)
        self._size = len(senders)
        return Log(*columns), senders

    def _fitting(self, log: Log) -> Array:
        is_kept, is_strong = log.is_in_histories(), abs(log.weights) >= STRONG_WEIGHT
        strong, weak = (np.flatnonzero(is_kept & kind) for kind in (is_strong, ~is_strong))
        for_weak = min(len(weak), max(self._most - len(strong), int(_WEAK_SHARE * self._most)))
        for own, count in ((weak, for_weak), (strong, self._most - for_weak)):
            if (spare := len(own) - count) > 0:
                dropped = own[np.argpartition(log.times[own], spare - 1)[:spare]]
                is_kept[dropped], self.left_out = False, self.left_out + spare
                self.left_out_until = max(self.left_out_until or -np.inf, float(log.times[dropped].max()))
        return is_kept


def _numbers(names: Sequence[Any], number_of: Callable[[Any], int]) -> Array:
    numbers = {name: number_of(name) for name in set(names)}
    return np.fromiter(map(numbers.__getitem__, names), np.int64, len(names))
