"""Many users' histories as one table."""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np

from h2n.catalog.aliases import Aliases
from h2n.encoding.tokens import id_token
from h2n.history.events import (
    MOST_EVENTS,
    NO_EVENTS,
    STRONG_WEIGHT,
    VISIT_PAUSE_SECONDS,
    history_order,
    is_kept_of,
    taste_after,
    tie_breakers,
)
from h2n.runtime.arrays import Array
from h2n.runtime.compiled.entry import EntryPoint
from h2n.runtime.compiled.lanes import inlined
from h2n.runtime.compiled.records import Floats, Integers, Mask

compiled_taste_after = inlined(taste_after)
# Reloads and retries repeat a few events in any log.
_LEAST_REPEATED_SHARE = 0.05


class Log(NamedTuple):
    """The events that have a weight, user by user and oldest first. `users` are the tokens of their ids."""

    users: Array
    ids: Array
    tokens: Array
    weights: Array
    times: Array
    baskets: Array
    values: Array
    are_rewards: Array

    @classmethod
    def of(cls, histories: Mapping[str, Array]) -> Self:
        parts = [NO_EVENTS, *histories.values()]
        users = np.fromiter(map(id_token, histories), np.int64).repeat(list(map(len, histories.values())))
        names = "id", "token", "weight", "time", "basket", "value", "is_reward"
        log = cls(users, *(np.concatenate([part[name] for part in parts]) for name in names))
        return log if log.weights.all() else log.take(log.weights != 0)

    def take(self, index: Array | slice) -> Self:
        return type(self)(*(column[index] for column in self))

    def resolved(self, aliases: Aliases) -> Self:
        ids, tokens = aliases.resolve(self.ids, self.tokens)
        return self._replace(ids=ids, tokens=tokens)

    def user_numbers(self) -> Array:
        return np.cumsum(np.diff(self.users, prepend=self.users[:1]) != 0)

    def bounds(self) -> Array:
        """Where each user's events start, and then where the last one's end."""
        return np.append(np.flatnonzero(np.diff(self.users, prepend=~self.users[:1])), len(self.users))

    def order(self) -> Array:
        """Puts the events of each moment as a history has them."""
        return history_order(self.weights, tie_breakers(self.tokens, self.users), self.times, self.user_numbers())

    def is_in_histories(self) -> Array:
        is_kept, bounds = np.ones(len(self.users), np.bool_), self.bounds()
        for user in np.flatnonzero(np.diff(bounds) > MOST_EVENTS).tolist():
            own = slice(*bounds[user : user + 2])
            is_kept[own] = is_kept_of(self.weights[own])
        return is_kept

    def tastes(self) -> tuple[Array, Array, Array]:
        """For each event, its user's taste for its item before it and in the end, and whether it is their last."""
        pairs = self.user_numbers() << 40 ^ self.tokens
        order = np.argsort(pairs, kind="stable")
        before, final, is_last = (np.empty(len(order), kind) for kind in (np.float32, np.float32, np.bool_))
        fold_tastes(pairs, order, np.ascontiguousarray(self.weights), before, final, is_last)
        return before, final, is_last

    def repeats_up_to(self) -> float:
        """The strongest taste after which users are seen to take an item again: any, a weak one, or none."""
        before = self.tastes()[0]
        is_apart = ~(self._stays_with_item() & (before > 0) & (np.minimum(before, self.weights) < STRONG_WEIGHT))
        is_again = is_apart & (before > 0) & (self.weights >= before)
        for bound, low, high in ((1.0, STRONG_WEIGHT, np.inf), (np.nextafter(STRONG_WEIGHT, 0), 0, STRONG_WEIGHT)):
            repeats = np.count_nonzero(is_again & (before >= low) & (before < high))
            takings = np.count_nonzero((is_apart | (before < low)) & (self.weights >= low) & (self.weights < high))
            if repeats > _LEAST_REPEATED_SHARE * takings:
                return float(bound)
        return 0.0

    def _stays_with_item(self) -> Array:
        """Whether each event directly follows one with its item, as a page's view follows the click that led there."""
        gaps = np.where(np.diff(self.users, prepend=~self.users[:1]) != 0, np.inf, np.diff(self.times, prepend=0))
        is_same, moments = np.diff(self.tokens, prepend=0) == 0, np.cumsum(gaps != 0)
        # Several items of one moment, as in a log without times, have no order.
        is_unordered = (gaps == 0) & np.isin(moments, moments[(gaps == 0) & ~is_same])
        stays: Array = is_same & (gaps <= VISIT_PAUSE_SECONDS) & ~is_unordered
        return stays


@EntryPoint
def fold_tastes(pairs: Integers, order: Integers, weights: Floats, before: Floats, final: Floats, last: Mask) -> None:
    start, taste = 0, 0.0
    for at in range(len(order)):
        event = order[at]
        before[event], taste = taste, compiled_taste_after(taste, weights[event])
        last[event] = at + 1 == len(order) or pairs[order[at + 1]] != pairs[event]
        if last[event]:
            for earlier in range(start, at + 1):
                final[order[earlier]] = taste
            start, taste = at + 1, 0.0
