"""A slate under caps, with the true chance of each item in each slot.

Under caps every choice narrows the next, so the chances of a slate with many random choices have no closed form. This
one has at most one. The best slate follows from the scores alone, and then one of three things happens:

- with chance `epsilon`, a slot takes a uniform draw from the items that the caps allow there, given the other slots.
  If the draw is already on the slate, the two swap places;
- or a slot goes to a new item that the caps allow there;
- or nothing changes.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from random import Random

import numpy as np

from h2n.catalog.row_set import RowSet
from h2n.runtime.arrays import Array
from h2n.slate.caps import Tally
from h2n.slate.slate import Drawn, place_draw


class CappedSlate:
    """`tally` has counted `best`. `others` are the rest of the pool, and `share` of the slots go to `new_rows`."""

    def __init__(
        self, best: list[int], tally: Tally, others: RowSet, new_rows: Array, share: float, *, is_short: bool
    ) -> None:
        self.k, self._best, self._tally, self._others = len(best), best, tally, others
        self._new = RowSet.of_rows(new_rows, others.room) if len(new_rows) else None
        self._share, self._is_short = share, is_short

    def draw(self, random: Random, epsilon: float) -> Drawn:
        slate, luck = list(self._best), random.random()
        if slate and luck < epsilon:
            slot = random.randrange(self.k)
            options = self._options_at(slot)
            pick = random.randrange(self.k + options.count)
            place_draw(slate, slot, slate[pick] if pick < self.k else options.nth(pick - self.k))
            return Drawn(slate, slot, [])
        if self._new is not None and self._trial_slots and luck < epsilon + self._trial_chance(epsilon):
            slot = random.choice(self._trial_slots)
            options = self._options_at(slot) & self._new
            slate[slot] = options.nth(random.randrange(options.count))
            return Drawn(slate, None, [slate[slot]])
        return Drawn(slate, None, [])

    def probabilities(self, slate: list[int], epsilon: float, eligible: int) -> list[float]:
        """As a `Ranking`'s."""
        k, slot_of = self.k, {row: slot for slot, row in enumerate(self._best)}
        # By slot: that it draws one given item, and that it is given to a trial.
        drawn = [epsilon / (k * (k + count)) for count, _ in self._counts]
        tried = [self._trial_chance(epsilon) / len(self._trial_slots) if new else 0.0 for _, new in self._counts]
        swapped, chances = sum(drawn), [0.0] * len(slate)
        for slot, row in enumerate(slate[:k]):
            if row == self._best[slot]:
                chances[slot] = min(1.0, 1 - epsilon / k - swapped + 2 * drawn[slot] - tried[slot])
            elif row in slot_of:
                chances[slot] = drawn[slot] + drawn[slot_of[row]]
            elif self._options_at(slot).holds(rows := np.array([row])):
                is_new = self._new is not None and self._new.holds(rows)
                chances[slot] = drawn[slot] + (tried[slot] / self._counts[slot][1] if is_new else 0)
        return chances

    def _options(self, rows: Sequence[int]) -> Iterator[RowSet]:
        """For each of these rows of the best slate, the others that may take its place."""
        for row, options in self._tally.replacing(rows, self._others):
            # A slate that the caps have cut short must not make room for an item, and then leave it out.
            yield self._tally.filling_as(row, options) if self._is_short else options

    def _options_at(self, slot: int) -> RowSet:
        return next(self._options([self._best[slot]]))

    @cached_property
    def _counts(self) -> list[tuple[int, int]]:
        """By slot, the number of options, and of new items among them."""
        new = self._new
        return [(each.count, 0 if new is None else (each & new).count) for each in self._options(self._best)]

    @cached_property
    def _trial_slots(self) -> list[int]:
        return [slot for slot, (_, new) in enumerate(self._counts) if new]

    def _trial_chance(self, epsilon: float) -> float:
        return min(self._share * self.k, 1 - epsilon) if self._trial_slots else 0.0
