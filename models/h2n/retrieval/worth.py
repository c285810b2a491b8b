"""An objective other than the reward: what each item is worth, by which its score is multiplied."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from h2n.catalog import CatalogView
from h2n.history.values import PRICE, medians, robust_means
from h2n.model.history import HistoryModel
from h2n.retrieval.pool import Pool
from h2n.runtime.arrays import Array, largest
from h2n.schema.objectives import Objective
from h2n.schema.records import Request

# As a share of the best item's: worthless items come last, and keep the model's order among themselves.
_NEARLY_NOTHING = 1e-12
_LEADERS, _PROPOSED, _MOST_KEPT = 2048, 30, 8


class _OfItems(NamedTuple):
    """By row: what it is worth, and that times the users who took it. Then the best rows by each, in order."""

    history: HistoryModel | None
    measures: tuple[Array, Array]
    leaders: tuple[Array, ...]


class Worth(NamedTuple):
    """The items' worth, times this user's `scale`, but for the ascending `own_rows` that they have bought before."""

    items: _OfItems
    scale: float = 1.0
    own_rows: Array | None = None
    own_values: Array | None = None

    def of(self, rows: Array) -> Array:
        found: Array = self.items.measures[0][rows] * self.scale
        if self.own_rows is None or self.own_values is None:
            return found
        places = self.own_rows.searchsorted(rows).clip(max=len(self.own_rows) - 1)
        return np.where(self.own_rows[places] == rows, self.own_values[places], found)

    def proposals(self, pool: Pool) -> Array:
        """The other sources know nothing of worth."""
        found = [] if self.own_rows is None else [self.own_rows[pool.holds(self.own_rows)][: 10 * _PROPOSED]]
        for measure, leaders in zip(self.items.measures, self.items.leaders, strict=True):
            rows = leaders[pool.holds(leaders)][:_PROPOSED]
            is_enough = len(rows) == _PROPOSED or len(leaders) < _LEADERS
            found.append(rows if is_enough else pool.rows[largest(measure[pool.rows], _PROPOSED)])
        return np.concatenate(found)


_kept = WeakKeyDictionary[CatalogView, dict[Objective, _OfItems]]()


def find_worth(request: Request, catalog: CatalogView, history: HistoryModel | None) -> Worth | None:
    if (objective := request.objective) is None:
        return None
    kept = _kept.setdefault(catalog, {})
    if (items := kept.get(objective)) is None or items.history is not history:
        if len(kept) >= _MOST_KEPT:
            kept.clear()
        items = kept[objective] = _of_items(objective, catalog, history)
    if objective.attribute is not None or request.history is None:
        return Worth(items)
    bought = request.history[request.history["value"] > 0]
    rows = catalog.items.rows(bought["id"].tolist())
    return (
        _for_user(items, rows[rows != 0], bought["value"][rows != 0].astype(np.float64)) if rows.any() else Worth(items)
    )


def _for_user(items: _OfItems, rows: Array, values: Array) -> Worth:
    """A wholesaler buys more of everything, and anyone may buy some things by the dozen."""
    own, first, groups = np.unique(rows, return_index=True, return_inverse=True)
    usual = items.measures[0][own]
    scale = medians(np.zeros(len(own), np.int64), values[first] / usual, np.ones(1)).item()
    means = robust_means(groups, values, usual * scale)
    return Worth(items, scale, own, np.where(means > 0, means, usual * scale))


def _of_items(objective: Objective, catalog: CatalogView, history: HistoryModel | None) -> _OfItems:
    worth, takers = catalog.matcher.numbers(objective.attribute or PRICE), np.ones(len(catalog.items.ids))
    if history is not None:
        tokens = catalog.items.tokens.host[: len(worth), 0]
        takers += history.activity.takers(tokens)
        if objective.attribute is None:
            values = np.append(history.values, 0).take(history.activity.numbers(tokens), mode="clip")
            worth = np.where(values > 0, values, worth)
    # An item without a price will still cost something. One without a margin is not known to earn any.
    is_typical = objective.attribute is None and (worth > 0).any()
    worth = np.nan_to_num(worth, nan=np.median(worth[worth > 0]) if is_typical else 0)
    worth = worth.clip(_NEARLY_NOTHING * worth.max()) if worth.max() > 0 else np.ones(len(worth))
    measures, is_eligible = (worth, worth * takers), catalog.is_eligible[: len(worth)]
    leaders = [largest(each * is_eligible, _LEADERS) for each in measures]
    return _OfItems(
        history, measures, tuple(rows[np.argsort(-by[rows])] for by, rows in zip(measures, leaders, strict=True))
    )
