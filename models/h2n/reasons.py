"""Why each item of a slate scored as it did. A cause is named only if taking it away lowers the item's score."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from h2n.catalog import CatalogView
from h2n.device import Array
from h2n.model import Snapshot
from h2n.records import Request

MOST_REASONS = 3
_MOST_RESCORINGS = 24


def explain(
    request: Request,
    slate: Sequence[int],
    catalog: CatalogView,
    snapshot: Snapshot,
    rescore: Callable[[Request], Array],
) -> list[list[dict[str, str]]]:
    """Each row's reasons, strongest first. `rescore` gives the slate's scores under a changed request."""
    trials = [] if request.context is None else [({"kind": "context"}, replace(request, context=None))]
    if request.history is not None and snapshot.history is not None:
        for item_id in list(dict.fromkeys(request.history["id"][::-1].tolist()))[: _MOST_RESCORINGS - 1]:
            without = replace(request, history=request.history[request.history["id"] != item_id])
            trials.append(({"kind": "similar_to", "item_id": item_id}, without))
    scores = rescore(request)
    drops = [(reason, scores - rescore(changed)) for reason, changed in trials]
    return [
        [
            {"kind": "taken_before"} if reason.get("item_id") == catalog.items.ids[row] else dict(reason)
            for reason, drop in sorted(drops, key=lambda each: -each[1][slot])[:MOST_REASONS]
            if drop[slot] > 0
        ]
        for slot, row in enumerate(slate)
    ]
