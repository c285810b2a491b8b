"""Who took what, and when: the input of the replay and the own-log protocol."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from h2n.errors import InvalidInput
from h2n.evaluation.arrays import Floats, Ints
from h2n.schema.items import Item

DAY = 86_400
FEWEST_REPEATS = 0.1  # a few duplicate rows do not make a log one of buying again
FEWEST_USERS_OF_AN_ITEM = 5
FEWEST_EVENTS_OF_A_USER = 5


class UserItems:
    """The distinct items of each user."""

    def __init__(self, pairs: Ints, shape: tuple[int, int]) -> None:
        users, self.items = np.divmod(np.unique(pairs), shape[1])
        self.starts = np.searchsorted(users, np.arange(shape[0] + 1))

    def __getitem__(self, user: int) -> Ints:
        items: Ints = self.items[self.starts[user] : self.starts[user + 1]]
        return items

    def users(self) -> Ints:
        """Those with at least one item."""
        return np.flatnonzero(np.diff(self.starts))


@dataclass(frozen=True, eq=False, repr=False)
class EventLog:
    """`users` and `items` index `user_ids` and `catalogue`, event by event. `times` are Unix seconds, if usable."""

    name: str
    catalogue: Sequence[Item]
    user_ids: Sequence[str]
    users: Ints
    items: Ints
    times: Floats | None

    @classmethod
    def from_rows(
        cls,
        rows: Iterable[tuple[str, str, float | None]],
        catalogue: Iterable[Item] = (),
        name: str = "data",
        *,
        keeps_rare: bool = False,
    ) -> EventLog:
        """From checked `(user_id, item_id, time)` rows. Times are usable if every row has one and they differ.

        Unless it `keeps_rare`, only the items with 5 users stay, and then the users with 5 events. An item missing from
        `catalogue` has only its id.
        """
        user_numbers: dict[str, int] = {}
        item_numbers: dict[str, int] = {}
        users, items, times = [], [], []
        for user_id, item_id, time in rows:
            users.append(user_numbers.setdefault(user_id, len(user_numbers)))
            items.append(item_numbers.setdefault(item_id, len(item_numbers)))
            times.append(np.nan if time is None else time)
        # The log replays the past, so what is sold out or expired today still takes part.
        known = {item.id: replace(item, active=None, expires_at=None) for item in catalogue if item.id in item_numbers}
        listed = [known.get(item_id) or Item(item_id) for item_id in item_numbers]
        events = np.array(users, dtype=np.int64), np.array(items, dtype=np.int64), np.array(times, dtype=np.float64)
        if not users:
            raise InvalidInput(name, "has no events")
        log = cls(name, listed, list(user_numbers), *events)
        log = log if keeps_rare else _core(log)
        is_timed = log.times is not None and not np.isnan(log.times).any() and np.ptp(log.times) > 0
        return log if is_timed else replace(log, times=None)

    def __len__(self) -> int:
        return len(self.users)

    def __repr__(self) -> str:
        return f"{self.name}: {len(self.user_ids):,} users, {len(self.catalogue):,} items, {len(self):,} events"

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.user_ids), len(self.catalogue)

    @property
    def repeated_share(self) -> float:
        return 1 - len(self.by_user().items) / len(self)

    @property
    def has_repeats(self) -> bool:
        return self.repeated_share >= FEWEST_REPEATS

    def check_future(self, share: float | None, days: float | None) -> None:
        if share is not None and days is not None:
            raise InvalidInput("--future-share", "cannot be given together with --future-days")
        if share is not None and not 0 < share < 1:
            raise InvalidInput("--future-share", "must be above 0 and below 1")
        if days is not None:
            if self.times is None:
                raise InvalidInput(
                    "--future-days", f"needs times, and {self.name} has no usable ones; try --time COLUMN"
                )
            if not 0 < days < (span := np.ptp(self.times) / DAY):
                raise InvalidInput(
                    "--future-days", f"must be above 0 and below the {span:,.1f} days that the log spans"
                )

    def take(self, events: Ints) -> EventLog:
        """Those events, in that order. Users and items keep their numbers."""
        times = None if self.times is None else self.times[events]
        return replace(self, users=self.users[events], items=self.items[events], times=times)

    def pairs(self) -> Ints:
        """One number for each event, equal for those with the same user and item."""
        return self.users * len(self.catalogue) + self.items

    def by_user(self) -> UserItems:
        return UserItems(self.pairs(), self.shape)

    def audiences(self) -> Ints:
        """How many users each item has."""
        return np.bincount(self.by_user().items, minlength=len(self.catalogue))


def _core(log: EventLog) -> EventLog:
    kept = log.take(np.flatnonzero(log.audiences()[log.items] >= FEWEST_USERS_OF_AN_ITEM))
    kept = kept.take(np.flatnonzero(np.bincount(kept.users)[kept.users] >= FEWEST_EVENTS_OF_A_USER))
    if not len(kept):
        raise InvalidInput(
            log.name,
            f"is too sparse: nothing is left of its {len(log):,} events after keeping the items with "
            f"{FEWEST_USERS_OF_AN_ITEM} or more users, then the users with {FEWEST_EVENTS_OF_A_USER} or more events",
        )
    kept_users, users = np.unique(kept.users, return_inverse=True)
    kept_items, items = np.unique(kept.items, return_inverse=True)
    catalogue, user_ids = [log.catalogue[item] for item in kept_items], [log.user_ids[user] for user in kept_users]
    return EventLog(log.name, catalogue, user_ids, users, items, kept.times)
