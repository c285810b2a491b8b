"""Policies side by side on the same rounds."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from importlib.util import find_spec

from h2n.errors import InvalidInput
from h2n.evaluation.datasets import Dataset
from h2n.evaluation.policies import BASELINES, FOR_VECTORS, PRESETS, check_policy, new_player
from h2n.evaluation.protocol import World
from h2n.evaluation.results import Simulation
from h2n.evaluation.runner import Run, play
from h2n.evaluation.specs import parse_policy

Progress = Callable[[str, int, int], None]

USUAL_POLICIES = ("h2n", "outer-lin-ucb", "neural-ucb", "dot-product", "context-free", "most-popular", "random")
PROGRESS_EVERY = 100


def simulate(
    dataset: Dataset,
    policies: Sequence[str] | None = None,
    *,
    variant: str = "plain",
    rounds: int = 10_000,
    seeds: Sequence[int] = (0, 1, 2),
    delay: int = 0,
    click_scale: float | None = None,
    progress: Progress | None = None,
) -> Simulation:
    """Play each policy for `rounds` rounds on each seed.

    A policy is a name, with settings if any: `"h2n:alpha=0.3"`. `"all"` stands for every policy that can run.
    Rewards arrive `delay` rounds late. With `click_scale` a reward becomes a click, with chance reward times that
    scale. `progress` is called with the policy, the rounds played by all policies so far, and their total.
    """
    _check_options(rounds, seeds, delay, click_scale)
    specs = {spec: parse_policy(spec) for spec in _expand(policies, variant)}
    for name, settings in specs.values():
        check_policy(name, settings, raw=variant == "raw")
    runs: dict[str, list[Run]] = {spec: [] for spec in specs}
    played, total = 0, rounds * len(seeds) * len(specs)

    def count_round(*_: object) -> None:
        nonlocal played
        played += 1
        if progress is not None and (played % PROGRESS_EVERY == 0 or played % rounds == 0):
            progress(spec, played, total)

    for seed in seeds:
        world = World(dataset, variant, seed)
        for spec, (name, settings) in specs.items():
            player = new_player(name, world.shop, seed, settings)
            runs[spec].append(play(world, player, rounds, delay=delay, click_scale=click_scale, watch=count_round))
    options = {"variant": variant, "rounds": rounds, "seeds": list(seeds), "delay": delay, "click_scale": click_scale}
    return Simulation({"data": dataset.name, **options}, runs)


def _check_options(rounds: int, seeds: Sequence[int], delay: int, click_scale: float | None) -> None:
    if rounds < 1:
        raise InvalidInput("rounds", "must be 1 or more")
    if not isinstance(seeds, Sequence) or not seeds or min(seeds) < 0 or len(set(seeds)) < len(seeds):
        raise InvalidInput("seeds", "must be a list of distinct numbers from 0 up, such as [0, 1, 2]")
    if delay < 0:
        raise InvalidInput("delay", "must be 0 or more")
    if click_scale is not None and not 0 < click_scale <= 1:
        raise InvalidInput("click_scale", "must be above 0 and at most 1")


def _expand(policies: Sequence[str] | None, variant: str) -> list[str]:
    def able(names: Sequence[str]) -> list[str]:
        missing = () if find_spec("vowpalwabbit") else ("vowpal-wabbit",)
        return [name for name in names if name not in missing and not (variant == "raw" and name in FOR_VECTORS)]

    if not policies:
        return able(USUAL_POLICIES)
    specs = [policies] if isinstance(policies, str) else policies
    return [name for spec in specs for name in (able([*PRESETS, *BASELINES]) if spec == "all" else [spec])]
