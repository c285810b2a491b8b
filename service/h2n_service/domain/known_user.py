"""What a decision knows of a user: weighed, hashed and sorted once, and then cached in that form."""

from __future__ import annotations

import math
import struct
from typing import NamedTuple, Self

import numpy as np

from h2n.history.events import EVENT
from h2n.runtime.arrays import Array
from h2n_service.domain.history import UserHistory
from h2n_service.domain.rounds import known_as

# Part of a copy's stamp, so that releases which share a Redis during an upgrade never misread each other's.
FORMAT = "4"
_HEAD = struct.Struct("<dI")  # when the user was last erased, or NaN; the number of events
_FIGURES = np.dtype([("token", "<i8"), ("weight", "<f4"), ("time", "<f8"), ("value", "<f4")])
_NAMES = list(_FIGURES.names or ())


class KnownUser(NamedTuple):
    known_as: str
    events: Array  # oldest first, without the fields that only building neighbours needs

    @classmethod
    def unpack(cls, user_id: str, packed: bytes) -> Self:
        erased_at, count = _HEAD.unpack_from(packed)
        events = np.zeros(count, EVENT)
        if count:
            figures = np.frombuffer(packed, _FIGURES, count, _HEAD.size)
            for name in _NAMES:
                events[name] = figures[name]
            events["id"] = packed[_HEAD.size + figures.nbytes :].decode().split("\0")
        return cls(known_as(user_id, None if math.isnan(erased_at) else erased_at), events)


def pack(user_id: str, history: UserHistory) -> bytes:
    events = history.events(user_id)
    head = _HEAD.pack(math.nan if history.erased_at is None else history.erased_at, len(events))
    figures: bytes = events[_NAMES].astype(_FIGURES).tobytes()
    return head + figures + "\0".join(events["id"].tolist()).encode()
