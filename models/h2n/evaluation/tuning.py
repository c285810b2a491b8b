"""A policy's settings: checking those that are given, and tuning a rival's others on a validation split."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

from h2n.errors import InvalidInput
from h2n.schema.settings import Settings

# A smaller gain is noise, and following it would cost another fit.
_LEAST_GAIN = 1.002


def climb(ladders: Mapping[str, Sequence[float]], score: Callable[[dict[str, float]], float]) -> dict[str, float]:
    """From the middle of each ladder, step along one at a time for as long as any step helps.

    This reaches further than a grid of the same cost, and logs differ too much for one small grid.
    """
    rungs = list(ladders.values())

    def settings(places: tuple[int, ...]) -> dict[str, float]:
        return {name: ladders[name][place] for name, place in zip(ladders, places, strict=True)}

    @cache
    def height(places: tuple[int, ...]) -> float:
        return score(settings(places))

    best, before = tuple(len(ladder) // 2 for ladder in rungs), None
    while best != before:
        before = best
        for axis, ladder in enumerate(rungs):
            for step in (1, -1):
                while 0 <= best[axis] + step < len(ladder):
                    beside = (*best[:axis], best[axis] + step, *best[axis + 1 :])
                    if height(beside) <= _LEAST_GAIN * height(best):
                        break
                    best = beside
    return settings(best)


def check_bandit_settings(settings: Mapping[str, Any]) -> None:
    Settings.from_dict({key: value for key, value in settings.items() if key != "device"})


def check_rival_settings(name: str, settings: Mapping[str, Any], ladders: Mapping[str, Sequence[float]]) -> None:
    for key, value in settings.items():
        if key not in ladders:
            raise InvalidInput(f"{name}:{key}", f"is unknown; {name} takes {', '.join(ladders)}")
        whole, may_be_zero = key in ("neighbours", "factors", "reach"), 0 in ladders[key]
        if type(value) not in ((int,) if whole else (int, float)) or not math.isfinite(value):
            raise InvalidInput(f"{name}:{key}", "must be a whole number" if whole else "must be a number")
        if value < 0 or (value == 0 and not may_be_zero):
            raise InvalidInput(f"{name}:{key}", "must be 0 or more" if may_be_zero else "must be above 0")
