"""Which questions to put to the past: whose next items to foretell, from what, and at which moment.

The last part of the log is replayed. The neighbours are built from before it, so no feature has seen its own label.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from h2n.history.baskets import number_baskets
from h2n.history.clock import LONGEST_PAUSE
from h2n.history.events import STRONG_WEIGHT
from h2n.history.log import Log
from h2n.history.tables import PERSONAL, SIMILAR, TOGETHER
from h2n.history.view import USUAL_SEEDS
from h2n.runtime.arrays import Array

# The share of the log that is replayed is as small as still holds so many steps, within these bounds.
REPLAYED_STEPS, REPLAYED_SHARES = 6000, (0.12, 0.4)
MOST_MOMENTS = 10_000
# A visitor with no strong event, or with one event, may be a crawler. They count only while the others are too few.
DOUBTFUL_WEIGHT, ENOUGH_STEPS = 0.1, 3000
# Of the moments, so many are also put as if by a newcomer, after a long pause, and with seeds of each kind
# or part of their basket.
NEWCOMER_SHARE, PAUSED_SHARE, SEEDED_SHARE = 0.1, 0.35, 0.2
# In this share of those pauses, nothing happened that the log has missed.
IDLE_SHARE = 0.25
# Of each absent user's events this share is held out, up to that share of all events.
TAIL_SHARE, MOST_TAILS, TAIL_WEIGHT = 0.15, 1500, 2.0


class Question(NamedTuple):
    """Events are places in the log. `given` are the history or the seeds, and `past` all that the user had done."""

    position: int  # in order of time: the events before it have happened
    now: float
    relation: int
    past: Array
    given: Array
    wanted: Array
    weight: float
    resumed: int = 0  # so many of the last `given` are taken to have happened just now


class Plan(NamedTuple):
    """The replay starts at position `cut`. It leaves out the events that are not `is_known`."""

    cut: int
    is_known: Array
    questions: list[Question]  # by position


def plan_replay(log: Log, order: Array, random: np.random.Generator) -> Plan:
    """`order` sorts the events by time."""
    users, positions = log.user_numbers(), np.argsort(order)
    is_first = np.diff(users, prepend=-1) != 0
    bounds = log.bounds()
    # A step is one user's events at one moment: a click, or a basket.
    steps = np.append(np.flatnonzero(is_first | (np.diff(log.times, prepend=0) != 0)), len(order))
    worth = np.maximum.reduceat(log.weights.clip(0), steps[:-1]).astype(np.float64) ** 2
    for is_sure in (np.maximum.reduceat(log.weights, bounds[:-1]) >= STRONG_WEIGHT, np.diff(bounds) > 1):
        is_doubtful = ~is_sure[users[steps[:-1]]]
        worth[is_doubtful] *= DOUBTFUL_WEIGHT * max(0, 1 - np.count_nonzero(worth[~is_doubtful]) / ENOUGH_STEPS)
    worth /= worth.max() or 1
    by_time, share = np.argsort(positions[steps[:-1]]), np.clip(REPLAYED_STEPS / (worth.sum() + 1), *REPLAYED_SHARES)
    late = by_time[(worth[by_time].cumsum() > (1 - share) * worth.sum()) & (worth[by_time] > 0)]
    cut = int(positions[steps[late[0]]]) if len(late) else len(order)

    # Steps are drawn by their worth. Where nearly all are drawn, that has to be their weight instead.
    drawn = late[np.argsort(random.exponential(size=len(late)) / worth[late])[:MOST_MOMENTS]]
    weights = np.maximum(worth[drawn], min(1, worth[late].sum() / MOST_MOMENTS))
    moments = _Moments(log, log.times[order], positions, number_baskets(users, log.baskets, log.times), cut, random)
    questions = [
        question
        for step, weight in zip(drawn, weights / weights.max(initial=1e-9), strict=True)
        for question in moments.at(steps[step : step + 2], bounds[users[steps[step]] :][:2], weight)
    ]
    is_known, tails = np.ones(len(order), np.bool_), moments.of_absent_users(bounds)
    for question in tails:
        is_known[question.wanted] = False
    return Plan(cut, is_known, sorted(questions + tails, key=lambda question: question.position))


class _Moments(NamedTuple):
    log: Log
    times: Array  # ascending
    positions: Array
    baskets: Array
    cut: int
    random: np.random.Generator

    def at(self, step: Array, user: Array, weight: float) -> Iterator[Question]:
        """The step and its user are given by where their events start and end."""
        (start, end), (first, last) = step, user
        random, past, now = self.random, np.arange(first, start), self.log.times[start]
        question = Question(self.positions[start], now, PERSONAL, past, past, np.arange(start, end), weight)
        yield question
        if random.random() < PAUSED_SHARE:
            # Nobody else has been heard of for a day or much longer, as when a log has just been imported.
            latest, replayed = int(self.times.searchsorted(now - LONGEST_PAUSE)), len(self.times) - self.cut
            if latest > replayed and random.random() > IDLE_SHARE:
                yield question._replace(position=latest - int(random.integers(replayed)))
            else:
                yield question._replace(now=now + LONGEST_PAUSE)
        if end - start > USUAL_SEEDS and random.random() < SEEDED_SHARE:
            yield self._resumed(question)  # a log of orders never shows a user in the middle of one
        if len(past) and random.random() < NEWCOMER_SHARE:
            yield question._replace(given=past[len(past) - random.integers(min(len(past), USUAL_SEEDS)) :])
        if len(past) and random.random() < SEEDED_SHARE:
            yield self._seeded(question)
        basket = first + np.flatnonzero(self.baskets[first:last] == self.baskets[random.integers(start, end)])
        if len(basket) > 1 and random.random() < SEEDED_SHARE * min(len(basket) / 2, USUAL_SEEDS):
            opened, seeds = basket[0], 1 + random.integers(min(len(basket) - 1, USUAL_SEEDS))
            if self.positions[opened] >= self.cut:
                given, wanted = np.split(random.permutation(basket), [seeds])
                past = np.arange(first, opened)
                yield Question(self.positions[opened], self.log.times[opened], TOGETHER, past, given, wanted, weight)

    def of_absent_users(self, bounds: Array) -> list[Question]:
        """The replay shows no user who is back after longer than users stay away, and none at all without times.

        So the last events of some who left are held out, and foretold as if they came at the end.
        """
        log, random, lasts = self.log, self.random, bounds[1:] - 1
        gaps = np.delete(np.diff(log.times), lasts[:-1])
        longest = np.quantile(gaps[gaps > 0], 0.99) if (gaps > 0).any() else 0
        is_absent = (self.positions[lasts] < self.cut) & (log.times[lasts] <= self.times[-1] - longest)
        questions, room = [], TAIL_SHARE * len(self.times)
        for user in random.permutation(np.flatnonzero(is_absent & (np.diff(bounds) > 1)))[:MOST_TAILS]:
            first, end = bounds[user : user + 2]
            start = end - int(np.ceil(TAIL_SHARE * (end - first)))
            # A basket is not split if that can be helped: its items would foretell each other, and not the next visit.
            start = first + (log.times[first:end].searchsorted(log.times[start]) or start - first)
            if (room := room - (end - start)) >= 0:
                past, now = np.arange(first, start), self.times[-1] + LONGEST_PAUSE * random.integers(2)
                questions.append(Question(len(self.times), now, PERSONAL, past, past, np.arange(start, end), 1))
        weight = TAIL_WEIGHT * self._persistence(np.concatenate([bounds[:0], *(each.wanted for each in questions)]))
        seeded = [self._seeded(each) for each in questions if random.random() < 2 * SEEDED_SHARE]
        questions += [self._resumed(each) for each in questions if len(each.wanted) > USUAL_SEEDS] + seeded
        return [each._replace(weight=weight) for each in questions if weight]

    def _seeded(self, question: Question) -> Question:
        return question._replace(relation=SIMILAR, given=question.past[-1 - self.random.integers(USUAL_SEEDS) :])

    def _resumed(self, question: Question) -> Question:
        """With up to half of the basket taken, and mostly only a few items."""
        count = 1 + int(self.random.random() ** 2 * max(USUAL_SEEDS, len(question.wanted) // 2))
        taken, wanted = np.split(self.random.permutation(question.wanted), [count])
        past = np.append(question.past, taken)
        return question._replace(past=past, given=past, wanted=wanted, resumed=len(taken))

    def _persistence(self, events: Array) -> float:
        """From 0 to 1: how far their items are still taken in the replay. Old news is not, and teaches nothing."""
        if not len(events) or self.cut == len(self.times):
            return 0.0
        items, is_late = np.unique(self.log.tokens, return_inverse=True)[1], self.positions >= self.cut
        shares = np.bincount(items, is_late) / np.bincount(items)
        return float(min(1, np.median(shares[items[events]]) / is_late.mean()))
