"""How much items resemble one item, by their title words, categories and vectors. It needs no events."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from h2n.catalog.terms import CATEGORY, WORD, category_terms, word_terms
from h2n.catalog.view import CatalogView
from h2n.runtime.arrays import Array

# A rare word in common says more than a shelf in common, however small the shelf.
_CATEGORY_WEIGHT = 0.5
# Unrelated embeddings often have a cosine of a half or more.
_COSINE_POWER = 4
# A search reads at most so many rows of the index, the rarest terms' first, and so many vectors.
_MOST_POSTINGS = 16_384
_MOST_VECTORS = 2048
_NO_ROWS = np.zeros(0, np.int64)


class Resemblance:
    """To the item in `row`, in three respects: its words, its categories and its vector.

    A term weighs the square of its rarity, which is 1 if at most one other item has it, and a vector weighs 1.
    `weights` is the share of the item's whole weight that each respect has.
    """

    def __init__(self, catalog: CatalogView, row: int) -> None:
        store = catalog.items
        self._catalog, self._row, self._index = catalog, row, store.terms()
        terms = np.array(word_terms(store.title(row)) + category_terms(store.categories(row)), np.int64)
        starts, counts = self._index.spans(terms)
        size = len(store.row_of) + 1
        weights = (np.log(size / np.maximum(counts - 1, 1)) / np.log(size)) ** 2
        weights[terms & 1 == CATEGORY] *= _CATEGORY_WEIGHT
        by_respect = weights * (terms & 1 == [[WORD], [CATEGORY]])
        vector = store.vectors.host[row].astype(np.float64)
        length = np.linalg.norm(vector)
        self._direction = vector / length if length else None
        totals = np.append(by_respect.sum(axis=1), bool(length)) + 1e-12
        self.weights: Array = totals / totals.sum()
        shared = np.argsort(counts, kind="stable")[np.count_nonzero(counts < 2) :]  # the rarest first
        self._terms, self._starts, self._counts, self._worth = (x[shared] for x in (terms, starts, counts, weights))
        self._shares = by_respect[:, shared] / totals[:2, None]

    def of(self, rows: Array) -> Array:
        """[3, rows]: how much of each respect's weight they match, from 0 to 1."""
        matched = np.zeros((3, len(rows)))
        # An item with many terms matches more by chance.
        own = np.maximum(self._index.lengths[:, self._row, None], 1).astype(np.float64)
        brevity = np.sqrt(own / np.maximum(self._index.lengths.take(rows, 1), own))
        matched[:2] = self._shares @ self._index.has(self._terms, rows) * brevity
        if self._direction is not None:
            matched[2] = np.maximum(self._cosines(self._catalog.items.vectors.host[rows]), 0) ** _COSINE_POWER
        return matched

    def search(self, allows: Callable[[Array], Array], count: int) -> Array:
        """Up to `count` other rows that `allows` lets through for their terms, and as many for their vectors."""
        found = [rows[allows(rows) & (rows != self._row)][:count] for rows in (self._by_terms, self._by_vector)]
        return np.unique(np.concatenate(found))

    @cached_property
    def _by_terms(self) -> Array:
        """The best first."""
        lengths = np.diff(np.minimum(np.minimum(self._counts, _MOST_POSTINGS // 2).cumsum(), _MOST_POSTINGS), prepend=0)
        parts = map(self._index.rows_at, self._starts.tolist(), lengths.tolist())
        rows, owners = np.unique(np.concatenate([_NO_ROWS, *parts]), return_inverse=True)
        return rows[np.argsort(-np.bincount(owners, self._worth.repeat(lengths)), kind="stable")]

    @cached_property
    def _by_vector(self) -> Array:
        """The best first. The category tree has clustered the vectors already, so only the nearest leaves are read."""
        catalog, leaves = self._catalog, self._catalog.tree.leaves
        if self._direction is None:
            return _NO_ROWS
        if catalog.count <= _MOST_VECTORS or not len(leaves):
            rows = catalog.eligible_rows
        else:
            nodes = leaves.nodes[np.argsort(-self._cosines(leaves.summary.host[leaves.nodes, : len(self._direction)]))]
            nearest = nodes[: 1 + leaves.size.host[nodes].cumsum().searchsorted(_MOST_VECTORS)]
            rows = np.setdiff1d(leaves.children.host[nearest], 0)
        return rows[np.argsort(-self._cosines(catalog.items.vectors.host[rows]), kind="stable")]

    def _cosines(self, vectors: Array) -> Array:
        vectors = vectors.astype(np.float64)  # the square of a large number overflows float32
        cosines: Array = vectors @ self._direction / np.sqrt(np.einsum("ij,ij->i", vectors, vectors) + 1e-300)
        return cosines
