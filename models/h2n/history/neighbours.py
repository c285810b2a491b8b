"""Item neighbours: who else took both, what follows what, and what is bought together."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view

from h2n.catalog import CatalogView
from h2n.history.baskets import Purchases, lift_links, number_baskets, together_links
from h2n.history.links import Links, blocks, rows_of, strongest
from h2n.history.log import Log
from h2n.runtime.arrays import Array, largest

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
_SOLVED_AT_ONCE = 64


class Neighbours(NamedTuple):
    """Only items with events are here, the most popular first."""

    ids: Sequence[str]
    tokens: Array
    # For each, the number of users who took it, that number with old events discounted, their mean weight, and the
    # share of them who took it again. A last row of zeros stands for all other items.
    figures: Array
    similar: Links
    follows: Links
    together: Links
    # The tokens of those items' first categories, and which of these are bought together.
    categories: Array
    category_lifts: Links


_NO_TOKENS, _NO_LINKS = np.zeros(0, np.int64), Links.empty(0)
NO_NEIGHBOURS = Neighbours(
    [], _NO_TOKENS, np.zeros((1, 4), np.float32), _NO_LINKS, _NO_LINKS, _NO_LINKS, _NO_TOKENS, _NO_LINKS
)


def build_neighbours(log: Log, catalog: CatalogView | None = None) -> Neighbours:
    """A user counts at most once for an item or a pair, so no account moves an item's neighbours more than another.

    Baskets are counted only if there is a `catalog`.
    """
    from scipy import sparse

    if not len(log.users):
        return NO_NEIGHBOURS
    users, (_, ids, tokens, weights, times, baskets, *_) = log.user_numbers().astype(np.int32), log
    distinct, first, owners = np.unique(tokens, return_index=True, return_inverse=True)
    before, tastes, is_last = log.tastes()
    count, last = len(distinct), np.flatnonzero(is_last)
    order = np.argsort(-np.bincount(owners[last], tastes[last] > 0), kind="stable")
    items: Array = np.argsort(order).astype(np.int32)[owners]
    takers, is_again = (
        np.bincount(items[last]) + POPULARITY_OFFSET,
        (before[last] > 0) & (weights[last] >= before[last]),
    )
    liking, retaking = (np.bincount(items[last], each) / takers for each in (tastes[last], is_again))
    item_ids = ids[first[order]].tolist()
    together, categories, lifts = Links.empty(count), NO_NEIGHBOURS.categories, _NO_LINKS
    if catalog is not None and (bought := (weights > 0) & (tastes > 0)).any():
        numbers = number_baskets(users[bought], baskets[bought], times[bought])
        purchases = Purchases(users[bought], items[bought], tastes[bought], numbers)
        together, categories, lifts = _together(purchases, catalog.items.first_categories(catalog.items.rows(item_ids)))

    users, items, weights, times = (each[last[tastes[last] > 0]] for each in (users, items, tastes, times))
    popularity = np.bincount(items, minlength=count)
    ages = 1 - np.searchsorted(np.sort(times), times, "right") / max(1, len(times))
    # Beside purchases, views say little.
    worth = (weights / weights.max(initial=1e-9)) ** 2
    recent = np.bincount(items, worth * 0.5 ** (ages / RECENT_HALF_LIFE), count)
    taken = sparse.csr_array((weights, (users, items)), (users.max(initial=0) + 1, count))
    figures = np.pad(np.column_stack([popularity, recent, liking, retaking]).astype(np.float32), ((0, 1), (0, 0)))
    similar, follows = _similar(taken), _follows(users, items, worth, popularity)
    return Neighbours(item_ids, distinct[order], figures, similar, follows, together, categories, lifts)


def _together(purchases: Purchases, categories: Array) -> tuple[Links, Array, Links]:
    """Sales of one pasta and one sauce are often too few to show what those of all pasta and all sauce do."""
    distinct, numbers = np.unique(categories, return_inverse=True)
    of_categories = purchases._replace(items=numbers[purchases.items])
    return together_links(purchases, len(categories)), distinct, lift_links(of_categories, len(distinct))


def _similar(taken: Any) -> Links:
    """EASE made sparse: each item is a ridge regression on its nearest neighbours by cosine."""
    from scipy import sparse

    by_item, count = taken.T.tocsr(), taken.shape[1]
    squares = np.maximum(by_item.power(2).sum(axis=1), 1e-12).astype(np.float32)
    lengths = np.sqrt(squares)
    # The last row and column stay zero, and stand for every item beyond.
    dense = min(count, _DENSE_ITEMS)
    gram = np.zeros((dense + 1, dense + 1), np.float32)
    nearest, shared = np.zeros((count, NEAREST), np.int32), np.zeros((count, NEAREST), np.float32)
    reach = np.minimum((by_item != 0) @ np.diff(taken.indptr), count)
    for block in blocks(reach):
        together = by_item[block] @ taken
        ends, owners = together.indptr, np.repeat(np.arange(block.start, block.stop), np.diff(together.indptr))
        cosines = together.data / lengths.take(together.indices) * (together.indices != owners)
        for item, others, counts in rows_of(together, block.start):
            if item < dense:
                gram[item, others[others < dense]] = counts[others < dense]
            kept = largest(cosines[ends[item - block.start] : ends[item - block.start + 1]], NEAREST)
            nearest[item, : len(kept)], shared[item, : len(kept)] = others[kept], counts[kept]

    weights = _regressions(gram, squares + RIDGE, nearest, shared)
    targets = np.nonzero(weights)
    by_source = sparse.csr_array((weights[targets], (nearest[targets], targets[0])), (count, count))
    return strongest(rows_of(by_source, 0), MOST_LINKS)


def _regressions(gram: Array, diagonal: Array, nearest: Array, shared: Array) -> Array:
    """Each item's weights on its neighbours, which it puts in a new order.

    A neighbour that is beyond `gram` is taken to share no users with the others, so it needs no place in a system.
    """
    beyond = len(gram) - 1
    places = np.where(shared > 0, np.minimum(nearest, beyond), beyond)
    order = np.argsort(places, axis=1)
    for each in (places, nearest, shared):
        each[:] = np.take_along_axis(each, order, 1)
    weights: Array = shared / diagonal[nearest]
    widths = np.count_nonzero(places < beyond, axis=1)
    coupled = np.argsort(widths, kind="stable")[np.count_nonzero(widths < 2) :]
    for start in range(0, len(coupled), _SOLVED_AT_ONCE):
        items = coupled[start : start + _SOLVED_AT_ONCE]
        block = items, slice(widths[items[-1]])
        system = torch.from_numpy(gram.take(places[block][:, :, None] * len(gram) + places[block][:, None, :]))
        system.diagonal(dim1=1, dim2=2).copy_(torch.from_numpy(diagonal[nearest[block]]))
        weights[block] = torch.linalg.solve(system, torch.from_numpy(shared[block])).numpy()
    return weights


def _follows(users: Array, items: Array, weights: Array, popularity: Array) -> Links:
    """`users` and `items` run through each user's items in order."""
    from scipy import sparse

    if not len(items):
        return Links.empty(len(popularity))
    steps = np.arange(-FOLLOWING, FOLLOWING + 1)
    worth = (STEP_DECAY ** (abs(steps) - 1) * np.where(steps < 0, BACKWARD_SHARE, 1)).astype(np.float32)
    scale = ((popularity + POPULARITY_OFFSET) ** -0.5).astype(np.float32)
    by_item, starts = np.argsort(items, kind="stable"), np.cumsum([0, *popularity])
    near_users, near_items, near_weights = (
        sliding_window_view(np.pad(each, FOLLOWING, constant_values=-1), len(steps)) for each in (users, items, weights)
    )

    def rows() -> Iterator[tuple[int, Array, Array]]:
        for block in blocks(popularity * len(steps)):
            places = by_item[starts[block.start] : starts[block.stop]]
            is_own = (near_users[places] == users[places, None]) & (steps != 0)
            ends = np.append(0, np.count_nonzero(is_own, axis=1).cumsum())
            entries = (worth * near_weights[places])[is_own], near_items[places][is_own], ends
            around = sparse.csr_array(entries, (len(places), len(popularity)))
            # A product adds up each item's events without sorting them.
            owners = (
                scale[items[places]],
                np.arange(len(places)),
                starts[block.start : block.stop + 1] - starts[block.start],
            )
            sums = sparse.csr_array(owners, (block.stop - block.start, len(places))) @ around
            sums.data *= scale.take(sums.indices)
            yield from rows_of(sums, block.start)

    return strongest(rows(), NEAREST)
