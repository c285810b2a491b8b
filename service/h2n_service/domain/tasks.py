"""What waits in the trainer's inbox."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple


class Kind(StrEnum):
    """An entry starts with a round's id and a stamp, and the comments give the rest.

    An id can be used again after an erasure. The stamp tells whose entry it is: it is the round's `logged_at`, or for
    a reward that reward's `created_at`.
    """

    SERVED = "served"  # seconds it took to decide
    SEEN = "seen"  # slots newly seen, and whether that is the round's first impression
    REWARDED = "rewarded"  # slot, reward
    CLOSING = "closing"  # nothing; it is due when the reward window ends
    # One entry that holds only an import's `stored_at`.
    IMPORTED = "imported"
    # These have a size and no entries: they count changes to histories, which the neighbours follow.
    RECORDED = "recorded"
    REVISED = "revised"
    SOLD = "sold"  # it has no size, and each entry is a `Sale`


class Sale(NamedTuple):
    """Purchases, or with negative amounts returns."""

    time: float
    ids: Sequence[str]  # digests of the buyer's, and of their former ones
    bought_at: float
    placement: str | None  # None if it is not attributed
    purchases: float
    revenue: float


# The lifetime counts, each the sum of the sizes of one kind of task.
COUNTED = {
    "rounds": Kind.SERVED,
    "rewards": Kind.REWARDED,
    "imported": Kind.IMPORTED,
    "events": Kind.RECORDED,
    "revisions": Kind.REVISED,
}


@dataclass(frozen=True, slots=True)
class Task:
    id: int
    kind: str
    due_at: float
    size: int
    entries: list[list[Any]]
    event_types: Sequence[tuple[str, int]] = ()  # with how many of each were recorded
    sales: Sequence[Sale] = ()

    @property
    def import_stored_at(self) -> float | None:
        return self.entries[0][0] if self.kind == Kind.IMPORTED else None


def round_ids(due: Sequence[Task], kind: Kind) -> list[str]:
    return [entry[0] for task in due if task.kind == kind for entry in task.entries]
