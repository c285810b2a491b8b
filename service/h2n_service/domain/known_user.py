"""What a decision knows of a user: weighed and hashed once, and cached in a form that new events are appended to."""

from __future__ import annotations

import math
import random
import struct
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from h2n.encoding.tokens import id_token
from h2n.history.events import EVENT, history_order, latest, paid, tie_breakers, type_code
from h2n.history.exclusions import Sought
from h2n.runtime.arrays import Array
from h2n.schema.history_rules import HistoryRule
from h2n_service.domain.bandits import BanditState
from h2n_service.domain.history import HistoryEntry, UserHistory, Weighing
from h2n_service.domain.rounds import known_as

# Part of a copy's stamp, so that releases which share a Redis during an upgrade never misread each other's.
FORMAT = "5"
# What tells this copy from any other; when the user was last erased, or NaN; whether it has all their entries.
_HEAD = struct.Struct("<8sd?")
_PART = struct.Struct("<II")  # the bytes of its figures, and of its ids
_PACKED = struct.Struct("<qfdfi?")
_FIGURES = np.dtype(
    [("token", "<i8"), ("weight", "<f4"), ("time", "<f8"), ("value", "<f4"), ("type", "<i4"), ("is_rewarded", "?")]
)


class KnownUser(NamedTuple):
    known_as: str
    events: Array  # oldest first, without the fields that only building neighbours needs
    entries: tuple[Array, Array] | None  # the ids and figures of all, also of no weight; None if there are too many

    @classmethod
    def unpack(cls, user_id: str, packed: bytes) -> Self:
        (_, erased_at, is_whole), at, rows, names = _HEAD.unpack_from(packed), _HEAD.size, [], []
        while at < len(packed):
            of_rows, of_names = _PART.unpack_from(packed, at)
            middle = at + _PART.size + of_rows
            rows.append(packed[at + _PART.size : middle])
            names.append(packed[middle : (at := middle + of_names)])
        figures = np.frombuffer(b"".join(rows), _FIGURES)
        ids = np.array(b"".join(names).decode().split("\0")[:-1], object)
        weights = figures["weight"]
        order = history_order(weights, tie_breakers(figures["token"], id_token(user_id)), figures["time"])
        order = order[weights[order] != 0]
        events, ordered = np.zeros(len(order), EVENT), figures[order]
        events["id"] = ids[order]
        for name in ("token", "weight", "time", "value"):
            events[name] = ordered[name]
        name = known_as(user_id, None if math.isnan(erased_at) else erased_at)
        return cls(name, latest(events), (ids, figures) if is_whole else None)

    def answers(self, rule: HistoryRule) -> bool:
        """The others need the user's rounds, or which ids are variants of one item."""
        return self.entries is not None and rule.at_least == 1 and not Sought.by(rule).rounds

    def find(self, sought: Sought, since: float) -> list[str]:
        assert self.entries is not None
        ids, figures = self.entries
        is_taken = sought.takes(lambda name: figures["type"] == type_code(name), figures["is_rewarded"], False, True)
        found: list[str] = ids[is_taken & (figures["time"] >= since)].tolist()
        return found


def pack(history: UserHistory, state: BanditState) -> bytes:
    erased_at = math.nan if history.erased_at is None else history.erased_at
    return _HEAD.pack(random.randbytes(8), erased_at, history.is_whole) + pack_more(history.entries, state)


def pack_more(entries: Sequence[HistoryEntry], state: BanditState) -> bytes:
    weigh, silence = Weighing.of(state).weight, state.settings.learning.silence
    figures = b"".join(
        _PACKED.pack(
            id_token(item_id),
            weigh(kind, reward, is_imported),
            time,
            paid(kind, value),
            type_code(kind),
            reward is not None and reward > silence,
        )
        for item_id, kind, reward, is_imported, time, value in entries
    )
    ids = "".join(f"{entry[0]}\0" for entry in entries).encode()
    return _PART.pack(len(figures), len(ids)) + figures + ids
