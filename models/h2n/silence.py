"""Whether a shown item that got no reward was a miss, judged by the rewards that a caller reports.

Many callers report only clicks. A model that heard nothing else would learn that every item succeeds.
"""

from collections.abc import Iterable, Sequence
from heapq import nlargest
from typing import NamedTuple

from h2n.records import Label, Shown

# Fewer rewards could be the first of many ratings, and fewer slots without one could still be waiting for theirs.
_EVIDENCE = 20
# Rewards count less with age, so that about the last thousand decide.
_KEPT_PER_REWARD = 0.999
# A stray value, as from a test call, must not undo the verdict.
_LEAST_SHARE = 0.99
_MOST_VALUES = 8
# A later success is learned beside its miss. That lowers all rates a little, and keeps their order.
_WAITING_ROUNDS = 64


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
        successes = nlargest(2, (weight for value, weight in self.values if value > silence))
        return sum(successes) >= _LEAST_SHARE * self.weight

    def silence_is_miss(self, silence: float) -> bool:
        return min(round(self.weight), self.unanswered) >= _EVIDENCE and self.has_only_successes(silence)


class Silence:
    """The library's rounds whose silent items will be misses. It has no timer, so later rounds end their wait."""

    def __init__(self, reward: float) -> None:
        self.reward, self.feedback = reward, Feedback()
        self.waiting: dict[int, list[Label]] = {}
        self.rounds = 0

    def note_round(self, shown: Shown) -> int | None:
        """Returns the number under which it waits, if silence is a miss."""
        self.feedback, self.rounds = self.feedback.after((), len(shown.items)), self.rounds + 1
        if not self.feedback.silence_is_miss(self.reward):
            return None
        self.waiting[self.rounds] = shown.labels({}, self.reward)
        return self.rounds

    def overdue(self) -> list[Label]:
        return self.waiting.pop(self.rounds - _WAITING_ROUNDS, [])

    def answer(self, number: int | None, labels: list[Label]) -> tuple[list[Label], list[Label]]:
        """Takes the reported labels of a round. Returns those that are news, and the misses of its other items."""
        self.feedback = self.feedback.after((label.reward for label in labels), 0)
        if number is None:
            return labels, []
        if (misses := self.waiting.pop(number, None)) is None:
            return [label for label in labels if label.reward != self.reward], []
        answered = {label.item.id for label in labels}
        return labels, [miss for miss in misses if miss.item.id not in answered]
