"""The evidence that a history and the neighbours give for each item.

`Profile` gathers it for training, seeds and reasons. Each scorer gathers it in its own way, and is tested against this.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from h2n.catalog import CatalogView
from h2n.history.events import Tastes, tastes_of
from h2n.history.links import Links
from h2n.history.neighbours import Neighbours
from h2n.runtime.arrays import Array, Numbers

# In items. Most of the lead over EASE comes from the two short ones.
HALF_LIVES = np.array([np.inf, 25, 4])
NEIGHBOURS_PROPOSED = 200
OWN_PROPOSED = 150
POPULAR_PROPOSED = 50
MOST_PROPOSED = NEIGHBOURS_PROPOSED + OWN_PROPOSED + POPULAR_PROPOSED


class Facts(NamedTuple):
    """About one user and each of n items. Sums over the liked items have one for each half-life."""

    similar: Numbers
    follows: Numbers
    best_similar: Numbers
    best_follows: Numbers
    like_disliked: Numbers
    category_share: Numbers
    popularity: Numbers
    recent_popularity: Numbers
    liking: Numbers
    own_weight: Numbers
    own_count: Numbers
    own_events_since: Numbers
    length: Numbers


class Evidence(NamedTuple):
    """Each is between about -2 and 2. To add one, name it here and give its formula in `evidence_of`."""

    similar: Numbers
    similar_recent: Numbers
    similar_latest: Numbers
    follows: Numbers
    follows_recent: Numbers
    follows_latest: Numbers
    similar_share: Numbers
    follows_share: Numbers
    # From 0 to 1: how much more an item is like what the user disliked than like what they liked.
    repulsion: Numbers
    category_share: Numbers
    category_share_recent: Numbers
    popularity: Numbers
    recent_popularity: Numbers
    liking: Numbers
    own_weight: Numbers
    own_count: Numbers
    own_recency: Numbers
    history_length: Numbers


EVIDENCE = Evidence._fields


def evidence_of(f: Facts, xp: Any) -> Evidence:
    """`xp` is numpy, torch or the kernel's lanes. The asinh is linear near zero, and logarithmic beyond."""
    liked = (f.similar[0] + abs(f.similar[0])) * 0.5
    return Evidence(
        similar=xp.asinh(f.similar[0] * 10.0) * 0.5,
        similar_recent=xp.asinh(f.similar[1] * 20.0) * 0.5,
        similar_latest=xp.asinh(f.similar[2] * 50.0) * 0.5,
        follows=xp.asinh(f.follows[0] * (1 / 0.3)) * 0.5,
        follows_recent=xp.asinh(f.follows[1] * 5.0) * 0.5,
        follows_latest=xp.asinh(f.follows[2] * 10.0) * 0.5,
        similar_share=f.similar[0] / f.best_similar[0],
        follows_share=f.follows[1] / f.best_follows[1],
        repulsion=xp.maximum(f.like_disliked / (f.like_disliked + liked + 0.01), -f.own_weight),
        category_share=xp.sqrt(f.category_share[0]),
        category_share_recent=xp.sqrt(f.category_share[1]),
        popularity=xp.log1p(f.popularity) * 0.2,
        recent_popularity=xp.log1p(f.recent_popularity) * (1 / 3),
        liking=f.liking,
        own_weight=(f.own_weight + abs(f.own_weight)) * 0.5,
        own_count=xp.log1p(f.own_count) * 0.5,
        own_recency=1.0 / xp.sqrt(1.0 + f.own_events_since * 0.1),
        history_length=xp.log1p(f.length) * 0.2,
    )


class Lookup:
    """Finds tokens in a list. One that is absent gets the place after the last."""

    def __init__(self, tokens: Array) -> None:
        order = np.argsort(tokens)
        self._sorted, self._places = np.append(tokens[order], -1), np.append(order, len(tokens))

    def __call__(self, tokens: Array) -> Array:
        found = self._sorted[:-1].searchsorted(tokens)
        return np.where(self._sorted.take(found) == tokens, self._places.take(found), self._places[-1])


class Index:
    """Neighbours, ready for requests."""

    def __init__(self, neighbours: Neighbours) -> None:
        self.neighbours, self.find = neighbours, Lookup(neighbours.tokens)
        self.find_category = Lookup(neighbours.categories)
        self.figures = np.pad(neighbours.figures, ((0, 0), (0, 1)))
        self.total_popularity = float(neighbours.figures[0].sum())
        self.popular = np.argsort(-neighbours.figures[1], kind="stable")[: 5 * POPULAR_PROPOSED]
        self._rows = np.zeros(len(neighbours.ids), np.int64)

    def rows_in(self, catalog: CatalogView) -> Array:
        """Each item's row, or 0. The last answer is checked by token, and only those it lacks are looked up by id."""
        items, rows = catalog.items, self._rows * (self._rows < len(catalog.items.ids))
        is_right = (items.tokens.host[:, 0][rows] == self.neighbours.tokens) & catalog.is_eligible.take(rows)
        wrong = np.flatnonzero(~is_right)
        rows[wrong] = items.rows(map(self.neighbours.ids.__getitem__, wrong.tolist()))
        self._rows = rows
        return rows


