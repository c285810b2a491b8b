"""Vowpal Wabbit's contextual bandit, through its own Python package."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import quote

import numpy as np

from h2n.errors import InvalidInput
from h2n.evaluation.policies.base import Pick
from h2n.evaluation.protocol import Shop, Turn


class VowpalWabbit:
    """`--cb_explore_adf` with `options`. The cost is minus the reward.

    Namespaces: U holds the user's features and, in the raw variant, V the user's id; I holds the item's features,
    C its categories and D its id. `namespaces` says which of the item's are sent. Examples are parsed once.
    """

    def __init__(
        self, shop: Shop, seed: int, *, options: str = "-q UI --squarecb --gamma_scale 30000", namespaces: str = "I"
    ) -> None:
        from vowpalwabbit import Workspace

        if not namespaces or set(namespaces) - set("ICD"):
            raise InvalidInput("vowpal-wabbit:namespaces", "must be some of the letters I, C and D")
        try:
            self.workspace = Workspace(f"--cb_explore_adf --quiet -b 22 --random_seed {seed} {options}")
        except RuntimeError as error:
            raise InvalidInput("vowpal-wabbit:options", f"were refused: {error}") from error
        self.user_lines, self.item_lines = _user_lines(shop), _item_lines(shop, namespaces)
        self._users = [self.workspace.example(line) for line in self.user_lines]
        self._items = [self.workspace.example(line) for line in self.item_lines]
        self._random = np.random.default_rng(seed)

    def probabilities(self, turn: Turn) -> list[float]:
        examples = [self._users[turn.user], *map(self._items.__getitem__, turn.candidates.tolist())]
        return list(self.workspace.predict(examples))

    def choose(self, turn: Turn) -> Pick:
        chances = self.probabilities(turn)
        totals = np.cumsum(chances)
        position = int(np.searchsorted(totals, self._random.random() * totals[-1], side="right"))
        return Pick(int(turn.candidates[position]), len(chances), chances[position])

    def learn(self, turn: Turn, pick: Pick, reward: float) -> None:
        # Given every candidate, it would divide the update's weight by their number, and earn far less.
        self.workspace.learn([self.user_lines[turn.user], f"0:{-reward}:{pick.memo} {self.item_lines[pick.item]}"])


def _user_lines(shop: Shop) -> list[str]:
    if not shop.raw:
        return [f"shared |U {cells}" for cells in _cells(shop.user_vectors.tolist(), standardise=False)]
    features = _cells([shop.user_features.get(user_id) for user_id in shop.user_ids], standardise=True)
    return [f"shared |U {cells} |V u{user}" for user, cells in enumerate(features)]


def _item_lines(shop: Shop, namespaces: str) -> list[str]:
    features = _cells([item.features for item in shop.items], standardise=shop.raw)
    lines = []
    for number, (item, cells) in enumerate(zip(shop.items, features, strict=True)):
        parts = {"I": cells, "C": " ".join(f"c{quote(path)}" for path in item.categories), "D": f"i{number}"}
        lines.append(" ".join(f"|{name} {parts[name]}" for name in namespaces))
    return lines


def _cells(records: Sequence[Any], *, standardise: bool) -> list[str]:
    """Each record as features. Raw numbers are standardised, as someone who tunes Vowpal Wabbit would do."""
    flat = [list(_leaves("f", record)) for record in records]
    columns = defaultdict(list)
    for name, number in (leaf for leaves in flat for leaf in leaves if standardise and leaf[1] is not None):
        columns[name].append(number)
    moments = {name: (np.mean(numbers), np.std(numbers) or 1) for name, numbers in columns.items()}

    def cell(name: str, number: float | None) -> str:
        mean, deviation = moments.get(name, (0, 1))
        return quote(name) if number is None else f"{quote(name)}:{(number - mean) / deviation:.6g}"

    return [" ".join(cell(*leaf) for leaf in leaves) for leaves in flat]


def _leaves(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """(name, number) for a magnitude and (name=value, None) for a label."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _leaves(f"{name}.{key}", inner)
    elif isinstance(value, list | tuple):
        for position, inner in enumerate(value):
            yield from _leaves(f"{name}.{position}" if isinstance(inner, float) else name, inner)
    elif isinstance(value, int | float) and not isinstance(value, bool) and not name.endswith(("_id", "_ids")):
        yield name, value
    elif value is not None:
        yield f"{name}={value}", None
