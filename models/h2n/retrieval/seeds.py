"""What goes with a request's seed items: the product on the page, or the cart.

The affinity network reads the seeds as it would a history. But a log shows only what users take next, not that a page
is meant to be *about* its seeds, so resemblance counts beside it:

    strength = affinity * warmth of the seeds * (1 + agreement) + resemblance ** 2 * coldness of the seeds or the item
"""

from collections.abc import Sequence

import numpy as np

from h2n.catalog import CatalogView
from h2n.encoding.tokens import id_token
from h2n.features.describer import affinity_of
from h2n.features.matrix import WIDTH, describe, value_of
from h2n.history.tables import SIMILAR, TOGETHER
from h2n.history.view import HistoryView
from h2n.model.history import HistoryModel
from h2n.retrieval.gather import proposals
from h2n.retrieval.pool import Pool
from h2n.runtime.arrays import Array

# People do buy two flavours of one thing, but with a high boost a cart would be offered nothing else.
BOOSTS = {SIMILAR: 6.0, TOGETHER: 1.5}
FALLBACKS, PARTNER_FALLBACK = {SIMILAR: 3.0, TOGETHER: 0.01}, 0.1
# With this many users, an item's events have taken over half of the work from its content.
WARM_USERS = 5
_MOST_VECTORS, _NEAREST = 2048, 100


class Seeds:
    def __init__(self, ids: Sequence[str], relation: str, now: float, history: HistoryModel, view: HistoryView) -> None:
        self._relation, self._history, self._view = TOGETHER if relation == "together" else SIMILAR, history, view
        self._profile = view.of_seeds(list(ids), self._relation, now)
        self._users = float(history.activity.takers(np.array(list(map(id_token, ids)))).mean())
        self.are_unknown = not (self._users or self._profile.rows.any())

    def proposals(self, pool: Pool) -> Array:
        nearest = _nearest_vectors(pool.catalog, self._profile.rows)
        return np.append(proposals(self._profile, pool), nearest[pool.holds(nearest)][:_NEAREST])

    def strengths(self, rows: Array, of_user: Array) -> Array:
        """An item's does not depend on the other rows. `of_user` is their matrix for the user."""
        matrix, history = describe(self._profile, rows), self._history
        users = np.minimum(self._users, history.activity.takers(self._view.items.tokens.host[rows, 0]))
        respects = "like_labels_latest", "like_categories_latest", "like_vectors", "resemblance"
        *agreements, resemblance = (np.minimum(value_of(matrix, name), 1) for name in respects)
        appeal, lifts = affinity_of(history)(matrix) / history.typical_affinity, value_of(matrix, "partner_category")
        # What goes with a seed's category is known even of a seed without events.
        strengths = appeal * np.where(lifts > 0, 1, warmth := self._users / (WARM_USERS + self._users))
        strengths *= 1 + BOOSTS[self._relation] * sum(each**3 for each in agreements)
        fallback = FALLBACKS[self._relation] * resemblance**2 + PARTNER_FALLBACK * (lifts / (1 + lifts)) ** 2
        # Of items that are equally like a cold seed, the popular ones come first.
        strengths += fallback / (1 + (users / WARM_USERS) ** 2) * (1 + (1 - warmth) * appeal / (1 + appeal))
        if of_user.shape[1] > WIDTH:
            # The user's taste at most doubles it, as the page is about the seeds.
            taste = np.maximum(value_of(of_user, "similar_share"), 0)
            strengths *= (1 + taste) / (1 + value_of(of_user, "repulsion"))
        found: Array = strengths
        return found


def _nearest_vectors(catalog: CatalogView, seeds: Array) -> Array:
    """The best first. The category tree has clustered the vectors already, so only the nearest leaves are read."""
    vectors, leaves = catalog.items.vectors.host, catalog.tree.leaves
    if not (direction := _units(vectors[seeds]).sum(axis=0)).any():
        return seeds[:0]
    rows = catalog.eligible_rows if catalog.count <= _MOST_VECTORS or not len(leaves) else None
    if rows is None:
        nodes = leaves.nodes[np.argsort(-_units(leaves.summary.host[leaves.nodes, : len(direction)]) @ direction)]
        rows = np.setdiff1d(
            leaves.children.host[nodes[: 1 + leaves.size.host[nodes].cumsum().searchsorted(_MOST_VECTORS)]], 0
        )
    return rows[np.argsort(-_units(vectors[rows]) @ direction, kind="stable")]


def _units(vectors: Array) -> Array:
    vectors = vectors.astype(np.float64)  # the square of a large number overflows float32
    units: Array = vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-300)
    return units
