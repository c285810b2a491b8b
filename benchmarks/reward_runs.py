"""Simulations for the results page. Each is kept on disk, so that none runs twice."""

from __future__ import annotations

import hashlib
import json
import sys
from dataclasses import asdict, dataclass, field, replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from h2n.evaluation.datasets import Dataset
from h2n.evaluation.policies import new_player
from h2n.evaluation.policies.bandit import BanditPlayer
from h2n.evaluation.policies.base import Pick
from h2n.evaluation.protocol import Payoff, Turn, World
from h2n.evaluation.readers import read_dataset
from h2n.evaluation.runner import Run, play

SEEDS = (0, 1, 2)
SHORT_ROUNDS = 4000  # for the studies that change one thing at a time
WARM, MOST_WARM_PAIRS = "h2n, warm-started", 100_000


@dataclass(frozen=True)
class Trial:
    data: str
    variant: str
    policy: str
    settings: dict[str, Any] = field(default_factory=dict)
    seed: int = 0
    rounds: int = 10_000
    delay: int = 0
    click_scale: float | None = None


@dataclass(frozen=True)
class Lab:
    data_folder: Path
    cache_folder: Path
    seconds: dict[Path, float] = field(default_factory=dict)  # of every run asked for

    def world(self, trial: Trial) -> World:
        return _world(self.data_folder / trial.data, trial.variant, trial.seed)

    def run(self, trial: Trial) -> Run:
        kept = self.record(trial)
        return Run(kept["rewards"], kept["regrets"], float(kept["arms_scored"]), float(kept["seconds"]))

    def runs(self, trial: Trial) -> list[Run]:
        return [self.run(replace(trial, seed=seed)) for seed in SEEDS]

    def records(self, trial: Trial) -> list[dict[str, Any]]:
        return [self.record(replace(trial, seed=seed)) for seed in SEEDS]

    def record(self, trial: Trial) -> dict[str, Any]:
        """The fields of the trial's `Run`, and for the `paper` preset what its category level did."""
        digest = hashlib.sha256(json.dumps(asdict(trial), sort_keys=True).encode()).hexdigest()[:16]
        path = self.cache_folder / f"{trial.policy}-{trial.data}-{trial.variant}-run-{digest}.npz"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            unfinished = path.with_suffix(".partial.npz")
            np.savez_compressed(unfinished, **self._play(trial))
            unfinished.replace(path)
        with np.load(path) as kept:
            self.seconds[path] = float(kept["seconds"])
            return dict(kept)

    def _play(self, trial: Trial) -> dict[str, Any]:
        world = self.world(trial)
        probe = _Probe(world) if trial.policy == "h2n-paper" else None
        settings = trial.settings | ({"debug": True} if probe else {})
        player = (
            _warm_started(world) if trial.policy == WARM else new_player(trial.policy, world.shop, trial.seed, settings)
        )
        run = play(world, player, trial.rounds, delay=trial.delay, click_scale=trial.click_scale, watch=probe)
        print(f"{run.mean_reward:.4f} {run.seconds:6.1f} s  {trial}", file=sys.stderr, flush=True)
        return asdict(run) | (probe.findings if probe else {})


def _warm_started(world: World) -> BanditPlayer:
    """Given the first half as a log of positives, which is what `most-popular` knows."""
    shop, pairs = world.shop, np.random.default_rng(world.seed).permutation(world.known_pairs())[:MOST_WARM_PAIRS]
    player = BanditPlayer(shop, world.seed)
    player.bandit.fit(
        {"user_id": (name := shop.user_ids[user]), "context": shop.user_features.get(name), "item": shop.items[item].id}
        for user, item in pairs.tolist()
    )
    return player


class _Probe:
    """Each round's exploration scores, and whether the kept categories, or as many at random, hold a best arm."""

    def __init__(self, world: World) -> None:
        self._membership = world.shop.membership
        self._numbers = {name: number for number, name in enumerate(world.shop.categories)}
        self._random = np.random.default_rng(world.seed)
        self.findings = {"exploration": [], "survived": [], "by_chance": [], "sizes": self._membership.sum(axis=1)}

    def __call__(self, turn: Turn, payoff: Payoff, pick: Pick) -> None:
        scores = {self._numbers[each["name"]]: each for each in pick.memo.debug["categories"] if each["level"] == 1}
        exploration = np.full(len(self._numbers), np.nan, dtype=np.float32)
        exploration[list(scores)] = [score["exploration"] for score in scores.values()]
        self.findings["exploration"].append(exploration)
        if payoff.best > 0:
            best = turn.candidates[payoff.rewards[turn.candidates] == payoff.best]
            holds_best = self._membership[:, best].any(axis=1)
            kept = [number for number, score in scores.items() if score["selected"]]
            self.findings["survived"].append(holds_best[kept].any())
            self.findings["by_chance"].append(self._random.choice(holds_best, len(kept), replace=False).any())


@cache
def _dataset(folder: Path) -> Dataset:
    return read_dataset(folder)


@lru_cache(maxsize=6)
def _world(folder: Path, variant: str, seed: int) -> World:
    return World(_dataset(folder), variant, seed)
