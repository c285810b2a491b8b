"""Which items are still new. It follows from a catalogue and a model alone, so every replica agrees."""

from h2n.catalog import CatalogView
from h2n.device import Array
from h2n.features.ids import find_rows
from h2n.model.snapshot import Snapshot
from h2n.settings import Settings


def find_new_rows(settings: Settings, snapshot: Snapshot, catalog: CatalogView) -> Array:
    """The eligible arrivals with too few showings and events, ascending."""
    rows = catalog.arrivals
    if not (len(rows) and settings.new_items["share"] and snapshot.settings.tuning.inputs == "interactions"):
        return rows[:0]
    ids, arrays = catalog.items.tokens.host[:, 0][rows], snapshot.arrays
    met = arrays["item.shown"].take(find_rows(arrays["item.keys"], arrays["item.slots"], ids))
    if snapshot.history is not None:
        met += snapshot.history.index.figures[0].take(snapshot.history.index.find(ids))
    new: Array = rows[met < settings.new_items["showings"]]
    return new
