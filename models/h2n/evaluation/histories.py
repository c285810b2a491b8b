"""Users' histories as they stood at past moments."""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from h2n.history.events import NO_EVENTS, in_order, latest, new_events
from h2n.runtime.arrays import Array


class Entry(Protocol):
    @property
    def item_id(self) -> str: ...
    @property
    def weight(self) -> float: ...
    @property
    def time(self) -> float: ...
    @property
    def stored_at(self) -> float: ...
    @property
    def basket_id(self) -> str | None: ...


class PastHistories:
    """`fetch` gives a user's whole history, and is called once for each."""

    def __init__(self, fetch: Callable[[str], Sequence[Entry]]) -> None:
        self._fetch = fetch
        self._held: dict[str, tuple[Array, Array]] = {}

    def before(self, user_id: str | None, moment: float | None) -> Array:
        """By when each entry was stored, not by its own time: one that was reported late was not known yet."""
        if user_id is None or moment is None:
            return NO_EVENTS
        if user_id not in self._held:
            self._held[user_id] = _as_arrays(user_id, [entry for entry in self._fetch(user_id) if entry.weight])
        events, stored_at = self._held[user_id]
        return latest(in_order([events[stored_at < moment]]))


def _as_arrays(user_id: str, entries: Sequence[Entry]) -> tuple[Array, Array]:
    rows = [(entry.item_id, entry.weight, entry.time, entry.basket_id) for entry in entries]
    events = new_events(user_id, *zip(*rows, strict=True)) if rows else NO_EVENTS
    return events, np.array([entry.stored_at for entry in entries])
