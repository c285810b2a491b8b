"""What replicas are told of each other's writes, so that an event counts for everyone at once."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, Self

from h2n_service.codec import digest
from h2n_service.domain.history import EventRow

# A follower that has been away for half of this starts again from the stored events.
KEPT_SECONDS = 120.0


class Entry(NamedTuple):
    """Of a history. Its `sender` is the id that it came under, so a merge changes nothing, and an erasure finds it."""

    sender: int
    item_id: str
    type: str | None
    reward: float | None
    time: float
    stored_at: float

    @classmethod
    def of(cls, row: EventRow) -> Self:
        return cls(sender_of(row.origin or row.user_id), row.item_id, row.type, row.reward, row.time, row.stored_at)


class Notice(NamedTuple):
    """One commit's. It has new entries, or the senders that were erased."""

    bandit_id: int
    entries: Sequence[Entry] = ()
    erased: Sequence[int] = ()


def sender_of(user_id: str) -> int:
    return sender_in(digest(user_id))


def sender_in(user_digest: str) -> int:
    """The record of an erasure keeps only a digest."""
    return int(user_digest[:16], 16) >> 2
