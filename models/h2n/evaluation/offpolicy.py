"""Scores a policy on logged rounds, and says which rounds it had to leave out."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

from h2n.errors import H2NError
from h2n.evaluation.estimators import MIN_UNITS, Estimates, estimate
from h2n.schema.items import Item
from h2n.schema.records import Request

TOLERATED_SHARE = 0.2
TOLERATED_DRIFT = 0.05


class Slot(NamedTuple):
    item: Item
    probability: float | None
    label: float | None
    seen: bool = True


@dataclass(frozen=True, slots=True)
class LoggedRound:
    request: Request
    slots: Sequence[Slot]
    time: float | None = None
    eligible: int | None = None
    holdout: bool = False
    implicit: bool = False
    history_items: int | None = None

    @property
    def flaw(self) -> str | None:
        """Why no policy can be scored on it."""
        if self.holdout:
            return "served by the holdout, which never explores"
        if all(slot.label is None for slot in self.slots):
            return "without a final reward"
        if any(slot.probability is None for slot in self.slots):
            return "without probabilities"
        return None

    @property
    def has_caps(self) -> bool:
        rules = self.request.rules
        return rules is not None and any(cap < self.request.k for cap in (rules.max_per or {}).values())

    def differs_from(self, eligible: int) -> bool:
        """Whether it had a number of eligible items that is far from this one."""
        return self.eligible is not None and abs(eligible - self.eligible) > TOLERATED_DRIFT * self.eligible


class Answer(NamedTuple):
    """What a policy would have done in a round. Each list has an entry per slot."""

    chances: Sequence[float]  # of the logged item
    predictions: Sequence[float]  # expected reward of the logged item
    own_predictions: Sequence[float]  # expected reward of the policy's own item
    eligible: int


class Target(Protocol):
    warnings: Sequence[str] = ()

    def answer(self, logged: LoggedRound) -> Answer:
        """Called once for each scored round, oldest first. The answer must not depend on this round's labels."""

    def was_trained_on(self, logged: LoggedRound) -> bool: ...

    def flaw(self, logged: LoggedRound) -> str | None:
        """Why this policy cannot be scored on it, though another could."""
        return None


@dataclass(frozen=True)
class Evaluation:
    estimates: Estimates
    rounds: int
    left_out: dict[str, int]  # rounds, by reason


def evaluate(
    log: Sequence[LoggedRound],
    target: Target,
    *,
    include_trained: bool = False,
    progress: Callable[[float], None] | None = None,
) -> Evaluation:
    left_out: Counter[str] = Counter()
    scored = []
    for logged in log:
        familiar = not include_trained and target.was_trained_on(logged)
        if flaw := logged.flaw or ("that the model was trained on" if familiar else target.flaw(logged)):
            left_out[flaw] += 1
        else:
            scored.append(logged)
    if not scored:
        reasons = "; ".join(f"{count:,} {flaw}" for flaw, count in left_out.items()) or "it is empty"
        raise H2NError(f"No round of the log can be scored: {reasons}.")

    rows, changed = [], 0
    for number, (logged, unit) in enumerate(zip(scored, _units(scored), strict=True)):
        answer = target.answer(logged)
        changed += logged.differs_from(answer.eligible)
        columns = zip(logged.slots, answer.chances, answer.predictions, answer.own_predictions, strict=True)
        rows += [(slot.label, slot.probability, *rest, unit) for slot, *rest in columns if slot.label is not None]
        if progress is not None:
            progress(number / len(scored))
    rewards, probabilities, chances, predictions, own_predictions, units = zip(*rows, strict=True)
    found = estimate(
        rewards, probabilities, chances, predictions=predictions, target_predictions=own_predictions, units=units
    )
    warnings = [*found.warnings, *target.warnings, *_silence_warning(log), *_caps_warning(scored)]
    if familiar_count := sum(map(target.was_trained_on, scored)):
        warnings.append(f"The model was trained on {familiar_count:,} of these rounds, so the estimates flatter it.")
    if changed > TOLERATED_SHARE * len(scored):
        warnings.append(
            f"In {changed / len(scored):.0%} of the rounds the number of eligible items was not what it is now. "
            "The policy chooses from the present catalogue; score a shorter, more recent span."
        )
    return Evaluation(replace(found, warnings=tuple(warnings)), len(scored), dict(left_out))


def _units(rounds: Sequence[LoggedRound]) -> list[int]:
    """Users if there are enough of them to measure a variance, and otherwise rounds."""
    by_user = len({logged.request.user_id for logged in rounds}) >= MIN_UNITS
    numbers: dict[str | int, int] = {}
    keys = ((by_user and logged.request.user_id) or number for number, logged in enumerate(rounds))
    return [numbers.setdefault(key, len(numbers)) for key in keys]


def _caps_warning(scored: Sequence[LoggedRound]) -> list[str]:
    if not (capped := sum(logged.has_caps for logged in scored)):
        return []
    return [
        f"{capped:,} of these rounds ran under max_per, where a slot draws only among the items that fit beside the "
        "others. The log says nothing of a policy's other choices, so check that the mean weight is near 1."
    ]


def _silence_warning(log: Sequence[LoggedRound]) -> list[str]:
    silent = [slot.label is None for logged in log for slot in logged.slots if slot.seen]
    if sum(silent) <= TOLERATED_SHARE * len(silent):
        return []
    return [
        f"{sum(silent) / len(silent):.0%} of the shown items have no final reward and are left out. If only successes "
        "are reported, that inflates every estimate: score a span whose misses have labels."
    ]
