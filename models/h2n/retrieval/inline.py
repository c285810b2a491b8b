"""Inline candidates, as a catalogue for one request."""

import numpy as np

from h2n.catalog import Catalog, CatalogView
from h2n.items import Item, ancestry, in_both_spellings
from h2n.model import Snapshot
from h2n.records import Request


def inline_catalog(snapshot: Snapshot, stored: CatalogView, request: Request) -> Catalog:
    """The seeds and the user's items come along out of service, as others are weighed by their likeness to them."""
    candidates, seeds = request.candidates or [], set(request.seed_items or ())
    if request.categories is not None:
        wanted = set(in_both_spellings(request.categories))
        candidates = [
            c for c in candidates if c.id in seeds or any(not wanted.isdisjoint(ancestry(p)) for p in c.categories)
        ]
    catalog = Catalog(snapshot.settings, snapshot.device)
    catalog.upsert(candidates)

    def absent_rows(ids: set[str]) -> list[int]:
        return [row for row in np.sort(stored.items.rows(ids.difference(catalog.store.row_of))).tolist() if row]

    if seeds:
        whole = map(stored.items.learned_item, absent_rows(seeds))
        catalog.upsert([Item(i.id, i.categories, i.features, False, None, i.vector) for i in whole])
    if snapshot.history is not None and request.history is not None:
        past = absent_rows(set(request.history["id"].tolist()))
        catalog.upsert([Item(stored.items.ids[row], stored.items.categories(row), active=False) for row in past])
    return catalog
