"""The rounds of a simulation. Half of the pairs make the features and the other half pay, so nothing leaks."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from h2n.errors import InvalidInput
from h2n.evaluation.arrays import Floats, Ints
from h2n.evaluation.datasets import Dataset
from h2n.schema.items import Item

VARIANTS = ("plain", "rotated", "raw")
RANK = 20


@dataclass(frozen=True, eq=False)
class Shop:
    """All that a policy may know before the first round. Items and users are numbered from 0.

    With vectors, a policy gets them, item ids and categories, and must not tell users apart in any other way.
    In the raw variant there are no vectors; it gets the JSON features and the user's id.
    """

    items: Sequence[Item]
    user_ids: Sequence[str]
    user_features: Mapping[str, Mapping[str, Any]]
    user_vectors: Floats  # [users, rank]; rank 0 in the raw variant
    item_vectors: Floats  # [items, rank]
    popularity: Floats  # [items], summed reward in the first half: for the most-popular rule alone

    @property
    def raw(self) -> bool:
        return self.item_vectors.size == 0

    @cached_property
    def categories(self) -> list[str]:
        """The category paths in use. The empty path stands for items that have none."""
        return sorted({path for item in self.items for path in item.categories or [""]})

    @cached_property
    def membership(self) -> NDArray[np.bool_]:
        """[categories, items], true where the item belongs."""
        numbers = {path: number for number, path in enumerate(self.categories)}
        membership = np.zeros((len(numbers), len(self.items)), dtype=bool)
        for column, item in enumerate(self.items):
            membership[[numbers[path] for path in item.categories or [""]], column] = True
        return membership


@dataclass(frozen=True, eq=False)
class Turn:
    user: int
    candidates: Ints
    excluded: Ints | None  # the rest of the catalogue, when the candidates are nearly all of it


@dataclass(frozen=True, eq=False)
class Payoff:
    """What each item pays in one round. Only the runner sees it."""

    rewards: Floats  # [items]; overwritten by the next round
    best: float
    luck: float  # uniform in [0, 1): decides the click when rewards are thinned


class World:
    """One seed's split of a data set, and the rounds drawn from it. They do not depend on the policy or the variant."""

    def __init__(self, dataset: Dataset, variant: str = "plain", seed: int = 0) -> None:
        if variant not in VARIANTS:
            raise InvalidInput("variant", f"must be one of {', '.join(VARIANTS)}")
        self.seed = seed
        self._sample_size = dataset.candidates
        split, self._rounds_seed = np.random.SeedSequence(seed).spawn(2)
        random = np.random.default_rng(split)
        first = random.permutation(len(dataset.pair_users)) < len(dataset.pair_users) // 2
        self._known = _Half(dataset, np.flatnonzero(first))
        self._hidden = _Half(dataset, np.flatnonzero(~first))
        user_vectors, item_vectors = self._known.factors(0 if variant == "raw" else RANK, random)
        if variant == "rotated":
            rank = item_vectors.shape[1]
            rotation, triangle = np.linalg.qr(random.standard_normal((rank, rank)))
            item_vectors = item_vectors @ (rotation * np.sign(np.diag(triangle)))
        items = dataset.items
        if variant != "raw":
            items = [replace(item, features=vector) for item, vector in zip(items, item_vectors.tolist(), strict=True)]
        self.shop = Shop(
            items,
            dataset.user_ids,
            dataset.user_features if variant == "raw" else {},
            user_vectors.astype(np.float32),
            item_vectors.astype(np.float32),
            self._known.transposed_times(np.ones(len(dataset.user_ids))),
        )

    def rounds(self, count: int) -> Iterator[tuple[Turn, Payoff]]:
        random = np.random.default_rng(self._rounds_seed)
        size = len(self.shop.items)
        users = np.flatnonzero(np.diff(self._known.starts) < size)
        rewards = np.zeros(size)
        for _ in range(count):
            user = int(users[random.integers(len(users))])
            known, _ = self._known.of(user)
            paying, amounts = self._hidden.of(user)
            eligible = np.ones(size, dtype=bool)
            eligible[known] = False
            candidates = np.flatnonzero(eligible)
            rewards[paying] = amounts
            if self._sample_size is None or len(candidates) <= self._sample_size:
                turn, best = Turn(user, candidates, known), amounts.max(initial=0)
            else:
                candidates = random.choice(candidates, self._sample_size, replace=False)
                turn, best = Turn(user, candidates, None), rewards[candidates].max()
            yield turn, Payoff(rewards, float(best), random.random())
            rewards[paying] = 0


class _Half:
    """A sparse user-by-item matrix of rewards."""

    def __init__(self, dataset: Dataset, pairs: Ints) -> None:
        pairs = pairs[np.argsort(dataset.pair_users[pairs], kind="stable")]
        self.users, self.items = dataset.pair_users[pairs], dataset.pair_items[pairs]
        self.rewards = dataset.pair_rewards[pairs]
        self.shape = len(dataset.user_ids), len(dataset.items)
        self.starts = np.searchsorted(self.users, np.arange(self.shape[0] + 1))

    def of(self, user: int) -> tuple[Ints, Floats]:
        span = slice(self.starts[user], self.starts[user + 1])
        return self.items[span], self.rewards[span]

    def times(self, vector: Floats) -> Floats:
        return np.bincount(self.users, self.rewards * vector[self.items], self.shape[0]).astype(np.float64)

    def transposed_times(self, vector: Floats) -> Floats:
        return np.bincount(self.items, self.rewards * vector[self.users], self.shape[1]).astype(np.float64)

    def factors(self, rank: int, random: np.random.Generator) -> tuple[Floats, Floats]:
        """A truncated SVD by Lanczos iteration. Each side gets the root of the singular values, then unit scale."""
        users, items = self.shape
        rank = min(rank, users, items)
        if rank == 0:
            return np.zeros((users, 0)), np.zeros((items, 0))
        basis = np.zeros((min(users, 6 * rank), users))
        images = np.zeros_like(basis)
        vector: Floats = np.zeros(users)
        for step in range(len(basis)):
            # The faint noise starts the basis, and carries it on when the matrix has run out of rank.
            vector = vector + 1e-9 * random.standard_normal(users)
            for _ in range(2):
                vector -= basis[:step].T @ (basis[:step] @ vector)
            basis[step] = vector / np.linalg.norm(vector)
            vector = images[step] = self.times(self.transposed_times(basis[step]))
        squares, mixes = np.linalg.eigh(basis @ images.T)
        left = basis.T @ mixes[:, ::-1][:, :rank]
        left *= np.where(left.sum(axis=0) < 0, -1, 1)
        roots = np.maximum(squares[::-1][:rank], 1e-12) ** 0.25
        right = np.stack([self.transposed_times(column) for column in left.T], axis=1)
        return _unit_scale(left * roots), _unit_scale(right / roots)


def _unit_scale(vectors: Floats) -> Floats:
    return vectors / (float(np.sqrt((vectors**2).sum(axis=1).mean())) or 1.0)
