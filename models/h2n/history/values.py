"""What a purchase is usually worth, from values of which any one may be absurd."""

import numpy as np

from h2n.catalog import CatalogView
from h2n.history.activity import Activity
from h2n.history.log import Log
from h2n.runtime.arrays import Array

PRICE = "price"
# A value that is this many times off the median of its like is taken for a mistake, unless most of them agree with it.
_ABSURD = 20.0


def medians(groups: Array, values: Array, expected: Array) -> Array:
    """Of each group's values and the one that is `expected` of it. Of two in the middle, the nearer to that."""
    groups, values = np.append(groups, np.arange(len(expected))), np.append(values, expected)
    ordered, sizes = values[np.lexsort((values, groups))], np.bincount(groups)
    starts = sizes.cumsum() - sizes
    found: Array = expected.clip(ordered[starts + (sizes - 1) // 2], ordered[starts + sizes // 2])
    return found


def robust_means(groups: Array, values: Array, expected: Array) -> Array:
    """Of each group's values without the absurd ones. 0 for a group that has none left."""
    is_kept = abs(np.log(values / medians(groups, values, expected)[groups])) <= np.log(_ABSURD)
    sums, counts = (np.bincount(groups, each, len(expected)) for each in (values * is_kept, is_kept))
    means: Array = sums / counts.clip(1)
    return means


def item_values(log: Log, activity: Activity, catalog: CatalogView) -> Array:
    """By the items' numbers. Only a user's last purchase of an item counts, so that no account outvotes the others."""
    if not len(bought := np.flatnonzero(log.values > 0)[::-1]):
        return np.zeros(0, np.float32)
    bought = bought[np.unique(log.user_numbers()[bought] << 40 ^ log.tokens[bought], return_index=True)[1]]
    items, values = activity.numbers(log.tokens[bought]), log.values[bought].astype(np.float64)
    prices = catalog.matcher.numbers(PRICE)[catalog.items.rows(activity.ids)]
    # A line may be of several units.
    units = np.median((values / prices[items].clip(1e-9))[has_price]) if (has_price := prices[items] > 0).any() else 1
    return robust_means(items, values, np.where(prices > 0, prices * units, np.median(values))).astype(np.float32)
