"""Which policies a run asks for, and which of them can play a task."""

from __future__ import annotations

from collections.abc import Sequence
from importlib.util import find_spec

from h2n.errors import InvalidInput
from h2n.evaluation.own_log.rivals import RIVALS
from h2n.evaluation.specs import parse_policy
from h2n.evaluation.tuning import check_bandit_settings, check_rival_settings

H2N, TOLD = "h2n", "ease-told"
POLICIES = (H2N, *RIVALS, TOLD)
NEEDS_ALS = "needs the implicit package: pip install 'h2n-bandit[als]'"


def rival_of(name: str) -> str:
    return "ease" if name == TOLD else name


def can_play(name: str, *, repeats: bool, shifted: bool) -> bool:
    return {"buy-again": repeats, TOLD: shifted}.get(name, True)


def has_als() -> bool:
    return find_spec("implicit") is not None


def choose_policies(asked: Sequence[str] | None, *, repeats: bool, shifted: bool) -> list[str]:
    """Every one that can run, if none is named. Refuses a mistake now, and not an hour into the run."""
    able = [name for name in POLICIES if can_play(name, repeats=repeats, shifted=shifted)]
    every = [name for name in able if name != "als" or has_als()]
    specs = list(dict.fromkeys(each for spec in asked or ["all"] for each in (every if spec == "all" else [spec])))
    for spec in specs:
        check_policy(spec)
        if (name := parse_policy(spec)[0]) not in able:
            need = "--variant shifted" if name == TOLD else "repeats to count; see --repeats"
            raise InvalidInput("policy", f"{name} needs {need}")
    return specs


def check_policy(spec: str) -> None:
    name, settings = parse_policy(spec)
    if name not in POLICIES:
        raise InvalidInput("policy", f"{name!r} is not one of {', '.join(POLICIES)}")
    if name == H2N:
        check_bandit_settings(settings)
        return
    if name == "als" and not has_als():
        raise InvalidInput("policy", f"als {NEEDS_ALS}")
    check_rival_settings(name, settings, RIVALS[rival_of(name)].ladders)
