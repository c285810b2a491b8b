"""Plays one policy through one world."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from h2n.evaluation.arrays import Floats
from h2n.evaluation.policies.base import Pick, Player
from h2n.evaluation.protocol import Payoff, Turn, World


@dataclass(frozen=True, eq=False)
class Run:
    rewards: Floats  # [rounds]; with thinning, the chance of a click
    regrets: Floats  # [rounds], against the round's best candidate
    arms_scored: float  # mean per round
    seconds: float  # processor time spent choosing and learning

    @property
    def mean_reward(self) -> float:
        return float(self.rewards.mean())


def play(
    world: World,
    player: Player,
    rounds: int = 10_000,
    *,
    delay: int = 0,
    click_scale: float | None = None,
    watch: Callable[[Turn, Payoff, Pick], None] | None = None,
) -> Run:
    """A reward arrives `delay` rounds late. With `click_scale` it is a click, with chance reward times that scale."""
    rewards, best = np.zeros(rounds), np.zeros(rounds)
    waiting: deque[tuple[Turn, Pick, float]] = deque()
    arms_scored, seconds = 0, 0.0
    for number, (turn, payoff) in enumerate(world.rounds(rounds)):
        started = time.process_time()
        pick = player.choose(turn)
        reward = rewards[number] = float(payoff.rewards[pick.item])
        waiting.append((turn, pick, reward if click_scale is None else float(payoff.luck < reward * click_scale)))
        if len(waiting) > delay:
            player.learn(*waiting.popleft())
        seconds += time.process_time() - started
        best[number] = payoff.best
        arms_scored += pick.arms_scored
        if watch is not None:
            watch(turn, payoff, pick)
    scale = 1.0 if click_scale is None else click_scale
    return Run(rewards * scale, (best - rewards) * scale, arms_scored / rounds, seconds)
