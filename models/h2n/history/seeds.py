"""What goes with a request's seed items: the product on the page, or the cart."""

from collections.abc import Callable, Sequence

import numpy as np

from h2n.catalog import CatalogView
from h2n.device import Array
from h2n.history.affinity import AFFINITY, HistoryModel
from h2n.history.events import new_events
from h2n.history.evidence import Profile


class Related:
    """A prior over a catalogue's rows. It `is_empty` if neither the catalogue nor the neighbours know any seed."""

    def __init__(
        self,
        seed_ids: Sequence[str],
        relation: str,
        model: HistoryModel | None,
        catalog: CatalogView,
        profile: Profile | None,
    ) -> None:
        count, self._model, self._catalog = len(seed_ids), model, catalog
        events, rows = new_events("", seed_ids, [1] * count, range(count), [None] * count), catalog.items.rows(seed_ids)
        self._paths = {path for row in rows.tolist() for path in catalog.items.categories(row)}
        self._seeds = None if model is None else Profile(events, model.index, catalog)
        is_linked = model is not None and (model.index.find(events["token"]) < len(model.index.neighbours.ids)).any()
        self.is_empty = not (rows.any() or is_linked)

    def proposals(self, allows: Callable[[Array], Array]) -> Array:
        """Rows that `allows` lets through."""
        tree = self._catalog.tree
        leaves = tree.leaves_of(tree.paths_under(tuple(self._paths)))[:8]
        rows = tree.leaves.children.host[leaves].ravel()
        near: Array = rows[allows(rows)]
        return near if self._seeds is None else np.append(near, self._seeds.proposals(allows))

    def chances(self, rows: Array) -> Array:
        """From 0 to 1. An item's does not depend on the other rows."""
        if self._model is not None and self._seeds is not None:
            return self._model.with_affinity(self._seeds.evidence(rows))[AFFINITY]
        shared = [len(self._paths.intersection(self._catalog.items.categories(row))) for row in rows.tolist()]
        return np.array(shared, np.float32) / (len(self._paths) + 1)
