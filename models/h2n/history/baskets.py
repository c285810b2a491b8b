"""Bought together: which items, and which categories, share a basket or a visit more often than by chance."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from h2n.history.events import VISIT_PAUSE_SECONDS
from h2n.history.links import Links, blocks, rows_of, strongest
from h2n.runtime.arrays import Array

# A larger one is cut into pieces, so the pairs grow only in step with the events.
LARGEST_BASKET = 50
# One user's baskets with an item weigh at most as much as so many. A household's habits are evidence, up to a point.
MOST_BASKETS_OF_A_USER = 5
# Two items alone in a basket say more than two of fifty.
SIZE_POWER = 0.3
SALES_OFFSET = 10
LIFT_OFFSET = 5
MOST_PARTNERS = 100


class Purchases(NamedTuple):
    """Events for items that their user liked. Users, items and baskets are numbered from 0."""

    users: Array
    items: Array
    weights: Array
    baskets: Array


class _Pairs(NamedTuple):
    """An item's weighted baskets: in all, with each of the `others`, and with each if baskets were filled at random."""

    item: int
    sales: float
    others: Array
    shared: Array
    expected: Array


def number_baskets(users: Array, names: Array, times: Array) -> Array:
    """Each event's basket. They come user by user and oldest first, and `names` is 0 where none was given.

    Where a log has no times, all of a user's events come at one moment, and so are one visit.
    """
    order = np.lexsort((names, users))
    users, names, times = users[order], names[order], times[order]
    is_first = np.ones(len(order), np.bool_)
    is_after_pause = (names[1:] == 0) & (np.diff(times) > VISIT_PAUSE_SECONDS)
    is_first[1:] = (users[1:] != users[:-1]) | (names[1:] != names[:-1]) | is_after_pause
    places = np.arange(len(order))
    places -= np.maximum.accumulate(places * is_first)
    numbers = np.empty(len(order), np.int64)
    numbers[order] = np.cumsum(places % LARGEST_BASKET == 0) - 1
    return numbers


def together_links(purchases: Purchases, count: int) -> Links:
    """The share of an item's baskets that hold the other too, less what chance would give: milk is in any basket."""
    rows = (
        (each.item, each.others, np.maximum(each.shared - each.expected, 0) / (each.sales + SALES_OFFSET))
        for each in _count_pairs(purchases, count)
    )
    return strongest(rows, MOST_PARTNERS)


def lift_links(purchases: Purchases, count: int) -> Links:
    """How many times as often as by chance two share a basket, less 1."""
    rows = (
        (each.item, each.others, np.maximum(each.shared - each.expected, 0) / (each.expected + LIFT_OFFSET))
        for each in _count_pairs(purchases, count)
    )
    return strongest(rows, MOST_PARTNERS)


def _count_pairs(purchases: Purchases, count: int) -> Iterator[_Pairs]:
    from scipy import sparse

    _, once = np.unique(purchases.baskets * count + purchases.items, return_index=True)
    users, items, weights, baskets = (each[once] for each in purchases)
    _, owners, repeats = np.unique(users.astype(np.int64) * count + items, return_inverse=True, return_counts=True)
    beside = np.bincount(baskets)[baskets] - 1
    worth = weights**2 * np.minimum(1, MOST_BASKETS_OF_A_USER / repeats[owners]) / np.maximum(beside, 1) ** SIZE_POWER
    held = sparse.csr_array((np.sqrt(worth, dtype=np.float32), (baskets, items)), (baskets.max(initial=0) + 1, count))
    by_item, sales, company = (
        held.T.tocsr(),
        np.bincount(items, worth, count),
        np.bincount(items, worth * beside, count),
    )
    share = company / max(company.sum(), 1e-9)
    for block in blocks(np.minimum(np.bincount(items, beside + 1, count), count)):
        for item, others, shared in rows_of(by_item[block] @ held, block.start):
            yield _Pairs(item, sales[item], others, shared * (others != item), company[item] * share[others])