class Profile:
    """One user's history, spread over the neighbours of its items."""

    def __init__(self, history: Array, index: Index, catalog: CatalogView) -> None:
        self.tastes = tastes = tastes_of(history)
        self._index, self._catalog, self._rows = index, catalog, catalog.items.rows(tastes.ids)
        self._decays = decays(len(tastes.ids))
        self._items = items = index.find(tastes.tokens)
        neighbours, is_known = index.neighbours, items < len(index.neighbours.ids)
        # Each item is spread once, as liked or as disliked.
        liked, disliked = (np.flatnonzero(is_known & mask) for mask in (tastes.weights >= 0, tastes.weights < 0))
        weights = self._decays[:, liked] * tastes.weights[liked]
        spreads = [_spread(links, items[liked], weights) for links in (neighbours.similar, neighbours.follows)]
        spreads.append(_spread(neighbours.similar, items[disliked], -tastes.weights[None, disliked]))
        self._reached, places = _distinct(np.concatenate([targets for targets, _ in spreads]), len(neighbours.ids))
        parts = np.split(places, np.cumsum([len(targets) for targets, _ in spreads[:-1]]))
        # One more column stays zero, for the items that the history does not reach.
        count = len(self._reached) + 1
        sums = [[np.bincount(at, row, count) for row in rows] for at, (_, rows) in zip(parts, spreads, strict=True)]
        self._sums, self._like_disliked = np.array(sums[:2], np.float32), np.maximum(sums[2][0], 0, dtype=np.float32)
        self._best = np.maximum(self._sums.max(axis=2, keepdims=True), 1e-6)

    def proposals(self, allows: Callable[[Array], Array]) -> Array:
        """Rows that `allows` lets through: the history's best neighbours, the user's own items, and bestsellers."""
        tastes, items, ids = self.tastes, self._catalog.items, self._index.neighbours.ids
        liked = self._rows[by_habit(tastes)]
        strength = (self._sums / self._best).sum(axis=(0, 1))
        strength[self._places(self._items)] = 0
        best = np.argsort(-strength)[: 2 * NEIGHBOURS_PROPOSED]
        near = items.rows(map(ids.__getitem__, self._reached[best[strength[best] > 0]].tolist()))
        popular = items.rows(map(ids.__getitem__, self._index.popular.tolist()))
        sources = (near, NEIGHBOURS_PROPOSED), (liked, OWN_PROPOSED), (popular, POPULAR_PROPOSED)
        return np.concatenate([rows[allows(rows)][:most] for rows, most in sources])

    def evidence(self, rows: Array, sales: Array | None = None) -> Evidence:
        """With `sales`, as if every item had that popularity and that recent popularity."""
        tokens, tastes = self._catalog.items.tokens.host[:, 0][rows], self.tastes
        items, own = self._index.find(tokens), Lookup(tastes.tokens)(tokens)
        of_own = np.empty((3, len(tastes.ids) + 1), np.float32)
        of_own[:, :-1] = tastes.weights, tastes.counts, tastes.events_since
        of_own[:, -1] = 0, 0, np.inf
        places = self._places(items)
        of_items = *self._sums.take(places, 2), *self._best, self._like_disliked.take(places)
        figures = self._index.figures.take(items, 1)
        if sales is not None:
            figures[:2] = sales[:, None]
        of_both = self._category_shares(rows), *figures, *of_own.take(own, 1)
        facts = Facts._make((*of_items, *of_both, np.full(len(rows), len(tastes.ids), np.float32)))
        return evidence_of(facts, np)

    def sources(self, rows: Array) -> Array:
        """[2, the user's items, rows]: each item's part in `similar` and in `follows`, as shares of the best row's."""
        tastes, index, neighbours = self.tastes, self._index, self._index.neighbours
        items, asked = self._items, index.find(self._catalog.items.tokens.host[rows, 0])
        known = np.flatnonzero(items < len(neighbours.ids))
        shares = (self._decays[:, known] * np.maximum(tastes.weights[known], 0) / self._best).mean(axis=1)
        both = zip((neighbours.similar, neighbours.follows), shares, strict=True)
        return np.array([links.votes(known, items[known], each).table(len(items), asked) for links, each in both])

    def _places(self, items: Array) -> Array:
        found = self._reached.searchsorted(items)
        return np.where(np.append(self._reached, -1).take(found) == items, found, len(self._reached))

    def _category_shares(self, rows: Array) -> Array:
        """[2, n]: the share of the user's items, of all and of the recent, that an item's mean category has."""
        store = self._catalog.items
        sets, tokens = store.numbered_categories()
        own, asked = (sets[store.category_set.host[each]] for each in (self._rows, rows))
        weights = self._decays[:2] * (self.tastes.weights > 0)
        shares = np.array([np.bincount(own.ravel(), w.repeat(own.shape[1]), len(tokens)) for w in weights])
        shares[:, 0] = 0
        mean: Array = shares[:, asked].sum(axis=2) / np.maximum(np.count_nonzero(asked, axis=1), 1)
        mean /= weights.sum(axis=1, keepdims=True) + 1
        return mean


def decays(count: int) -> Array:
    """[half-lives, tastes]"""
    shares: Array = 0.5 ** (np.arange(count)[::-1] / HALF_LIVES[:, None])
    return shares.astype(np.float32)


def by_habit(tastes: Tastes) -> Array:
    """Their places: first those taken most often, and lately."""
    habits = tastes.counts.astype(np.float32) * (tastes.weights > 0) * (1 + decays(len(tastes.ids))[1])
    return np.argsort(-habits, kind="stable")


def _spread(links: Links, items: Array, weights: Array) -> tuple[Array, Array]:
    """The targets of these items' links, and each link's weight times its item's `weights`."""
    lengths, targets, strengths = links.of(items)
    entries = weights.repeat(lengths, 1)
    entries *= strengths
    return targets.astype(np.intp), entries


def _distinct(items: Array, count: int) -> tuple[Array, Array]:
    """As `np.unique` with its inverse. Among few items, marking them is much faster than sorting."""
    if count > 10 * len(items):
        return np.unique(items, return_inverse=True)
    is_reached = np.zeros(count, np.bool_)
    is_reached[items] = True
    reached, places = np.flatnonzero(is_reached), np.empty(count, np.intp)
    places[reached] = np.arange(len(reached))
    return reached, places.take(items)
