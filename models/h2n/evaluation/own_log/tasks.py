"""What every policy meets on one seed: a past, the users to serve, and what pays."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from h2n.errors import InvalidInput
from h2n.evaluation.arrays import Ints
from h2n.evaluation.event_log import EventLog, UserItems
from h2n.evaluation.own_log.split import Rules, split
from h2n.schema.items import Item

VARIANTS = ("plain", "shuffled", "shifted")
MOST_DAY_ONE_USERS = 1000
VISITS_PER_USER, MOST_VISITS = 4, 6000


@dataclass(frozen=True, eq=False)
class Task:
    """A policy may read `past` and nothing else. `future` holds the items that pay, so none of the `dead` ones."""

    past: EventLog
    owned: UserItems
    future: UserItems
    repeats: bool
    day_one_users: Ints
    visits: Ints
    dead: Ints

    def barred(self, user: int) -> list[int]:
        """What may never be shown to this user."""
        return [] if self.repeats else self.owned[user].tolist()


def cut(log: EventLog, rules: Rules, variant: str, seed: int) -> tuple[EventLog, EventLog]:
    """The past and the future on this seed."""
    random = np.random.default_rng([seed, 0])
    if variant == "shuffled":
        if log.times is None:
            raise InvalidInput("variant", f"shuffled needs times, and {log.name} has no usable ones")
        log = replace(log, times=random.permutation(log.times))
    return split(log, rules, random)


def new_task(past: EventLog, future: EventLog, seed: int, *, repeats: bool, shifted: bool = False) -> Task:
    if not repeats:
        future = future.take(np.flatnonzero(~np.isin(future.pairs(), past.pairs())))
    users = future.by_user().users()
    if not len(users):
        raise NothingToFind(past.name, "has no future item that is new to its user; try --repeats or a longer future")
    random = np.random.default_rng([seed, 1])
    day_one_users = random.permutation(users)[:MOST_DAY_ONE_USERS]
    visits = users[random.integers(len(users), size=min(VISITS_PER_USER * len(users), MOST_VISITS))]
    dead = dead_items(past.catalogue) if shifted else np.arange(0)
    paying = future.take(np.flatnonzero(~np.isin(future.items, dead)))
    # Nothing can know of a shift on day one, so that task is only played live.
    return Task(past, past.by_user(), paying.by_user(), repeats, day_one_users[: 0 if shifted else None], visits, dead)


def dead_items(catalogue: Sequence[Item]) -> Ints:
    """Those whose first category is the largest, the third largest, and so on. Having none is a category too."""
    firsts = [item.categories[0] if item.categories else "" for item in catalogue]
    sizes = Counter(firsts)
    if len(sizes) < 2:
        raise InvalidInput("variant", "shifted needs items in two or more categories; give them with --items")
    dead = set(sorted(sizes, key=lambda name: (-sizes[name], name))[::2])
    return np.flatnonzero([first in dead for first in firsts])


class NothingToFind(InvalidInput):
    """No user has a future that could be recommended."""
