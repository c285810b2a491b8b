"""Item neighbours: who else took both, and what follows what. They are built block by block, in bounded memory."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from h2n.device import Array
from h2n.history.events import tastes_of

NEAREST = 100
RIDGE = 100.0
MOST_LINKS = 200
FOLLOWING = 20
STEP_DECAY = 0.9
BACKWARD_SHARE = 0.5
POPULARITY_OFFSET = 5
# Of the events that make recent popularity, as a share of the log.
RECENT_HALF_LIFE = 0.1
# Counts for all pairs are kept among this many of the most popular items. Beyond them they are small beside the ridge.
_DENSE_ITEMS = 6144
_ENTRIES_PER_BLOCK = 4_000_000
_SOLVED_AT_ONCE = 256


class Links(NamedTuple):
    """A sparse item-by-item matrix. Row i is `targets` and `weights` from `starts[i]` to `starts[i + 1]`."""

    starts: Array
    targets: Array
    weights: Array


class Neighbours(NamedTuple):
    """Only items with events are here, the most popular first."""

    ids: Sequence[str]
    tokens: Array
    # [3, items]: the number of users who took each, that number with old events discounted, and their mean weight.
    figures: Array
    similar: Links
    follows: Links


def build_neighbours(histories: Iterable[Array]) -> Neighbours:
    """A user counts at most once for an item or a pair, so no account moves an item's neighbours more than another."""
    from scipy import sparse

    tastes = [tastes_of(history) for history in histories if len(history)]
    if not tastes:
        nothing = Links(np.zeros(1, np.int64), np.zeros(0, np.int32), np.zeros(0, np.float32))
        return Neighbours([], np.zeros(0, np.int64), np.zeros((3, 0), np.float32), nothing, nothing)
    ids, tokens, weights, times = (
        np.concatenate([getattr(each, name) for each in tastes]) for name in ("ids", "tokens", "weights", "times")
    )
    users = np.repeat(np.arange(len(tastes), dtype=np.int32), [len(each.ids) for each in tastes])
    del tastes
    distinct, first, owners = np.unique(tokens, return_index=True, return_inverse=True)
    is_liked = weights > 0
    order = np.argsort(-np.bincount(owners, is_liked), kind="stable")
    items = np.argsort(order).astype(np.int32)[owners]
    count, liking = len(order), np.bincount(items, weights) / (np.bincount(items) + POPULARITY_OFFSET)

    users, items, weights, times = users[is_liked], items[is_liked], weights[is_liked], times[is_liked]
    popularity = np.bincount(items, minlength=count)
    ages = 1 - np.searchsorted(np.sort(times), times, "right") / max(1, len(times))
    recent = np.bincount(items, 0.5 ** (ages / RECENT_HALF_LIFE), count)
    taken = sparse.csr_array((weights, (users, items)), (users.max(initial=0) + 1, count))
    figures = np.array([popularity, recent, liking], np.float32)
    links = _similar(taken), _follows(users, items, popularity)
    return Neighbours(ids[first[order]].tolist(), distinct[order], figures, *links)


def _similar(taken: Any) -> Links:
    """EASE made sparse: each item is a ridge regression on its nearest neighbours by cosine."""
    from scipy import sparse

    by_item, count = taken.T.tocsr(), taken.shape[1]
    squares = np.maximum(by_item.power(2).sum(axis=1), 1e-12).astype(np.float32)
    # The last row and column stay zero, and stand for every item beyond.
    dense = min(count, _DENSE_ITEMS)
    gram = np.zeros((dense + 1, dense + 1), np.float32)
    nearest, shared = np.zeros((count, NEAREST), np.int32), np.zeros((count, NEAREST), np.float32)
    reach = np.minimum((by_item != 0) @ np.diff(taken.indptr), count)
    for block in _blocks(reach):
        together = by_item[block] @ taken
        for item, others, counts in _rows(together, block.start):
            if item < dense:
                gram[item, others[others < dense]] = counts[others < dense]
            kept = _largest(np.where(others == item, 0, counts / np.sqrt(squares[others])), NEAREST)
            nearest[item, : len(kept)], shared[item, : len(kept)] = others[kept], counts[kept]

    weights, diagonal = np.zeros_like(shared), np.arange(NEAREST)
    for start in range(0, count, _SOLVED_AT_ONCE):
        block = slice(start, start + _SOLVED_AT_ONCE)
        width = max(1, np.count_nonzero(shared[block], axis=1).max())
        others, counts = nearest[block, :width], shared[block, :width]
        places = np.where(counts > 0, np.minimum(others, dense), dense)
        system = gram[places[:, :, None], places[:, None, :]]
        system[:, diagonal[:width], diagonal[:width]] = squares[others] + RIDGE
        weights[block, :width] = np.linalg.solve(system, counts[..., None])[..., 0]
    targets = np.nonzero(weights)
    by_source = sparse.csr_array((weights[targets], (nearest[targets], targets[0])), (count, count))
    return _strongest(_rows(by_source, 0), MOST_LINKS)


def _follows(users: Array, items: Array, popularity: Array) -> Links:
    """`users` and `items` run through each user's items in order."""
    from scipy import sparse

    steps = np.array([step for step in range(-FOLLOWING, FOLLOWING + 1) if step])
    worth = (STEP_DECAY ** (abs(steps) - 1) * np.where(steps < 0, BACKWARD_SHARE, 1)).astype(np.float32)
    scale = ((popularity + POPULARITY_OFFSET) ** -0.5).astype(np.float32)
    by_item, starts = np.argsort(items, kind="stable"), np.cumsum([0, *popularity])
    padded = np.pad(users, FOLLOWING, constant_values=-1)

    def rows() -> Iterator[tuple[int, Array, Array]]:
        for block in _blocks(popularity * len(steps)):
            places = by_item[starts[block.start] : starts[block.stop]]
            which, step = np.nonzero(padded[places[:, None] + steps + FOLLOWING] == users[places, None])
            sources, targets = items[places[which]], items[places[which] + steps[step]]
            entries = worth[step] * scale[sources] * scale[targets], (sources - block.start, targets)
            yield from _rows(sparse.csr_array(entries, (block.stop - block.start, len(popularity))), block.start)

    return _strongest(rows(), NEAREST)


def _blocks(entries: Array) -> list[slice]:
    """Runs of items that have about as many entries each as fit in memory."""
    ends = np.flatnonzero(np.diff(np.cumsum(entries) // _ENTRIES_PER_BLOCK)) + 1
    return [slice(start, end) for start, end in zip([0, *ends], [*ends, len(entries)], strict=True)]


def _rows(matrix: Any, first: int) -> Iterator[tuple[int, Array, Array]]:
    for row, (start, end) in enumerate(zip(matrix.indptr[:-1].tolist(), matrix.indptr[1:].tolist(), strict=True)):
        yield first + row, matrix.indices[start:end], matrix.data[start:end]


def _largest(values: Array, count: int) -> Array:
    """The places of at most `count` of the largest values above 0."""
    places = np.argpartition(-values, count)[:count] if len(values) > count else np.arange(len(values))
    return places[values[places] > 0]


def _strongest(rows: Iterable[tuple[int, Array, Array]], count: int) -> Links:
    targets, weights = [], []
    for _, others, values in rows:
        kept = _largest(np.abs(values), count)
        targets.append(others[kept])
        weights.append(values[kept])
    starts = np.cumsum([0, *map(len, targets)])
    return Links(starts, np.concatenate(targets, dtype=np.int32), np.concatenate(weights, dtype=np.float32))
