"""Pinned items take their slots first. The rest of the slate is made as if those slots and items did not exist."""

from collections.abc import Sequence

import numpy as np

from h2n.retrieval.pool import Pool
from h2n.schema.records import Request
from h2n.slate.caps import Tally

# Rows by slot, from the first slot on.
Pins = dict[int, int]


def find_pins(request: Request, pool: Pool, tally: Tally | None) -> Pins:
    """Those that are eligible and within `k`. `tally` counts them, and of two that break a cap the later gives way."""
    if request.rules is None or not request.rules.pinned_items:
        return {}
    asked = sorted((pin.slot, pin.id) for pin in request.rules.pinned_items if pin.slot < request.k)
    rows = pool.catalog.items.rows(identifier for _, identifier in asked)
    eligible = rows[pool.holds(rows)]
    is_kept = np.isin(rows, eligible if tally is None else tally.take(eligible, len(eligible)))
    return {slot: row for (slot, _), row, kept in zip(asked, rows.tolist(), is_kept, strict=True) if kept}


def settle_pins(pins: Pins, free_slots: int) -> Pins:
    """On a short slate, the pins that would lie past its end take the last slots that no other pin has."""
    length = len(pins) + free_slots
    settled = {slot: row for slot, row in pins.items() if slot < length}
    if late := [row for slot, row in pins.items() if slot >= length]:
        settled.update(zip([slot for slot in range(length) if slot not in settled][-len(late) :], late, strict=True))
    return dict(sorted(settled.items()))


def with_pins(pins: Pins, rows: Sequence[int]) -> list[int]:
    """`pins` are settled."""
    slate = list(rows)
    for slot, row in pins.items():
        slate.insert(slot, row)
    return slate
