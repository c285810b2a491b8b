"""What a simulated policy must do."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from h2n.evaluation.arrays import Floats
from h2n.evaluation.protocol import Turn


@dataclass(frozen=True, eq=False)
class Pick:
    item: int
    arms_scored: int
    memo: Any = None  # whatever the policy needs again when the reward comes


class Player(Protocol):
    def choose(self, turn: Turn) -> Pick: ...

    def learn(self, turn: Turn, pick: Pick, reward: float) -> None: ...


def best_pick(
    turn: Turn, scores: Floats, random: np.random.Generator, memo: Callable[[int], Any] | None = None
) -> Pick:
    """The candidate with the highest score, with ties broken at random. `memo` is given its position."""
    tied = np.flatnonzero(scores == scores.max())
    if len(tied) == 0:
        raise FloatingPointError("a policy's scores are not numbers: its training diverged")
    best = int(tied[0] if len(tied) == 1 else random.choice(tied))
    return Pick(int(turn.candidates[best]), len(scores), memo(best) if memo else None)
