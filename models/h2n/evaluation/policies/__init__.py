"""The policies that a simulation can play, by name."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Mapping
from importlib.util import find_spec
from typing import Any

from h2n.errors import InvalidInput
from h2n.evaluation.policies import kernel, linear, neural, rules
from h2n.evaluation.policies.base import Player
from h2n.evaluation.policies.vowpal import VowpalWabbit
from h2n.evaluation.protocol import Shop

PRESETS = {"h2n": "default", "h2n-paper": "paper"}
FOR_ANY_VARIANT: dict[str, Callable[..., Player]] = {
    "random": rules.Random,
    "most-popular": rules.MostPopular,
    "context-free": rules.ContextFree,
    "vowpal-wabbit": VowpalWabbit,
}
FOR_VECTORS: dict[str, Callable[..., Player]] = {
    "dot-product": rules.DotProduct,
    "outer-lin-ucb": linear.OuterLinUCB,
    "lin-ucb": linear.LinUCB,
    "lin-ucb-category": linear.LinUCBCategory,
    "kernel-ucb": kernel.KernelUCB,
    "kernel-ucb-ind": kernel.KernelUCBInd,
    "kmtl-ucb": kernel.KMTLUCB,
    "neural-ucb": neural.NeuralUCB,
    "neural-ucb-category": neural.NeuralUCBCategory,
    "neural-ts": neural.NeuralTS,
    "ee-net": neural.EENet,
}
BASELINES = FOR_ANY_VARIANT | FOR_VECTORS

_KINDS: dict[str, tuple[tuple[type, ...], str]] = {
    "float": ((int, float), "a number"),
    "int": ((int,), "a whole number"),
    "str": ((str,), "text"),
}


def check_policy(name: str, settings: Mapping[str, Any], *, raw: bool) -> None:
    """Refuses a mistake before the first run, and not an hour into the last."""
    if name in PRESETS:
        from h2n.schema.settings import Settings

        Settings.from_dict({"preset": PRESETS[name], **{key: settings[key] for key in settings.keys() - {"device"}}})
        return
    if name not in BASELINES:
        raise InvalidInput("policy", f"{name!r} is not one of {', '.join([*PRESETS, *BASELINES])}")
    if raw and name in FOR_VECTORS:
        raise InvalidInput("policy", f"{name} needs vectors, which the raw variant does not have")
    if name == "vowpal-wabbit" and not find_spec("vowpalwabbit"):
        raise InvalidInput("policy", "vowpal-wabbit is not installed: pip install 'h2n-bandit[bench]'")
    known = dict(list(inspect.signature(BASELINES[name]).parameters.items())[2:])
    for key, value in settings.items():
        if key not in known:
            raise InvalidInput(f"{name}:{key}", f"is unknown; {name} takes {', '.join(known) or 'no settings'}")
        kinds, description = _KINDS[known[key].annotation]
        if type(value) not in kinds or (kinds != (str,) and not math.isfinite(value)):
            raise InvalidInput(f"{name}:{key}", f"must be {description}")
        if kinds != (str,) and key != "prior" and (value < 0 if key == "alpha" else value <= 0):
            raise InvalidInput(f"{name}:{key}", "must be 0 or more" if key == "alpha" else "must be above 0")


def new_player(name: str, shop: Shop, seed: int, settings: Mapping[str, Any]) -> Player:
    if name in PRESETS:
        from h2n.evaluation.policies.bandit import BanditPlayer  # the only policy that needs torch

        return BanditPlayer(shop, seed, **{"preset": PRESETS[name], **settings})
    return BASELINES[name](shop, seed, **settings)
