"""Whether a shown item that got no reward was a miss, judged by the rewards that a caller reports.

Many callers report only clicks. A model that heard nothing else would learn that every item succeeds.
"""

from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import NamedTuple

from h2n.schema.records import Label, Shown

# Fewer rewards could be the first of many ratings, and fewer slots without one could still be waiting for theirs.
_EVIDENCE = 20
# Rewards count less with age, so that about the last thousand decide.
_KEPT_PER_REWARD = 0.999
# A stray value, as from a test call, must not undo the verdict.
_LEAST_SHARE = 0.99
_MOST_VALUES = 8
# A later success is learned beside its miss. That lowers all rates a little, and keeps their order.
_WAITING_ROUNDS = 64
_MOST_KEPT_SLOTS = 10_000


class Feedback(NamedTuple):
    """`values` are the commonest rewards with their weights, and `weight` is that of all rewards."""

    values: Sequence[tuple[float, float]] = ()
    weight: float = 0.0
    unanswered: int = 0  # slots shown, less rewards

    def after(self, rewards: Iterable[float], shown: int) -> "Feedback":
        values, weight, unanswered = dict(self.values), self.weight, self.unanswered + shown
        for reward in rewards:
            values = {value: _KEPT_PER_REWARD * own for value, own in values.items()}
            if reward not in values and len(values) == _MOST_VALUES:
                del values[min(values, key=values.__getitem__)]
            values[reward] = values.get(reward, 0.0) + 1
            weight, unanswered = _KEPT_PER_REWARD * weight + 1, unanswered - 1
        return Feedback(list(values.items()), weight, max(0, unanswered))

    def has_only_successes(self, silence: float) -> bool:
        """Whether the rewards, if any, have one or two values, both above that of silence."""
        successes = sorted([weight for value, weight in self.values if value > silence])[-2:]
        return sum(successes) >= _LEAST_SHARE * self.weight

    def silence_is_miss(self, silence: float) -> bool:
        return min(round(self.weight), self.unanswered) >= _EVIDENCE and self.has_only_successes(silence)


class Silence:
    """The library's rounds whose labels wait. It has no timer, so later rounds end their wait.

    Successes wait with the misses, or whatever is shown just now would seem to succeed every time. Before the verdict
    they are learned at once, so the misses of that time are kept, to be learned if it comes.
    """

    def __init__(self, reward: float) -> None:
        self.reward, self.feedback = reward, Feedback()
        self.waiting: dict[int, list[Label]] = {}  # by the round's number
        self.rounds = self.last_closed = 0

    def note_round(self, shown: Shown) -> int | None:
        """Returns the number under which it waits, if silence may be a miss."""
        self.feedback, self.rounds = self.feedback.after((), len(shown.items)), self.rounds + 1
        if not (self.feedback.weight and self.feedback.has_only_successes(self.reward)):
            return None
        self.waiting[self.rounds] = shown.labels({}, self.reward)
        if len(self.waiting) > max(_WAITING_ROUNDS + 1, _MOST_KEPT_SLOTS // len(shown.items)):
            del self.waiting[next(iter(self.waiting))]
        return self.rounds

    def overdue(self) -> list[Label]:
        is_miss = self.waiting and self.feedback.silence_is_miss(self.reward)
        return self._close(self.rounds - _WAITING_ROUNDS) if is_miss else []

    def answer(self, number: int | None, reported: list[Label]) -> list[Label]:
        """Takes the labels that a caller gives a round, and returns those that are to be learned now."""
        was_miss = self.feedback.silence_is_miss(self.reward)
        self.feedback = self.feedback.after((label.reward for label in reported), 0)
        if number in self.waiting:
            answered = {label.item.id for label in reported}
            silent = [label for label in self.waiting[number] if label.item.id not in answered]
            self.waiting[number], reported = (silent + reported, []) if was_miss else (silent, reported)
        elif number is not None and number <= self.last_closed:
            reported = [label for label in reported if label.reward != self.reward]
        if was_miss and not self.feedback.silence_is_miss(self.reward):
            return self._close(self.rounds) + reported
        if not self.feedback.has_only_successes(self.reward):
            self.waiting.clear()
        return reported

    def _close(self, last: int) -> list[Label]:
        self.last_closed = max(self.last_closed, last)
        closed = list(takewhile(lambda number: number <= last, self.waiting))
        return [label for number in closed for label in self.waiting.pop(number)]
