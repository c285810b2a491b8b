"""Items that are scored whatever the filter says. Only kept categories get labels, so it could starve a good item."""

from h2n.catalog import CatalogView
from h2n.model.snapshot import Snapshot
from h2n.runtime.arrays import Array


def shortlist(catalog: CatalogView, snapshot: Snapshot, length: int) -> Array:
    """The best-performing items."""
    best = catalog.items.rows(snapshot.top_items)
    rows: Array = best[catalog.is_eligible[best]][:length]
    return rows
