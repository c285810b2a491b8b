"""The plain records that pass between a caller, the policy and the learner."""

import time as clock
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from h2n.schema.items import Item
from h2n.schema.objectives import Objective
from h2n.schema.pages import PERSONAL
from h2n.schema.rules import Rules


class Request(NamedTuple):
    """One call for a recommendation, already checked."""

    context: Any = None
    user_id: str | None = None
    k: int = 1
    candidates: Sequence[Item] | None = None
    only: Sequence[str] | None = None
    exclude: Sequence[str] | None = None
    categories: Sequence[str] | None = None
    debug: bool = False
    # Serve the first eligible ids of this list, not the model's choice: the holdout's policy.
    fixed_order: Sequence[str] | None = None
    # The user's events, as history/events.py lays them out.
    history: Any = None
    seed_items: Sequence[str] | None = None
    relation: str = "similar"
    base_scores: Mapping[str, float] | None = None
    placement: str | None = None
    explain: bool = False
    # By item id, this user's unrewarded showings that the snapshot has yet to count.
    uncounted_showings: Mapping[str, int] | None = None
    rules: Rules | None = None
    return_attributes: list[str] | bool | None = None
    # Serve these ids as they are given, known or not, whatever the filters and the rules say.
    baseline: Sequence[str] | None = None
    time: float | None = None  # to decide as at; None is now
    strategy: str = PERSONAL
    half_life_seconds: float | None = None
    # The items of the pages that it comes after.
    earlier: Sequence[str] = ()
    objective: Objective | None = None

    @property
    def keys(self) -> set[str]:
        """Those of the items' attributes that it names."""
        named = set() if self.rules is None else self.rules.keys
        return named | {self.objective.attribute} if self.objective and self.objective.attribute else named

    @property
    def now(self) -> float:
        return clock.time() if self.time is None else self.time


@dataclass(slots=True)
class Choice:
    """One recommended item.

    `probability` is the true chance of this item in this slot. `explored` marks a uniform draw. `score` is the number
    it was ordered by, in the units of rewards. `because` holds its reasons, and `attributes` the item's, if they
    were asked for. `item` is what gets learned, so it has no attributes.
    """

    id: str
    expected_reward: float
    probability: float
    explored: bool
    item: Item = field(repr=False, compare=False)
    score: float = 0.0
    because: list[dict[str, Any]] | None = None
    attributes: dict[str, Any] | None = None


@dataclass(slots=True)
class Decision:
    """The answer to one request: `items` in the order to show them. `warnings` say which rules had no effect."""

    items: list[Choice]
    selected_categories: list[str]
    model_version: int
    arms_scored: int
    eligible: int
    debug: dict[str, Any] | None = None
    trace: bytes = field(default=b"", repr=False, compare=False)
    history_items: int = 0
    _evidence: Sequence[Sequence[float]] = field(default=(), repr=False, compare=False)
    warnings: list[str] = field(default_factory=list)
    _earlier: Sequence[str] = field(default=(), repr=False, compare=False)
    _shown: "Shown | None" = field(default=None, repr=False, compare=False)
    _waits_as: int | None = field(default=None, repr=False, compare=False)
    _learned: bool = field(default=False, repr=False, compare=False)


@dataclass(slots=True)
class Shown:
    """The items that one round showed. They count in the covariance, and `trace` trains the category networks."""

    context: Any
    user_id: str | None
    items: Sequence[Item]
    trace: bytes = b""
    time: float | None = None
    # For each item, its row of `Decision._evidence`: what was known of it when it was chosen.
    evidence: Sequence[Sequence[float]] = ()
    placement: str | None = None
    # Each item's slot, from 0. Empty if they are not known.
    slots: Sequence[int] = ()

    def labels(self, rewards: Mapping[str, float], default: float | None) -> "list[Label]":
        """Of the items that have a reward, by id or by default."""
        return [
            Label(self.context, self.user_id, item, reward, self.time, False, evidence, self.placement, slot)
            for item, evidence, slot in zip(self.items, self.evidence, self.slots, strict=True)
            if (reward := rewards.get(item.id, default)) is not None
        ]


@dataclass(slots=True)
class Label:
    """The final reward of one shown item, within `reward_range`."""

    context: Any
    user_id: str | None
    item: Item
    reward: float
    time: float | None = None
    # From a log of positives only, or a negative sampled to go with one. It ranks items, and says nothing of rates.
    implicit: bool = False
    # As it was when the item was chosen, so that it has not seen this label.
    evidence: Sequence[float] = ()
    placement: str | None = None
    slot: int | None = None
    # From a log of ratings. Its user picked the item, so it tells of their taste and not of what a showing earns.
    is_rating: bool = False
