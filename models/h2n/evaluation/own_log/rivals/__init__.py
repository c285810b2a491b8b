"""The standard recommenders, by name, and the values among which each is tuned."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from h2n.evaluation.own_log.rivals.als import ALS
from h2n.evaluation.own_log.rivals.base import BatchModel
from h2n.evaluation.own_log.rivals.counts import Bestsellers, BuyAgain
from h2n.evaluation.own_log.rivals.ease import EASE
from h2n.evaluation.own_log.rivals.knn import ItemKNN


class Rival(NamedTuple):
    """Tuning starts from the middle of each ladder."""

    fit: Callable[..., BatchModel]
    ladders: Mapping[str, Sequence[float]]


RIVALS = {
    "bestsellers": Rival(Bestsellers, {"decay": (0, 1, 4, 16, 64)}),
    "buy-again": Rival(BuyAgain, {"decay": (0, 0.5, 1, 2, 4, 8, 16), "popularity": (0, 0.05, 0.1, 0.2, 0.4)}),
    "item-knn": Rival(ItemKNN, {"neighbours": (10, 30, 100, 300, 1000), "shrink": (0, 3, 10, 30, 100, 300, 1000)}),
    "ease": Rival(EASE, {"ridge": (5, 10, 25, 50, 100, 200, 400, 800, 1600, 3200, 10_000)}),
    "als": Rival(
        ALS,
        {
            "regularization": (0.1, 3, 10, 30, 60, 100, 300),
            "alpha": (1, 2, 4, 10, 30),
            "factors": (16, 32, 64, 128, 256),
        },
    ),
}
