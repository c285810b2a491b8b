"""Who rated or bought what: the input of a simulation."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from h2n.errors import InvalidInput
from h2n.evaluation.arrays import Floats, Ints
from h2n.schema.checks import Limits, check_id, check_item
from h2n.schema.items import Item


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Distinct user-item pairs with a reward in [0, 1]. Build one with `from_rows` or `read_dataset`."""

    name: str
    items: Sequence[Item]
    user_ids: Sequence[str]
    user_features: Mapping[str, Mapping[str, Any]]
    pair_users: Ints
    pair_items: Ints
    pair_rewards: Floats
    candidates: int | None

    def __repr__(self) -> str:
        return f"{self.name}: {len(self.user_ids):,} users, {len(self.items):,} items, {len(self.pair_users):,} pairs"

    @classmethod
    def from_rows(
        cls,
        rows: Iterable[Sequence[Any]],
        items: Iterable[Item] = (),
        *,
        user_features: Mapping[str, Mapping[str, Any]] | None = None,
        name: str = "data",
        max_items: int | None = 2000,
        max_users: int | None = 10_000,
        candidates: int | None = 1000,
    ) -> Dataset:
        """Build from `(user_id, item_id, rating)` rows, or `(user_id, item_id)` rows for purchases.

        A pair's last rating counts. An item missing from `items` has only its id. The most-rated `max_items` and
        the most active `max_users` are kept. A round offers `candidates` sampled items, or all if it is None.
        """
        limits = Limits()
        users: dict[str, int] = {}
        item_numbers: dict[str, int] = {}
        pair_users, pair_items, ratings = [], [], []
        for number, row in enumerate(rows):
            if isinstance(row, str | Mapping) or len(row) not in (2, 3):
                raise InvalidInput(f"rows[{number}]", "must be (user_id, item_id) or (user_id, item_id, rating)")
            pair_users.append(users.setdefault(check_id(row[0], f"rows[{number}].user_id", limits), len(users)))
            item_id = check_id(row[1], f"rows[{number}].item_id", limits)
            pair_items.append(item_numbers.setdefault(item_id, len(item_numbers)))
            ratings.append(_rating(row[2], f"rows[{number}].rating") if len(row) == 3 else 1.0)
        rated = (item for item in items if str(item.id) in item_numbers)
        known = {str(item.id): check_item(item, f"items[{item.id!r}]", limits) for item in rated}
        dataset = cls(
            name,
            [known.get(item_id) or Item(item_id) for item_id in item_numbers],
            list(users),
            {str(user): features for user, features in (user_features or {}).items()},
            np.array(pair_users, dtype=np.int64),
            np.array(pair_items, dtype=np.int64),
            np.array(ratings, dtype=np.float64),
            candidates,
        )
        return narrow(dataset, max_items=max_items, max_users=max_users)


def _rating(value: Any, field: str) -> float:
    try:
        rating = float(value)
    except (TypeError, ValueError):
        raise InvalidInput(field, f"must be a number, not {value!r}") from None
    if not math.isfinite(rating) or rating < 0:
        raise InvalidInput(field, f"must be 0 or more, since an unrated item earns 0; it is {value!r}")
    return rating


def narrow(dataset: Dataset, *, max_items: int | None, max_users: int | None, min_users: int = 1) -> Dataset:
    """Keep each pair once, then the most-rated items and the most active users, and scale the top rating to 1."""
    for field, limit in (("max_items", max_items), ("max_users", max_users), ("candidates", dataset.candidates)):
        if limit is not None and limit < 2:
            raise InvalidInput(field, "must be 2 or more")
    keys = dataset.pair_users * len(dataset.items) + dataset.pair_items
    pairs = len(keys) - 1 - np.unique(keys[::-1], return_index=True)[1]
    pairs = pairs[_among_most_frequent(dataset.pair_items[pairs], max_items, min_users)]
    pairs = pairs[_among_most_frequent(dataset.pair_users[pairs], max_users, 1)]
    users, pair_users = np.unique(dataset.pair_users[pairs], return_inverse=True)
    items, pair_items = np.unique(dataset.pair_items[pairs], return_inverse=True)
    ratings = dataset.pair_rewards[pairs]
    if len(users) < 2 or len(items) < 2 or not ratings.any():
        problem = f"has {len(users)} users and {len(items)} items; it needs two of each and a rating above 0"
        raise InvalidInput(dataset.name, problem)
    return replace(
        dataset,
        # A simulation replays the past, so what is sold out or expired today still takes part.
        items=[replace(dataset.items[item], active=None, expires_at=None) for item in items],
        user_ids=[dataset.user_ids[user] for user in users],
        pair_users=pair_users,
        pair_items=pair_items,
        pair_rewards=ratings / ratings.max(),
    )


def _among_most_frequent(values: Ints, limit: int | None, minimum: int) -> Ints:
    counts = np.bincount(values)
    kept = np.zeros(len(counts), dtype=bool)
    kept[np.argsort(-counts, kind="stable")[:limit]] = True
    return np.flatnonzero((kept & (counts >= minimum))[values])
